"""The checks that exclude a scan. Each raises SegmentationError, with a reason of the form "Short cause: details"."""

import numpy as np

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.io.nifti import ImageError
from atrophygraph.segmentation.grids import Image
from atrophygraph.segmentation.template import TEMPLATE_GRID, load_template
from atrophygraph.segmentation.tissues import Intensities

MIN_BRAIN_ML, MAX_BRAIN_ML = 700, 2600  # adult skulls hold about 1,000 to 2,000 mL
MAX_TRUNCATED_FRACTION = 0.02  # of the template's gray matter
MIN_INTENSITY_RATIO = 1.04  # of one tissue to the next darker one
MIN_CONTRAST = 0.15  # at 0.12 the internal capsule is segmented as gray matter; an MPRAGE has about 0.3
MIN_SIMILARITY = 0.7
MIN_TEMPLATE_FIT = 0.6  # correctly oriented heads reach 0.85, and one that faces backwards 0.53
MAX_ERROR_PERCENT = 0.5  # above it, the error of a change exceeds a year's loss in most regions


class SegmentationError(ImageError):
    """A readable image that cannot be segmented."""

    def __init__(self, cause: str, details: str) -> None:
        super().__init__(cause, details, ExclusionCode.FAILED_SEGMENTATION)


def validate_brain_volume(mask: Image) -> None:
    volume_ml = mask.data.sum() * abs(np.linalg.det(mask.affine)) / 1000
    if not MIN_BRAIN_ML < volume_ml < MAX_BRAIN_ML:
        raise SegmentationError(
            "Not a whole head",
            f"the brain mask measures {volume_ml:.0f} mL, outside {MIN_BRAIN_ML} to {MAX_BRAIN_ML}. "
            "Check that it is a T1 scan with the correct voxel size.",
        )


def validate_field_of_view(scan: Image, affine: np.ndarray) -> None:
    """Reject a `scan` whose field of view truncates the brain. `affine` maps MNI space to the scan."""
    gray_points = TEMPLATE_GRID.get_points(load_template("gm").data > 0.5)
    fraction = 1 - scan.get_field_of_view().pull_back(affine).sample(gray_points).mean()
    if fraction > MAX_TRUNCATED_FRACTION:
        raise SegmentationError(
            "Brain cut off",
            f"about {fraction:.0%} of the gray matter lies outside the field of view. Give a scan of the whole brain.",
        )


def validate_contrast(intensities: Intensities) -> None:
    """Reject another weighting, such as T2 or FLAIR, and a T1 scan in which gray and white matter are too similar."""
    csf, gray, white = intensities
    if not MIN_INTENSITY_RATIO * csf < gray < white / MIN_INTENSITY_RATIO:
        raise SegmentationError(
            "Not T1-weighted",
            f"CSF and gray matter have {csf:.2f} and {gray:.2f} times the intensity of white matter. "
            "Give a T1 scan, such as an MPRAGE.",
        )
    if white - gray < MIN_CONTRAST:
        raise SegmentationError(
            "Low contrast",
            f"the gray-white contrast is {white - gray:.2f}, below {MIN_CONTRAST}. Give a 3D T1, such as an MPRAGE.",
        )


def validate_similarity(correlations: np.ndarray) -> None:
    """Reject a scan unless its `correlations` with the subject's scans, itself included, match it to a majority."""
    match_count = np.count_nonzero(correlations >= MIN_SIMILARITY)
    if 2 * match_count <= len(correlations):
        raise SegmentationError(
            "Not the same head",
            f"its brain correlates below {MIN_SIMILARITY} with {len(correlations) - match_count} of the subject's "
            f"other scans (lowest: {correlations.min():.2f}). Check that all show one head, and none is mirrored.",
        )


def validate_template_fit(correlation: float) -> None:
    if not correlation >= MIN_TEMPLATE_FIT:
        raise SegmentationError(
            "Poor fit to the template",
            f"the gray matter correlates with the template's at {correlation:.2f}, below {MIN_TEMPLATE_FIT}. "
            "Check the scan's quality, and that its header gives the correct orientation.",
        )


def validate_precision(error_percent: float) -> None:
    if not error_percent <= MAX_ERROR_PERCENT:
        raise SegmentationError(
            "Too imprecise",
            f"the standard error of its regional volumes is {error_percent:.2f}%, above {MAX_ERROR_PERCENT}%. "
            "Check the subject's scans for motion, noise and thick slices.",
        )
