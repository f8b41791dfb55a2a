"""volBrain's reports, which give each structure's volume beside those of the lobes that contain it."""

import re
from itertools import filterfalse
from typing import TYPE_CHECKING, ClassVar

from atrophygraph.atlas.anatomy import Tissue
from atrophygraph.cohort.readers.table_base import TableReader

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

_HEADER = re.compile(r"(?P<structure>.+?)(?: (?:total|right|left))? (?:volume (?:cm3|%)|thickness (?:mm|norm\.?))")
_LOBE = re.compile("(?:frontal|temporal|parietal|occipital|limbic|insular)(?: lobe| cortex)?", re.IGNORECASE)
_MACROSTRUCTURE = re.compile(r"cerebrum(?: gm)?|cerebellum|cerebellar gr[ae]y matter", re.IGNORECASE)
_VERSION_1_TOTAL = re.compile(r"(?:Tissue \w+|Cereb(?:rum|elum) \w+(?: [GW]M)?) (?:cm3|%)")
_VERSION_1_NODE = re.compile("Cerebelum [LR] GM cm3")


class VolBrainReader(TableReader):
    """Rules out the sums of structures, and thickness that is normalised by head size."""

    role_aliases: ClassVar = {
        "head_size": "intracranialcavityicvolume intracranialcavityic tissueic",
        "white_matter": "whitematterwmvolume tissuewm",
    }

    def label_columns(self, table: Table) -> Table:
        structures = {name: match["structure"] for name in table.headers if (match := _HEADER.fullmatch(name))}
        has_gyri = any("gyrus" in structure for structure in structures.values())
        has_lobules = any(structure.lower().startswith("lobules") for structure in structures.values())
        totals = [
            name
            for name, structure in structures.items()
            if _MACROSTRUCTURE.fullmatch(structure)
            or (has_gyri and _LOBE.fullmatch(structure))
            or (has_lobules and "vermis" in structure.lower())
        ]
        if "Tissue GM cm3" in table.headers:
            totals += filterfalse(_VERSION_1_NODE.fullmatch, filter(_VERSION_1_TOTAL.fullmatch, table.headers))
        normalized = [name for name in structures if "thickness norm" in name]
        return table.exclude_columns(totals, Tissue.TOTAL).exclude_columns(normalized, "normalised thickness")
