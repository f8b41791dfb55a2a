"""Measure a drawn figure, in millimetres, from its artists."""

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.patches import Circle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from atrophygraph import report
from atrophygraph.core.config import load_config


def draw_figure(kind, *results, width=183):
    return report.draw_figure(kind, results, load_config(figures={"width_mm": width}).figures)


def get_texts(figure):
    return [text.get_text().replace("\N{NO-BREAK SPACE}", " ") for text in figure.main_axes.texts]


def get_patches(figure, prefix):
    return [patch for patch in figure.main_axes.patches if (patch.get_gid() or "").startswith(prefix)]


def get_circles(figure, prefix):
    """Return the centers and radii of the circles whose ID starts with `prefix`."""
    circles = [patch for patch in get_patches(figure, prefix) if isinstance(patch, Circle)]
    return np.array([circle.center for circle in circles]).reshape(-1, 2), np.array([c.radius for c in circles])


def get_collections(figure, prefix):
    collections = [each for each in figure.main_axes.collections if isinstance(each, PathCollection)]
    return [collection for collection in collections if (collection.get_gid() or "").startswith(prefix)]


def sample_shafts(collection, *, halo=True):
    """Return points along each arrow's line, skipping the white halo under it."""
    steps = np.linspace(0, 1, 6)
    paths = collection.get_paths()[1::2] if halo else collection.get_paths()
    return [np.vstack([curve(steps) for curve, _ in path.iter_bezier()]) for path in paths]


def compute_clearances(points, centers, radii):
    """Return the minimum distance from `points` to each circle's boundary."""
    return np.linalg.norm(points[:, None] - centers, axis=2).min(axis=0) - radii


def assert_circles_disjoint(centers, radii):
    gaps = np.linalg.norm(centers[:, None] - centers, axis=2) - radii[:, None] - radii
    assert gaps[np.triu_indices(len(radii), 1)].min(initial=1) > 0.2


def get_text_outline(text, renderer):
    """Return the rotated bounding box of `text` in pixels."""
    angle, anchor = text.get_rotation(), text.get_transform().transform(text.get_position())
    text.set_rotation(0)
    corners = text.get_window_extent(renderer).corners()[[0, 1, 3, 2, 0]]
    text.set_rotation(angle)
    return Path(Affine2D().rotate_deg_around(*anchor, angle).transform(corners))


def assert_journal_format(figure, width):
    """Assert the size of the figure and its fonts, and that no text overlaps other text or leaves the page."""
    size = figure.get_size_inches() * 25.4
    assert abs(size[0] - width) < 1e-6 and size[1] <= 170 + 1e-6
    texts = [text for text in figure.main_axes.texts if text.get_text()]
    assert all(5 <= text.get_fontsize() <= 7 for text in texts)
    outlines = [get_text_outline(text, figure.canvas.get_renderer()) for text in texts]
    boxes = np.array([[*path.vertices.min(axis=0), *path.vertices.max(axis=0)] for path in outlines])
    boxes *= 25.4 / figure.dpi
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= size).all()
    intersections = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    candidates = np.argwhere(np.triu((intersections > 0).all(axis=2), 1))
    assert not [
        (texts[a].get_text(), texts[b].get_text()) for a, b in candidates if outlines[a].intersects_path(outlines[b])
    ]
