"""A download from ADNI's archive: IDs, directory tree, collection CSV and XML metadata."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from atrophygraph.cohort.inference.column_roles import assign_roles
from atrophygraph.cohort.inference.layout import read_header
from atrophygraph.cohort.listing import Listing
from atrophygraph.cohort.readers import bids, generic
from atrophygraph.cohort.readers.base import Headers, Identity, ImageReader, SubjectId
from atrophygraph.cohort.tables import read_scan_rows
from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import InputSettings

# A PTID is site, _S_, RID. Clinica writes it without the underscores.
_PTID = re.compile(r"(?i:(?<!\d)(\d{3})[_-]S[_-](\d{4,5})(?!\d)|ADNI(\d{3})S(\d{4,5})(?!\d))")
_SUBJECT_ID = re.compile(r"(?:sub-)?(?:ADNI[_-]?)?(\d{3})[_ -]?S[_ -]?(\d{4,5})", re.IGNORECASE)
_IMAGE_ID = re.compile(r"(?:^|_)I(\d{1,12})(?![A-Za-z\d])", re.ASCII)
_DESCRIPTION = re.compile(r"_(?:MR|PT)_(.+?)_+(?:br_|raw_|\d{14})", re.IGNORECASE)
_XML_NAME = re.compile(r"ADNI_[^/]*_I(\d+)\.xml$")
_XML_TERMS = {"Field Strength": "field_strength", "Mfg Model": "scanner"}


def parse_subject_id(text: str) -> SubjectId | None:
    """Parse a PTID into its site and RID."""
    match = _SUBJECT_ID.fullmatch(text)
    return SubjectId(f"{match[1]}_S_{match[2]}", match[1], int(match[2])) if match else None


def parse_path(directories: list[str], name: str, t1_is_visit: bool) -> Identity | None:
    """Parse a path that contains a PTID. The `_Br_` processing timestamp is never taken for a date."""
    path = "/".join([*directories, name])
    ptids = {f"{match[1] or match[3]}_S_{match[2] or match[4]}" for match in _PTID.finditer(path)}
    if not ptids:
        return None
    if len(ptids) > 1:
        raise InputError(f"{path}: names two subjects, {' and '.join(sorted(ptids))}. Move or rename the file.")
    subject = ptids.pop()
    if session := bids.SESSION.search(path):
        return generic.build_identity(subject, session[1])
    image_ids = _IMAGE_ID.findall(name) or [match[1] for match in map(_IMAGE_ID.fullmatch, directories) if match]
    image_id = image_ids[-1] if image_ids else ""
    levels = directories[directories.index(subject) + 1 :] if subject in directories else []  # series, date, image
    if len(levels) > 2 and levels[2] != f"I{image_id}" and _IMAGE_ID.fullmatch(levels[2]):
        directories = levels = []  # a longitudinal pipeline wrote this map into the directory of another visit
    if len(levels) > 1 and (date := generic.parse_date(levels[1])):
        return Identity(subject, date=date, image_id=image_id, sequence=levels[0])
    if description := _DESCRIPTION.search(name):
        identity = generic.build_identity(subject, _find_visit(directories[::-1]))
        return identity._replace(image_id=image_id, sequence=description[1])
    name = re.sub(r"_[Bb]r_\d+", "", name)
    tokens = [*re.split(r"[-_. ](?!\d\d(?:-|$))", _PTID.sub("", name)), *reversed(directories)]
    visit = _find_visit([token for token in tokens if token.casefold() != "t1"])
    visit = visit or generic.parse_path(directories, name, t1_is_visit).visit
    return generic.build_identity(subject, visit)._replace(image_id=image_id)


def _find_visit(tokens: list[str]) -> str:
    return next((token for token in tokens if not token.isdigit() and generic.is_visit(token)), "")


def complete_identity(identity: Identity, name: str) -> Identity:
    """Parse a name that has only an image ID, whose subject the collection CSV gives."""
    match = None if identity.subject else _IMAGE_ID.search(name)
    return Identity(image_id=match[1]) if match and len(match[1]) > 3 else identity


def read_headers(listing: Listing, scans: pd.DataFrame) -> Headers:
    """Read field strength and scanner, which the collection CSV lacks, from each image's XML."""
    paths = {match[1]: path for path in listing.sidecars if (match := _XML_NAME.search(path))}
    return {row: _read_xml(listing.root / paths[key]) for row, key in enumerate(scans["image_id"]) if key in paths}


def _read_xml(path: Path) -> dict[str, str]:
    try:
        terms = {node.get("term"): node.text or "" for node in ElementTree.parse(path).iterfind(".//*[@term]")}
    except OSError, ElementTree.ParseError, LookupError, ValueError:
        return {}
    return {column: terms[term].strip() for term, column in _XML_TERMS.items() if term in terms}


def find_metadata(
    listing: Listing, scans: pd.DataFrame, settings: InputSettings
) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Yield the collection CSVs in the top two levels of the download."""
    if (scans["image_id"] != "").any() or any(map(parse_subject_id, scans["subject"].unique())):
        declared = {path.resolve() for path in settings.metadata}
        for path in (listing.root / name for name in listing.tables if name.count("/") < 2):
            if path.resolve() not in declared and is_collection(path, settings):
                yield path, read_scan_rows(path, settings)


def is_collection(path: Path, settings: InputSettings) -> bool:
    """Return whether the table at `path` has the columns of a collection CSV."""
    try:
        roles = assign_roles(read_header(path, settings), {})
    except InputError:  # another file, such as a licence
        return False
    return {"image_id", "subject", "date", "sequence"} <= roles.keys()


READER = ImageReader(
    preset="adni-paper",
    is_collection=is_collection,
    name_prefix=r"ADNI|\d{3}[_-]S[_-]\d{4}",
    scan_id_pattern=_PTID.pattern,
    has_image_ids=True,
    is_raw_scan=lambda name: name.startswith("ADNI_") and bool(_PTID.search(name)),
    parse_path=parse_path,
    complete_identity=complete_identity,
    parse_subject_id=parse_subject_id,
    read_headers=read_headers,
    find_metadata=find_metadata,
)
