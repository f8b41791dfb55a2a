"""Parse cells as numbers, whatever their decimal separator, digit grouping and missing-value token."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_MISSING_TOKENS = (
    "na n/a n.a. n.a nan -nan null none nil nd n.d. n/d missing unknown <na> nat #n/a #na #nv #value! #div/0! #ref! "
    "#num! #null! #name? #wert! . .. ... - -- --- \u2013 \u2014 ? \\n k.a. inf -inf infinity -infinity"
)
MISSING = frozenset(
    variant
    for token in ("", "not available", "not applicable", "NaN", "NaT", "k.A.", *_MISSING_TOKENS.split())
    for variant in (token, token.upper(), token.title())
)
VOLUME_UNITS = {"mm3": 0.001, "ul": 0.001, "ml": 1.0, "cm3": 1.0, "cc": 1.0, "ccm": 1.0, "l": 1000.0}  # in mL

_CELL = re.compile(r"(\(?[-+]?[\d.,][\d.,' ]*(?:e[-+]?\d+)?[-)]?) ?([a-z\u03bc%][a-z]*\^?[23]?)?")
_UNITS = {*VOLUME_UNITS, "mm", "mm2", "%", "t", "tesla", "y", "yr", "yrs", "year", "years", "d", "day", "days"}
_UNITS |= {"mo", "month", "months", "week", "weeks", "voxels"}
_MAX_MAGNITUDE = 1e30  # larger numbers are the fill values of other software
_DIGITS_TO_THREE = str.maketrans("123456789", "3" * 9)  # so that mm3 stays a unit
_GROUPING_SEPARATORS = {".": ",", ",": "."}  # by decimal separator
_AMBIGUOUS_NUMERAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERAL_PATTERNS = {
    decimal: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?"
    )
    for decimal, grouping in _GROUPING_SEPARATORS.items()
}
_LEADING_DIGIT = re.compile(r"['(]?[-+\u2212]?[.,]?\d")
_THREE_DIGIT_LINE = re.compile(r"^\d{3}$", re.MULTILINE)
_CERTAIN_DECIMAL_POINT = re.compile(r"\.(?!\d{3}(?!\d))|(?:\d{4}|(?<!\d)0)\.")


@dataclass(frozen=True)
class ParsedNumbers:
    """A column's values, the indices of the cells that gave none, and the unit that its cells state."""

    values: np.ndarray
    unreadable: tuple[int, ...] = ()
    ambiguous: tuple[int, ...] = ()
    other_unit: tuple[int, ...] = ()
    unit: str = ""


def looks_numeric(cell: str) -> bool:
    """Return whether a cell starts as a number or a date does."""
    return _LEADING_DIGIT.match(cell) is not None


def is_number(cell: str) -> bool:
    """Return whether a cell is a number with either decimal separator."""
    return bool(_interpret_numeral(_split_numeral(cell)[0]))


def normalize_unit(text: str) -> str:
    """Return the canonical form of a unit: `mm^3` and `mm³` are `mm3`."""
    return unicodedata.normalize("NFKC", text).lower().replace("^", "").replace("\u03bc", "u").strip()


def find_decimal_separators(cells: Iterable[str]) -> set[str]:
    """Return each decimal separator that is the only valid one for some cell."""
    # The digits hardly affect the result, so one cell of each format is parsed.
    formats = {cell.translate(_DIGITS_TO_THREE) for cell in cells if "." in cell or "," in cell}
    return _find_certain_separators(_interpret_numeral(_split_numeral(text)[0]) for text in formats)


def parse_numbers(cells: list[str], declared: str | None, prevailing: str | None, delimiter: str) -> ParsedNumbers:
    """Parse one column.

    A cell such as `1,234` takes the decimal separator that the column's other cells imply, else the `declared` one,
    else the one `prevailing` in the table. With none of these it is ambiguous, except that `1.234` is a decimal
    where `delimiter` is not a semicolon.
    """
    bulk_values = _parse_in_bulk(cells, declared or prevailing or ("" if delimiter == ";" else "."))
    if bulk_values is not None:
        return ParsedNumbers(bulk_values)
    if prevailing is None and delimiter != ";" and not any("," in cell for cell in cells):
        prevailing = "."
    parts = {cell: _split_numeral(cell) for cell in dict.fromkeys(cells) if cell not in MISSING}
    options = {cell: _interpret_numeral(numeral) for cell, (numeral, _) in parts.items()}
    decimal = _select_separator([numeral for numeral, _ in parts.values()], options.values(), declared, prevailing)
    values = {cell: _select_value(by_separator, decimal) for cell, by_separator in options.items()}
    units = {cell: unit.rstrip("s") for cell, (_, unit) in parts.items() if unit}
    first_unit = next(iter(units.values()), "")
    return ParsedNumbers(
        np.array([values.get(cell, np.nan) for cell in cells], dtype=float),
        unreadable=_find_indices(cells, {cell for cell in options if not options[cell]}),
        ambiguous=_find_indices(cells, {cell for cell in options if options[cell] and np.isnan(values[cell])}),
        other_unit=_find_indices(cells, {cell for cell, unit in units.items() if unit != first_unit}),
        unit=first_unit,
    )


def _find_indices(cells: list[str], selected: set[str]) -> tuple[int, ...]:
    return tuple(index for index, cell in enumerate(cells) if cell in selected) if selected else ()


def _parse_in_bulk(cells: list[str], expected_separator: str) -> np.ndarray | None:
    """Parse a column that has at most one kind of separator, where that one is clearly decimal."""
    text = "\n".join(cells)
    if "_" in text or ("," in text and "." in text):
        return None
    is_expected = bool(expected_separator) and expected_separator in text
    if "," in text:
        text = text.replace(",", ".")
        cells = text.split("\n")
    if "." in text and not _CERTAIN_DECIMAL_POINT.search(text) and (not is_expected or _THREE_DIGIT_LINE.search(text)):
        return None
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        try:
            values = np.array([np.nan if cell in MISSING else float(cell) for cell in cells], dtype=float)
        except ValueError:
            return None
    return np.where(np.abs(values) < _MAX_MAGNITUDE, values, np.nan)


def _split_numeral(cell: str) -> tuple[str, str]:
    """Split a cell into its numeral and its unit; both are "" for other text."""
    text = cell.lower() if cell.isascii() else unicodedata.normalize("NFKC", cell).lower()
    match = _CELL.fullmatch(text.lstrip("'").replace("\u2212", "-").replace("\u2019", "'"))
    unit = normalize_unit(match[2]) if match and match[2] else ""
    if not match or (unit and unit not in _UNITS):
        return "", ""
    numeral = match[1].strip()
    if numeral.endswith("-") or (numeral.startswith("(") and numeral.endswith(")")):
        numeral = "-" + numeral[:-1].removeprefix("(")
    return numeral, unit


def _interpret_numeral(numeral: str) -> dict[str, float]:
    """Map each decimal separator that is valid for `numeral` to the value that it gives."""
    digits = numeral.replace("'", "").replace(" ", "")
    values = {
        decimal: float(digits.replace(_GROUPING_SEPARATORS[decimal], "").replace(decimal, "."))
        for decimal, pattern in _NUMERAL_PATTERNS.items()
        if pattern.fullmatch(numeral)
    }
    return {decimal: value for decimal, value in values.items() if abs(value) < _MAX_MAGNITUDE}


def _find_certain_separators(options: Iterable[dict[str, float]]) -> set[str]:
    return {next(iter(by_separator)) for by_separator in options if len(by_separator) == 1}


def _select_separator(
    numerals: list[str], options: Iterable[dict[str, float]], declared: str | None, prevailing: str | None
) -> str | None:
    certain = _find_certain_separators(options)
    if len(certain) == 1:
        return certain.pop()
    if declared or certain or not prevailing:
        return declared
    # 987 beside 1.234 suggests thousands, even in a table whose other columns use that separator for decimals.
    has_hundreds = any(len(numeral) == 3 and numeral.isdigit() for numeral in numerals)
    has_ambiguous = any(prevailing in numeral and _AMBIGUOUS_NUMERAL.fullmatch(numeral) for numeral in numerals)
    return None if has_hundreds and has_ambiguous else prevailing


def _select_value(by_separator: dict[str, float], decimal: str | None) -> float:
    values = set(by_separator.values())
    return values.pop() if len(values) == 1 else by_separator.get(decimal or "", np.nan)
