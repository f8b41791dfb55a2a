"""The side view of the brain on the page, with the frontal lobe at the left."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from matplotlib.patches import Polygon

from atrophygraph.report.figures.page import ASSETS, Page

SIDE_VIEW = ASSETS / "side_view.json"


@dataclass(frozen=True)
class BrainOutline:
    """The stored side view, scaled into a box."""

    scale: float
    origin: np.ndarray

    @classmethod
    def fit(cls, width: float, height: float, margin: float) -> Self:
        """Fill a box as far as proportions allow, centred across it and touching its top margin."""
        outline = _load_curves()["outline"]
        extent = np.ptp(outline, axis=0)
        scale = float(np.min((np.array([width, height]) - [2 * margin, margin]) / extent))
        return cls(scale, np.array([(width - scale * extent[0]) / 2, margin]) + scale * outline.max(axis=0))

    def project(self, yz: np.ndarray) -> np.ndarray:
        """Return where MNI (y, z) points lie in the box."""
        return self.origin - self.scale * yz

    @property
    def outline(self) -> np.ndarray:
        """The contour of the whole brain."""
        return self.project(_load_curves()["outline"])

    @property
    def cerebrum(self) -> np.ndarray:
        """The contour of the brain without cerebellum and brainstem."""
        return self.project(_load_curves()["cerebrum"])

    def draw(self, page: Page, corner: np.ndarray) -> None:
        """Draw it faintly, in a box with its top left at `corner`."""
        for name, curve, fill in (("brain", self.outline, "#fbfbfb"), ("cerebrum", self.cerebrum, "#f3f3f3")):
            page.add_element(
                Polygon(curve + corner, facecolor=fill, edgecolor="#bcbcbc", linewidth=0.6, zorder=0, gid=name)
            )


@cache
def _load_curves() -> dict[str, np.ndarray]:
    return {name: np.array(curve) for name, curve in json.loads(SIDE_VIEW.read_text(encoding="utf-8")).items()}
