"""Build a scan list from a sheet of subject, date and path."""

import os
from pathlib import Path

import pandas as pd

from atrophygraph.cohort.images.directory import build_image_index, build_scan_names, get_paired_file, group_images
from atrophygraph.cohort.images.kinds import select_kind
from atrophygraph.cohort.listing import IMAGE_SUFFIX
from atrophygraph.cohort.readers.base import T1, UNKNOWN, Content
from atrophygraph.cohort.readers.registry import classify_image, has_image_id, parse_scan_ids
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import ScanIndex, build_scan_list, mark_excluded


def index_sheet(rows: pd.DataFrame, sheet: Path, declared_kind: str | None) -> ScanIndex:
    """Index the files that `sheet` lists. `rows` is indexed by line, with absolute paths."""
    scans = build_scan_list(rows).set_axis(rows.index).sort_values(["path", "subject", "days", "visit"])
    paths = scans["path"].tolist()
    existing = sorted(filter(os.path.exists, set(paths)))
    if not existing:
        raise InputError(
            f"{sheet}: none of its {len(paths)} files exists, such as {format_list(filter(None, paths), 2)}. "
            "Write each path in full, or relative to the sheet's directory."
        )
    _validate_distinct_files(scans, sheet)
    dicom = [path for path in existing if not IMAGE_SUFFIX.search(path) and Path(path).is_dir()]
    groups = group_images(sorted(set(existing) - set(dicom)), dicom)
    if UNKNOWN in groups and T1 in groups:  # p01_t1 beside p01_t2 is a time point, not a contrast
        target, source = (T1, UNKNOWN) if dicom or declared_kind == "t1" else (UNKNOWN, T1)
        groups[target] |= groups.pop(source)
    named_kind, kind = select_kind(groups, declared_kind, sheet)
    others = sorted(path for other, names in groups.items() if other not in (named_kind, UNKNOWN) for path in names)
    if others and declared_kind is None:
        raise InputError(
            f"{sheet}: lists {named_kind.label} images together with others, such as {format_list(others, 2)}, which "
            f"is {classify_image(others[0])[0].content.value}. List one kind, or set input.kind to exclude the others."
        )

    incomplete = [path for path in existing if not Path(get_paired_file(path) or path).exists()]
    for mask, code, reason in (
        (scans["path"] == "", ExclusionCode.NO_FILE, "No file: the row has no path"),
        (~scans["path"].isin(existing), ExclusionCode.UNREADABLE, "Unreadable image: the file does not exist"),
        (scans["path"].isin(incomplete), ExclusionCode.UNREADABLE, "Unreadable image: incomplete .hdr/.img pair"),
        (scans["path"].isin(others), ExclusionCode.OTHER_KIND, f"Other kind of image: not {named_kind.label}"),
        (scans["path"].duplicated(), ExclusionCode.DUPLICATE, "Duplicate: the row is there twice"),
    ):
        mark_excluded(scans, mask, code, reason)
    scans["scan"] = build_scan_names(scans["path"].where(scans["path"] != "", scans["subject"] + "_no_file").tolist())
    absent_columns = [] if {"visit", "date", "days"} & set(rows) else ["visit", "date", "days"]
    absent_columns += [] if "subject" in rows else ["subject"]
    absent_columns += ["image_id"] if "image_id" not in rows and has_image_id(existing[0]) else []
    if absent_columns:
        identities = parse_scan_ids(paths, allow_generic=True)
        scans[absent_columns] = pd.DataFrame([identities[path] for path in paths], index=scans.index)[absent_columns]
    if kind.content is Content.MODULATED and (scans["white_matter_path"] == "").all():
        scans["white_matter_path"] = [_find_white_matter_map(path) for path in paths]
    return build_image_index(scans, named_kind, kind, rows.attrs.get("notes", ()))


def _validate_distinct_files(scans: pd.DataFrame, sheet: Path) -> None:
    distinct = scans[scans["path"] != ""].drop_duplicates(["path", "subject", "visit", "days"])
    if len(shared := distinct[distinct["path"].duplicated(keep=False)]):
        raise InputError(
            f"{sheet}: lines {format_list(sorted(shared.index))} give one file, such as {shared['path'].iloc[0]}, "
            "for different subjects or visits. Give each scan its own file."
        )


def _find_white_matter_map(path: str) -> str:
    """Return the mwc2 or mwp2 map beside an mwc1 or mwp1 map, or ""."""
    directory, _, name = path.rpartition("/")
    candidate = f"{directory}/{name.replace('wc1', 'wc2', 1).replace('wp1', 'wp2', 1)}"
    return candidate if candidate != path and Path(candidate).is_file() else ""
