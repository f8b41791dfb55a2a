"""UK Biobank's exports: a row per participant, and a column per field and instance, by ID or by title."""

import re
from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

from atrophygraph.atlas.loader import MIN_MATCH_FRACTION
from atrophygraph.atlas.name_matching import DESIKAN_CORTEX, DESIKAN_SUBCORTEX
from atrophygraph.cohort.column_names import is_requested, match_patterns, normalize_header
from atrophygraph.cohort.readers.table_base import TableReader
from atrophygraph.core.errors import InputError

if TYPE_CHECKING:
    from atrophygraph.cohort.inference.table import Table

IMAGING_INSTANCES = ("2", "3")
TEMPLATE_HEAD_SIZE_MM3 = 1.9e6  # approximate; only ratios between heads are used

_KIND = "other UK Biobank fields"
_SCALING_TITLE = "Volumetric scaling from T1 head image to standard space"
_FIRST_STRUCTURES = "thalamus caudate putamen pallidum hippocampus amygdala accumbens"  # fields from 25011
# The Harvard-Oxford regions of fields from 25782, and their divisions. Each has a left and then a right field.
_FAST_STRUCTURES = """Frontal Pole; Insular Cortex; Superior Frontal Gyrus; Middle Frontal Gyrus;
    Inferior Frontal Gyrus: pars triangularis, pars opercularis; Precentral Gyrus; Temporal Pole;
    Superior Temporal Gyrus: anterior division, posterior division;
    Middle Temporal Gyrus: anterior division, posterior division, temporooccipital part;
    Inferior Temporal Gyrus: anterior division, posterior division, temporooccipital part; Postcentral Gyrus;
    Superior Parietal Lobule; Supramarginal Gyrus: anterior division, posterior division; Angular Gyrus;
    Lateral Occipital Cortex: superior division, inferior division; Intracalcarine Cortex; Frontal Medial Cortex;
    Juxtapositional Lobule Cortex (formerly Supplementary Motor Cortex); Subcallosal Cortex; Paracingulate Gyrus;
    Cingulate Gyrus: anterior division, posterior division; Precuneous Cortex; Cuneal Cortex; Frontal Orbital Cortex;
    Parahippocampal Gyrus: anterior division, posterior division; Lingual Gyrus;
    Temporal Fusiform Cortex: anterior division, posterior division; Temporal Occipital Fusiform Cortex;
    Occipital Fusiform Gyrus; Frontal Operculum Cortex; Central Opercular Cortex; Parietal Operculum Cortex;
    Planum Polare; Heschl's Gyrus (includes H1 and H2); Planum Temporale; Supracalcarine Cortex; Occipital Pole;
    Thalamus; Caudate; Putamen; Pallidum; Hippocampus; Amygdala; Ventral Striatum"""
_LOBULES = ("I-IV", "V", "VI", "Crus I", "Crus II", "VIIb", "VIIIa", "VIIIb", "IX", "X")  # fields from 25893
_OTHER_FIELDS = {
    31: "Sex",
    53: "Date of attending assessment centre",
    54: "UK Biobank assessment centre",
    21003: "Age when attended assessment centre",
    25000: _SCALING_TITLE,
    25006: "Volume of grey matter",
    25008: "Volume of white matter",
    25892: "Volume of grey matter in Brain-Stem",
    26521: "Volume of EstimatedTotalIntraCranial (whole brain)",
}
# p25011_i2, participant.p25011_i2, 25011-2.0, f.25011.2.0, n_25011_2_0, title_f25011_2_0 and X25011.2.0; then titles.
_FIELD_HEADER = re.compile(
    r"(?:participant\.)?p(?P<field>\d+)(?:_i(?P<instance>\d))?(?:_a0)?"
    r"|(?:f\.|X|t?[ns]_|\w+_f)?(?P<old_field>\d+)[-._](?P<old_instance>\d)[._]0",
    re.IGNORECASE,
)
_TITLE_HEADER = re.compile(r"(?P<title>.+?)(?: ?\| ?|[._]+| )Instance[ ._](?P<instance>\d)", re.IGNORECASE)
# Segmentations that overlap, so that a graph takes only one.
_SEGMENTATIONS = {
    "FAST": re.compile(r"Volume of grey matter in .+"),
    "FreeSurfer": re.compile(r"(?:Volume|Mean thickness) of (.+) \((?:left|right) hemisphere\)", re.IGNORECASE),
    "FIRST": re.compile(r"Volume of .+ \((?:left|right)\)"),
}


class UkBiobankReader(TableReader):
    """Names the fields, takes the imaging instances as visits, and selects one segmentation."""

    role_aliases: ClassVar = {
        "subject": "eid feid neid participanteid",
        "date": "dateofattendingassessmentcentre",
        "age": "agewhenattendedassessmentcentre",
        "site": "ukbiobankassessmentcentre",
        "head_size": "volumeofestimatedtotalintracranial",
        "white_matter": "volumeofwhitematter",
    }

    def prepare_table(self, table: Table) -> Table:
        fields = {name: field for name in table.headers if (field := _parse_header(name))}
        if sum(instance in IMAGING_INSTANCES for _, instance in fields.values()) < 2 or "subject" not in table.roles:
            return table
        imaged = {title for title, instance in fields.values() if instance in IMAGING_INSTANCES}
        names: dict[str, str] = {}
        for name in table.headers:
            title, instance = fields.get(name, (name, ""))
            if is_requested(name, table.settings):
                names[name] = name
            elif instance in IMAGING_INSTANCES:
                names[name] = f"{title} visit {instance}"
            elif title not in imaged and title not in names.values() and not title.startswith(("Date of", "Age when")):
                names[name] = title
        return _exclude_other_fields(table.select_columns(names), {title for title, _ in fields.values()})

    def label_columns(self, table: Table) -> Table:
        if _SCALING_TITLE not in table.headers or "head_size" in table.roles:
            return table
        sizes = [
            f"{TEMPLATE_HEAD_SIZE_MM3 / scale:.0f}" if scale > 0 else "" for scale in table.parse_column(_SCALING_TITLE)
        ]
        table = table.assign_column(_SCALING_TITLE, sizes).rename_columns({_SCALING_TITLE: "head size"})
        return table.add_notes("Head size is the reciprocal of UK Biobank's volumetric scaling factor.")


def _list_field_titles() -> dict[int, str]:
    regions = []
    for entry in _FAST_STRUCTURES.split(";"):
        structure, _, divisions = entry.strip().partition(": ")
        regions += [f"{structure}, {division}" for division in divisions.split(", ")] if divisions else [structure]
    first = [f"Volume of {name} ({side})" for name in _FIRST_STRUCTURES.split() for side in ("left", "right")]
    cerebrum = [f"Volume of grey matter in {name} ({side})" for name in regions for side in ("left", "right")]
    cerebellum = [
        f"Volume of grey matter in {lobule} Cerebellum ({side})"
        for lobule in _LOBULES
        for side in (("left", "right") if lobule in ("I-IV", "V") else ("left", "vermis", "right"))
    ]
    return _OTHER_FIELDS | dict([*enumerate(first, 25011), *enumerate(cerebrum, 25782), *enumerate(cerebellum, 25893)])


_FIELD_TITLES = _list_field_titles()
_TITLES_BY_KEY = {normalize_header(title): title for title in _FIELD_TITLES.values()}


def _parse_header(header: str) -> tuple[str, str] | None:
    """Return the title and the instance of a field's header, or None for another header."""
    if match := _TITLE_HEADER.fullmatch(header):
        return _TITLES_BY_KEY.get(normalize_header(match["title"]), match["title"]), match["instance"]
    if match := _FIELD_HEADER.fullmatch(header):
        field = int(match["field"] or match["old_field"])
        return _FIELD_TITLES.get(field, f"p{field}"), match["instance"] or match["old_instance"] or ""
    return None


def _exclude_other_fields(table: Table, titles: set[str]) -> Table:
    """Rule out as nodes every field but those of `input.regions`, or else of the largest segmentation."""
    if table.settings.regions:
        return table.exclude_columns(
            [name for name in titles if not match_patterns(name, table.settings.regions)], _KIND
        )
    segmentations = {title: _identify_segmentation(title, table.settings.measure) for title in titles}
    counts = Counter(filter(None, segmentations.values()))
    if not counts:
        raise InputError(
            f"{table.path}: has no known field of regional values (25011 to 25024, 25782 to 25920). "
            "Export the table with titles as headers, or list the fields in input.regions, as in [p26721, p26722]."
        )
    selected = max(_SEGMENTATIONS, key=counts.__getitem__)
    regions = {title for title in titles if segmentations[title] == selected}
    table = table.exclude_columns(titles - (_prefer_desikan(regions) if selected == "FreeSurfer" else regions), _KIND)
    return table.add_notes(f"UK Biobank's imaging instances are the visits, and its {selected} fields the regions.")


def _prefer_desikan(titles: set[str]) -> set[str]:
    """Beside Desikan's regions, drop Destrieux's, the Brodmann areas and the subfields, which overlap them."""
    structures = {title: match[1] for title in titles if (match := _SEGMENTATIONS["FreeSurfer"].fullmatch(title))}
    if len(DESIKAN_CORTEX.keys() & structures.values()) < MIN_MATCH_FRACTION * len(DESIKAN_CORTEX):
        return titles
    desikan = {*DESIKAN_CORTEX, *DESIKAN_SUBCORTEX, *chain.from_iterable(DESIKAN_SUBCORTEX.values())}
    return {title for title, structure in structures.items() if structure in desikan}


def _identify_segmentation(title: str, measure: str | None) -> str | None:
    if measure == "thickness" and "thickness" not in title:
        return None
    return next((name for name, pattern in _SEGMENTATIONS.items() if pattern.fullmatch(title)), None)
