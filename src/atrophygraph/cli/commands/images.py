"""`segment`, `extract` and `atlas`."""

from pathlib import Path
from typing import Any

from atrophygraph.cli.commands import guard_table_file, load_config_with_flags, write_table
from atrophygraph.core.errors import InputError
lazy from atrophygraph import extraction, pipeline, segmentation
lazy from atrophygraph.atlas.loader import list_builtin_atlases, load_atlas
lazy from atrophygraph.io.legacy_outputs import is_extraction_table, list_segmentation_files
lazy from atrophygraph.io.manifest import OutputFiles


def segment_scans(t1_paths: list[Path], output_directory: Path, mode: str | None, threads: int) -> None:
    settings = load_config_with_flags(None, segmentation={"mode": mode}).segmentation
    names = [path.name for path in segmentation.list_output_files(t1_paths, output_directory)]
    output = OutputFiles(output_directory, "segment", names, inputs=t1_paths, list_adoptable=list_segmentation_files)
    with output.record_writes() as manifest:
        subject = segmentation.segment_subject(t1_paths, output_directory, settings, threads=threads)
        written = {path.name for scan in subject.scans for path in (scan.gray_path, scan.white_path) if path}
        if written:  # a scan that now fails must not keep the maps of an earlier call
            manifest.remove({name for name in names if name.startswith("mwp")} - written)
    for path in filter(None, [*(scan.gray_path for scan in subject.scans), subject.qc_image_path]):
        print(path)
    if failures := [f"{scan.t1_path}: {scan.reason}" for scan in subject.scans if scan.reason]:
        raise InputError("\n".join(failures))


def extract_volumes(
    map_paths: list[str],
    atlas: str,
    output_file: Path | None,
    kind: str | None,
    space: str | None,
    study_file: Path | None,
) -> None:
    config = load_config_with_flags(study_file, input={"kind": kind, "space": space})
    output = guard_table_file(
        output_file,
        "extract",
        map(Path, map_paths),
        lambda path: is_extraction_table(path, load_atlas(atlas).regions["name"]),
    )
    volumes = pipeline.extract_volumes(map_paths, atlas, config)
    write_table(volumes.reset_index(), output, digits=8)


def list_atlases() -> None:
    for atlas in map(load_atlas, list_builtin_atlases()):
        supported_input = "maps and tables" if atlas.image else "tables only"
        print(f"{atlas.name:<21} {len(atlas.regions):>3} regions  {supported_input:<15}  {atlas.about['title']}")


def add_atlas(image: Path, table: Path, output_directory: Path | None, **options: Any) -> None:
    output_directory = output_directory or Path(image.name.split(".")[0])
    atlas = extraction.add_atlas(image, table, output_directory, **options)
    print(f"Wrote {output_directory.absolute()}, with {len(atlas.regions)} regions.")
    print("Check the proposed meta-regions in its regions.tsv, then list it under `atlases` in your study file.")
