"""Decide what `input.path` is, list its scans and join their metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from atrophygraph.atlas.loader import Atlas
from atrophygraph.cohort.images.directory import group_images, index_directory
from atrophygraph.cohort.images.headers import fill_acquisition, fill_subjects, read_headers
from atrophygraph.cohort.images.sheet import index_sheet
from atrophygraph.cohort.inference.identity_checks import validate_unique_subjects
from atrophygraph.cohort.listing import ARCHIVE_SUFFIXES, IMAGE_SUFFIX, Listing, list_directory
from atrophygraph.cohort.metadata import get_precedence, join_metadata
from atrophygraph.cohort.readers.base import Content
from atrophygraph.cohort.readers.generic import get_series_reason
from atrophygraph.cohort.readers.registry import IMAGE_READERS, parse_scan_ids, parse_subject_id, read_metadata
from atrophygraph.cohort.subject_ids import unify_subject_ids
from atrophygraph.cohort.tables import add_extra_nodes, is_path_sheet, list_table_files, read_scan_rows, read_volumes
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import ScanIndex, build_scan_list, mark_excluded
from atrophygraph.core.settings import InputSettings
from atrophygraph.io.dates import convert_dates_to_days


def find_scans(settings: InputSettings, atlases: Sequence[Atlas] | None = None) -> ScanIndex:
    """List every scan in a directory of images or tables, a sheet of paths or a table of volumes.

    A table's regions are matched to `atlases`, by default the built-in ones. The scans are sorted by subject and
    name, and an unusable one has its `exclusion_code` and `reason`.
    """
    if settings.path is None:
        raise InputError("input.path is not set. Name a directory of maps or T1 scans, or a table of volumes.")
    path = settings.path.absolute()
    if not path.exists():
        raise InputError(f"{path}: no such file or directory. Correct input.path, which is relative to the study file.")
    if path.is_dir():
        return _index_listing(list_directory(path), settings, atlases)
    if IMAGE_SUFFIX.search(path.name):
        raise InputError(f"{path}: is one image. Set input.path to the directory of all scans, or to a sheet of them.")
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        raise InputError(f"{path}: is an archive. Unpack it, and set input.path to the directory.")
    if is_path_sheet(path, settings):
        return _complete_index(index_sheet(read_scan_rows(path, settings), path, settings.kind), settings)
    return _index_tables([path], settings, atlases)


def _index_listing(listing: Listing, settings: InputSettings, atlases: Sequence[Atlas] | None) -> ScanIndex:
    groups = group_images(listing.images, listing.dicom)
    has_maps = any(kind.content is Content.MODULATED for kind in groups)
    use_tables = settings.kind == "table" or (settings.kind is None and listing.has_regional_tables and not has_maps)
    if groups and not use_tables:
        return _complete_index(index_directory(listing, groups, settings.kind), settings, listing)
    if listing.archives and not listing.has_regional_tables and len(listing.tables) <= 1:
        archives = format_list(listing.archives, 3)
        raise InputError(f"{listing.root}: holds no image, but archives ({archives}). Unpack them.")
    auxiliary_tables = {path.resolve() for path in (*settings.metadata, settings.dictionary) if path}
    tables = [path for path in list_table_files(listing.root) if path.resolve() not in auxiliary_tables]
    if not tables:
        raise InputError(
            f"{listing.root}: holds no image (.nii, .nii.gz, .img, .mgz or DICOM) and no table of volumes, "
            "in any subdirectory either. Correct input.path."
        )
    return _index_tables(tables, settings, atlases)


def _index_tables(paths: list[Path], settings: InputSettings, atlases: Sequence[Atlas] | None) -> ScanIndex:
    """Read volumes, and split the IDs that name a scan instead of a subject, as `sub-01_ses-02` does."""
    index = read_volumes(paths, settings, atlases)
    scans = index.scans
    has_time = (scans["visit"] != "").any() or scans["days"].notna().any()
    identities = parse_scan_ids(scans["subject"].unique().tolist(), allow_generic=not has_time)
    if any(identity.subject for identity in identities.values()):
        parsed = pd.DataFrame([identities[name] for name in scans["subject"]], index=scans.index)
        scans = scans.assign(subject=parsed["subject"].where(parsed["subject"] != "", scans["subject"]))
        scans["days"] = scans["days"].fillna(parsed["days"])
        for name in ("visit", "date", "image_id", "sequence"):
            scans[name] = scans[name].where(scans[name] != "", parsed[name]) if name in scans else parsed[name]
    index = _complete_index(replace(index, scans=scans), settings)
    values = next(iter(index.volumes.values())).values.loc[index.scans["scan"]]
    validate_unique_subjects(index.scans, values.to_numpy(), format_list(paths, 3))
    volumes = {name: add_extra_nodes(regional, index.scans, settings) for name, regional in index.volumes.items()}
    return replace(index, volumes=volumes)


def _complete_index(index: ScanIndex, settings: InputSettings, listing: Listing | None = None) -> ScanIndex:
    """Join metadata and headers, then resolve each scan's subject, time, site and series."""
    scans = build_scan_list(index.scans)
    if listing:
        image_headers = read_headers(listing, scans)
        scans, notes, headers = _join_tables(fill_subjects(scans, image_headers), settings, listing)
        scans = fill_acquisition(scans, image_headers)
    else:
        scans, notes, headers = _join_tables(scans, settings, None)
    if (scans["subject"] == "").all():
        raise InputError(
            f"{settings.path}: names such as {format_list(scans['scan'], 3)} do not say whose scans these are. Give "
            "input.metadata with the columns scan, subject and date, or for images a sheet of subject, date and path."
        )
    scans["days"] = _resolve_days(scans)
    scans["subject"] = unify_subject_ids(scans)
    sites = scans["subject"].map({name: parse_subject_id(name).site for name in set(scans["subject"])})
    if (scans["site"][sites != ""] == "").any():
        scans["site"] = sites.where(sites != "", scans["site"])
        notes.append("Each subject's site was read from the subject ID.")
    if index.kind != "table":
        _exclude_other_series(scans, require_t1=index.kind == "t1")
    mark_excluded(scans, scans["subject"] == "", ExclusionCode.NO_SUBJECT_ID, "No subject ID")
    if "image_id" in scans and (scans["image_id"] == "").all():
        scans = scans.drop(columns="image_id")
    scans = scans.sort_values(["subject", "scan"], ignore_index=True)
    space = index.space and (settings.space or index.space)
    all_notes = tuple(dict.fromkeys([*index.notes, *notes]))
    return replace(index, scans=scans, notes=all_notes, space=space, headers={**headers, **index.headers})


def _join_tables(
    scans: pd.DataFrame, settings: InputSettings, listing: Listing | None
) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    """Join `input.metadata` and the tables that readers find in `listing`. Also return notes and each role's header."""
    day_counts = scans["days"].mask(scans["date"] != "")  # days since 1970 must not mix with a study's own count
    scans = scans.assign(subject=unify_subject_ids(scans), days=day_counts)
    tables = [(path, rows) for path in settings.metadata for rows in read_metadata(path, settings)]
    if listing:
        tables += [table for reader in IMAGE_READERS for table in reader.find_metadata(listing, scans, settings)]
    notes: list[str] = []
    headers: dict[str, str] = {}
    for source, rows in sorted(tables, key=lambda table: get_precedence(table[1])):
        scans, join_notes = join_metadata(scans, rows, source, required=source in settings.metadata)
        notes += join_notes
        headers = rows.attrs.get("headers", {}) | headers if join_notes else headers
    return scans, notes, headers


def _resolve_days(scans: pd.DataFrame) -> pd.Series:
    """Keep a subject's day counts if all their scans have one. Otherwise their dates, if any, replace them."""
    days, subjects = convert_dates_to_days(scans["date"]), scans["subject"]
    lacks_counts = scans["days"].isna().groupby(subjects).transform("any")
    return days.where(lacks_counts & days.notna().groupby(subjects).transform("any"), scans["days"])


def _exclude_other_series(scans: pd.DataFrame, *, require_t1: bool) -> None:
    """Exclude localizers, other contrasts and other modalities in place, by their series description."""
    by_description = {text: get_series_reason(text, require_t1=require_t1) for text in set(scans["sequence"])}
    if require_t1 and all(by_description.values()):  # the site's name for its T1 sequence is unknown
        by_description = {text: get_series_reason(text, require_t1=False) for text in by_description}
    reasons = scans["sequence"].map(by_description)
    if "modality" in scans:
        is_other = ~scans["modality"].str.upper().str.match(r"$|MR|SMRI|T1|ANAT")
        reasons = reasons.mask(is_other & (reasons == ""), "Not a T1 series: " + scans["modality"])
    scans.loc[reasons != "", "reason"] = ""  # an unreadable localizer is no failed scan
    mark_excluded(scans, reasons != "", ExclusionCode.OTHER_KIND, reasons)
