"""Names that follow no producer's convention, such as `p01_m06` or `p01/2031-02-03/t1`."""

import datetime
import re
from collections.abc import Iterable

from atrophygraph.cohort.readers.base import MP2RAGE, OTHER, T1, UNKNOWN, Identity, Kind
from atrophygraph.core.visit_labels import is_ordinal_label, parse_visit_label

T1_TOKEN = re.compile(r"(?<![a-z\d])(?:m?t1w?|mp[-_ ]?rage|mpr|(?:ir[-_ ]?)?f?spgr|bravo|tfe)(?![a-z])", re.IGNORECASE)
_MP2RAGE = re.compile(r"mp2rage|(?<![a-z])unit1", re.IGNORECASE)
_MP2RAGE_COMPONENT = re.compile(r"(?<![a-z])(?:inv[-_ ]?[12](?!\d)|t1[-_ ]?(?:map|images))", re.IGNORECASE)
_LABEL_IMAGE = re.compile(r"(?:mask|brainmask|aseg|aparc|wmparc|ribbon)(?![a-z])", re.IGNORECASE)
_FREESURFER_COPIES = {"T1", "brain", "nu", "norm", "rawavg", "wm", "filled", "orig_nu"}  # of orig.mgz
_DATE = re.compile(r"(?<![A-Za-z\d])((?:19|20)\d\d)([-_]?)(\d\d)\2(\d\d)(?![A-Za-z\d])", re.ASCII)
_STOP_WORD = re.compile(r"(?:^|[-_. ])(?:t1w|gm|mod|anat|mri|struc|brain|orig|scan|nifti|run-?\d+)(?=$|[-_. ])", re.I)
_STOP_DIRECTORIES = {"mri", "anat", "t1w", "dicom", "nifti", "raw", "struc", "mprage", "orig"}
_OTHER_SERIES = re.compile(
    r"calibrat|field ?map|mask|phantom|hippo|reformat|flair|(?:mpr|rage|spgr).* mpr (?:cor|tra|sag)$"
    r"|(?<![a-z])(?:t2|pd|gd|gad|dti|dwi|fmri|rsfmri|bold|asl|swi|pet|fdg|av45|perfusion)(?![a-z])"
)


def classify_name(name: str, path: str) -> Kind:
    """Classify an image by the tokens in `name`."""
    is_copy = name in _FREESURFER_COPIES and path.lower().endswith(".mgz")
    if is_copy or _LABEL_IMAGE.match(name) or _MP2RAGE_COMPONENT.search(name):
        return OTHER
    if name == "orig" or T1_TOKEN.search(name):
        return T1
    return MP2RAGE if _MP2RAGE.search(name) else UNKNOWN


def is_t1_a_visit(identities: Iterable[Identity]) -> bool:
    """Return whether T1 in a cohort's names is a time point, as it is beside T0 or T2, and not the contrast."""
    return any(identity.visit in ("t0", "T0", "t2", "T2") for identity in identities)


def parse_date(text: str) -> str:
    """Return the date that `text` starts with, as YYYY-MM-DD, or ""."""
    match = _DATE.match(text)
    try:
        return datetime.date(int(match[1]), int(match[3]), int(match[4])).isoformat() if match else ""
    except ValueError:
        return ""


def is_visit(token: str) -> bool:
    """Return whether `token` is a visit label or a date."""
    return bool(parse_visit_label(token) or parse_date(token))


def build_identity(subject: str, visit: str) -> Identity:
    """Build an identity from `visit`, which is a label, a date or a day count such as `d0400`."""
    token = visit.removeprefix("ses-")
    if date := parse_date(token):
        return Identity(subject, date=date)
    if re.fullmatch(r"d\d{1,6}", token, re.ASCII):
        return Identity(subject, visit, days=float(token[1:]))
    return Identity(subject, visit)


def parse_path(directories: list[str], name: str, t1_is_visit: bool) -> Identity:
    """Parse `subject_visit`, `subject/visit/...`, `subject/visit` or `visit/subject`."""
    directories = [part for part in directories if part.casefold() not in _STOP_DIRECTORIES and not _is_series(part)]
    if len(directories) > 1 and directories[-1].isdigit() and _is_time(directories[-2]):
        directories.pop()  # a series number
    label = _STOP_WORD.sub("", name).strip("-_. ")
    label_without_t1 = T1_TOKEN.sub("", label).strip("-_. ")
    identity = _parse_parts([part for part in directories if part.casefold() != "t1"], label_without_t1)
    if not t1_is_visit or (identity.subject and not identity.visit.isdigit()):
        return identity
    labels = (label_without_t1, re.sub(r"[-_. ][Tt]1$", "", label), label)
    candidates = (_parse_parts(directories, text) for text in labels)
    return next((candidate for candidate in candidates if candidate.visit.casefold() == "t1"), identity)


def _parse_parts(directories: list[str], label: str) -> Identity:
    identity, parent = _split_label(label), directories[-1] if directories else ""
    if parent and identity.subject == parent:
        return identity
    if parent and _is_time(label) and not _is_time(parent):
        return build_identity(parent, label)
    if is_visit(parent) and not (parent.isdigit() and len(directories) == 1):
        grandparent = directories[-2] if len(directories) > 1 else ""
        if grandparent and (label.casefold() in ("", parent.casefold()) or grandparent in label):
            return build_identity(grandparent, parent)
        return build_identity(identity.subject if identity.visit == parent else label, parent)
    if not label:
        return _split_label(parent)
    return build_identity(parent, label) if parent and is_visit(label) else identity


def _is_time(token: str) -> bool:
    """Return whether `token` is a date or a visit such as `m06`, which unlike `v2` or `007` is no subject ID."""
    return is_visit(token) and not is_ordinal_label(token)


def _is_series(directory: str) -> bool:
    return bool(T1_TOKEN.search(directory)) and not _split_label(directory).subject and directory.casefold() != "t1"


def _split_label(label: str) -> Identity:
    """Split `subject_visit` at the longest suffix that names a visit."""
    for separator in re.finditer(r"[-_. ]+", label[:200]):
        subject, visit = label[: separator.start()], label[separator.end() :]
        if subject and not re.match(r"\d{1,3}[-_. ]", visit) and is_visit(visit):
            return build_identity(subject, visit)
    return Identity()


def get_series_reason(description: str, *, require_t1: bool) -> str:
    """Return why a series with this `description` is not a whole-head T1 scan, or ""."""
    tokens = re.sub(r"[\W_]+", " ", description.casefold()).strip()
    if re.search(r"locali[sz]|scout|survey|(?<![a-z])loc(?![a-z])", tokens):
        return f"Localizer: {description}"
    lacks_t1 = require_t1 and tokens and not re.search(r"t1|mp ?rage|mpr|spgr|bravo|tfe", tokens)
    is_other = lacks_t1 or _OTHER_SERIES.search(tokens) or _MP2RAGE_COMPONENT.search(tokens)
    return f"Not a T1 series: {description}" if is_other else ""
