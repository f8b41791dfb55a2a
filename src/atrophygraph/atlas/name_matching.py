"""Match columns to the regions of one atlas by their aliases, and abbreviate region names for figures."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from atrophygraph.atlas.anatomy import identify_structure, split_hemisphere
from atrophygraph.core.errors import InputError, format_list

HEMISPHERE_ALIASES = {"L": ("Left", "lh"), "R": ("Right", "rh")}

# As ADNI's data dictionary capitalises them. FreeSurfer writes them in lower case.
DESIKAN_CORTEX = {
    name.lower(): name
    for name in re.findall(
        r"\w+",
        """Bankssts CaudalAnteriorCingulate CaudalMiddleFrontal Cuneus Entorhinal Fusiform InferiorParietal
        InferiorTemporal IsthmusCingulate LateralOccipital LateralOrbitofrontal Lingual MedialOrbitofrontal
        MiddleTemporal Parahippocampal Paracentral ParsOpercularis ParsOrbitalis ParsTriangularis Pericalcarine
        Postcentral PosteriorCingulate Precentral Precuneus RostralAnteriorCingulate RostralMiddleFrontal
        SuperiorFrontal SuperiorParietal SuperiorTemporal Supramarginal FrontalPole TemporalPole TransverseTemporal
        Insula""",
    )
}
# FreeSurfer's name, then its name in other releases and ENIGMA's abbreviations.
DESIKAN_SUBCORTEX = {
    "Thalamus": ("Thalamus-Proper", "thal"),
    "Caudate": ("caud",),
    "Putamen": ("put",),
    "Pallidum": ("pal",),
    "Hippocampus": ("hippo",),
    "Amygdala": ("amyg",),
    "Accumbens-area": ("Accumbens", "accumb"),
}
# The abbreviations of CAT12 (lPreCG) and of the connectome literature (PreCG.L), and Clinica's two misprints.
AAL_ABBREVIATIONS: dict[str, str] = dict(
    re.findall(
        r"(\w+)=(\S+)",
        """Precentral=PreCG Frontal_Sup=SFGdor Frontal_Sup_Orb=ORBsup Frontal_Mid=MFG Frontal_Mid_Orb=ORBmid
        Frontal_Inf_Oper=IFGoperc Frontal_Inf_Tri=IFGtriang Frontal_Inf_Orb=ORBinf Rolandic_Oper=ROL
        Supp_Motor_Area=SMA Olfactory=OLF Frontal_Sup_Medial=SFGmed,SFGmedial Frontal_Med_Orb=ORBsupmed,PFCventmed
        Rectus=REC Insula=INS Cingulum_Ant=ACG,ACC Cingulum_Mid=DCG,MCC Cingulum_Post=PCG,PCC Hippocampus=HIP
        ParaHippocampal=PHG Amygdala=AMYG Calcarine=CAL Cuneus=CUN Lingual=LING Occipital_Sup=SOG Occipital_Mid=MOG
        Occipital_Inf=IOG Fusiform=FFG Postcentral=PoCG Parietal_Sup=SPG Parietal_Inf=IPL,IPG SupraMarginal=SMG
        Angular=ANG Precuneus=PCUN Paracentral_Lobule=PCL Caudate=CAU Putamen=PUT Pallidum=PAL Thalamus=THA
        Heschl=HES Temporal_Sup=STG Temporal_Pole_Sup=TPOsup Temporal_Mid=MTG Temporal_Pole_Mid=TPOmid
        Temporal_Inf=ITG Frontal_Sup_2=SFG Frontal_Mid_2=MFG Frontal_Inf_Orb_2=IFGorb OFCmed=FCmed OFCpost=CFCpost""",
    )
)

# The patterns below apply to normalised names.
_VOLUME_AFFIX = re.compile(r"^(?:vgm|volume|vol)|(?:gmvol|grayvol|volume|vol|vgm)?(?:mm3|cm3|ml)?$")
_OTHER_MEASURE = re.compile(r"thick|area$|surfavg|surfarea|curv|holes")
_AAL2 = r"frontal(?:sup|mid|inforb)2|ofc(?:med|ant|post|lat)"
_AAL3 = (
    r"thal(?:av|lp|va|vl|vpl|il|re|md|lgn|mgn|pu)|^[lr]t(?:av|lp|va|vl|vpl|md[ml]|[lm]gn|pu[amli])$"
    r"|acc(?:sub|pre|sup)|nacc|snp[cr]|raphe"
)
_AAL_VERSIONS = re.compile(rf"frontal(?:sup|mid)orb|orb(?:sup|mid)|{_AAL2}|{_AAL3}")
_SCHAEFER = re.compile(r"(?:[lr]h?)(?:vis|sommot|dorsattn|salventattn|limbic|cont|default|temppar)\w*\d$")


class ColumnMatch(NamedTuple):
    """A column that names the region in `row`. `is_conventional` tells whether that atlas's tables use this alias."""

    column: str
    row: int
    node: str
    is_conventional: bool


@lru_cache(maxsize=1 << 15, typed=True)
def normalize_name(name: object) -> str:
    """Reduce a name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def get_hemisphere(name: str) -> str:
    """Return "L" or "R" where a name says which hemisphere it lies in, and "" otherwise."""
    anatomy = identify_structure(name)
    return (anatomy.hemisphere if anatomy else "") or _split_name(name)[1]


def get_homologue_key(name: str) -> str:
    """Return a name without its hemisphere, which is the same for a region and its contralateral homologue."""
    tokens, hemisphere = _split_name(name)
    key = normalize_name("".join(tokens))
    return key if hemisphere or not get_hemisphere(name) else re.sub(r"^(?:left|right|[lr]h?)|[lr]h$", "", key, count=1)


def match_columns(columns: Sequence[str], names: Sequence[str]) -> list[ColumnMatch]:
    """Return the columns that are one of the region `names`, or an alias of one."""
    exact_rows = {name.casefold(): row for row, name in enumerate(names)}
    aliases = _index_aliases(tuple(names))
    matches = []
    for column in columns:
        text, key = str(column).strip(), normalize_name(column)
        stem = key if key in aliases else _VOLUME_AFFIX.sub("", key)
        if (row := exact_rows.get(text.casefold())) is not None:
            matches.append(ColumnMatch(column, row, names[row], True))
        elif stem in aliases:
            row, alias, is_conventional = aliases[stem]
            node = _apply_case(text, alias) if _parse_desikan_name(names[row]) else names[row]
            matches.append(ColumnMatch(column, row, node, is_conventional))
    return matches


def match_abbreviations(
    columns: Sequence[str], names: Sequence[str], abbreviations: Sequence[str]
) -> list[ColumnMatch]:
    """Return the columns that are one of `abbreviations`. Case counts only between two such as `lAcc` and `lACC`."""
    exact_rows = {abbreviation: row for row, abbreviation in enumerate(abbreviations)}
    key_counts = Counter(map(normalize_name, abbreviations))
    key_rows = {normalize_name(text): row for text, row in exact_rows.items() if key_counts[normalize_name(text)] == 1}
    matches = []
    for column in columns:
        key = normalize_name(column)
        row = exact_rows.get(str(column).strip(), key_rows.get(key, key_rows.get(_VOLUME_AFFIX.sub("", key))))
        if row is not None:
            matches.append(ColumnMatch(column, row, names[row], True))
    return matches


def is_non_region(column: str) -> bool:
    """Tell whether a column is one of the totals, ventricles and other measures that come with regional volumes."""
    key, anatomy = normalize_name(column), identify_structure(str(column))
    if "cerebellumcortex" in key:  # in every FreeSurfer table, and in none of its cortical atlases
        return True
    return (anatomy is not None and not anatomy.is_node) or bool(_OTHER_MEASURE.search(key))


def is_other_version(unmatched: Sequence[str], match_count: int, names: Sequence[str]) -> bool:
    """Tell whether a table comes from another version of an atlas, which gives the same names to other regions."""
    if "Frontal_Inf_Oper_L" in names:
        return any(_AAL_VERSIONS.search(normalize_name(column)) for column in unmatched)
    if "Networks_" in names[0]:  # every size of Schaefer's atlas numbers its parcels from 1
        return match_count < 0.9 * len(names) or any(_SCHAEFER.search(normalize_name(column)) for column in unmatched)
    return False


def validate_aal_version(directory: Path, names: Sequence[str]) -> None:
    """Reject AAL2 or AAL3 regions in a directory that is named as the first AAL."""
    if normalize_name(directory.name) not in ("aal90", "aal116"):
        return
    if later_names := [name for name in names if re.search(f"{_AAL2}|{_AAL3}", normalize_name(name))]:
        raise InputError(
            f"{directory}: is named as the first AAL atlas, but {format_list(later_names, 4)} belong to AAL2 or AAL3, "
            "whose regions differ. Rename the directory, or use the built-in aal90 or aal2."
        )


def abbreviate_names(names: Sequence[str], reserved: Sequence[str] = ()) -> list[str]:
    """Shorten names to about six characters, each distinct from the others and from those `reserved`."""
    split_names = [_split_name(name) for name in names]
    common_tokens = set.intersection(*(set(tokens) for tokens, _ in split_names)) if len(names) > 2 else set()
    used, counts = set(reserved), Counter[str]()
    abbreviations = []
    for name, (tokens, hemisphere) in zip(names, split_names, strict=True):
        distinctive = [token for token in tokens if token not in common_tokens] or tokens or ["X"]
        candidates = [name] if len(name) <= 4 else [stem + hemisphere for stem in _generate_stems(distinctive)]
        abbreviation = next((candidate for candidate in candidates if candidate and candidate not in used), "")
        while not abbreviation or abbreviation in used:
            prefix = distinctive[0][:2].capitalize()
            counts[prefix + hemisphere] += 1
            abbreviation = f"{prefix}{counts[prefix + hemisphere]}{hemisphere}"
        used.add(abbreviation)
        abbreviations.append(abbreviation)
    return abbreviations


def _generate_stems(tokens: list[str]) -> Iterator[str]:
    """Yield the initials, then longer prefixes of the first and last tokens, up to five characters."""
    end_lengths = [(3, 3), (4, 4), (5, 5)] if len(tokens) == 1 else [(1, 1), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3)]
    for first, last in end_lengths:
        pairs = zip(tokens, [first, *[1] * (len(tokens) - 2), last], strict=False)
        stem = "".join(token if token.isdigit() else token[:length].capitalize() for token, length in pairs)
        if len(stem) <= 5:
            yield stem


def _split_name(name: str) -> tuple[list[str], str]:
    return split_hemisphere(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _parse_desikan_name(name: str) -> tuple[str, str] | None:
    """Return the hemisphere and the stem of a Desikan region's name."""
    match = re.fullmatch(r"(?:ctx-([lr])h|([LR])(?:eft|ight))-(.+)", name)
    if match and (match[3] in DESIKAN_CORTEX or match[3] in DESIKAN_SUBCORTEX):
        return (match[1] or match[2]).upper(), match[3]
    return None


@lru_cache(maxsize=16)
def _index_aliases(names: tuple[str, ...]) -> dict[str, tuple[int, str, bool]]:
    """Map each normalised alias to its row, its text and whether it is conventional. Ambiguous names are absent."""
    aliases = {normalize_name(name): (row, name, True) for row, name in enumerate(names)}
    for row, name in enumerate(names):
        for alias, is_conventional in _generate_aliases(name):
            aliases.setdefault(normalize_name(alias), (row, alias, is_conventional))
    key_counts = Counter(map(normalize_name, names))
    return {key: entry for key, entry in aliases.items() if key_counts[key] < 2}


def _generate_aliases(name: str) -> Iterator[tuple[str, bool]]:
    """Yield the aliases of a region's name, and whether each is conventional for its atlas."""
    if parsed := _parse_desikan_name(name):
        yield from _generate_desikan_aliases(*parsed)
    elif match := re.fullmatch(r"\d+Networks_([LR])H_(.+)", name):
        yield from ((f"{prefix}{match[2]}", True) for prefix in (match[1], match[1] + "H"))
        yield f"X{name}", True  # as R's read.csv renames it
    elif match := re.fullmatch(r"(.+)_([LR])", name):
        yield from _generate_aal_aliases(match[2], match[1])
    elif name.startswith("Vermis_"):
        yield name.replace("Vermis", "VER"), True


def _generate_desikan_aliases(hemisphere: str, stem: str) -> Iterator[tuple[str, bool]]:
    long_affix, short_affix = HEMISPHERE_ALIASES[hemisphere]
    for alias in (stem, *DESIKAN_SUBCORTEX.get(stem, ())):
        yield from ((f"{prefix}{alias}", True) for prefix in (short_affix, hemisphere))
        yield long_affix + DESIKAN_CORTEX.get(alias, alias), True
        yield from ((f"{alias}{suffix}", False) for suffix in (short_affix, hemisphere, long_affix))


def _generate_aal_aliases(hemisphere: str, stem: str) -> Iterator[tuple[str, bool]]:
    aal1_stem = stem.replace("Cingulate", "Cingulum")
    aliases = [stem, aal1_stem, aal1_stem.replace("Cingulum", "Cingulate"), stem.replace("Cerebelum", "Cerebellum")]
    aliases += [stem.replace("Cerebelum_Crus", "CERCRU").replace("Cerebelum", "CER")]
    affixes = (hemisphere, HEMISPHERE_ALIASES[hemisphere][0])
    for alias in dict.fromkeys([*aliases, *AAL_ABBREVIATIONS.get(aal1_stem, stem).split(",")]):
        yield from ((f"{alias}{suffix}", True) for suffix in affixes)
        yield from ((f"{prefix}{alias}", False) for prefix in affixes)


def _apply_case(column: str, alias: str) -> str:
    """Give a column the case of its alias, and keep its own separators and suffix."""
    text = " ".join(unicodedata.normalize("NFKC", column).split()).casefold()
    letters = iter(" " * normalize_name(text).index(normalize_name(alias)) + re.sub(r"[\W_]", "", alias))
    return "".join(next(letters, "").strip() or char if char.isalnum() else char for char in text)
