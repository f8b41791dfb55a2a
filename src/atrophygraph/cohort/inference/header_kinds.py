"""Infer from a header alone whether a column can be regional gray matter, and which measure it holds."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.cohort.column_names import normalize_header, split_unit, tokenize_header
from atrophygraph.cohort.inference.column_roles import REGION_OR_ROLE, get_ranked_role
from atrophygraph.cohort.readers.adni_tables import SCORE_TOKENS
from atrophygraph.io.grid import MAX_COLUMNS


class ColumnKind(StrEnum):
    """Why a column is no node, as the notes word it. A structure that is not gray matter has its `Tissue` instead."""

    TOTAL = "totals"
    RELATIVE = "percentages, ratios or scale factors"
    BOOKKEEPING = "identifiers or bookkeeping"
    SCORE = "clinical scores or traits"
    OTHER_MEASURE = "other measures"
    DERIVED = "a second value for a region"
    TEXT = "text"
    COUNT = "small whole numbers"
    CONSTANT = "the same at every visit"
    REQUESTED = "covariates, filters or groups"
    NOT_IN_ATLAS = "not in the atlas"
    NOT_LISTED = "not in input.regions"
    EMPTY = "no values"


# Each pattern must match whole tokens of a header.
_KIND_TOKENS = {
    ColumnKind.RELATIVE: r"pct|perc|percent\w*|fraction|ass?ym\w*|laterality|ratio|asf|bpf|nwbv|scal(?:e|ing) factor"
    r"|volumetric scaling",
    ColumnKind.TOTAL: r"total\w*|sum|global|holes|e?tiv|icv|intracranial|whole ?brain|brain ?(?:vol\w*|seg\w*|size)",
    ColumnKind.BOOKKEEPING: r"ids?(?! \d)|uid|\w*(?:image|loni|series|study|site|family)u?id|code|number"
    r"|(?:exam|scan|run|user|up)?date|dob|birth\w*|stamp|status|\w*qc|iqr|m?snr|cnr|euler|quality|rating|dice|batch|run"
    r"|index|row|cohort|group|arm|flag"
    r"|interval|delay|duration|days?|months?|years?|weeks?|time|visits?|basetp|column|notes?|comments?|remarks?"
    r"|family|zygosity|twin|fold|split|motion|voxels?"
    r"|order|follow ?up|mean fd|flip ?angle|resolution|ncr|icr|elapsed|^(?:tr|lag|dt|delta t|mean)$",
    ColumnKind.SCORE: rf"{SCORE_TOKENS}|mmse\w*|moca|cdr\w*|adas\w*|ravlt|avlt|faq\w*|npi\w*|gds|trails?|tmt|bnt|updrs"
    r"|hachinski|iq|\w*scores?|memory|mem|ef"
    r"|cognit\w+|executive function|fluency|recall|apo ?e\w*|e 4|allele|carrier|genotype|prs|phs|\w*educ\w*|edu"
    r"|school\w*|ses|income|age|sex|gender|male|female|race|ethnic\w*|^hand$|handed\w*|bmi|weight|height|smok\w+"
    r"|alcohol|diabetes|hypertension|[sd]bp|pressure|systolic|diastolic|cholesterol|glucose|depression|anxiety"
    r"|dx|diagnosis|convert\w+|conversion|dose|treatment|a ?beta|ab 4[02]|amyloid|[pt]? ?tau|nf ?l|gfap|fdg|pib"
    r"|av (?:45|1451)|fbb|suvr|centiloids?|^braak$|fazekas|pet|stage|severity|onset|eyo|mutation|composite|cog|zmem"
    r"|nacc(?:mmse|udsd|apoe|moca|gds|age\w*)|sumbox|boston|naming|digit span"
    r"|[hc]vlt|fcsrt|rbans|cerad|stroop|mms|ace iii|yoe|grip|gait|pegboard|battery|sleep|hb ?a 1c|[hl]dl|propensity",
}
_KIND_PATTERNS = {kind: re.compile(rf"\b(?:{tokens})\b") for kind, tokens in _KIND_TOKENS.items()}
_NEUTRAL_BESIDE_ANATOMY = re.compile(r"\b(?:total|sum\b|group\b)")  # as in `Total hippocampus`
_THICKNESS = re.compile(r"\b(?:\w*thick(?:ness|avg)|thick|thk)\b")
_MEAN_THICKNESS = re.compile(r"(?:(?:[lr]h?|left|right|mean|average|avg|cortical|cortex|\w*thick\w*)(?: |$))+")
_OTHER_MEASURE = re.compile(
    r"\b(?:\w*thick(?:ness)? ?(?:std|sd)|surf(?:ace)? ?(?:area|avg)|^area of|\w*curv|curvature|foldind|curvind|lgi"
    r"|gyrification|nvoxels|nvertices|intensity|sulc(?:al)? depth)\b"
)
_DERIVED = re.compile(
    r"(.+?) (?:bl|baseline|change|delta|diff|rate|slope|norm|normali[sz]ed|adj|adjusted|corrected|resid|z"
    r"|log|sd|std|fa|md|cbf)"
)
_FREESURFER_AREA = re.compile(r"[lr]h[_. ](?!accumbens).+[_. ]area", re.IGNORECASE)
_HEMISPHERE_OR_TOTAL = re.compile(r"\b(?:[lr]h?|left|right|total|bilateral|both|whole|sum|mean|vol|volume)\b")
_TOTAL_GRAY = re.compile("(?:totalgr[ae]y(?:matter)?|totalgm|(?:volumeof)?gr[ae]ymatter(?:gm)?|gmv?)(?:vol|volume)?")


@lru_cache(maxsize=MAX_COLUMNS)
def classify_header(header: str) -> str | None:
    """Return the `ColumnKind` or `Tissue` that rules a header out as a node, or None where it may name a region."""
    name = split_unit(header)[0]
    if get_ranked_role(name) and normalize_header(name) not in REGION_OR_ROLE:
        return ColumnKind.BOOKKEEPING
    if re.search(r"(?<!\d)%", name):
        return ColumnKind.RELATIVE
    if "PACC" in name:  # the cognitive composite; pACC is a part of the cingulate
        return ColumnKind.SCORE
    anatomy = identify_structure(name)
    if anatomy and not anatomy.is_node:
        return anatomy.tissue
    variants = [tokenize_header(name), tokenize_header(name.lower())]
    if "thick" in variants[0] and _MEAN_THICKNESS.fullmatch(variants[0]):
        return ColumnKind.TOTAL
    if anatomy:
        variants = [_NEUTRAL_BESIDE_ANATOMY.sub("", variant) for variant in variants]
    return next((kind for kind, pattern in _KIND_PATTERNS.items() if any(map(pattern.search, variants))), None)


def is_gray_structure(header: str) -> bool:
    """Return whether a header names a known gray-matter structure."""
    anatomy = identify_structure(split_unit(header)[0])
    return anatomy is not None and anatomy.is_node


def is_total_gray(header: str) -> bool:
    """Return whether a header names the gray-matter volume of the whole brain."""
    return "%" not in header and bool(_TOTAL_GRAY.fullmatch(normalize_header(split_unit(header)[0])))


def infer_measures(headers: Sequence[str]) -> dict[str, str]:
    """Map the headers that state a measure other than volume to "thickness" or "other". A region may be an area."""
    tokens = {name: tokenize_header(name) for name in headers}
    stem_counts = Counter(text.rpartition(" ")[0] for text in tokens.values())
    area_stems = {name: text.removesuffix(" area") for name, text in tokens.items() if text.endswith(" area")}
    is_area_table = 2 * len(area_stems) > len(headers) > 2
    measures = {}
    for name, text in tokens.items():
        unit, stem = split_unit(name)[1], area_stems.get(name)
        is_area = stem is not None and (is_area_table or (stem_counts[stem] > 1 and "accumbens" not in stem))
        if is_area or unit == "mm2" or _OTHER_MEASURE.search(text) or _FREESURFER_AREA.fullmatch(name):
            measures[name] = "other"
        elif unit == "mm" or _THICKNESS.search(text):
            measures[name] = "thickness"
    return measures


def find_derived_columns(headers: Sequence[str]) -> list[str]:
    """Return the headers that give a region a second value, as `Hippocampus_norm` does beside `Hippocampus`."""
    stems = {name: re.sub(r" (?:vol|volume|mm)\b", "", tokenize_header(split_unit(name)[0])) for name in headers}
    present = set(stems.values())
    return [name for name in headers if (match := _DERIVED.fullmatch(stems[name])) and match[1] in present]


def find_structure_totals(headers: Sequence[str]) -> list[str]:
    """Return the headers of a structure beside its two hemispheres, and of `Whole_hippocampus` beside subfields."""
    structures = {name: anatomy for name in headers if (anatomy := identify_structure(split_unit(name)[0]))}
    tokens = {name: tokenize_header(split_unit(name)[0]) for name in structures}
    stems = {name: _HEMISPHERE_OR_TOTAL.sub("", text).replace(" ", "") for name, text in tokens.items()}
    lateral = {(stems[name], anatomy.hemisphere) for name, anatomy in structures.items()}
    parts = {anatomy for name, anatomy in structures.items() if "whole" not in tokens[name]}
    return [
        name
        for name, anatomy in structures.items()
        if (not anatomy.hemisphere and {(stems[name], "L"), (stems[name], "R")} <= lateral)
        or ("whole" in tokens[name] and anatomy in parts)
    ]
