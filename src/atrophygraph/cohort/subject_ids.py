"""One ID per subject, however the files and tables spell it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from atrophygraph.cohort.readers.freesurfer import strip_base_affixes
from atrophygraph.cohort.readers.registry import parse_subject_id

_NUMBER = re.compile(r"(\d{1,18})(?:\.0)?")


def normalize_subject_id(text: str) -> str:
    """Write a known study's ID as that study does, and leave any other as it is."""
    return unicodedata.normalize("NFC", parse_subject_id(text).name)


@lru_cache(maxsize=1 << 16)
def get_subject_key(text: str) -> str:
    """Reduce an ID to what identifies the subject: no letter case, and no `sub-`."""
    return normalize_subject_id(text).casefold().removeprefix("sub-")


def has_site(text: str) -> bool:
    """Return whether the ID `text` encodes a site before its roster number."""
    return bool(parse_subject_id(text).site)


def parse_id_number(key: str) -> int | None:
    """Return the roster number in an ID, or the value of a numeric ID."""
    return int(match[1]) if (match := _NUMBER.fullmatch(key)) else parse_subject_id(key).number


def _get_loose_key(key: str) -> str:
    key = strip_base_affixes(key).removeprefix("sub-")
    number = parse_id_number(key)
    return re.sub(r"[\W_]+", "", key) if number is None else str(number)


def match_subject_ids(table_ids: Iterable[str], cohort_ids: Iterable[str]) -> dict[str, str]:
    """Map `table_ids` to `cohort_ids`.

    Beyond letter case and `sub-`, a roster number matches its full ID, `7` matches `007` and `p_01` matches `p01`,
    provided that the match is unique on both sides.
    """
    exact, table_ids = set(cohort_ids) - {""}, set(table_ids) - {""}
    if table_ids <= exact:
        return {name: name for name in table_ids}
    by_key, by_loose, table_keys = defaultdict(list), defaultdict(list), defaultdict(set)
    for name in exact:
        by_key[key := get_subject_key(name)].append(name)
        by_loose[_get_loose_key(key)].append(name)
    keys = {name: get_subject_key(name) for name in table_ids}
    for key in keys.values():
        table_keys[_get_loose_key(key)].add(key)
    matches = {}
    for name, key in keys.items():
        candidates = [name] if name in exact else by_key.get(key, [])
        if not candidates and len(table_keys[_get_loose_key(key)]) == 1:
            candidates = [
                other for other in by_loose.get(_get_loose_key(key), []) if not (has_site(name) and has_site(other))
            ]
        if len(candidates) == 1:
            matches[name] = candidates[0]
    return matches


def unify_subject_ids(scans: pd.DataFrame) -> pd.Series:
    """Give each subject one spelling. IDs that differ only in case stay apart if they share a visit."""
    subjects = scans["subject"].map({name: normalize_subject_id(name) for name in scans["subject"].unique().tolist()})
    names = set(subjects.tolist())
    full_ids = {name for name in names if has_site(name)}
    by_number = match_subject_ids((name for name in names if _NUMBER.fullmatch(name)), full_ids) if full_ids else {}
    subjects = subjects.map({name: by_number.get(name, name) for name in names})
    keys = subjects.map({name: get_subject_key(name) for name in set(subjects.tolist())})
    if keys.nunique() == subjects.nunique():
        return subjects
    visits = pd.DataFrame({"key": keys, "subject": subjects, "visit": scans["visit"], "days": scans["days"]})
    visits = visits.drop_duplicates()
    distinct = keys.isin(visits["key"][visits.duplicated(["key", "visit", "days"])])
    return subjects.where(distinct, subjects.groupby(keys).transform("min"))
