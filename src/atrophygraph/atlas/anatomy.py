"""Identify the structure, hemisphere, tissue and groups that a column or label name denotes.

anatomy.tsv has one row per structure, and the first row that matches wins. Its columns:

structure, tissue, meta_region, lobe
    The result. The groups follow those of AAL-90.
aal_region
    The nearest AAL region, whose centroid locates a region that has no label image.
aliases, match
    Alternatives separated by `|`. A name matches if it holds every token of one, in any order. Where `match` is
    `name`, it may hold no token beyond the row's own and `_MEASURE_TOKENS`, so `cortex` does not match `visual cortex`.
abbreviations
    Those of CAT12, AAL, Neuromorphometrics and the Melbourne atlas, without the hemisphere.
abcd, schaefer, muse
    Codes that have this meaning only in that producer's names. A MUSE pair is `right/left`.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

ANATOMY_TABLE = Path(__file__).with_name("anatomy.tsv")
CACHE_SIZE = 1 << 15
MAX_COMPOUND_LENGTH = 64  # characters; a longer run of letters is not split into tokens
MUSE_FIRST_DERIVED_CODE = 301

_HEMISPHERES = {"left": "L", "lh": "L", "lt": "L", "right": "R", "rh": "R", "rt": "R"}
_INITIALS = {"l": "L", "r": "R"}
_SYNONYM_GROUPS = """superior sup, inferior inf, middle mid, medial med, anterior ant, posterior post, lateral lat,
    frontal front, parietal pariet, intraparietal intrapariet, cingulate cingulum cingul cinguli, gray grey,
    hippocampus hippocampal hippocampi hippo, parahippocampal parahippocampus parahip parahipp, insula insular,
    amygdala amygdalae amygdaloid amyg, thalamus thalamic thal, accumbens accumb, pallidum pallidus,
    cerebellum cerebelum cerebellar, ventricle ventricles ventricular ventrical, precuneus precuneous, cuneus cuneal,
    fusiform fusifor, supramarginal supramar, opercular operculum opercularis oper, orbital orbitalis orb,
    triangular triangularis triangul tri, transverse transv, heschl heschls, supplementary supp, lobe lobes"""
_SYNONYMS = {token: group.split()[0] for group in _SYNONYM_GROUPS.split(",") for token in group.split()}
# Tokens that describe the measure or the producer, and not the structure.
_MEASURE_TOKENS = frozenset(
    re.findall(
        r"\w+",
        """volume vol vgm thickness thick thickavg area surfavg mm cm ml of in from total estimated
        mean hemisphere bothside ctx aseg aparc muse normalised normalized for head size asymmetry bl""",
    )
)
_GRAY_TOKENS = frozenset({"gray", "matter", "gm", "cortex"})
_ENGLISH_WORDS = ("lang", "rent", "call", "roll")  # would parse as a hemisphere's initial and an abbreviation
_QUALIFIER = re.compile(r"\| *instance.*|\(whole brain\)|(?<![a-z])[cm]m\^?[23](?!\d)", re.IGNORECASE)
_SPLIT_PREFIX = re.compile(r"(?<![a-z])(pre|para|peri|supra)[-_ ](?=cun|cent|hip|calc|marg)", re.IGNORECASE)
_CORNU_AMMONIS = re.compile(r"(?<![a-z])ca[1-4](?!\d)", re.IGNORECASE)
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ABCD = re.compile(r"(?:mr_y_)?smri_+[a-z0-9]+_+(cdk|scs|dsk|aseg|dst)(?:_+([a-z0-9]+))?(?:_+([lr]h))?(?:_\w+)?")
_MUSE = re.compile(r"(?:\w+_)?muse(?:_volume)?_(\d{1,3})")
_SCHAEFER = re.compile(
    r"(?:[lr]h_)?(?:X?\d+Networks_)?([lr])h?_?(?:Vis(?:Cent|Peri)?|SomMot|DorsAttn|SalVentAttn|Limbic|Cont|Default|(TempPar))"
    r"[ABC]?_(?:([a-z]\w*?)_)?\d+(?:_[a-z]\w*)?",
    re.IGNORECASE,
)


class Tissue(StrEnum):
    """What a structure consists of. Only gray matter becomes a node."""

    GRAY = "gray matter"
    WHITE = "white matter"
    CSF = "ventricles or CSF"
    VESSEL = "vessels"
    MIXED = "brainstem or diencephalon"
    TOTAL = "totals"
    HEAD_SIZE = "head size"
    NON_BRAIN = "background"


@dataclass(frozen=True)
class Anatomy:
    """What a name denotes. A field that the name does not determine is ""."""

    structure: str
    hemisphere: str
    tissue: Tissue
    meta_region: str = ""
    lobe: str = ""
    aal_region: str = ""

    @property
    def is_node(self) -> bool:
        """Whether the structure is regional gray matter."""
        return self.tissue is Tissue.GRAY


_CORTICAL_PARCEL = Anatomy("cortical parcel", "", Tissue.GRAY)


class _Rule(NamedTuple):
    """One row's aliases. `allowed_tokens` is None where a name may hold any further token."""

    anatomy: Anatomy
    aliases: list[frozenset[str]]
    allowed_tokens: frozenset[str] | None


@lru_cache(CACHE_SIZE)
def identify_structure(name: str) -> Anatomy | None:
    """Return the structure that `name` denotes, or None. The measure (volume, thickness, percentage) is not judged.

    Examples
    --------
    >>> identify_structure("lMidTemGy").meta_region
    'Temporal'
    >>> identify_structure("smri_vol_scs_ltventriclelh").is_node
    False
    """
    text = _QUALIFIER.sub(" ", unicodedata.normalize("NFKC", name)).strip()
    if match := _ABCD.fullmatch(text.lower()):
        return _identify_abcd_variable(match[1], (match[2] or "") + (match[3] or ""))
    if match := _MUSE.fullmatch(text.lower()):
        return identify_muse_label(int(match[1]))
    if match := _SCHAEFER.fullmatch(text):
        anatomy = _index_codes("schaefer").get((match[2] or match[3] or "").lower(), _CORTICAL_PARCEL)
        return replace(anatomy, hemisphere=match[1].upper())
    tokens, hemisphere = split_hemisphere(_tokenize(text))
    if structure := _match_aliases(tokens):
        return replace(structure, hemisphere=hemisphere)
    return _match_abbreviation(text)


def identify_muse_label(code: int) -> Anatomy | None:
    """Return the structure of a MUSE or Neuromorphometrics label code, or None."""
    for codes, anatomy in _index_codes("muse").items():
        if str(code) in (pair := codes.split("/")):
            return replace(anatomy, hemisphere="RL"[pair.index(str(code))] if len(pair) == 2 else "")
    return Anatomy("derived region", "", Tissue.TOTAL) if code >= MUSE_FIRST_DERIVED_CODE else None


def decode_name(name: str) -> str:
    """Return the structure and hemisphere of an ABCD or MUSE code in words. Any other name is returned unchanged."""
    anatomy = identify_structure(name)
    is_code = any(pattern.fullmatch(name.strip().lower()) for pattern in (_ABCD, _MUSE))
    return f"{anatomy.structure} {anatomy.hemisphere}" if anatomy and is_code else name


def split_hemisphere(tokens: list[str]) -> tuple[list[str], str]:
    """Separate a name's tokens from its hemisphere. A lone L or R counts only as the first or last word."""
    lowered = [token.lower() for token in tokens]
    words = [index for index, token in enumerate(lowered) if token.isalpha() and token not in _MEASURE_TOKENS]
    explicit = [index for index in reversed(words) if lowered[index] in _HEMISPHERES]
    initials = [index for index in words[:1] + words[-1:] if lowered[index] in _INITIALS]
    for index in explicit + initials:
        return tokens[:index] + tokens[index + 1 :], lowered[index][0].upper()
    return tokens, ""


def _identify_abcd_variable(parcellation: str, code: str) -> Anatomy | None:
    codes = _index_codes("abcd")
    if code in ("", "sum", "mean", "lh", "rh", "meanlh", "meanrh"):  # the whole cortex, or one hemisphere's
        return codes["total"]
    if parcellation == "dst":
        return replace(_CORTICAL_PARCEL, hemisphere=_HEMISPHERES.get(code[-2:], ""))
    for suffix in ("", "lh", "rh", "l", "r"):
        if code.endswith(suffix) and (anatomy := codes.get(code.removesuffix(suffix))):
            return replace(anatomy, hemisphere=suffix[:1].upper())
    return None


def _match_aliases(tokens: list[str]) -> Anatomy | None:
    if "excluding" in tokens:
        tokens = tokens[: tokens.index("excluding")]
    token_set = {*tokens, *(_SYNONYMS.get(token, token) for token in tokens)}
    canonical = {_SYNONYMS.get(token, token) for token in tokens}
    for anatomy, aliases, allowed_tokens in _load_rules():
        if (allowed_tokens is None or canonical <= allowed_tokens) and any(map(token_set.issuperset, aliases)):
            return anatomy
    return None


def _match_abbreviation(text: str) -> Anatomy | None:
    """Match the whole name, then one of its parts. A short abbreviation needs a hemisphere, or `ACC` is accuracy."""
    parts = re.findall(r"[^\W\d_]+|\d+", _CASE_BOUNDARY.sub(" ", text))
    exact, _ = _index_abbreviations()
    for candidate in ([part for part in parts if part.lower() not in _MEASURE_TOKENS | _GRAY_TOKENS], parts):
        for stem, hemisphere in _strip_hemisphere("".join(candidate)):
            anatomy = exact.get(stem) or _match_numbered_abbreviation(stem)
            if anatomy and (hemisphere or (len(stem) > 3 and stem in exact)):
                return replace(anatomy, hemisphere=hemisphere)
    parts, hemisphere = split_hemisphere(parts)
    anatomy = next((exact[part] for part in parts if part.isupper() and len(part) > 2 and part in exact), None)
    anatomy = anatomy or next((exact[part] for part in parts[:1] if len(part) > 2 and part in exact), None)
    return replace(anatomy, hemisphere=hemisphere) if anatomy and hemisphere else None


def _match_numbered_abbreviation(stem: str) -> Anatomy | None:
    """Match `CER7b` and `MIDTEMGY`. Mixed case must be exact: the intraparietal area `hIP2` is no hippocampus."""
    exact, folded = _index_abbreviations()
    letters = re.sub(r"\d+[ab]?$", "", stem)
    if letters.islower() or letters.isupper() or letters.istitle():
        return folded.get(letters.lower())
    return exact.get(letters)


def _strip_hemisphere(text: str) -> Iterator[tuple[str, str]]:
    """Yield each reading of `text` as a stem and a hemisphere: a long affix first, and no hemisphere last."""
    if text.lower() in _ENGLISH_WORDS and not _CASE_BOUNDARY.search(text):
        return
    for affix, hemisphere in (_HEMISPHERES | _INITIALS).items():
        case_variants = (affix, affix.upper(), affix.title())
        if text.startswith(case_variants):
            yield text[len(affix) :], hemisphere
        if text.endswith(case_variants):
            yield text[: -len(affix)], hemisphere
    yield text, ""


def _tokenize(text: str) -> list[str]:
    """Split at separators and digits, then into known tokens. A run with an unknown token is split by its case."""
    tokens: list[str] = []
    for run in re.findall(r"[^\W\d_]+|\d+", _CORNU_AMMONIS.sub(" ammonis ", _SPLIT_PREFIX.sub(r"\1", text))):
        for part in [run] if _split_compound(run.lower()) else _CASE_BOUNDARY.split(run):
            tokens += _split_compound(part.lower()) or [part.lower()]
    return tokens


@lru_cache(CACHE_SIZE)
def _split_compound(text: str) -> tuple[str, ...]:
    """Split `lsuperiorfrontal` into known tokens, with an initial at either end. Return () unless all are known."""
    if len(text) > MAX_COMPOUND_LENGTH:
        return ()
    if tokens := _split_known_tokens(text):
        return tokens
    if text[:1] in _INITIALS and (tokens := _split_known_tokens(text[1:])):
        return (text[0], *tokens)
    if text[-1:] in _INITIALS and (tokens := _split_known_tokens(text[:-1])):
        return (*tokens, text[-1])
    return ()


@lru_cache(CACHE_SIZE)
def _split_known_tokens(text: str) -> tuple[str, ...]:
    vocabulary = _build_vocabulary()
    if text in vocabulary:
        return (text,)
    for length in range(len(text) - 2, 1, -1):
        if text[:length] in vocabulary and (tokens := _split_known_tokens(text[length:])):
            return (text[:length], *tokens)
    return ()


@cache
def _load_rows() -> list[tuple[Anatomy, dict[str, str]]]:
    with ANATOMY_TABLE.open(encoding="utf-8", newline="") as stream:
        return [
            (
                Anatomy(
                    row["structure"], "", Tissue[row["tissue"]], row["meta_region"], row["lobe"], row["aal_region"]
                ),
                row,
            )
            for row in csv.DictReader(stream, delimiter="\t")
        ]


@cache
def _load_rules() -> list[_Rule]:
    rules = []
    for anatomy, row in _load_rows():
        aliases = [frozenset(alias.split()) for alias in row["aliases"].split("|")]
        allowed_tokens = _MEASURE_TOKENS.union(*aliases, _GRAY_TOKENS if anatomy.is_node else ())
        rules.append(_Rule(anatomy, aliases, allowed_tokens if row["match"] == "name" else None))
    return rules


@cache
def _build_vocabulary() -> frozenset[str]:
    aliases = [alias for rule in _load_rules() for alias in rule.aliases]
    tokens = _MEASURE_TOKENS.union(*aliases, _SYNONYMS, _HEMISPHERES, ("caudal", "proper", "exterior", "excluding"))
    return frozenset(token for token in tokens if len(token) > 1)


@cache
def _index_codes(column: str) -> dict[str, Anatomy]:
    return {code.lower(): anatomy for anatomy, row in _load_rows() for code in row[column].split()}


@cache
def _index_abbreviations() -> tuple[dict[str, Anatomy], dict[str, Anatomy]]:
    """Index abbreviations as written, and in lower case where that is long enough and unambiguous."""
    exact = {short: anatomy for anatomy, row in _load_rows() for short in row["abbreviations"].split()}
    folded = _index_codes("abbreviations")
    ambiguous = {short.lower() for short, anatomy in exact.items() if folded[short.lower()] != anatomy}
    return exact, {short: anatomy for short, anatomy in folded.items() if len(short) > 2 and short not in ambiguous}
