"""Stage 2, optional: from one subject's T1 scans to modulated tissue maps in MNI space."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

lazy from threadpoolctl import threadpool_limits

from atrophygraph.core.errors import InputError
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.settings import SegmentationSettings
from atrophygraph.io.files import write_json
from atrophygraph.segmentation.outputs import get_map_paths, get_qc_paths, list_output_files, resolve_scan_names
lazy from atrophygraph.segmentation.network import set_thread_count
lazy from atrophygraph.segmentation.qc_image import write_qc_image
lazy from atrophygraph.segmentation.scans import read_scan, write_map
lazy from atrophygraph.segmentation.subject import measure_subject

__all__ = ["ScanSegmentation", "SubjectSegmentation", "list_output_files", "segment_subject", "validate_dependencies"]

logger = logging.getLogger(__name__)

DEPENDENCIES = ("torch", "deepbet", "dcm2niix")
MAX_SCAN_COUNT = 60
MIN_WARNING_FRACTION = 0.001  # of the gray matter that is missing
INSTALL_HINT = (
    "In a clone of atrophygraph, run `pip install torch --index-url https://download.pytorch.org/whl/cpu`, "
    'then `pip install ".[t1]"`.'
)


@dataclass(frozen=True)
class ScanSegmentation:
    """The maps and `metrics` of one scan or, if it was excluded, its `reason` ("Short cause: details") and code."""

    t1_path: Path
    name: str
    gray_path: Path | None = None
    white_path: Path | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    exclusion_code: ExclusionCode | None = None


@dataclass(frozen=True)
class SubjectSegmentation:
    """The `scans` in input order, and the subject's QC files, which are None if every scan was excluded."""

    scans: list[ScanSegmentation]
    qc_image_path: Path | None = None
    metrics_path: Path | None = None


def validate_dependencies() -> None:
    """Raise InputError, with the install command, unless the packages of the t1 extra are present. Imports none."""
    if missing := [name for name in DEPENDENCIES if find_spec(name) is None]:
        raise InputError(f"T1 scans need the t1 extra (missing: {', '.join(missing)}). {INSTALL_HINT}")


def segment_subject(
    t1_paths: Sequence[Path],
    output_directory: Path,
    settings: SegmentationSettings,
    *,
    names: Sequence[str] | None = None,
    threads: int = 1,
) -> SubjectSegmentation:
    """Write `mwp1<name>.nii.gz` and `mwp2<name>.nii.gz` for each usable scan of one subject.

    An unusable scan gets a reason and no maps, and has no influence on the maps of the others.

    Parameters
    ----------
    t1_paths : sequence of Path
        Image files or DICOM directories, in chronological order. The order changes no map.
    names : sequence of str, optional
        By default the files' stems, with as many of their directories as make them unique.

    Raises
    ------
    InputError
        If the arguments or the installation are invalid.
    """
    validate_dependencies()
    if not 1 <= len(t1_paths) <= MAX_SCAN_COUNT:
        raise InputError(
            f"Wrong number of scans: {len(t1_paths)} were given. Give 1 to {MAX_SCAN_COUNT} of one subject."
        )
    if threads < 1:
        raise InputError(f"Wrong number of threads: {threads} were requested. Give 1 or more.")
    paths = dict(zip(resolve_scan_names(t1_paths, names), t1_paths, strict=True))
    try:
        set_thread_count(threads)
    except (ImportError, OSError) as error:
        raise InputError(f"cannot import torch ({error}). {INSTALL_HINT}") from error
    with threadpool_limits(1, "blas"):
        loaders = {name: partial(read_scan, path) for name, path in paths.items()}
        measurements, errors = measure_subject(loaders, paired=settings.mode == "paired")

    scans = []
    for name, path in paths.items():
        gray_path, white_path = get_map_paths(output_directory, name)
        if name in errors:
            scans.append(
                ScanSegmentation(path, name, reason=errors[name].reason, exclusion_code=errors[name].exclusion_code)
            )
            continue
        _log_warnings(name, measurements[name].metrics)
        write_map(gray_path, measurements[name].maps[0])
        write_map(white_path, measurements[name].maps[1])
        scans.append(ScanSegmentation(path, name, gray_path, white_path, measurements[name].metrics))
    if not measurements:
        return SubjectSegmentation(scans)
    qc_image_path, metrics_path = get_qc_paths(output_directory, scans[0].name)
    write_qc_image(qc_image_path, measurements)
    visits = [{"name": name} | measurement.metrics for name, measurement in measurements.items()]
    excluded = [{"name": name, "reason": error.reason} for name, error in errors.items()]
    write_json(metrics_path, {"mode": settings.mode, "visits": visits, "excluded": excluded})
    return SubjectSegmentation(scans, qc_image_path, metrics_path)


def _log_warnings(name: str, metrics: dict[str, float]) -> None:
    if metrics["skull_stripped"]:
        logger.warning(
            "%s is skull-stripped, so scale drift is not corrected, and cortex outside its mask is not measured. "
            "Give the scan with its skull.",
            name,
        )
    if metrics["missing_fraction"] >= MIN_WARNING_FRACTION:
        logger.warning(
            "%s: %.1f%% of the gray matter is not imaged in every scan of the subject, and is NaN in the map.",
            name,
            100 * metrics["missing_fraction"],
        )
