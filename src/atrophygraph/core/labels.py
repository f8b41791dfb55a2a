"""Match the column names and labels that a setting gives, and detect those that are unsafe to share."""

import re
from collections.abc import Iterable

import pandas as pd

from atrophygraph.core.visit_labels import normalize_visit_label

_COLUMN_ALIASES = {
    **dict.fromkeys(["dx", "dxbl", "group"], "diagnosis"),
    **dict.fromkeys(["gender", "ptgender", "mf"], "sex"),
    "ptid": "subject",
}
_VALUE_ALIASES = {"sex": {"male": "m", "female": "f"}}
_MCI = "(?:mci|mildcognitiveimpairment)"
_MCI_SUBTYPE = "(?:e|l|a|na|s|p|c|nc|sd|md|early|late|(?:non)?amnestic|stable|progressive|(?:non)?converters?)"
# Pairs of patterns: a requested diagnosis, and the labels that it includes, without case or punctuation.
_DIAGNOSIS_CLASSES = (
    (_MCI, f"{_MCI_SUBTYPE}*{_MCI}{_MCI_SUBTYPE}*"),
    *(
        (aliases, aliases)
        for aliases in (
            f"(?:e|early){_MCI}",
            f"(?:l|late){_MCI}",
            "cn|nc|nl|hc|cu|normal|(?:healthy|normal)?controls?|cognitively(?:normal|unimpaired)",
            "ad|addementia|alzheimers?(?:disease|dementia)?",
        )
    ),
)
_DIAGNOSIS_COLUMN = re.compile("dx|diag|group|status")
_MONTH = r"(?:\d\d?|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*)"
_DATE_OR_PATH = re.compile(
    rf"(?:19|20)\d\d[-_/.]?[01]\d[-_/.]?[0-3]\d|\d[-_/. ]{_MONTH}[-_/. ]\d\d|[/\\].*[/\\]", re.IGNORECASE
)


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Find the column `name` regardless of case and punctuation, or by the role of that header."""
    columns_by_key = {_strip_punctuation(column): column for column in columns}
    key = _strip_punctuation(name)
    return columns_by_key.get(key) or columns_by_key.get(_COLUMN_ALIASES.get(key, ""))


def normalize_label(column: str, value: object) -> str:
    """Return the canonical form of `value`, so that `3`, `3.0` and `3T` are one field strength and `ad` is `AD`."""
    text = "" if pd.isna(value) else str(value).strip().casefold()
    if column == "visit":
        return normalize_visit_label(text)
    if column == "subject":
        return text.removeprefix("sub-")
    try:
        if column == "field_strength":
            return f"{round(float(text.removesuffix('t')) * 2) / 2:g}"
        return f"{float(text):.12g}"
    except ValueError, OverflowError:
        return _VALUE_ALIASES.get(column, {}).get(text, text)


def match_label[Label](column: str, value: object, requested: Iterable[Label]) -> Label | None:
    """Return the label of `requested` that `value` belongs to, or None. The most specific label wins.

    Examples
    --------
    >>> match_label("diagnosis", "LMCI", ["AD", "MCI"]), match_label("diagnosis", "LMCI", ["MCI", "lmci"])
    ('MCI', 'lmci')
    """
    labels = {normalize_label(column, label): label for label in requested}
    key = normalize_label(column, value)
    if key in labels or not _DIAGNOSIS_COLUMN.search(column.casefold()):
        return labels.get(key)
    for class_pattern, member_pattern in reversed(_DIAGNOSIS_CLASSES):
        matches = [label for text, label in labels.items() if re.fullmatch(class_pattern, _strip_punctuation(text))]
        if matches and re.fullmatch(member_pattern, _strip_punctuation(key)):
            return matches[0]
    return None


def contains_date_or_path(text: str) -> bool:
    """Return whether a label or header, such as `ses-20310719`, must stay out of results/."""
    return bool(_DATE_OR_PATH.search(text))


def _strip_punctuation(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
