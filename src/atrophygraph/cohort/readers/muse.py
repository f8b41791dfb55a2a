"""MUSE and DLMUSE, whose headers are label codes: `47`, `R47`, `MUSE_Volume_47` or, harmonised, `H_MUSE_Volume_47`."""

import re
from typing import TYPE_CHECKING, ClassVar

from atrophygraph.atlas.anatomy import MUSE_FIRST_DERIVED_CODE, identify_muse_label
from atrophygraph.cohort.column_names import match_patterns
from atrophygraph.cohort.readers.table_base import TableReader

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

MIN_BARE_CODES = 20  # fewer numbered columns could be any atlas's

_HEADER = re.compile(r"(?P<prefix>[\w .]*MUSE(?:[_ .]Volume)?[_ .]|[XR]?)(?P<code>\d{1,3})", re.IGNORECASE)
_TOTALS = {601: "gray_matter", 604: "white_matter", 702: "ICV"}


class MuseReader(TableReader):
    """Selects one variant of the volumes, harmonised where they are, and names the totals."""

    role_aliases: ClassVar = {"scan": "mrid"}

    def label_columns(self, table: Table) -> Table:
        variants: dict[str, dict[str, int]] = {}
        for name in table.headers:
            if match := _HEADER.fullmatch(name):
                variants.setdefault(match["prefix"], {})[name] = int(match["code"])
        variants = {prefix: codes for prefix, codes in variants.items() if _is_muse(prefix, list(codes.values()))}
        if not variants:
            return table
        prefix = max(variants, key=lambda prefix: _rank_variant(prefix, list(variants[prefix]), table))
        others = [name for other, codes in variants.items() if other != prefix for name in codes]
        totals = {name: _TOTALS[code] for codes in variants.values() for name, code in codes.items() if code in _TOTALS}
        names = {name: f"MUSE_Volume_{code}" for name, code in variants[prefix].items() if not prefix.endswith("_")}
        for name, total in sorted(totals.items(), key=lambda item: item[0] in others):
            if total not in (*table.headers, *names.values()) and "RES" not in name.upper():
                names[name] = total
        return table.rename_columns(names).exclude_columns(others, "another variant of MUSE's volumes")


def _is_muse(prefix: str, codes: list[int]) -> bool:
    """Bare numbers are MUSE's where all are its codes, which have gaps that a consecutive numbering would fill."""
    labels = [code for code in codes if code < MUSE_FIRST_DERIVED_CODE]
    return len(prefix) > 1 or (len(labels) >= MIN_BARE_CODES and all(map(identify_muse_label, labels)))


def _rank_variant(prefix: str, headers: list[str], table: Table) -> tuple[bool, bool, bool, int]:
    is_listed = any(match_patterns(name, table.settings.regions) for name in headers)
    return is_listed, "RES" not in prefix.upper(), prefix.upper().startswith("H_"), len(headers)
