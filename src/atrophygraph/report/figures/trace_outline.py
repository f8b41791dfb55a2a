"""Trace the side view of the brain from the MNI152 template. It takes seconds, so the result is stored."""

import json

import numpy as np
from contourpy import contour_generator
from nilearn.datasets import load_mni152_gm_template, load_mni152_wm_template
from scipy import ndimage

from atrophygraph.io.files import write_text
from atrophygraph.report.figures.brain_outline import SIDE_VIEW

_MAX_CORTEX_DISTANCE = 7  # mm: no cerebral gray matter lies further from cerebral white matter


def trace_outlines() -> dict[str, np.ndarray]:
    """Return closed (y, z) curves in MNI mm: the `outline` of the whole brain, and that of the `cerebrum`."""
    gray = load_mni152_gm_template(resolution=1)
    white = load_mni152_wm_template(resolution=1).get_fdata()
    origin = gray.affine[:3, 3]
    brain = gray.get_fdata() + white > 0.5
    masks = {"outline": brain, "cerebrum": brain & _get_cerebrum_mask(white, origin)}
    return {name: _trace_silhouette(mask) + origin[1:] for name, mask in masks.items()}


def _get_cerebrum_mask(white: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Cut the white matter at the midbrain, and mark the voxels whose nearest component is the largest one."""
    x, y, z = np.ix_(*(np.arange(size) + start for size, start in zip(white.shape, origin, strict=True)))
    midbrain = (abs(x) < 24) & (abs(z + 18) < 4) & (abs(y + 25) < 25)
    components, _ = ndimage.label((white > 0.6) & ~midbrain)
    cerebral = components == np.bincount(components.ravel())[1:].argmax() + 1
    nearest = ndimage.distance_transform_edt(components == 0, return_distances=False, return_indices=True)
    near = ndimage.distance_transform_edt(~cerebral) < _MAX_CORTEX_DISTANCE
    return ndimage.binary_opening(cerebral[tuple(nearest)] & near, iterations=2) | (z > 0) | (y > -13)


def _trace_silhouette(mask: np.ndarray) -> np.ndarray:
    """Return the contour of `mask` as seen from the side, in voxels."""
    projection = ndimage.gaussian_filter(np.pad(mask.any(axis=0), 4).astype(float), 1.8)
    return max(map(np.asarray, contour_generator(z=projection.T).lines(0.5)), key=np.size) - 4


if __name__ == "__main__":
    stored = {name: curve.round(2).tolist() for name, curve in trace_outlines().items()}
    write_text(SIDE_VIEW, json.dumps(stored, separators=(",", ":")) + "\n")
