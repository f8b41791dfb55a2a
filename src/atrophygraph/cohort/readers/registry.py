"""The image readers, and dispatch to them. To add a producer, write a module with a `READER` and list it here."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import pandas as pd

from atrophygraph.cohort.listing import IMAGE_SUFFIX, get_stem
from atrophygraph.cohort.readers import adni, bids, clinica, dicom, fsl_vbm, generic, oasis, spm_cat12
from atrophygraph.cohort.readers.base import OTHER, Classification, Identity, SubjectId
from atrophygraph.cohort.tables import read_scan_rows
from atrophygraph.core.settings import InputSettings

# The first reader that recognises a file takes it.
IMAGE_READERS = tuple(module.READER for module in (fsl_vbm, spm_cat12, dicom, adni, oasis, clinica, bids))

SCAN_NAME = re.compile("|".join(reader.name_prefix for reader in IMAGE_READERS if reader.name_prefix))
_SCAN_ID = re.compile("|".join(reader.scan_id_pattern for reader in IMAGE_READERS if reader.scan_id_pattern))
_DERIVED_NAME = re.compile(f"(?:{spm_cat12.PROCESSING_PREFIX})(?:{SCAN_NAME.pattern})", re.IGNORECASE)


@lru_cache(maxsize=1 << 17)
def classify_image(path: str) -> Classification:
    """Return the kind of the image at `path` and its source name, without opening it."""
    name = get_stem(path)
    for reader in IMAGE_READERS:
        if classification := reader.classify_image(name, path):
            return classification
    return (OTHER if _DERIVED_NAME.match(name) else generic.classify_name(name, path)), name


def is_raw_scan(name: str) -> bool:
    """Return whether `name` is that of an archive's unprocessed download."""
    return any(reader.is_raw_scan(name) for reader in IMAGE_READERS)


def has_image_id(path: str) -> bool:
    """Return whether `path` follows a producer that writes image IDs into names."""
    return any(re.search(reader.scan_id_pattern, path) for reader in IMAGE_READERS if reader.has_image_ids)


def parse_path(directories: list[str], name: str, t1_is_visit: bool = False) -> Identity:
    """Parse subject and time from a file's `directories` and source `name`."""
    identities = (reader.parse_path(directories, name, t1_is_visit) for reader in IMAGE_READERS)
    identity = next(filter(None, identities), None) or generic.parse_path(directories, name, t1_is_visit)
    for reader in IMAGE_READERS:
        identity = reader.complete_identity(identity, name)
    return identity


def parse_scan_ids(ids: Iterable[str], *, allow_generic: bool) -> dict[str, Identity]:
    """Parse a table's `ids` as scan names; a bare subject ID gives nothing. `allow_generic` admits `p01_m06`."""
    identities = {text: _parse_scan_id(text, allow_generic, False) for text in ids}
    if generic.is_t1_a_visit(identities.values()):
        return {text: _parse_scan_id(text, allow_generic, True) for text in identities}
    return identities


def _parse_scan_id(text: str, allow_generic: bool, t1_is_visit: bool) -> Identity:
    if not (allow_generic or _SCAN_ID.search(text)):
        return Identity()
    is_realigned = text.startswith("r") and SCAN_NAME.match(text, 1)
    directories = text.split("/")[:-1] if IMAGE_SUFFIX.search(text) else []
    identity = parse_path(directories, text[1:] if is_realigned else classify_image(text)[1], t1_is_visit)
    return identity if identity.visit or identity.date or identity.image_id else Identity()


@lru_cache(maxsize=1 << 16)
def parse_subject_id(text: str) -> SubjectId:
    """Parse `text` by the ID scheme of a known study, or return it unchanged."""
    return next(filter(None, (reader.parse_subject_id(text) for reader in IMAGE_READERS)), SubjectId(text))


def read_metadata(path: Path, settings: InputSettings) -> list[pd.DataFrame]:
    """Read a table of `input.metadata`, as one frame per level (visit or subject) that it describes."""
    frames = (reader.read_metadata(path, settings) for reader in IMAGE_READERS)
    return next(filter(None, frames), None) or [read_scan_rows(path, settings)]
