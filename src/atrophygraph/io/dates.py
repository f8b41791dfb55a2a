"""Parse a column of dates, with one order of day, month and year for the whole column."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
lazy from babel.dates import get_month_names

from atrophygraph.core.error_collector import ErrorCollector
from atrophygraph.core.errors import InputError
from atrophygraph.io.numbers import MISSING

MIN_DISTINCT_DAYS = 15  # a two-digit field with this many values, and twice those of the other, is the day

_LOCALES = ("en", "de", "fr", "es", "it", "nl", "pt")
_TIME = re.compile(r"(?:,? |t|_|:)\d{1,2}[:_]\d\d(?:[:_]\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+][\d:]{2,5})?$")
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_YEAR_FIRST = re.compile(r"(\d{4})([-/._ ]?)(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_SHORT_YEAR = re.compile(r"(?P<first>\d\d)[-/. ]+(?P<month>0?[1-9]|1[0-2]|[a-z]+)[-/. ]+(?P<last>\d\d?)\.?")
_SERIAL = re.compile(r"([1-7]\d{4})(?:[.,]\d+)?")
_SERIAL_EPOCH = datetime.date(1899, 12, 30)
_MISSING_DATES = MISSING | {"0000-00-00"}
_ORDER_FIX = "Write the dates as YYYY-MM-DD, or set input.day_first to true or false."

type Dates = dict[str, datetime.date]
type Locate = Callable[[Iterable[str]], str]


def parse_dates(cells: Iterable[str], day_first: bool | None, locate: Locate) -> Dates:
    """Map each cell that holds a date to that date. A time of day is dropped, and no offset changes the day.

    `locate` formats the file, lines and values of the cells that it is given, to start an error message.
    """
    texts = {cell: _strip_time(cell) for cell in dict.fromkeys(cells) if cell not in _MISSING_DATES}
    if all(map(_parse_month, texts.values())):  # as in anonymised cohorts
        return _parse_each(texts, _parse_month)
    if _is_year_first(texts, day_first, locate):
        unambiguous = _parse_each(texts, _parse_year_first)
    else:
        unambiguous = _parse_each(texts, _parse_unambiguous)
    remaining = {cell: text for cell, text in texts.items() if cell not in unambiguous}
    as_day_first = _parse_each(remaining, lambda text: _parse_year_last(text, day_first=True))
    as_month_first = _parse_each(remaining, lambda text: _parse_year_last(text, day_first=False))
    with ErrorCollector() as errors:
        if invalid := [cell for cell in remaining if cell not in as_day_first and cell not in as_month_first]:
            errors.add(f"{locate(invalid)}: not a date. Write it as YYYY-MM-DD, or empty the cell.")
        ordered = _select_order(as_day_first, as_month_first, day_first, locate)
        _validate_single_format(unambiguous, ordered, day_first, locate)
    return unambiguous | ordered


def convert_dates_to_days(dates: pd.Series) -> pd.Series:
    """Count the days from 1970 to each YYYY-MM-DD date; NaN for ""."""
    timestamps = np.array(dates.fillna("").tolist(), dtype="datetime64[D]")
    return pd.Series(np.where(np.isnat(timestamps), np.nan, timestamps.astype(float)), index=dates.index)


def _parse_each(texts: dict[str, str], parse: Callable[[str], datetime.date | None]) -> Dates:
    return {cell: date for cell, text in texts.items() if (date := parse(text))}


def _strip_accents(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def _strip_time(cell: str) -> str:
    text = _strip_accents(cell).lower().lstrip("'")
    weekday = _WEEKDAY.match(text)
    return _TIME.sub("", text[weekday.end() if weekday else 0 :]).strip()


@cache
def _load_month_numbers() -> dict[str, int]:
    """Map the first four letters of each month's name and abbreviation to its number."""
    names = (get_month_names(width, locale=locale) for locale in _LOCALES for width in ("wide", "abbreviated"))
    numbers = {_strip_accents(name).lower().strip(".")[:4]: month for table in names for month, name in table.items()}
    return numbers | {"mrz": 3}  # Windows' German abbreviation


def _build_date(year: str, month: str, day: str) -> datetime.date | None:
    full_year = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900)
    month_number = int(month) if month.isdecimal() else _load_month_numbers().get(month[:4], 0)
    with suppress(ValueError):
        if 1700 <= full_year <= 2300:  # wide, since anonymised dates are shifted
            return datetime.date(full_year, month_number, int(day))
    return None


def _parse_month(text: str) -> datetime.date | None:
    """Parse `2031-02` or `Feb 2031` as the middle of that month."""
    if fields := re.fullmatch(r"(\d{4})[-/](\d\d)", text):
        return _build_date(fields[1], fields[2], "15")
    return _parse_unambiguous(f"15 {text}") if re.fullmatch(r"\D+\d{4}", text) else None


def _parse_unambiguous(text: str) -> datetime.date | None:
    """Parse a spreadsheet's serial number, a date that starts with a four-digit year, or one that names its month."""
    if serial := _SERIAL.fullmatch(text):
        return _SERIAL_EPOCH + datetime.timedelta(int(serial[1]))
    if (fields := _YEAR_FIRST.fullmatch(text.removesuffix(".0"))) and (fields[2] or len(fields[0]) == 8):
        return _build_date(fields[1], fields[3], fields[4])
    tokens = [token for token in re.findall(r"[^\W\d_]+", text) if token not in ("st", "nd", "rd", "th", "of", "de")]
    numbers = re.findall(r"\d+", text)
    if len(tokens) != 1 or len(numbers) != 2:
        return None
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return _build_date(year, tokens[0], day) if len(year) in (2, 4) and len(day) <= 2 else None


def _parse_year_first(text: str) -> datetime.date | None:
    fields = _SHORT_YEAR.fullmatch(text)
    return _build_date(*fields.groups()) if fields else _parse_unambiguous(text)


def _parse_year_last(text: str, *, day_first: bool) -> datetime.date | None:
    if not (fields := _YEAR_LAST.fullmatch(text)):
        return None
    day, month = (fields[1], fields[3]) if day_first else (fields[3], fields[1])
    return _build_date(fields[4], month, day)


def _is_year_first(texts: dict[str, str], day_first: bool | None, locate: Locate) -> bool:
    """Decide whether dates such as `21.10.01` start with the year, from how many values each field takes."""
    matches = {cell: fields for cell, text in texts.items() if (fields := _SHORT_YEAR.fullmatch(text))}
    if not matches or any(_YEAR_LAST.fullmatch(text) for cell, text in texts.items() if cell not in matches):
        return False
    first_count, last_count = (len({int(fields[name]) for fields in matches.values()}) for name in ("first", "last"))
    if first_count >= max(MIN_DISTINCT_DAYS, 2 * last_count):
        return False
    is_last_the_day = last_count >= max(MIN_DISTINCT_DAYS, 2 * first_count)
    if is_last_the_day and not day_first:
        return True
    is_valid = all(fields["month"].isdecimal() and _build_date(*fields.groups()) for fields in matches.values())
    if is_last_the_day or (is_valid and day_first is None):
        _reject_ambiguous_year(matches, locate)
    return False


def _reject_ambiguous_year(matches: dict[str, re.Match[str]], locate: Locate) -> None:
    for cell, fields in matches.items():
        year_first, year_last = _build_date(*fields.groups()), _build_date(*fields.groups()[::-1])
        if year_first and year_last and year_first != year_last:
            raise InputError(
                f"{locate([cell])}: the year could be first or last ({year_first} or {year_last}). "
                "Write the dates as YYYY-MM-DD or, if the year is last, set input.day_first to true or false."
            )


def _select_order(as_day_first: Dates, as_month_first: Dates, day_first: bool | None, locate: Locate) -> Dates:
    only_day_first = [cell for cell in as_day_first if cell not in as_month_first]
    only_month_first = [cell for cell in as_month_first if cell not in as_day_first]
    if only_day_first and only_month_first:
        raise InputError(
            f"{locate([only_day_first[0], only_month_first[0]])}: one date is day-first and the other month-first, "
            "which no value of input.day_first can resolve. Write the dates as YYYY-MM-DD."
        )
    if day_first is None:
        if not (only_day_first or only_month_first) and as_day_first != as_month_first:
            ambiguous = [cell for cell, date in as_day_first.items() if date != as_month_first[cell]]
            raise InputError(f"{locate(ambiguous)}: could be day-first or month-first. {_ORDER_FIX}")
        day_first = bool(only_day_first)
    if conflicting := only_month_first if day_first else only_day_first:
        raise InputError(f"{locate(conflicting)}: at odds with input.day_first. {_ORDER_FIX}")
    return as_day_first if day_first else as_month_first


def _validate_single_format(unambiguous: Dates, ordered: Dates, day_first: bool | None, locate: Locate) -> None:
    """Reject a column that a spreadsheet may have converted in part, swapping day and month where it could."""
    if not (unambiguous and ordered):
        return
    is_converted = max(date.day for date in unambiguous.values()) <= 12 < min(date.day for date in ordered.values())
    if day_first is None or is_converted:
        alternative = "" if is_converted else ", or set input.day_first to read them unchanged"
        raise InputError(
            f"{locate([next(iter(unambiguous)), next(iter(ordered))])}: the column mixes date formats, as when a "
            f"spreadsheet swaps day and month in some rows. Check them and write all as YYYY-MM-DD{alternative}."
        )
