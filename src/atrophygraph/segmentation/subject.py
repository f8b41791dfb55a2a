"""The steps from one subject's scans to their maps. A scan that fails a check is excluded, and the others continue."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from atrophygraph.core.errors import InputError
from atrophygraph.io.nifti import ImageError
from atrophygraph.segmentation import checks
from atrophygraph.segmentation.anatomy import Anatomy, build_anatomy
from atrophygraph.segmentation.change import ChangeModel, compute_scan_errors, fit_visits
from atrophygraph.segmentation.grids import Image, dilate, regrid
from atrophygraph.segmentation.midpoint import MidpointSpace, Visit, align_visits, build_midpoint_space, prepare_visit
from atrophygraph.segmentation.nuisance import compute_weighted_mean
from atrophygraph.segmentation.template import MAP_GRID, TEMPLATE_GRID, load_template
from atrophygraph.segmentation.tissues import fit_intensities

MIN_GRAY_FRACTION = 0.2  # an uncompared voxel is missing where the subject or the template has more gray matter
STRIPPED_MARGIN_MM = 4  # beside the edge of a skull-stripped scan, which takes the change of the adjacent tissue


@dataclass(frozen=True)
class Measurement:
    """The result for one scan.

    Attributes
    ----------
    maps : ndarray of shape (2, x, y, z)
        Modulated gray and white matter on `MAP_GRID`. Gray matter that not every scan has imaged is NaN.
    anatomy : Anatomy
        The segmentation, which paired visits share.
    image : ndarray
        The bias-corrected scan on the anatomy's grid.
    """

    maps: np.ndarray
    metrics: dict[str, float]
    anatomy: Anatomy
    image: np.ndarray


def measure_subject(
    loaders: Mapping[str, Callable[[], Image]], *, paired: bool = True
) -> tuple[dict[str, Measurement], dict[str, ImageError]]:
    """Return the measurements of one subject's usable scans and the errors of the others, by the keys of `loaders`."""
    visits: dict[str, Visit] = {}
    errors: dict[str, ImageError] = {}
    for name, load_scan in loaders.items():
        with _record_error([name], errors):
            visits[name] = prepare_visit(load_scan())
    while usable := {name: visit for name, visit in visits.items() if name not in errors}:
        error_count = len(errors)
        with _record_error(list(usable), errors):
            measurements = _measure_usable(usable, errors, paired)
        if len(errors) == error_count:  # otherwise an excluded scan has shaped the midpoint space
            return measurements, errors
    return {}, errors


@contextmanager
def _record_error(names: Sequence[str], errors: dict[str, ImageError]) -> Iterator[None]:
    """Store a failure of the block in `errors` for each of `names`. A MemoryError is no fault of a scan, and passes."""
    try:
        yield
    except ImageError as error:
        errors.update(dict.fromkeys(names, error))
    except (ArithmeticError, IndexError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        details = f"{error}. Check that it is a T1 scan of a whole head."
        errors.update(dict.fromkeys(names, checks.SegmentationError("Segmentation failed", details)))


def _measure_usable(visits: dict[str, Visit], errors: dict[str, ImageError], paired: bool) -> dict[str, Measurement]:
    """Measure `visits`, or add the scans that fail to `errors`."""
    poses, correlations = align_visits(list(visits.values()))
    for name, row in zip(visits, correlations, strict=True):
        with _record_error([name], errors):
            checks.validate_similarity(row)
    if errors.keys() & visits.keys():
        return {}
    measurements = {}
    if paired:
        measurements = dict(zip(visits, _measure_together(list(visits.values()), poses), strict=True))
    else:
        for (name, visit), pose in zip(visits.items(), poses, strict=True):
            with _record_error([name], errors):
                (measurements[name],) = _measure_together([visit], [pose])
    for name, row in zip(visits, correlations, strict=True):
        if name in measurements:
            measurements[name].metrics["likeness"] = float(row.min())
    # An imprecise scan inflates the estimates of the others, so only the worst is excluded at a time.
    precisions = {name: item.metrics.get("precision_percent", 0) for name, item in measurements.items()}
    worst = max(precisions.values(), default=0)
    with _record_error([name for name, precision in precisions.items() if not precision < worst], errors):
        checks.validate_precision(worst)
    return measurements


def _measure_together(visits: Sequence[Visit], poses: Sequence[np.ndarray]) -> list[Measurement]:
    space = build_midpoint_space(visits, poses)
    grid, mask, images = space.grid, space.mask, space.images
    bias, intensities = fit_intensities(images.mean(axis=0), mask, grid, space.affine)
    images /= bias
    mean = compute_weighted_mean(images, mask & space.coverage, (intensities.gray + intensities.white) / 2, grid)
    anatomy = build_anatomy(mean, mask, intensities, grid, space.affine)
    checks.validate_template_fit(anatomy.template_fit)
    is_gray = regrid(load_template("gm").data, TEMPLATE_GRID, MAP_GRID) > MIN_GRAY_FRACTION
    is_gray |= anatomy.warp_mask_to_mni(anatomy.tissues[0] > MIN_GRAY_FRACTION)
    coverage = space.coverage
    if any(visit.is_skull_stripped for visit in visits):
        coverage = dilate(coverage, round(STRIPPED_MARGIN_MM / grid.voxel_mm))
    missing_mask = is_gray & ~anatomy.warp_mask_to_mni(coverage)

    measurements = []
    changes = _generate_changes(anatomy, space)
    for visit, image, (volume_ratios, change_metrics) in zip(visits, images, changes, strict=True):
        maps = anatomy.compute_modulated_maps(volume_ratios)
        gray_ml, white_ml = (maps.sum(axis=(1, 2, 3), dtype=float) * MAP_GRID.voxel_ml).tolist()
        maps[0, missing_mask] = np.nan
        metrics = {
            "gray_ml": gray_ml,
            "white_ml": white_ml,
            "intracranial_ml": float(mask.sum() * grid.voxel_ml),
            "gray_white_contrast": visit.contrast,
            "template_fit": anatomy.template_fit,
            "missing_fraction": float(missing_mask.sum() / is_gray.sum()),
            "skull_stripped": visit.is_skull_stripped,
        }
        measurements.append(Measurement(maps, metrics | change_metrics, anatomy, image))
    return measurements


def _generate_changes(anatomy: Anatomy, space: MidpointSpace) -> Iterator[tuple[np.ndarray | float, dict[str, float]]]:
    """Yield each visit's volume ratios and the metrics of its fit."""
    if len(space.images) == 1:
        yield 1, {"mismatch": 0.0}
        return
    model = ChangeModel(anatomy, space.mask & space.coverage)
    changes = fit_visits(model, space.images, space.displacements)
    standard_errors = compute_scan_errors(np.array([change.variance for change in changes])).tolist()
    for change, standard_error, scale in zip(changes, standard_errors, space.scales, strict=True):
        metrics = {
            "mismatch": change.mismatch,
            "precision_percent": 100 * standard_error,
            "scale_drift_percent": 100 * (scale - 1),
        }
        yield model.compute_volume_ratios(change.fields), metrics
