"""Node positions: near the regions' centroids, or in a non-anatomical layout."""

from collections.abc import Sequence

import numpy as np
from matplotlib.path import Path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from atrophygraph.report.figures.brain_outline import BrainOutline

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_SLANT = np.array([0.03, 0.05])  # mm on the page per mm to the right: separates homologues consistently
_MAX_OUTSIDE_CEREBRUM = 1  # regions under the cerebrum's edge, beyond which the atlas is taken to cover the hindbrain
_SWAP_PASSES = 12

type Boundary = tuple[np.ndarray, np.ndarray]  # a closed curve, and a mask of the circles whose centers stay inside


def compute_available_area(brain: BrainOutline, xyz: np.ndarray) -> float:
    """Return the area in mm² over which the regions at `xyz` can be placed."""
    x, y = (brain.outline if _get_hindbrain_mask(brain, xyz).sum() > _MAX_OUTSIDE_CEREBRUM else brain.cerebrum).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def place_on_brain(
    brain: BrainOutline, xyz: np.ndarray, radii: np.ndarray, padded_radii: np.ndarray, box: np.ndarray
) -> np.ndarray:
    """Start from the centroids and move circles apart. Those without coordinates go under the frontal lobe."""
    has_coordinates = ~np.isnan(xyz).any(axis=1)
    start = brain.project(xyz[:, 1:]) + brain.scale * xyz[:, :1] * _SLANT
    indices = np.arange((~has_coordinates).sum())
    grid_positions = np.column_stack([indices % 6 + 0.5, -0.5 - indices // 6])
    start[~has_coordinates] = [0, box[1]] + 2 * padded_radii.max() * grid_positions
    hindbrain_mask = _get_hindbrain_mask(brain, xyz)
    hindbrain_mask &= hindbrain_mask.sum() > _MAX_OUTSIDE_CEREBRUM
    cerebrum = _shrink_curve(brain.cerebrum), has_coordinates & ~hindbrain_mask
    whole_brain = _shrink_curve(brain.outline), hindbrain_mask
    return _remove_overlaps(start, radii, padded_radii, box, [cerebrum, whole_brain])


def place_without_anatomy(
    radii: np.ndarray, padded_radii: np.ndarray, box: np.ndarray, edge_indices: np.ndarray
) -> np.ndarray:
    """Put the circles on a ring, in order and clockwise from the top.

    Where a ring is too short, fill an oval instead, with the two nodes of each row of `edge_indices` near each other.
    """
    count = len(radii)
    half_extent = box / 2 - radii.max() - 1
    min_radius = padded_radii.max() / np.sin(np.pi / max(count, 2))
    if min_radius <= half_extent.min():
        angles = 2 * np.pi * np.arange(count) / count
        radius = min(half_extent.min(), max(1.8 * min_radius, 22))
        return [box[0] / 2, radius + radii.max() + 1] + radius * np.column_stack([np.sin(angles), -np.cos(angles)])
    angles = _GOLDEN_ANGLE * np.arange(count)
    disc = np.sqrt((np.arange(count) + 0.5) / count)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    slots = box / 2 + half_extent * disc[np.argsort(disc[:, 0])]
    return _remove_overlaps(_assign_slots(slots, edge_indices), radii, padded_radii, box, [])


def _assign_slots(slots: np.ndarray, edge_indices: np.ndarray) -> np.ndarray:
    """Assign each node a slot, swapping two nodes wherever that reduces the total edge length."""
    adjacency = np.zeros((len(slots), len(slots)))
    adjacency[*edge_indices.T] = adjacency[*edge_indices.T[::-1]] = 1
    distances, order = cdist(slots, slots), np.arange(len(slots))
    lengths = adjacency @ distances  # of each circle's edges, for each slot
    for circle in np.tile(np.flatnonzero(adjacency.any(axis=1)), _SWAP_PASSES):
        slot = order[circle]
        swapped_lengths = lengths[circle, order] + lengths[:, slot] + 2 * adjacency[circle] * distances[slot, order]
        gains = lengths[circle, slot] + lengths[np.arange(len(order)), order] - swapped_lengths
        if gains[other := gains.argmax()] > 1e-6:
            affected = np.flatnonzero(change := adjacency[circle] - adjacency[other])
            lengths[affected] += np.outer(change[affected], distances[order[other]] - distances[slot])
            order[[circle, other]] = order[other], slot
    return slots[order]


def _shrink_curve(curve: np.ndarray) -> np.ndarray:
    return curve + 0.05 * (curve.mean(axis=0) - curve)


def _get_hindbrain_mask(brain: BrainOutline, xyz: np.ndarray) -> np.ndarray:
    hindbrain_mask = ~np.isnan(xyz).any(axis=1)
    points = brain.project(xyz[hindbrain_mask, 1:])
    hindbrain_mask[hindbrain_mask] = ~Path(brain.cerebrum).contains_points(points) & (points[:, 1] > brain.origin[1])
    return hindbrain_mask


def _remove_overlaps(
    start: np.ndarray, radii: np.ndarray, padded_radii: np.ndarray, box: np.ndarray, boundaries: Sequence[Boundary]
) -> np.ndarray:
    """Separate overlapping circles. Attraction to `start` decays first, then `boundaries` lapse; `box` stays."""
    angles = _GOLDEN_ANGLE * np.arange(len(start))
    points = start + 0.01 * np.column_stack([np.cos(angles), np.sin(angles)])  # breaks ties
    constraints = [
        (Path(curve[::4]), KDTree(curve), np.flatnonzero(inside)) for curve, inside in boundaries if inside.any()
    ]
    for iteration in range(3000):
        displacement, max_overlap = _compute_repulsion(points, padded_radii * min(1, (iteration + 20) / 100))
        if iteration > 300 and max_overlap < 0.05:
            break
        points += displacement + 0.1 * max(0, 1 - iteration / 220) * (start - points)
        for path, tree, members in constraints if iteration < 300 else []:
            outside = members[~path.contains_points(points[members])]
            points[outside] = tree.data[tree.query(points[outside])[1]]
        points = np.clip(points, radii[:, None] + 1, box - radii[:, None] - 1)
    return points


def _compute_repulsion(points: np.ndarray, padded_radii: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each circle's displacement away from its neighbors, and the maximum overlap."""
    first, second = KDTree(points).query_pairs(2 * padded_radii.max(), output_type="ndarray").T
    offsets = points[first] - points[second]
    distance = np.maximum(np.linalg.norm(offsets, axis=1), 1e-9)
    overlap = np.maximum(padded_radii[first] + padded_radii[second] - distance, 0)
    step = 0.45 * offsets * (overlap / distance)[:, None]
    displacement = np.zeros_like(points)
    np.add.at(displacement, first, step)
    np.add.at(displacement, second, -step)
    return displacement, float(overlap.max(initial=0))
