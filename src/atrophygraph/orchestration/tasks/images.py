"""From images to regional volumes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import pandas as pd

from atrophygraph.core.errors import format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.progress import Progress
from atrophygraph.core.provenance import get_file_signature
from atrophygraph.core.settings import Config
from atrophygraph.io.files import read_json, read_pickle, write_json, write_pickle
lazy from atrophygraph import extraction, pipeline, segmentation
lazy from atrophygraph.atlas.loader import load_atlas
lazy from atrophygraph.benchmark.simulate.demo.download import write_download
lazy from atrophygraph.benchmark.simulate.demo.roster import COLLECTION, build_roster
lazy from atrophygraph.core.scans import Measurements, ScanIndex, mark_excluded
lazy from atrophygraph.orchestration.sharding import ShardScan, get_atlas_key

MAP_COLUMNS = ["path", "gray_path", "white_path", "reason", "exclusion_code", "qc_image"]
METRIC_COLUMNS = ["head_size", "precision_percent"]


def write_demo(directory: Path, record_file: Path, config: Config) -> None:
    """Write the simulated download, then its true edges and each file's signature, by which an edit is noticed."""
    edges = write_download(directory, config.demo)
    names = (COLLECTION, *build_roster(config.demo)["path"])
    write_json(
        record_file, {"edges": edges, "stamps": {name: get_file_signature(f"{directory}/{name}") for name in names}}
    )


def index_demo(index_file: Path, config: Config) -> None:
    """List the demo's scans. Any other input exists beforehand, and is indexed during planning."""
    write_pickle(index_file, pipeline.index_scans(config))


def segment_subject(scans: Path, record_file: Path, threads: int, config: Config) -> None:
    """Write one subject's maps beside `record_file`, which lists for each scan its maps or the reason it failed."""
    t1_paths: dict[str, str] = read_pickle(scans)
    subject = segmentation.segment_subject(
        [*map(Path, t1_paths.values())], record_file.parent, config.segmentation, names=[*t1_paths], threads=threads
    )
    record: dict[str, dict[str, Any]] = {}
    for path, scan in zip(t1_paths.values(), subject.scans, strict=True):
        if scan.reason:
            record[path] = {"reason": scan.reason, "exclusion_code": scan.exclusion_code}
            continue
        record[path] = {
            "gray_path": str(scan.gray_path),
            "white_path": str(scan.white_path),
            "qc_image": str(subject.qc_image_path),
            "head_size": scan.metrics["intracranial_ml"],
            "precision_percent": scan.metrics.get("precision_percent"),
        }
    write_json(record_file, record)


def extract_shard(scans: Path, root: Path, shard_file: Path, atlases: list[str], config: Config) -> None:
    """Read each map once, for the `atlases` whose keys are in the name of `shard_file`. Tables are indexed by path."""
    loaded = (load_atlas(source, config.input.space) for source in atlases)
    selected = [atlas for atlas in loaded if get_atlas_key(atlas) in shard_file.stem]
    rows = pd.DataFrame([_locate_maps(scan, root) for scan in read_pickle(scans)], columns=MAP_COLUMNS + METRIC_COLUMNS)
    maps = rows.fillna(dict.fromkeys(MAP_COLUMNS, "")).set_index("path")
    available, progress = maps[maps["reason"] == ""], Progress(f"shard {shard_file.parent.name.partition('-')[0]}")
    extracted = extraction.extract_maps(
        available["gray_path"],
        selected,
        config.extraction,
        progress=lambda count: progress("maps", count, len(available)),
    )
    checks = extracted.checks.set_axis(available.index).reindex(maps.index)
    checks = checks.combine_first(
        maps.drop(columns=["gray_path", "white_path"]).astype(dict.fromkeys(METRIC_COLUMNS, float))
    )
    checks = _add_white_matter(checks.reindex(maps.index), available["white_path"][available["white_path"] != ""])
    volumes = {name: table.set_axis(available.index) for name, table in extracted.volumes.items()}
    write_pickle(shard_file, (volumes, checks, extracted.map_sum))


def _locate_maps(scan: ShardScan, root: Path) -> dict[str, Any]:
    """Return a scan's own files, or what segmentation recorded for it."""
    if scan.segmentation:
        return {"path": scan.path, **read_json(root / scan.segmentation)[scan.path]}
    return {"path": scan.path, "gray_path": scan.path, "white_path": scan.white_matter_path}


def _add_white_matter(checks: pd.DataFrame, white_paths: pd.Series) -> pd.DataFrame:
    totals = extraction.compute_white_matter_totals(white_paths).set_axis(white_paths.index)
    failed = totals[(totals["reason"] != "") & (checks["reason"][white_paths.index] == "")]
    checks = checks.assign(white_matter=totals["total"])
    checks.loc[failed.index, "reason"] = [f"{reason} This is the white-matter map." for reason in failed["reason"]]
    checks.loc[failed.index, "exclusion_code"] = failed["exclusion_code"]
    return checks


def join_shards(index: Path, shards: list[Path], measurements_file: Path, atlas: str, config: Config) -> None:
    """Gather one atlas's volumes, and add to the scan list what extraction measured."""
    scan_index: ScanIndex = read_pickle(index)
    loaded_atlas = load_atlas(atlas, config.input.space)
    volume_tables, check_tables, map_sum = [], [], extraction.MapSum()
    for volumes, checks, partial_sum in map(read_pickle, shards):
        volume_tables.append(volumes[loaded_atlas.name].reindex(checks.index))
        check_tables.append(checks)
        map_sum += partial_sum
    values, checks, scans = pd.concat(volume_tables), pd.concat(check_tables), scan_index.scans.copy()
    if scan_index.kind == "t1":
        reason = "Only one visit: the scan was not segmented."
        mark_excluded(scans, ~scans["path"].isin(checks.index), ExclusionCode.SINGLE_VISIT, reason)
    measured = scans[scans["path"].isin(checks.index) & (scans["reason"] == "")]
    values, checks = (table.loc[measured["path"]].set_axis(measured["scan"]) for table in (values, checks))
    checks["overlap"] = values.sum(axis=1, min_count=1) / checks["total"]
    for column in ("white_matter", "head_size"):
        scans[column] = scans[column].fillna(scans["scan"].map(checks[column]))
    if loaded_atlas.in_mni_space:
        extraction.validate_mean_map(map_sum, config.input.space)
    volumes = extraction.resolve_missing_regions(values, loaded_atlas, config.extraction)
    resolved, notes = extraction.drop_unresolvable_regions(volumes, loaded_atlas, checks), list(scan_index.notes)
    if dropped := [name for name in volumes.values if name not in resolved.values]:
        notes.append(
            f"In {loaded_atlas.name}, regions too small for the maps' grid were dropped: {format_list(dropped)}."
        )
    scan_index = replace(scan_index, scans=scans, notes=tuple(notes))
    write_pickle(measurements_file, Measurements(scan_index, resolved, checks, map_sum))
