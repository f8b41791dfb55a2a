"""Normalise a table's headers, and match them against the settings that name columns."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

from atrophygraph.atlas.name_matching import normalize_name
from atrophygraph.core.labels import find_column
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.numbers import normalize_unit

VISIT_LABEL = (
    r"bl|baseline|base|sc|screening|pre|post|(?:fu|follow[ _-]?up)[ _-]?\d*|ses-[a-z\d]+"
    r"|(?:v|visit|t|tp|time|timepoint|ses|session|wave|w|week|m|month|y|year|mr|scan)[ _-]?\d+"
    r"|\d+[ _]?(?:m|mo|months?|y|yr|years?)"
)
VISIT_LABEL_IN_NAME = re.compile(rf"(?<![^\W_])(?:{VISIT_LABEL})(?![^\W_])", re.IGNORECASE)
BRACKETED_SUFFIX = re.compile(r"(.+?) ?[(\[]([^()\[\]]*)[)\]]")

_UNIT_SUFFIX = re.compile(r"(.*?[^ _.,])[ _.,]+(?:in[ _])?(mm\^?[3³]|cm\^?[3³]|ml)", re.IGNORECASE)
_TOKEN_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[^\W\d])(?=\d)")


def normalize_header(header: str) -> str:
    """Reduce a header to its lower-case letters and digits."""
    return normalize_name(header)


def normalize_cell(cell: str) -> str:
    """Return a label without its case, repeated spaces or final full stop."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def tokenize_header(header: str) -> str:
    """Return the lower-case tokens of `header`, joined by spaces. Punctuation, case and digits delimit them."""
    return " ".join(_TOKEN_BOUNDARY.sub(" ", header).lower().split())


def split_unit(header: str) -> tuple[str, str]:
    """Split `Hippocampus (mm³)` or `hippocampus_ml` into the name and the canonical unit, which may be ""."""
    match = BRACKETED_SUFFIX.fullmatch(header) or _UNIT_SUFFIX.fullmatch(header)
    unit = normalize_unit(match[2]) if match else ""
    return (match[1], unit) if match and unit in ("mm3", "cm3", "ml", "cc", "ul", "mm", "mm2") else (header, "")


def match_patterns(header: str, patterns: Iterable[str]) -> list[str]:
    """Return the `patterns` that match `header`, with or without its unit. `*` matches any text."""
    variants = {header.casefold(), split_unit(header)[0].casefold()}
    return [
        pattern
        for pattern in patterns
        if pattern.casefold() in variants
        or ("*" in pattern and any(fnmatchcase(variant, pattern.casefold()) for variant in variants))
    ]


def is_requested(header: str, settings: InputSettings) -> bool:
    """Return whether a setting names the column as a covariate, a filter, a grouping or an extra node."""
    names = (*settings.scan_columns, *settings.extra_nodes)
    return any(find_column(name, [header]) for name in names) or bool(match_patterns(header, settings.extra_nodes))


def is_ignored(header: str, settings: InputSettings) -> bool:
    """Return whether `input.ignore` matches a column that no other setting requests."""
    return bool(settings.ignore and match_patterns(header, settings.ignore)) and not is_requested(header, settings)
