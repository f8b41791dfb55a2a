"""The tables of a BIDS dataset: `participants.tsv`, `*_sessions.tsv` and `*_scans.tsv`."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from atrophygraph.cohort.column_names import is_ignored, normalize_header
from atrophygraph.cohort.inference.column_roles import assign_roles
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.listing import Listing
from atrophygraph.cohort.tables import build_scan_rows, read_header, read_scan_rows, read_table
from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.delimited import decode_text, split_delimited
from atrophygraph.io.grid import read_bytes
from atrophygraph.io.numbers import MISSING

_SESSION_PATH = re.compile(r"(sub-[^/_.]+)[/_](ses-[^/_.]+)")
_SESSION_COLUMN = re.compile(r"(.+?)[ _.-]ses(?:sion)?(?:[ _-]|(?=\d))([a-z\d]+)", re.IGNORECASE)  # `age_ses02`
_DESCRIBED_UNIT = re.compile(r"(?:\bin |\()(month|week|day)s\b")
_UNITS_PER_YEAR = {"y": 1, "yr": 1, "year": 1, "mo": 12, "month": 12, "week": 365.25 / 7, "day": 365.25, "hour": 8766}

type Row = dict[str, str]


def find_dataset_roots(directory: Path, paths: Iterable[str]) -> list[str]:
    """Return the datasets that hold `paths`, innermost first: a derivative precedes its raw dataset."""
    candidates = {Path(parent) for parent in {path.partition("/sub-")[0] for path in paths if "/sub-" in path}}
    roots = {directory, *(path for path in candidates if (path / "dataset_description.json").is_file())}
    roots |= {path.parent for root in roots for path in (root, *root.parents) if path.name == "derivatives"}
    return sorted(map(str, roots), reverse=True)


def find_metadata(
    listing: Listing, scans: pd.DataFrame, settings: InputSettings
) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Yield the dataset's tables that `input.metadata` does not list."""
    paths = [path for path in scans["path"].tolist() if "sub-" in path]
    sessions = sorted({match.groups() for match in map(_SESSION_PATH.search, paths) if match})
    declared = {path.resolve() for path in settings.metadata}
    for root in find_dataset_roots(listing.root, paths) if paths else ():
        yield from _read_subject_tables(root, sessions, settings)
        for path in (Path(root, "sessions.tsv"), Path(root, "participants.tsv")):
            if path.is_file() and path.resolve() not in declared:
                yield from ((path, rows) for rows in read_metadata(path, settings) or ())


def read_metadata(path: Path, settings: InputSettings) -> list[pd.DataFrame] | None:
    """Read a top-level table, with the age units of its sidecar and a row per session for `*_ses02` columns."""
    if path.name not in ("participants.tsv", "sessions.tsv"):
        return None
    headers = read_header(path, settings)
    roles = assign_roles(headers, settings.columns)
    if "subject" in roles and "visit" not in roles and any(map(_SESSION_COLUMN.fullmatch, headers)):
        tables = _split_session_columns(read_table(path, settings))
        frames = [build_scan_rows(table, table.headers) for table in tables]
    else:
        frames = [read_scan_rows(path, settings)]
    columns = [name for name in headers if "age" in assign_roles([_SESSION_COLUMN.sub(r"\1", name)], settings.columns)]
    for rows in frames:
        if "age" in rows:
            rows["age"] /= _read_age_unit(path.with_suffix(".json"), roles.get("age") or "".join(columns[:1])) or 1
    return frames


def _split_session_columns(table: Table) -> list[Table]:
    """Split `table` into one of sessions and one of subjects. `age` beside `age_ses02` is the baseline's."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)  # by visit, then by header
    for match in filter(None, map(_SESSION_COLUMN.fullmatch, table.headers)):
        columns[f"ses-{match[2]}"][match[0]] = match[1]
    stems = {stem for names in columns.values() for stem in names.values()}
    if baseline := {name: name for name in table.headers if name in stems}:
        columns["baseline"] = baseline
    subject = table.roles["subject"]
    sessions = [
        table.cells[[subject, *names]].rename(columns=names).assign(visit=visit) for visit, names in columns.items()
    ]
    subjects = table.cells.drop(columns=[name for names in columns.values() for name in names])
    return [replace(table, cells=cells.astype(object).fillna("")) for cells in (pd.concat(sessions), subjects)]


def _read_age_unit(path: Path, column: str) -> float | None:
    """Return how many of the `Units` that the sidecar at `path` gives `column` make a year, or None if it has none."""
    if not path.is_file() or re.search("month|week|day|interview", column, re.IGNORECASE):  # converted by header
        return None
    try:
        entries = json.loads(decode_text(path, read_bytes(path)).strip() or "{}")
        entry = {normalize_header(name): entry for name, entry in entries.items()}.get(normalize_header(column))
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: is not a JSON object ({error}), so the unit of age is unknown. Fix it.") from None
    fields = entry if isinstance(entry, dict) else {}
    if (unit := str(fields.get("Units") or "")) in MISSING:
        description = str(fields.get("Description")).lower()
        match = _DESCRIBED_UNIT.search(description)
        return _UNITS_PER_YEAR[match[1]] if match and "year" not in description else None
    for token in re.findall("[a-z]+", unit.lower()):
        if token.removesuffix("s") in _UNITS_PER_YEAR:
            return _UNITS_PER_YEAR[token.removesuffix("s")]
    raise InputError(f"{path}: the Units of {column} are {unit!r}. Use year, month, week or day.")


def _read_subject_tables(
    root: str, sessions: list[tuple[str, ...]], settings: InputSettings
) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Yield the rows of all `_sessions.tsv`, dated by `_scans.tsv` where undated, and the T1 rows of the latter."""
    session_files = {f"{root}/{subject}/{subject}_sessions.tsv": subject for subject, _ in sessions}
    session_rows = [
        (path, {**row, "subject": session_files[path]}) for path, row in _read_rows(session_files, "visit", settings)
    ]
    by_session = {(row["subject"], row.get("visit")): row for _, row in session_rows}
    scan_files = {f"{root}/{sub}/{ses}/{sub}_{ses}_scans.tsv": (sub, ses) for sub, ses in sessions}
    file_rows = list(_read_rows(scan_files, "path", settings))
    file_rows.sort(key=lambda item: (not _is_t1_row(item[1]), item[1].get("acq_time", "")))
    t1_rows = []
    for path, row in file_rows:
        subject, visit = scan_files[path]
        keys = {"subject": subject, "visit": visit}
        if (time := row.pop("acq_time", "")) not in MISSING:
            if (subject, visit) not in by_session:
                session_rows.append((path, by_session.setdefault((subject, visit), dict(keys))))
            if by_session[subject, visit].get("acq_time", "") in MISSING:
                by_session[subject, visit]["acq_time"] = time
        if _is_t1_row(row) and len(row) > 1:
            t1_rows.append((path, row | keys))
    source = Path(root, "sub-*", "*.tsv")
    if session_rows:
        yield source, _parse_rows(source, session_rows, settings).drop(columns=["path", "scan"], errors="ignore")
    if t1_rows:
        yield source, _parse_rows(source, t1_rows, settings).drop(columns=["scan", "date", "days"], errors="ignore")


def _is_t1_row(row: Row) -> bool:
    return bool(re.search(r"T1w(?:\.|$)", row.get("path", "")))


def _read_rows(paths: Iterable[str], key_role: str, settings: InputSettings) -> Iterator[tuple[str, Row]]:
    """Yield the rows of many small tables, each with its file. Files with one header are parsed in one call."""
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for path in filter(os.path.isfile, paths):
        text = decode_text(file := Path(path), read_bytes(file))
        lines = [line for line in text.split("\n") if line.strip() and not line.startswith("sep=")]
        for line in lines[1:]:
            groups[lines[0]].append((path, line))
    canonical_names = {"acqtime": "acq_time"}
    for header, body in groups.items():
        for path, names, key_column, cells in _split_rows(header, body, key_role, settings):
            yield (
                path,
                {
                    key_role if name == key_column else canonical_names.setdefault(normalize_header(name), name): cell
                    for name, cell in zip(names, cells, strict=True)
                    if name and not is_ignored(name, settings)
                },
            )


def _split_rows(
    header: str, body: list[tuple[str, str]], key_role: str, settings: InputSettings
) -> Iterator[tuple[str, list[str], str, list[str]]]:
    """Yield each row's file, headers, key column and cells. `body` has the file and text of each line."""
    paths, texts = zip(*body, strict=True)
    grid = split_delimited(Path(paths[0]), "\n".join([header, *texts]))
    names, *rows = grid.cells.tolist()
    key_column = assign_roles(names, {}).get(key_role)
    if key_column and not (grid.cells[:, grid.widths[0] :] != "").any():
        for line_number, cells in zip(grid.lines[1:].tolist(), rows, strict=True):
            yield paths[line_number - 2], names, key_column, cells
        return
    for path in dict.fromkeys(paths):  # the first line is no header, or a row is malformed
        table = read_table(Path(path), settings)
        if not (key_column := assign_roles(table.headers, {}).get(key_role)):
            expected = "session_id" if key_role == "visit" else "filename"
            raise InputError(f"{path}: has no column {expected}. Add it, or remove the file.")
        yield from ((path, table.headers, key_column, cells) for cells in table.cells.to_numpy().tolist())


def _parse_rows(source: Path, rows: list[tuple[str, Row]], settings: InputSettings) -> pd.DataFrame:
    """Parse the rows of all files as one table, and convert ages by each file's own or inherited sidecar."""
    cells = pd.DataFrame([row for _, row in rows], dtype=object).fillna("")
    names = [path.rpartition("/")[2] for path, _ in rows]
    origins = dict.fromkeys(cells, pd.Series(names, dtype=object).to_numpy())
    table = Table(source, cells, settings, "\t", origins=origins)
    parsed = build_scan_rows(table, table.headers)

    @cache
    def find_age_unit(path: str) -> float:
        inherited = source.parent.parent / path.rpartition("_")[2]
        units = (read_unit(Path(file).with_suffix(".json"), table.roles["age"]) for file in (path, inherited))
        return next(filter(None, units), 1)

    if "age" in parsed:
        read_unit = cache(_read_age_unit)
        parsed["age"] /= [find_age_unit(path) for path, _ in rows]
    return parsed
