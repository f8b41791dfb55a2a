"""Join tables about scans, visits or subjects to a scan list."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.cohort.scan_keys import get_scan_aliases, match_paths
from atrophygraph.cohort.subject_ids import get_subject_key, has_site, match_subject_ids, parse_id_number
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.scans import SCAN_COLUMNS, build_scan_list
from atrophygraph.core.visit_labels import is_ordinal_label, normalize_visit_label, parse_visit_label, sort_visit_labels
from atrophygraph.io.dates import convert_dates_to_days

MAX_NEAREST_DAYS = 90  # a clinic visit this close to a scan describes it
MAX_SAME_VISIT_DAYS = 180  # beyond this, a visit code that recurs belongs to another enrolment
_IDENTITY = {"scan", "path", "subject", "image_id", "white_matter_path"}
_TIME = {"visit", "date", "days"}
_ACQUISITION = {"sequence", "field_strength", "scanner", "version", "modality", "white_matter", "gray_matter"}
_ACQUISITION |= {"exclusion_code", "reason"}


def get_precedence(rows: pd.DataFrame) -> int:
    """Rank a table: the first value wins, so a table of scans precedes one of clinic visits."""
    return 0 if _is_about_scans(rows) else 1 if _TIME & set(rows) else 2


def _is_about_scans(rows: pd.DataFrame) -> bool:
    """Return whether `rows` describe scans. With a phase and no series, the date may be the clinic visit's."""
    return bool({"scan", "path", "image_id"} & set(rows)) and ("sequence" in rows or "phase" not in rows)


def join_metadata(
    scans: pd.DataFrame, rows: pd.DataFrame, source: Path, *, required: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """Fill what `scans` lacks from the rows that describe each scan, else its visit, else its subject.

    Where matching rows disagree about a column, it stays empty. Return the scan list and shareable notes. Raise
    InputError if a `required` table matches no scan, or the two disagree about a scan's subject or date.
    """
    join = _Join(scans, rows, source)
    counts = {"scan": join.match_scans(), "visit": join.match_visits(), "subject": join.match_subjects()}
    if not join.matched.any():
        if not required:
            return scans, []
        row_keys = [
            cell for name in ("subject", "scan", "image_id", "path") if name in rows for cell in rows[name][:50]
        ]
        scan_keys = scans["subject"].where(scans["subject"] != "", scans["scan"])
        raise InputError(
            f"{source}: no row matches a scan. Its IDs look like "
            f"{format_list(dict.fromkeys(row_keys), 3) or 'nothing'}, and "
            f"the scans' like {format_list(scan_keys.unique(), 3)}. "
            "Use the same IDs, or name their column in input.columns."
        )
    summary = ", ".join(f"{count} by {level}" for level, count in counts.items() if count)
    notes = [f"A metadata table describes {join.matched.sum()} of {len(scans)} scans ({summary})."]
    if "image_id" in rows and "sequence" in rows and "image_id" in scans and counts["scan"]:
        absent = set(rows["image_id"]) - set(scans["image_id"]) - {""}
        notes += [f"The input lacks {len(absent)} of the images that it lists."] if absent else []
    if conflicts := sorted(join.conflicts & {"sex", "diagnosis", "site", "head_size", "field_strength", "date"}):
        notes.append(f"Its rows disagree about {', '.join(conflicts)} for some scans, where it is left empty.")
    # The table's own notes name every recognised column as taken, so they hold only if none is unused.
    if unused := sorted((set(join.rows) & set(SCAN_COLUMNS)) - _IDENTITY - _TIME - join.available):
        notes.append(f"Its values of {', '.join(unused)} match no scan, and were not taken.")
    return build_scan_list(join.scans), notes if unused else [*notes, *rows.attrs.get("notes", ())]


class _Join:
    """The join of one table's rows to a scan list. Every empty cell is NaN."""

    def __init__(self, scans: pd.DataFrame, rows: pd.DataFrame, source: Path) -> None:
        self.source = source
        self.scans, self.rows = _mask_empty_cells(scans), _mask_empty_cells(rows.reset_index(drop=True))
        self.rows = self.rows.dropna(axis=1, how="all")
        if "date" in self.rows:  # days that came from dates must not mix with a study's own day counts
            self.rows["days"] = self._get_column("days").where(self.rows["date"].isna())
        self.matched = np.zeros(len(scans), dtype=bool)
        self.conflicts: set[str] = set()
        self.available: set[str] = set()  # the columns with a value for some scan

    def match_scans(self) -> int:
        """Match by image ID, path or name."""
        if "image_id" in self.rows and "image_id" in self.scans:
            self._merge_scans(self.scans["image_id"], self.rows["image_id"])
        for column in [name for name in ("path", "scan") if name in self.rows and not self.matched.all()]:
            scan_keys = self.scans["path"].fillna(self.scans["scan"])
            self._merge_scans(match_paths(scan_keys, self.rows[column]), self.rows[column])
        if not self.matched.all():
            for column in [name for name in ("scan", "path", "subject") if name in self.rows]:
                if column == "subject" and self._get_subject_keys()[1].notna().mean() > 0.5:
                    continue  # the IDs are those of subjects, and not the names of scans
                row_keys = _map_unique(self.rows[column], lambda text: get_scan_aliases(text)[0])
                known = set(row_keys.dropna())
                scan_keys = [next((name for name in aliases if name in known), None) for aliases in self._scan_aliases]
                scan_keys = pd.Series(scan_keys, index=self.scans.index, dtype=object)
                is_subject = (column == "subject") & (scan_keys == _map_unique(self.scans["subject"], str.casefold))
                self._merge_scans(scan_keys.mask(scan_keys.duplicated(keep=False) | is_subject), row_keys, column)
        return int(self.matched.sum())

    def match_visits(self) -> int:
        """Match by subject and date, day count or visit label, then by the nearest date."""
        before = self.matched.copy()
        scan_keys, row_keys = self._get_subject_keys()
        columns = set(self.rows) - _IDENTITY
        if "image_id" in self.rows and "image_id" in self.scans and self.scans["image_id"].notna().any():
            columns -= _ACQUISITION  # the row is about another image of that visit

        def match_times(scan_times: pd.Series, row_times: pd.Series, names: set[str]) -> pd.DataFrame:
            return self._get_consensus(_build_keys(scan_keys, scan_times), _build_keys(row_keys, row_times), names)

        for name in ("date", "days"):
            if self._get_column(name).notna().any() and not self.matched.all():
                self._fill_missing(match_times(self.scans[name], self.rows[name], columns))
        if "visit" in self.rows and not self.matched.all():
            values = match_times(*_align_visit_labels(self.scans["visit"], self.rows["visit"]), columns)
            if "date" in values:
                distance = (
                    convert_dates_to_days(values["date"]) - convert_dates_to_days(self.scans["date"][values.index])
                ).abs()
                values = values[~(distance > MAX_SAME_VISIT_DAYS)]
                # One label can cover a 1.5T day and a 3T day, and the row is about the scan of its own day.
                scan_dates = _build_keys(scan_keys, self.scans["date"]).dropna()
                has_own_scan = _build_keys(scan_keys[values.index], values["date"]).isin(scan_dates)
                values.loc[has_own_scan, [name for name in values if name in _ACQUISITION]] = np.nan
            self._fill_missing(values)
        if "date" in self.rows and not self.matched.all():
            nearest = self._find_nearest_dates(scan_keys, row_keys)
            self._fill_missing(match_times(nearest, self.rows["date"], columns - _TIME - _ACQUISITION))
        return int((self.matched & ~before).sum())

    def match_subjects(self) -> int:
        """Fill in what all of a subject's rows agree on. A table of visits gives only time-invariant columns."""
        before = self.matched.copy()
        scan_keys, row_keys = self._get_subject_keys()
        columns = set(self.rows) - _IDENTITY - _TIME
        has_time = bool(set(self.rows) & (_TIME | {"scan", "path", "image_id"}))
        if has_time:
            columns &= {"sex", "site", "diagnosis"} if before.all() else columns - _ACQUISITION - {"phase"}
            columns -= {"age"} if row_keys.dropna().duplicated().any() else set()
        conflicts = set(self.conflicts)
        self._fill_missing(self._get_consensus(scan_keys, row_keys, columns, include_matched=True))
        if has_time:  # a diagnosis that changes between visits is no contradiction
            self.conflicts = conflicts
        return int((self.matched & ~before).sum())

    @cached_property
    def _scan_aliases(self) -> list[list[str]]:
        return [get_scan_aliases(text) for text in self.scans["path"].fillna(self.scans["scan"])]

    def _get_column(self, name: str) -> pd.Series:
        return self.rows[name] if name in self.rows else pd.Series(np.nan, index=self.rows.index)

    def _get_subject_keys(self) -> tuple[pd.Series, pd.Series]:
        scan_keys, row_keys = self.scans["subject"], self._get_column("subject")
        matches = match_subject_ids(row_keys.dropna().tolist(), scan_keys.dropna().tolist())
        return scan_keys, row_keys.map(matches).astype(object)

    def _get_consensus(
        self, scan_keys: pd.Series, row_keys: pd.Series, columns: set[str], include_matched: bool = False
    ) -> pd.DataFrame:
        """Return, for each scan still unmatched, what the rows with its key agree on."""
        scan_keys = scan_keys[scan_keys.isin(row_keys.dropna()) & (include_matched | ~self.matched)]
        row_mask = row_keys.isin(scan_keys)
        rows, keys = self.rows.loc[row_mask, [name for name in self.rows if name in columns]], row_keys[row_mask]
        if keys.duplicated().any() and len(rows.columns):
            groups = rows.groupby(keys.to_numpy(), sort=False)
            differing = groups.nunique() > 1
            self.conflicts |= set(differing.columns[differing.any()])
            rows = groups.first().mask(differing)
        else:
            rows = rows.set_axis(keys.to_numpy())[~keys.duplicated().to_numpy()]
        return rows.reindex(scan_keys.to_numpy()).set_axis(scan_keys.index)

    def _merge_scans(self, scan_keys: pd.Series, row_keys: pd.Series, key: str = "scan") -> None:
        self._validate_unique_rows(row_keys.where(row_keys.isin(scan_keys.dropna())))
        values = self._get_consensus(scan_keys, row_keys, set(self.rows) - {"scan", "path", key})
        if not len(values):
            return
        scans = self.scans.loc[values.index]
        if "date" in values:
            distance = (convert_dates_to_days(values["date"]) - convert_dates_to_days(scans["date"])).abs()
            tolerance = 0 if _is_about_scans(self.rows) else MAX_NEAREST_DAYS
            self._validate_agreement(scans, "date", values["date"].where(distance > tolerance))
        if "subject" in values:
            # An ID with a site code is certain; any other ID in a file name is only inferred.
            certain = _map_unique(scans["subject"].fillna(""), has_site).astype(bool)
            same = values["subject"].map(match_subject_ids(values["subject"].dropna(), scans["subject"][certain]))
            is_numbered = _map_unique(values["subject"], parse_id_number).notna()
            mismatch_mask = certain & is_numbered & (same != scans["subject"])
            self._validate_agreement(scans, "subject", values["subject"].where(mismatch_mask))
            table_ids = values["subject"][~certain].dropna()
            path_keys = _map_unique(scans["subject"][table_ids.index], get_subject_key)
            renamed = table_ids[_map_unique(table_ids, get_subject_key) != path_keys]
            if len(renamed) and not self._is_respelling(renamed):
                self.scans.loc[table_ids.index, "subject"] = table_ids
        for name in {"sequence", "visit"} & set(values) if _is_about_scans(self.rows) else ():
            self.scans.loc[values.index, name] = values[name].fillna(scans[name])
        self._fill_missing(values)

    def _is_respelling(self, table_ids: pd.Series) -> bool:
        """Return whether `table_ids` are the scans' own IDs in another spelling."""
        scan_ids = self.scans["subject"][table_ids.index]
        return bool((table_ids.map(match_subject_ids(table_ids, self.scans["subject"].dropna())) == scan_ids).all())

    def _validate_unique_rows(self, keys: pd.Series) -> None:
        duplicate_mask = keys.notna() & keys.duplicated(keep=False)
        for name in [name for name in ("subject", "date") if name in self.rows and duplicate_mask.any()]:
            counts = (
                _map_unique(self.rows[name][duplicate_mask], get_subject_key).groupby(keys[duplicate_mask]).nunique()
            )
            if (counts > 1).any():
                raise InputError(
                    f"{self.source}: two rows give a different {name} for one scan: "
                    f"{format_list(counts.index[counts > 1])}. Keep one row for each."
                )

    def _validate_agreement(self, scans: pd.DataFrame, name: str, row_values: pd.Series) -> None:
        mismatches = scans[scans[name].notna() & row_values.notna()]
        if len(mismatches):
            cases = (
                f"{scan} ({row_values[row]} against {mismatches[name][row]})"
                for row, scan in mismatches["scan"].items()
            )
            hint = " If day and month are swapped, set input.day_first." if name == "date" else ""
            raise InputError(
                f"{self.source}: for {len(mismatches)} of the scans, the {name} differs from the one that the path or "
                f"another table gives: {format_list(cases, 5)}. Correct whichever is wrong.{hint}"
            )

    def _find_nearest_dates(self, scan_keys: pd.Series, row_keys: pd.Series) -> pd.Series:
        left = pd.DataFrame({"subject": scan_keys, "day": convert_dates_to_days(self.scans["date"])})[
            ~self.matched
        ].dropna()
        dates = self.rows["date"]
        right = pd.DataFrame({"subject": row_keys, "day": convert_dates_to_days(dates), "date": dates}).dropna()
        left, right = (side.astype({"subject": object}).sort_values("day") for side in (left, right))
        nearest = pd.merge_asof(left, right, on="day", by="subject", direction="nearest", tolerance=MAX_NEAREST_DAYS)
        return nearest["date"].set_axis(left.index).reindex(scan_keys.index)

    def _fill_missing(self, values: pd.DataFrame) -> None:
        if not len(values):
            return
        self.matched[values.index] = True
        self.available |= set(values.columns[values.notna().any()])
        values = values.reindex(self.scans.index)
        filled = {name: self.scans[name].fillna(values[name]) for name in values if name in self.scans}
        self.scans = pd.concat([self.scans.assign(**filled), values.drop(columns=list(filled))], axis=1)


def _align_visit_labels(scan_labels: pd.Series, row_labels: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Normalise both sets of labels. A table's `baseline` beside `ses02` is the scans' first session."""

    def normalize_label(label: str) -> str:
        return normalize_visit_label(re.sub(r"(?i)^ses(?=\d)", "ses-", label))

    scan_visits, row_visits = _map_unique(scan_labels, normalize_label), _map_unique(row_labels, normalize_label)
    baseline, in_scans, in_rows = normalize_label("baseline"), set(scan_visits.dropna()), set(row_visits.dropna())
    if baseline in in_rows - in_scans and in_rows & in_scans:
        labels = scan_labels[~scan_visits.duplicated()].dropna().tolist()
        unmatched = [label for label in labels if normalize_label(label) not in in_rows]
        first = (sort_visit_labels(labels) or (unmatched if len(unmatched) == 1 else [""]))[0]
        if first in unmatched and (is_ordinal_label(first) or not parse_visit_label(first)):
            row_visits = row_visits.replace(baseline, normalize_label(first))
    return scan_visits, row_visits


def _mask_empty_cells(table: pd.DataFrame) -> pd.DataFrame:
    def convert_column(name: str) -> pd.Series:
        if SCAN_COLUMNS.get(name) is float:
            return table[name].astype(float)
        cells = table[name].to_numpy(dtype=object)
        return pd.Series(np.where(cells == "", np.nan, cells), index=table.index, dtype=object)

    return pd.DataFrame({name: convert_column(name) for name in table})


def _map_unique(values: pd.Series, function: Callable[[str], object]) -> pd.Series:
    return values.map({value: function(value) for value in set(values.dropna().tolist())}).astype(object)


def _build_keys(subjects: pd.Series, times: pd.Series) -> pd.Series:
    keys = [f"{subject}\n{time}" for subject, time in zip(subjects.tolist(), times.tolist(), strict=True)]
    return pd.Series(keys, index=subjects.index, dtype=object).where(subjects.notna() & times.notna())
