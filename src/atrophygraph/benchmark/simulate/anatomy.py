"""The regional parameters of simulated atrophy, on the AAL-90 atlas. Rates are in percent a year."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from atrophygraph.atlas.loader import load_atlas

# By name prefix, the first match applying: position in the disease's progression (1 is first), and the extra annual
# loss in Alzheimer's disease.
STAGING = {
    "Hippocampus": (1.0, 3.3),
    "ParaHippocampal": (0.95, 2.8),
    "Amygdala": (0.9, 2.9),
    "Temporal": (0.7, 2.2),
    "Fusiform": (0.7, 2.0),
    "Cingulum": (0.55, 1.5),
    "Precuneus": (0.5, 1.5),
    "Insula": (0.45, 1.2),
    "Frontal": (0.3, 1.0),
    "Parietal": (0.25, 1.2),
    "Occipital": (0.15, 0.6),
    "Precentral": (0.0, 0.3),
    "Postcentral": (0.0, 0.3),
    "Paracentral": (0.0, 0.3),
    "Supp_Motor": (0.0, 0.4),
    "": (0.25, 0.7),
}
SMALL_REGIONS = ("Amygdala", "Heschl", "Pallidum", "Olfactory")
RATE_CORRELATION_MM = 35.0  # gives a correlation of about 0.6 between neighbors


@dataclass(frozen=True)
class Anatomy:
    """Names, centroid distances in mm, and per-region constants."""

    names: tuple[str, ...]
    distances: np.ndarray
    is_homologous: np.ndarray
    is_left: np.ndarray
    earliness: np.ndarray
    disease_rates: np.ndarray
    normal_rates: np.ndarray
    error_scales: np.ndarray

    @classmethod
    def from_regions(cls, regions: pd.DataFrame) -> Self:
        """Build the anatomy of a region table with AAL's `name`, `x`, `y` and `z`."""
        names = regions["name"]
        staging = [next(row for prefix, row in STAGING.items() if name.startswith(prefix)) for name in names]
        earliness, disease_rates = np.transpose(staging)
        centroids = regions[["x", "y", "z"]].to_numpy(float)
        stems = pd.factorize(names.str.replace(r"_[LR]$", "", regex=True))[0]
        return cls(
            names=tuple(names),
            distances=np.linalg.norm(centroids[:, None] - centroids, axis=2),
            is_homologous=stems[:, None] == stems,
            is_left=centroids[:, 0] < 0,
            earliness=earliness,
            disease_rates=disease_rates,
            normal_rates=np.where(earliness >= 0.9, 1.4, 0.5),
            error_scales=np.where(names.str.startswith(SMALL_REGIONS), 1.3, 1.0),
        )

    def build_correlation(self, overall: float, homologue: float, spatial: float = 0.0) -> np.ndarray:
        """Return a correlation matrix whose variance fractions are global, bilateral, distance-based and unique."""
        kernel = np.exp(-((self.distances / RATE_CORRELATION_MM) ** 2) / 2)
        unique = (1 - overall - homologue - spatial) * np.eye(len(kernel))
        return overall + homologue * self.is_homologous + spatial * kernel + unique

    def build_connectome(self) -> np.ndarray:
        """Return symmetric connection strengths that fall with distance and join homologues. Rows sum to about 1."""
        strengths = np.exp(-self.distances / 15) + 0.2 * self.is_homologous
        np.fill_diagonal(strengths, 0)
        return strengths / strengths.sum(axis=1).mean()


def load_anatomy(region_count: int = 90) -> Anatomy:
    """Return AAL-90 in atlas order, or `region_count` of its regions: the hippocampi and evenly spaced pairs."""
    regions = load_atlas("aal90").regions
    pair_count, atlas_pair_count = (region_count + 1) // 2, len(regions) // 2
    hippocampus = regions["name"].tolist().index("Hippocampus_L") // 2
    pairs = (hippocampus + np.arange(pair_count) * atlas_pair_count // pair_count) % atlas_pair_count
    rows = (2 * pairs[:, None] + np.arange(2)).ravel()[:region_count]
    return Anatomy.from_regions(regions.iloc[np.sort(rows)])
