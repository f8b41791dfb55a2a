"""Infer each column's role, such as subject or date, from its header and then from its cells."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from atrophygraph.cohort.column_names import BRACKETED_SUFFIX, normalize_cell, normalize_header, split_unit
from atrophygraph.cohort.readers.freesurfer import parse_table_measure
from atrophygraph.cohort.readers.table_registry import list_role_aliases
from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.core.settings import InputSettings
from atrophygraph.core.visit_labels import sort_visit_labels
from atrophygraph.io.numbers import MISSING, is_number

# Normalised headers, best first. The aliases of the table readers rank at `*`, or else last.
_ALIASES = {
    "subject": "subject subjectid participantid participant subjid subj subid sub patientid patient personid "
    "person * oasisid usubjid subjectcode participantcode patientcode subjectnumber subjectno subjectname subjects "
    "patid pid sid individual proband fsidbase id recordid caseid case studyid",
    "scan": "scan scanid mriid * imagename names",
    "image_id": "imageid",
    "visit": "visit * visitcode visitid visitlabel visitname visitnumber visitnum visitno session sessionid "
    "sessionlabel sessionnumber sessionno timepoint tp wave eventname redcapeventname occasion time ses visite",
    "date": "date scandate mridate acqdate acquisitiondate * acqtime acquisitiontime acquisitiondatetime "
    "dateofscan datescan imagedate studydate seriesdate sessiondate visitdate dateofvisit examinationdate datetime "
    "datum fecha",
    "days": "days mrdelay daysfrombaseline dayssincebaseline daysfromentry daystovisit daysbl timedays studyday day "
    "weeks week months monthsfrombaseline monthssincebaseline monthssincebl monthbl monthsbl timemonths month "
    "years yearsfrombaseline yearssincebaseline yearssincebl yearsbl timeyears year",
    "path": "path filepath imagepath mappath gmpath graymatterpath greymatterpath t1path scanpath filename file "
    "nifti image map",
    "white_matter_path": "whitematterpath wmpath wmmap wmfile",
    "white_matter": "whitematter whitemattervolume totalwhitematter totalwm wm wmv wmvol wmvolume",
    "head_size": "headsize estimatedtotalintracranialvol estimatedtotalintracranialvolume etiv icv tiv ticv eicv "
    "intracranialvol intracranialvolume totalintracranialvolume totalintracranialvol totalintracranial "
    "intracranial icvvolume icvvol voltiv sbtiv headvolume",
    "age": "age ageatscan scanage agescan ageatmri mriage ageatvisit visitage ageatsession sessionage ageyears "
    "ageinyears ageyrs agemonths ageinmonths agemo agemos ageweeks ageinweeks agewk agewks agedays ageindays * "
    "subjectage patientage baselineage ageatbaseline agebl ageatentry alter edad",
    "sex": "sex gender * mf subjectsex patientsex biologicalsex sexatbirth geschlecht sexe sexo",
    "diagnosis": "diagnosis dx diag dxgroup diagnosticgroup diagnosisgroup * diagnosisbl baselinediagnosis diagnose "
    "group",
    "site": "site siteid sitename sitecode studysite center centre centerid centreid institution",
    "scanner": "scanner scannerid scannermodel manufacturersmodelname * manufacturer vendor",
    "field_strength": "fieldstrength * magneticfieldstrength tesla",
    "sequence": "sequence seriesdescription description",
    "version": "* softwareversion version",
    "phase": "phase * studyphase",
    "modality": "modality",
    "reason": "reason",
    "exclusion_code": "exclusioncode",
}
ROLES = tuple(_ALIASES)
IDENTITY_ROLES = ("subject", "scan", "image_id", "path")
TIME_ROLES = ("visit", "date", "days")
REGION_OR_ROLE = {"sub": "subject", "tp": "visit"}  # also the subiculum and the temporal pole
MAX_NUMBERED_VISITS = 12

_RANKED_ROLES = {
    alias: (role, rank)
    for role, aliases in _ALIASES.items()
    for rank, alias in enumerate(f"{aliases} *".replace("*", " ".join(list_role_aliases(role)), 1).rstrip("*").split())
}
# These headers take a role only where no other column has it.
_FALLBACK_SUBJECT = re.compile("name|(?:sample|animal)(?:id)?")
_FALLBACK_VISIT = re.compile(
    "t|event|followup|fu|phase|period|round|(?:time)?step|assessment|measurement|exam|mri|scan(?:no|num|number)?"
)
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}")
_CALENDAR_MAXIMA = {"month": 12, "day": 31}

type Columns = Mapping[str, np.ndarray]


@lru_cache(maxsize=8192)
def get_ranked_role(header: str) -> tuple[str, int] | None:
    """Return a header's role and its rank among that role's aliases (0 is best), or None."""
    if parse_table_measure(header):
        return "scan", 0
    if "%" in header:
        return None
    bracketed = BRACKETED_SUFFIX.fullmatch(header)
    stem = bracketed[1] if bracketed else split_unit(header)[0]
    return _RANKED_ROLES.get(normalize_header(header)) or _RANKED_ROLES.get(normalize_header(stem))


def assign_roles(headers: Iterable[str], declared: Mapping[str, str]) -> dict[str, str]:
    """Map each role to its column. `declared` is `input.columns`, which wins wherever its column is present."""
    names = list(headers)
    roles = {}
    for role, column in declared.items():
        if role not in (known := (*ROLES, "region", "value")):
            raise InputError(f"input.columns: there is no role {role!r}. {format_suggestion(role, known)}")
        if matches := [name for name in names if name.casefold() == column.strip().casefold()]:
            roles[role] = matches[0]
    keys = set(map(normalize_header, names))
    date_parts = keys & {"day", "month", "year"}
    undeclared = [name for name in names if name not in roles.values()]
    for (role, _), name in sorted((ranked, name) for name in undeclared if (ranked := get_ranked_role(name))):
        is_date_part = len(date_parts) > 1 and normalize_header(name) in date_parts
        is_socioeconomic_status = name == "SES" and not keys.isdisjoint(("educ", "cdr", "mmse"))
        if not (is_date_part or is_socioeconomic_status):
            roles.setdefault(role, name)
    return roles


def has_any_role(roles: Mapping[str, str], *expected: str) -> bool:
    """Return whether `roles` assigns a column to any of the `expected` roles."""
    return not roles.keys().isdisjoint(expected)


def count_header_roles(row: Iterable[str], settings: InputSettings) -> int:
    """Count the roles that `row` names; 0 unless one of them identifies a subject or a scan."""
    roles = assign_roles([cell for cell in row if cell and not cell[0].isdigit()], settings.columns)
    return len(roles) if has_any_role(roles, *IDENTITY_ROLES) else 0


def infer_roles(columns: Columns, settings: InputSettings) -> dict[str, str]:
    """Map each role to its column. An empty column has none, and `input.columns` is never overruled."""
    headers = [name for name in columns if not _holds_region(columns, name, settings)]
    while True:
        roles = assign_roles(headers, settings.columns)
        is_fallback_subject = headers and _FALLBACK_SUBJECT.fullmatch(normalize_header(headers[0]))
        if is_fallback_subject and not has_any_role(roles, *IDENTITY_ROLES):
            roles["subject"] = headers[0]
        if not (unusable := _find_unusable_columns(columns, roles, settings)):
            break
        headers = [name for name in headers if name not in unusable]
    may_hold_dates = "visit" in roles and "date" not in roles and "visit" not in settings.columns
    if may_hold_dates and all(map(_DATE.match, set(columns[roles["visit"]]) - MISSING)):
        roles["date"] = roles.pop("visit")
    if "subject" in roles and not has_any_role(roles, *TIME_ROLES):
        join_keys = set(roles.values()) if settings.metadata else set()  # metadata may date the rows by `scan`
        names = [name for name in headers if _FALLBACK_VISIT.fullmatch(normalize_header(name))]
        names = [name for name in names if name not in join_keys and _holds_visits(columns, name, roles["subject"])]
        if len(names) == 1:
            roles["visit"] = names[0]
    return roles


def _find_unusable_columns(columns: Columns, roles: Mapping[str, str], settings: InputSettings) -> set[str]:
    unusable = {name for name in roles.values() if len(columns[name]) and MISSING.issuperset(columns[name])}
    if {"days", "subject"} <= roles.keys() and "days" not in settings.columns and not _is_elapsed_time(columns, roles):
        unusable.add(roles["days"])
    return unusable


def _holds_region(columns: Columns, name: str, settings: InputSettings) -> bool:
    """Distinguish SUB the subiculum from `sub` the subject, and TP the temporal pole from `tp` the time point."""
    role = REGION_OR_ROLE.get(normalize_header(name))
    if role is None or name in settings.columns.values():
        return False
    cells = [cell for cell in columns[name] if cell not in MISSING]
    is_continuous = sum(map(is_number, cells[:400])) > 6 and len(set(cells)) > 0.75 * len(cells)
    other_roles = assign_roles((other for other in columns if other != name), settings.columns)
    return is_continuous and (role in other_roles or role == "visit")


def _is_elapsed_time(columns: Columns, roles: Mapping[str, str]) -> bool:
    """Distinguish elapsed time from a calendar month, and from a constant per subject such as years of education."""
    rows = pd.DataFrame({role: columns[roles[role]] for role in ("subject", "days", "visit") if role in roles})
    rows = rows.drop_duplicates()
    rows["days"] = pd.to_numeric(rows["days"].str.replace(",", "."), errors="coerce")
    by_subject = rows.dropna().groupby("subject")
    minima, maxima = by_subject["days"].min(), by_subject["days"].max()
    calendar_maximum = _CALENDAR_MAXIMA.get(normalize_header(roles["days"]), 0)
    if minima.min() >= 1 and maxima.max() <= calendar_maximum and minima.nunique() > 4:
        return False
    if "visit" not in roles:
        return True
    is_constant = ((minima == maxima) & (minima != 0))[by_subject["visit"].nunique() > 1]
    return not is_constant.mean() > 0.25


def _holds_visits(columns: Columns, name: str, subject_column: str) -> bool:
    """Return whether a column holds a few ordered labels that vary within subjects."""
    cells, subject_ids = columns[name], columns[subject_column]
    labels = {normalize_cell(cell) for cell in set(cells) - MISSING}
    is_varying = len(set(zip(subject_ids, cells, strict=True))) > 1.25 * len(set(subject_ids))
    return is_varying and len(labels) <= MAX_NUMBERED_VISITS and sort_visit_labels(labels) is not None
