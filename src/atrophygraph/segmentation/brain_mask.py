"""Brain extraction: a coarse mask for every scan, and a fine one for each subject."""

import numpy as np
from scipy import ndimage

from atrophygraph.segmentation.grids import Grid, Image, transform_points
lazy from atrophygraph.segmentation.network import predict_logits

# The input sides and the relative margin on which deepbet's networks were trained.
COARSE_SIDE, FINE_SIDE, FINE_MARGIN = 128, 256, 0.1


def compute_coarse_mask(scan: Image) -> Image:
    """Return the mask of the brain and its CSF, to about 2 mm, in a `scan` whose axes are close to RAS."""
    logits = _predict("bbox_model", scan, COARSE_SIDE)
    return Image(_select_largest_component(logits.data > 0).astype(np.uint8), logits.affine)


def compute_fine_mask(scan: Image, coarse_mask: Image, grid: Grid) -> np.ndarray:
    """Return the mask of the brain and its CSF on `grid`."""
    lower, upper = get_index_bounds(scan, coarse_mask)
    margin = FINE_MARGIN * (upper - lower)
    logits = _predict("model", scan.crop(lower - margin, upper + margin), FINE_SIDE)
    return _select_largest_component(logits.resample(grid) > 0)


def get_index_bounds(scan: Image, mask: Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of the bounding box of `mask`, as voxel indices of `scan`."""
    indices = transform_points(np.linalg.inv(scan.affine), mask.get_nonzero_points())
    return indices.min(axis=1), indices.max(axis=1)


def _predict(network_name: str, scan: Image, side: int) -> Image:
    """Resize `scan` to a cube of `side` voxels by nearest neighbor, as in training, and return the network's logits."""
    steps = np.array(scan.data.shape) / side
    indices = (((np.arange(side) + 0.5) * step).astype(int) for step in steps)
    to_scan = np.diag([*steps, 1])
    to_scan[:3, 3] = (steps - 1) / 2
    cube = np.ascontiguousarray(scan.data[np.ix_(*indices)], dtype=np.float32)
    return Image(predict_logits(network_name, cube), scan.affine @ to_scan)


def _select_largest_component(mask: np.ndarray) -> np.ndarray:
    """Keep the largest connected component, then fill its holes by doing the same to the background."""
    for _ in range(2):
        labels, _ = ndimage.label(mask)
        mask = labels != 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
    return mask
