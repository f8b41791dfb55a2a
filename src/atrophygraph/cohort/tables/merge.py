"""Give every row a scan ID, and join tables that hold other regions or other scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import mark_excluded

RUN_RANK = "run rank"  # a temporary column of the scans: the order in which the software processed them


@dataclass(frozen=True)
class ParsedTable:
    """One file's scans and values, with the same rows, indexed by line number."""

    path: Path
    scans: pd.DataFrame
    values: pd.DataFrame


def merge_tables(tables: Sequence[ParsedTable]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scans, sorted by a unique `scan`, and their values indexed by it."""
    scans = pd.concat([table.scans for table in tables], ignore_index=True)
    values = pd.concat([table.values for table in tables], ignore_index=True)
    text_columns = [name for name in scans if not pd.api.types.is_float_dtype(scans[name])]
    scans[text_columns] = scans[text_columns].astype(object).fillna("")
    scans["scan"] = _build_scan_ids(scans, set.intersection(*(set(table.scans) for table in tables)))
    if len(tables) > 1:
        scans, values = _join_files(scans, values, tables)
    order = _sort_rows(scans, values)
    scans, values = (frame.iloc[order].reset_index(drop=True) for frame in (scans, values))
    _exclude_duplicates(scans, values)
    scans["scan"] = _number_repeats(scans["scan"].tolist())
    return scans.drop(columns=RUN_RANK, errors="ignore"), values.set_axis(pd.Index(scans["scan"].tolist(), name="scan"))


def _build_scan_ids(scans: pd.DataFrame, shared_columns: set[str]) -> np.ndarray:
    """Identify each row by its own ID, else its image, else the subject and time that all the tables give."""
    keys = [
        role for role in ("subject", "visit", "date" if "date" in shared_columns else "days") if role in shared_columns
    ]
    fields = [[f"{cell:g}" if isinstance(cell, float) else cell for cell in scans[role]] for role in keys]
    joined = ["_".join(filter(None, row)) for row in zip(*fields, strict=True)]
    ids = np.array(joined or [""] * len(scans), dtype=object)
    if "image_id" in shared_columns:
        ids = np.where(scans["image_id"] != "", "I" + scans["image_id"].to_numpy(dtype=object), ids)
    if "scan" not in shared_columns:
        return ids
    own_ids = scans["scan"].to_numpy(dtype=object)
    is_reused = scans.groupby("scan")[keys].transform("nunique").gt(1).any(axis=1) if keys else False
    qualified = np.where(own_ids == scans["subject"], ids, ids + "_" + own_ids)
    return np.where(own_ids == "", ids, np.where(is_reused, qualified, own_ids))


def _join_files(
    scans: pd.DataFrame, values: pd.DataFrame, tables: Sequence[ParsedTable]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Merge a scan's rows in several files, such as those of its two hemispheres."""
    paths = np.repeat([str(table.path) for table in tables], [len(table.scans) for table in tables])
    versions = scans["version"] if all("version" in table.scans for table in tables) else ""
    keys = pd.DataFrame({"id": scans["scan"].map(str.casefold), "version": versions, "path": paths})
    is_in_several_files = keys.groupby(["id", "version"])["path"].transform("nunique") > 1
    if (is_ambiguous := keys.duplicated(keep=False) & is_in_several_files).any():
        row = is_ambiguous.argmax()
        raise InputError(
            f"{paths[row]}: has several rows for {quote_text(scans['scan'][row])}, so they cannot be matched with "
            "those of the other files. Give every file the same columns of scan, visit or date, remove the repeats, "
            "or name the files that hold no volumes in input.metadata."
        )
    keys["repeat"] = keys.groupby(["id", "version", "path"]).cumcount()
    groups = keys.groupby(["id", "version", "repeat"], sort=False).ngroup().to_numpy()
    joined = values.groupby(groups).first()
    is_conflict = values.notna().to_numpy() & ~np.isclose(values, joined.to_numpy()[groups], rtol=1e-4)
    if is_conflict.any():
        row, column = np.argwhere(is_conflict)[0]
        raise InputError(
            f"{format_list(paths[groups == groups[row]])}: give different values of "
            f"{quote_text(values.columns[column])} for {quote_text(scans['scan'][row])}. Keep one of the files or, "
            "if they are different visits, add a `visit` column to each."
        )
    blanks = {name: "" for name in scans if not pd.api.types.is_float_dtype(scans[name])}
    return scans.mask(scans == "").groupby(groups).first().fillna(blanks), joined


def _sort_rows(scans: pd.DataFrame, values: pd.DataFrame) -> np.ndarray:
    """Sort by ID. Rows that share one go usable first, then latest run first, then by a hash of their content."""
    keys = pd.DataFrame({"id": scans["scan"], "excluded": scans["reason"] != "", "run": -scans.get(RUN_RANK, 0.0)})
    keys["hash"] = np.uint64(0)
    if (is_repeated := keys["id"].duplicated(keep=False)).any():
        content = pd.concat([frame[is_repeated].sort_index(axis=1) for frame in (scans, values)], axis=1)
        keys.loc[is_repeated, "hash"] = pd.util.hash_pandas_object(content, index=False)
    return keys.sort_values(list(keys)).index.to_numpy()


def _exclude_duplicates(scans: pd.DataFrame, values: pd.DataFrame) -> None:
    """Exclude, in place, each exact copy of a row and each earlier run on an image by the same software."""
    is_repeated = scans["scan"].duplicated(keep=False)
    if is_repeated.any():
        content = values[is_repeated].set_axis(range(values.shape[1]), axis=1).assign(scan=scans["scan"][is_repeated])
        is_copy = content.duplicated().reindex(scans.index, fill_value=False)
        reason = "Duplicate row: another row gives the same values for this scan"
        mark_excluded(scans, is_copy, ExclusionCode.DUPLICATE, reason)
    if RUN_RANK in scans and "image_id" in scans:
        is_rerun = scans.duplicated(scans.columns.intersection(["image_id", "version"])) & (scans["image_id"] != "")
        mark_excluded(scans, is_rerun, ExclusionCode.DUPLICATE, "Duplicate row: a later run measured the same image")


def _number_repeats(sorted_ids: list[str]) -> list[str]:
    """Make the IDs unique: `a`, `a#2`."""
    existing, unique_ids, count = set(sorted_ids), [], 1
    for index, name in enumerate(sorted_ids):
        count = count + 1 if index and name == sorted_ids[index - 1] else 1
        while count > 1 and f"{name}#{count}" in existing:
            count += 1
        unique_ids.append(f"{name}#{count}" if count > 1 else name)
    return unique_ids
