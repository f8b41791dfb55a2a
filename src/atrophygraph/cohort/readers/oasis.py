"""The subject and scan IDs of OASIS-1, OASIS-2 and OASIS-3."""

import re

from atrophygraph.cohort.readers.base import Identity, ImageReader, SubjectId
from atrophygraph.cohort.readers.generic import build_identity

_SCAN_ID = re.compile(r"(OAS[12]_\d{4})_(MR\d+)|(OAS3\d{4})_[A-Za-z]+_(d\d+)", re.ASCII)
_SUBJECT_ID = re.compile(r"(?:sub-)?OAS(?:IS)?([123])_?(\d{4})", re.IGNORECASE)


def parse_path(directories: list[str], name: str, _t1_is_visit: bool) -> Identity | None:
    """Parse `OAS2_0001_MR2` or `OAS30001_MR_d0400`."""
    match = _SCAN_ID.search(name) or _SCAN_ID.search("/".join(directories))
    return build_identity(match[1] or match[3], match[2] or match[4]) if match else None


def parse_subject_id(text: str) -> SubjectId | None:
    """Parse an ID in the spelling of OASIS or of Clinica."""
    match = _SUBJECT_ID.fullmatch(text)
    return SubjectId(f"OAS{match[1]}{'' if match[1] == '3' else '_'}{match[2]}") if match else None


READER = ImageReader("OAS", "OAS", parse_path=parse_path, parse_subject_id=parse_subject_id)
