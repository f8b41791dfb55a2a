"""What a visit's label says about time. Labels are never ordered alphabetically."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

# Labels of a first visit, by their position in it: ADNI screens, then scans, then holds the baseline visit.
_FIRST = {
    **dict.fromkeys(["sc", "screen", "screening"], -2),
    **dict.fromkeys(["scmri", "screeningmri"], -1),
    **dict.fromkeys(["bl", "base", "baseline", "pre", "pretest", "before", "first", "test", "init", "initial"], 0),
}
_UNITS = {"d": "days?|d", "w": "weeks?|wks?", "m": "months?|mos?|m", "y": "years?|yrs?|y"}
_DAYS = {"d": 1.0, "w": 7.0, "m": 365.25 / 12, "y": 365.25}
_NUMBER = r"(\d{1,4}(?:\.\d{1,2})?)"
_TIMED = {unit: re.compile(rf"(?:{aliases}){_NUMBER}|{_NUMBER}(?:{aliases})") for unit, aliases in _UNITS.items()}
_LATER = re.compile(r"(?:fu|fup|followup|post|posttest|after|second|retest|rescan)(\d{0,2})")
_COUNTED = re.compile(r"(?:v|visit|t|tp|time|timepoint|w|wave|mr|mri|scan|ses|session)?(\d{1,3})(?:\.0)?")
_AFFIXES = re.compile(r"^ses(?:sion)?[-_ ]|^adni ?(?:\d(?:/go)?|go)? |-(?:new|cont) pt$|_arm_\d+$")
_FOLLOW_UP = re.compile(r"^(?:fu|followup)(?=\d+[dwmy]|[dwmy][a-z]*\d)|(?<=..)(?:fu|followup)$")
_MINUS = re.compile(r"(?:^|[\s_-])[-\u2212]\d")
# These give a column of visits its order. In a file's name they mean other things, so `parse_visit_label` lacks them.
_SYNONYMS = {
    **dict.fromkeys(["1st", "start", "early", "earlier", "entry", "bas", "bas1", "bsl"], "first"),
    **dict.fromkeys(["2nd", "follow"], "second"),
    **dict.fromkeys(["end", "final", "last", "late", "later"], "fu99"),
    **{"i": "1", "ii": "2", "iii": "3", "iv": "4", "one": "1", "two": "2", "three": "3"},
}
_YEAR_OR_NUMBER = re.compile(r"(?:19|20)\d\d|\d{1,3}(?:\.\d+)?")
_PHASE = re.compile(r"(4)_|adni ?([234]) ", re.IGNORECASE)


@dataclass(frozen=True)
class Visit:
    """A label's meaning.

    Attributes
    ----------
    scale : str
        "first", "later", "counted", or the unit of a time since the first visit: "d", "w", "m" or "y".
    position : float
        Its number on that scale.
    restarted : bool
        The clock began again at re-enrolment, as with ADNI's `init` and `4_m12`.
    """

    scale: str
    position: float
    restarted: bool = False

    @property
    def days(self) -> float | None:
        """Nominal days since the first visit, where the label gives them."""
        if self.scale == "first":
            return 0.0
        return self.position * _DAYS[self.scale] if self.scale in _DAYS else None


def _strip_label(label: str) -> str:
    return re.sub(r"[\s_\u2212-]+", "", _AFFIXES.sub("", label.strip().casefold()))


@lru_cache(maxsize=4096)
def parse_visit_label(label: str) -> Visit | None:
    """Return what a label such as `bl`, `ses-M012` or `Visit 2` means, or None if it is unknown."""
    is_adni4 = label.strip().startswith("4_")
    token = _strip_label(label.strip()[2:] if is_adni4 else label)
    token = _FOLLOW_UP.sub("", re.sub(r"(?<=..)(?:visit|(?<=\d)mri)$", "", token))
    sign = -1 if _MINUS.search(label) else 1
    if token in _FIRST:
        return Visit("first", _FIRST[token], is_adni4 or token == "init")
    for unit, pattern in _TIMED.items():
        if match := pattern.fullmatch(token):
            return Visit(unit, sign * float(match[1] or match[2]), is_adni4)
    if match := _LATER.fullmatch(token):
        return Visit("later", float(match[1] or 1), is_adni4)
    match = _COUNTED.fullmatch(token)
    return Visit("counted", sign * float(match[1]), is_adni4) if match else None


def is_ordinal_label(label: str) -> bool:
    """Return whether a label only numbers its visit, as `ses-02` does. Such numbers need not follow time."""
    visit = parse_visit_label(_SYNONYMS.get(_strip_label(label), label))
    return visit.scale == "counted" if visit else bool(_YEAR_OR_NUMBER.fullmatch(label))


@lru_cache(maxsize=4096)
def normalize_visit_label(label: str) -> str:
    """Return one form for labels that name the same visit, such as `m06`, `Month 6` and `ses-M006`."""
    visit = parse_visit_label(label)
    if visit is None or visit.restarted:
        return _strip_label(label)
    scale = "first" if visit.days == 0 else visit.scale
    return f"{scale}:{visit.position:g}"


def _is_one_clock(labels: Iterable[str]) -> bool:
    """Each ADNI phase starts its clock again, and the hyphen of `day-7` beside `day0` may be a minus."""
    names = [label.strip().casefold().removeprefix("ses-") for label in labels]
    phases = {(match := _PHASE.match(name)) and (match[1] or match[2]) for name in names}
    hyphens = {bool(match[1]) for name in names if (match := re.fullmatch(r"[a-z]+(?:(-)|[ _]?)\d+", name))}
    return len(phases) <= 1 and len(hyphens) <= 1


def get_nominal_days(labels: Iterable[str]) -> dict[str, float]:
    """Give the days since the first visit for the labels that state them; nothing if they follow two clocks."""
    timed = {label: visit for label in labels if (visit := parse_visit_label(label)) and visit.days is not None}
    # ADNI counts months from a person's first visit, but years from each re-enrolment.
    is_mixed = {"m", "y"} <= {visit.scale for visit in timed.values()} and any(
        re.fullmatch(r"init|y\d", _strip_label(label)) for label in timed
    )
    is_rolled_over = any(_strip_label(label) == "init" for label in timed) and any(
        v.scale == "m" for v in timed.values()
    )
    if is_mixed or is_rolled_over or not _is_one_clock(timed):
        return {}
    days = {label: visit.days or 0.0 for label, visit in timed.items()}
    return days if len(set(days.values())) > 1 else {}


def sort_visit_labels(labels: Iterable[str]) -> list[str] | None:
    """Sort labels in time, or return None where their names leave the order open."""
    names = list(labels)
    if all(map(_YEAR_OR_NUMBER.fullmatch, names)):
        return sorted(names, key=float) if len(set(map(float, names))) == len(names) else None
    originals = {_SYNONYMS.get(_strip_label(label), label): label for label in names}
    ordered = _sort_known_labels(list(originals)) if len(originals) == len(names) else None
    return ordered and [originals[label] for label in ordered]


def _sort_known_labels(names: list[str]) -> list[str] | None:
    visits = {label: visit for label in names if (visit := parse_visit_label(label))}
    if len(visits) < len(names) or not _is_one_clock(names):
        return None
    scales = {visit.scale for visit in visits.values()}
    if scales == {"counted"} or scales <= {"first", "later"}:
        if len({visit.restarted for visit in visits.values()}) > 1:
            return None
        positions = {label: (float(visit.scale == "later"), visit.position) for label, visit in visits.items()}
    elif len(days := get_nominal_days(names)) == len(names):
        positions = {label: (days[label], visits[label].position) for label in names}
    else:
        return None
    return sorted(names, key=positions.__getitem__) if len(set(positions.values())) == len(names) else None
