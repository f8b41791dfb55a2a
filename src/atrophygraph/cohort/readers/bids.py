"""A BIDS dataset and its derivatives: file names and JSON sidecars. `bids_tables` reads its TSV files."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import pandas as pd

from atrophygraph.cohort.listing import Listing
from atrophygraph.cohort.readers import bids_tables, generic
from atrophygraph.cohort.readers.base import (
    MP2RAGE,
    OTHER,
    T1,
    UNKNOWN,
    Classification,
    Content,
    Headers,
    Identity,
    ImageReader,
    Kind,
)
from atrophygraph.core.errors import InputError

SESSION = re.compile(r"(?:^|[/_])(ses-[^/_.]+)")
NON_RAW_DIRECTORIES = ("derivatives/", "sourcedata/")
_SUBJECT = re.compile(r"(?:^|[/_])(sub-[^/_.]+)")
_ENTITY = re.compile(r"(?:^|_)([a-z]+)-([^_]+)")
_OTHER_SUFFIX = re.compile(
    r".*(?:w|map|mask)|FLAIR|FLASH|PD|PDT2|T2star|inplaneT[12]|angio|MEGRE|MESE|MPM|MT[RS]|MP2RAGE|IRT1|VFA"
    r"|T1rho|[RT]B1[A-Z]+|bold|sbref|dwi|pet|asl|m0scan|dseg|probseg|epi"
)
_OTHER_DATATYPE = re.compile(r"/(?:func|dwi|fmap|perf|pet)/[^/]*$")
_SOURCE_ENTITIES = {"sub", "ses", "acq", "rec", "run"}
_JSON_KEYS = {"MagneticFieldStrength": "field_strength", "ManufacturersModelName": "scanner"}

type Entities = dict[str, str]


def parse_entities(name: str) -> Entities:
    """Parse the `key-value` parts of `name`."""
    return dict(_ENTITY.findall(name))


def classify_image(name: str, path: str) -> Classification | None:
    """Classify an image by its suffix. An entity such as `acq-T1w` or `mod-T1w` never makes it a T1 scan."""
    if not name.startswith("sub-"):
        return None
    entities, suffix = parse_entities(name), name.rpartition("_")[2]
    if tissue := entities.get("label") or entities.get("class"):
        return classify_tissue_map(name, tissue), re.sub(r"(?<=label-)[GW]M", "", name)
    if suffix in ("T1w", "UNIT1"):
        is_other = entities.keys() & {"space", "desc", "ce", "inv"} or entities.get("part", "mag") != "mag"
        return (OTHER if is_other else T1 if suffix == "T1w" else MP2RAGE), name
    if _OTHER_SUFFIX.fullmatch(suffix) or _OTHER_DATATYPE.search(path):
        return OTHER, name
    if "-" not in suffix and generic.T1_TOKEN.search(name) and not generic.T1_TOKEN.search(_ENTITY.sub("", name)):
        return UNKNOWN, name
    return None


def classify_tissue_map(name: str, tissue: str) -> Kind:
    """Classify a map of `tissue`. BIDS has no entity for modulation, so a map is unmodulated unless `name` says so."""
    if tissue not in ("graymatter", "GM", "whitematter", "WM"):
        return OTHER
    entities, is_white = parse_entities(name), tissue[0] in "wW"
    space = entities.get("space", "")
    is_modulated = entities.get("modulated") == "on" or name.endswith("_mod") or "_desc-mod" in name
    if space in ("T1w", "orig", "native", "individual", "anat") or not (space or is_modulated):
        return OTHER if is_white else Kind(Content.NATIVE, "probseg")
    kind = Kind(
        Content.WHITE if is_white else Content.MODULATED if is_modulated else Content.UNMODULATED,
        "modulated" if is_modulated else "probseg",
        "_".join(f"{key}-{entities[key]}" for key in ("space", "res", "desc") if key in entities),
        f"fwhm-{entities['fwhm']}" if "fwhm" in entities else "",
    )
    if space.startswith("MNI152NLin2009"):
        return kind._replace(space="MNI152NLin2009cAsym")
    return kind._replace(space="MNIColin27") if space == "MNIColin27" else kind


def parse_path(directories: list[str], name: str, t1_is_visit: bool) -> Identity | None:
    """Parse the `sub` and `ses` entities."""
    path = "/".join([*directories, name])
    subjects, sessions = set(_SUBJECT.findall(path)), set(SESSION.findall(path))
    if not subjects:
        return None
    if len(subjects) > 1 or len(sessions) > 1:
        raise InputError(f"{path}: its directory and its name give different subjects or sessions. Move or rename it.")
    visit = sessions.pop() if sessions else generic.parse_path(directories, name, t1_is_visit).visit
    return generic.build_identity(subjects.pop(), visit)


def complete_identity(identity: Identity, name: str) -> Identity:
    """Take the `acq` entity as the sequence."""
    acquisition = parse_entities(name).get("acq") if "_acq-" in name else None
    return identity._replace(sequence=f"T1w {acquisition}") if acquisition else identity


def read_headers(listing: Listing, scans: pd.DataFrame) -> Headers:
    """Merge the JSON sidecars of each scan, or of a map's source scan, by BIDS's inheritance principle."""
    roots = bids_tables.find_dataset_roots(listing.root, scans["path"].tolist())[::-1]
    adjacent = {f"{listing.root}/{path}" for path in listing.sidecars}
    listed_names: dict[str, list[str]] = defaultdict(list)
    for directory, _, name in (path.rpartition("/") for path in adjacent):
        listed_names[directory].append(name)
    prefix, read_sidecar = f"{listing.root}/", cache(_read_sidecar)

    @cache
    def list_sidecars(directory: str) -> dict[str, Entities]:
        if f"{directory}/".startswith(prefix):
            return _select_sidecars(directory, listed_names[directory]) if directory in listed_names else {}
        with suppress(OSError):
            return _select_sidecars(directory, os.listdir(directory))  # noqa: PTH208
        return {}

    headers: dict[int, dict[str, str]] = {}
    for row, (path, name) in enumerate(zip(scans["path"].tolist(), scans["source_name"].tolist(), strict=True)):
        directory = path.rpartition("/")[0]
        sidecars = []
        for root in roots if name.startswith("sub-") else ():
            if path.startswith(f"{root}/"):
                sidecars += _find_inherited_sidecars(root, name, list_sidecars)
        # dcm2niix writes a sidecar beside any image, and CAT12 writes its maps one level down, in `mri`.
        candidates = (f"{directory.removesuffix('/mri')}/{name}.json", f"{directory}/{name}.json")
        for sidecar in [*sidecars, *filter(adjacent.__contains__, candidates)]:
            values = read_sidecar(sidecar)
            # A damaged sidecar may have overridden the inherited values, so they are unknown.
            headers[row] = {} if values is None else headers.get(row, {}) | values
    return headers


def _find_inherited_sidecars(root: str, name: str, list_sidecars: Callable[[str], dict[str, Entities]]) -> list[str]:
    """List the T1w sidecars below `root` that apply to `name`, from the most general to the most specific."""
    entities = parse_entities(name.partition("_T1w")[0])
    levels = [root]
    for level in (*(f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities), "anat"):
        levels.append(f"{levels[-1]}/{level}")
    if "_T1w" not in name:  # a derivative's name may omit entities of its source
        required = {key: value for key, value in entities.items() if key in _SOURCE_ENTITIES}
        sources = [other for other in list_sidecars(levels[-1]).values() if required.items() <= other.items()]
        entities = sources[0] if len(sources) == 1 else required
    return [
        path for level in levels for path, other in list_sidecars(level).items() if other.items() <= entities.items()
    ]


def _select_sidecars(directory: str, names: Iterable[str]) -> dict[str, Entities]:
    selected = sorted((name.count("_"), name) for name in names if f"_{name}".endswith("_T1w.json") and name[0] != ".")
    return {f"{directory}/{name}": parse_entities(name) for _, name in selected}


def _read_sidecar(path: str) -> dict[str, str] | None:
    with suppress(OSError, ValueError, TypeError, RecursionError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        content = json.loads(file.readall().decode(errors="replace").removeprefix("\ufeff"))
        return {column: str(content[key]).strip() for key, column in _JSON_KEYS.items() if key in content}
    return None


READER = ImageReader(
    name_prefix="sub-",
    scan_id_pattern="ses-",
    classify_image=classify_image,
    parse_path=parse_path,
    complete_identity=complete_identity,
    read_headers=read_headers,
    read_metadata=bids_tables.read_metadata,
    find_metadata=bids_tables.find_metadata,
)
