"""The names of a subject's output files."""

from collections.abc import Sequence
from pathlib import Path

from atrophygraph.core.errors import InputError, format_list

IMAGE_SUFFIXES = (".gz", ".nii", ".mgz", ".mgh", ".hdr", ".img")


def resolve_scan_names(paths: Sequence[Path], names: Sequence[str] | None = None) -> list[str]:
    """Return `names`, or else each file's stem, prefixed by as many directories as make the names unique."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"Same scan twice: the scans are {format_list(paths)}. Give each scan once.")
    if names is not None:
        if len(names) != len(paths) or not _are_unique(names):
            raise InputError(f"Invalid names: {len(paths)} scans need as many unique names, not {format_list(names)}.")
        return list(names)
    components = [(*path.absolute().parent.parts[1:], _get_stem(path.absolute())) for path in paths]
    for depth in range(1, max(map(len, components)) + 1):
        candidates = ["_".join(parts[-depth:]) for parts in components]
        if _are_unique(candidates):
            return candidates
    return [f"{parts[-1]}_{number}" for number, parts in enumerate(components, 1)]


def get_map_paths(output_directory: Path, name: str) -> tuple[Path, Path]:
    """Return the paths of the gray- and white-matter maps of the scan `name`."""
    return output_directory / f"mwp1{name}.nii.gz", output_directory / f"mwp2{name}.nii.gz"


def get_qc_paths(output_directory: Path, first_name: str) -> tuple[Path, Path]:
    """Return the paths of the QC image and the metrics of the subject whose first scan is `first_name`."""
    return output_directory / f"qc_{first_name}.png", output_directory / f"qc_{first_name}.json"


def list_output_files(
    t1_paths: Sequence[Path], output_directory: Path, names: Sequence[str] | None = None
) -> list[Path]:
    """Return every file that `segment_subject` can write for these arguments."""
    names = resolve_scan_names(t1_paths, names)
    map_paths = [path for name in names for path in get_map_paths(output_directory, name)]
    return [*map_paths, *get_qc_paths(output_directory, names[0])]


def _are_unique(names: Sequence[str]) -> bool:
    return len({name.casefold() for name in names}) == len(names)  # some file systems ignore case


def _get_stem(path: Path) -> str:
    while path.suffix.lower() in IMAGE_SUFFIXES:
        path = path.with_suffix("")
    return path.name
