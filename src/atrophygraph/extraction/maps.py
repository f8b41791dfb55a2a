"""Integrate modulated tissue maps over the regions of atlases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.settings import ExtractionSettings
from atrophygraph.extraction import content
from atrophygraph.extraction.mean_map import MapSum
from atrophygraph.extraction.overlap import Integrator, compute_grid_overlap, read_atlas_labels
from atrophygraph.io.nifti import Grid, Image, ImageError, ImageReader

MAX_UNCOVERED_FRACTION = 0.01  # a region with more of itself beyond a map's box is missing from that map
MIN_CROPPED_OVERLAP = 0.4  # a map with this fraction inside a small atlas was cropped to it, and may be as small
MIN_REGION_DENSITY = 1e-3  # mL per mL; a region that holds less was masked out
GRID_CACHE_SIZE = 8
BLOCK_SLICES = 6
OWN_MAP_DESCRIPTION = b"atrophygraph"  # in the maps of `segment`, NaN marks voxels that could not be compared
DEFAULT_CHECKS = dict.fromkeys(("total", "maximum", "overlap", "voxel_ml"), np.nan) | dict.fromkeys(
    ("reason", "exclusion_code", "warning"), ""
)
_INFINITY_BITS = np.float32(np.inf).view(np.uint32)


@dataclass(frozen=True)
class Extraction:
    """What `extract_maps` measured. Every table has one row per path, in order.

    Attributes
    ----------
    volumes : mapping
        By atlas name, a DataFrame of mL by region name. A failed map is a row of NaN, and a region that
        a map does not cover is a NaN cell: see `resolve_missing_regions`.
    checks : DataFrame
        `total` (mL in the whole map), `maximum`, `overlap` (the fraction of the total inside the first atlas),
        `voxel_ml`, `reason` (why the map failed), its `exclusion_code`, and `warning`. `reason` and `warning`
        are "" or "Short cause: details".
    map_sum : MapSum
        Of the maps that passed.
    """

    volumes: Mapping[str, pd.DataFrame]
    checks: pd.DataFrame
    map_sum: MapSum


def extract_maps(
    paths: Iterable[str | Path],
    atlases: Sequence[Atlas],
    settings: ExtractionSettings,
    *,
    progress: Callable[[int], object] | None = None,
) -> Extraction:
    """Measure the gray matter of each map in each region of each atlas, reading every map once.

    Parameters
    ----------
    paths : iterable of paths
        Modulated gray-matter maps on any grids. A failed one costs only its own row.
    atlases : sequence of Atlas
        With the maps' space selected: see `Atlas.select_space`.
    settings : ExtractionSettings
    progress : callable, optional
        Called after each map with the number done.
    """
    names = [atlas.name for atlas in atlases]
    if not names or len(set(names)) < len(names):
        raise InputError(f"the atlases are [{format_list(names)}]. Give one or more, with different directory names.")
    path_list, reader, extractor = list(paths), ImageReader(), _Extractor(atlases, settings)
    volumes = np.full((len(path_list), len(extractor.region_names)), np.nan)
    checks: list[dict[str, object]] = [dict(DEFAULT_CHECKS) for _ in path_list]
    for row, path in enumerate(path_list):
        try:
            volumes[row] = extractor.measure_map(reader.read(Path(path)), checks[row])
        except ImageError as error:
            checks[row].update(reason=error.reason, exclusion_code=error.exclusion_code)
        if progress is not None:
            progress(row + 1)
    tables = {
        atlas.name: pd.DataFrame(volumes[:, columns], columns=atlas.regions["name"].tolist())
        for atlas, columns in zip(atlases, extractor.atlas_slices, strict=True)
    }
    return Extraction(tables, pd.DataFrame(checks, columns=list(DEFAULT_CHECKS)), extractor.get_map_sum())


def compute_white_matter_totals(paths: Iterable[str | Path]) -> pd.DataFrame:
    """Return `total` (mL, NaN for a failed map), `reason` and `exclusion_code` per modulated white-matter map."""
    reader, rows = ImageReader(), []
    for path in paths:
        try:
            tissue = _summarize_tissue(reader.read(Path(path)))
            content.validate_total(tissue.total)
            rows.append((tissue.total, "", ""))
        except ImageError as error:
            rows.append((np.nan, error.reason, error.exclusion_code))
    return pd.DataFrame(rows, columns=["total", "reason", "exclusion_code"])


@dataclass(frozen=True)
class _TissueMap:
    """A map's flat float32 values, with zero in place of NaN. `nan_mask` is None where there was no NaN."""

    values: np.ndarray
    nan_mask: np.ndarray | None
    total: float
    maximum: float


def _summarize_tissue(image: Image) -> _TissueMap:
    values, nan_mask = image.get_flat_values(), None
    slices = values.reshape(image.grid.shape[2], -1)
    max_bits, value_sum = _reduce_slices(slices)
    # Non-negative floats sort as their bits do, and NaN and negative values above them, so one pass is often enough.
    minimum, maximum = 0.0, float(max_bits.view(np.float32))
    if max_bits > _INFINITY_BITS:
        if np.isnan(value_sum):
            nan_mask = np.isnan(values)
            np.copyto(values, 0, where=nan_mask)
            value_sum = _reduce_slices(slices)[1]
        minimum, maximum = float(values.min()), float(values.max())
    content.validate_range(minimum, maximum)
    return _TissueMap(values, nan_mask, value_sum * image.grid.voxel_ml, maximum)


def _reduce_slices(slices: np.ndarray) -> tuple[np.uint32, float]:
    """Return the largest bit pattern and the sum of a float32 array, in blocks that stay in the cache for both."""
    max_bits, slice_sums = np.uint32(0), []
    for start in range(0, len(slices), BLOCK_SLICES):
        block = slices[start : start + BLOCK_SLICES]
        max_bits = max(max_bits, block.view(np.uint32).max())
        slice_sums += np.einsum("ij->i", block).tolist()  # three times as fast as `sum`
    return max_bits, sum(slice_sums)


@dataclass(frozen=True)
class _GridPlan:
    """All that depends on a map's grid alone."""

    integrator: Integrator
    is_uncovered: np.ndarray
    sampling: content.CoarseSampling


class _Extractor:
    """Holds the atlases' overlaps with the last few grids, and the running sum of the maps."""

    def __init__(self, atlases: Sequence[Atlas], settings: ExtractionSettings) -> None:
        self.settings = settings
        self.labels = [read_atlas_labels(atlas) for atlas in atlases]
        self.region_ml = np.concatenate([labels.compute_volumes() for labels in self.labels])
        self.region_names = np.concatenate([atlas.regions["name"].to_numpy() for atlas in atlases])
        boundaries = np.cumsum([0, *(len(atlas.regions) for atlas in atlases)])
        self.atlas_slices = [slice(start, end) for start, end in pairwise(boundaries)]
        self.in_mni_space = all(atlas.in_mni_space for atlas in atlases)
        self._coarse_sum = np.zeros(np.prod(content.COARSE_GRID.shape), np.float32)
        self._offset_sum_mm = np.zeros(3)
        self._map_count = 0
        self._get_plan = lru_cache(GRID_CACHE_SIZE)(self._build_plan)

    def get_map_sum(self) -> MapSum:
        """Return the sum of the maps that have passed."""
        values = self._coarse_sum.reshape(content.COARSE_GRID.shape, order="F")
        return MapSum(values, self._map_count, self._offset_sum_mm)

    def measure_map(self, image: Image, checks: dict[str, object]) -> np.ndarray:
        """Return the volumes in every atlas, or raise ImageError. `checks` receives the figures as they are known."""
        tissue = _summarize_tissue(image)
        checks.update(total=tissue.total, maximum=tissue.maximum, voxel_ml=image.grid.voxel_ml)
        first_atlas_ml = self.region_ml[self.atlas_slices[0]].sum()
        content.validate_total(tissue.total, min(content.TOTAL_ML_RANGE[0], content.MIN_DENSITY * first_atlas_ml))
        plan = self._get_plan(image.grid.shape, (image.grid.affine.round(6) + 0.0).tobytes())
        volumes, coarse = plan.integrator(tissue.values), plan.sampling.sample_map(tissue.values)
        checks.update(overlap=(overlap := volumes[self.atlas_slices[0]].sum() / tissue.total))
        if overlap < MIN_CROPPED_OVERLAP:
            content.validate_total(tissue.total)
        if not self.in_mni_space:
            content.validate_density(volumes.sum(), self.region_ml.sum())
        elif tissue.total >= content.TOTAL_ML_RANGE[0]:
            content.validate_anatomy(coarse, tissue.total)

        has_nan, nan_warning = self._find_nan_regions(image, tissue, plan)
        is_missing = has_nan | plan.is_uncovered | (volumes <= MIN_REGION_DENSITY * self.region_ml)
        messages = [*image.warnings, nan_warning, self._validate_coverage(is_missing)]
        checks.update(warning=" ".join(filter(None, messages)))
        volumes[is_missing] = np.nan  # a low volume would be mistaken for atrophy
        self._coarse_sum += coarse
        self._offset_sum_mm += plan.sampling.offset_mm
        self._map_count += 1
        return volumes

    def _find_nan_regions(self, image: Image, tissue: _TissueMap, plan: _GridPlan) -> tuple[np.ndarray, str]:
        """Return the mask of regions with more NaN than extraction.max_nan_share, and a warning for any NaN."""
        if tissue.nan_mask is None:
            return np.zeros(len(self.region_ml), bool), ""
        fractions = plan.integrator(tissue.nan_mask.astype(np.float32)) / self.region_ml
        exceeds_limit = fractions > self.settings.max_nan_share + 1e-5
        affected = [
            f"{self.region_names[row]} ({fractions[row]:.1%})" for row in np.argsort(-fractions) if fractions[row]
        ]
        may_be_missing = self.settings.drop_missing_regions or image.description.startswith(OWN_MAP_DESCRIPTION)
        if exceeds_limit.any() and not may_be_missing:
            raise ImageError(
                "NaN inside regions",
                f"{format_list(affected[: exceeds_limit.sum()], 4)}; extraction.max_nan_share allows "
                f"{self.settings.max_nan_share:.1%}. If NaN means no gray matter in these maps, raise it to 1; "
                "to leave such regions out, set extraction.drop_missing_regions.",
            )
        return exceeds_limit, f"NaN inside regions: counted as zero in {format_list(affected, 4)}." if affected else ""

    def _validate_coverage(self, is_missing: np.ndarray) -> str:
        """Reject a map that lacks most regions, and return a warning if it lacks any."""
        if is_missing.all() or (is_missing.mean() > 0.5 and not self.settings.drop_missing_regions):
            raise ImageError(
                "Atlas not covered",
                f"{is_missing.sum()} of {len(is_missing)} regions are empty or beyond its box. Give a whole-brain map.",
            )
        return f"Regions not covered: {format_list(self.region_names[is_missing], 4)}." if is_missing.any() else ""

    def _build_plan(self, shape: tuple[int, ...], affine: bytes) -> _GridPlan:
        grid = Grid(shape, np.frombuffer(affine).reshape(4, 4))
        overlap = sparse.vstack([compute_grid_overlap(labels, grid) for labels in self.labels], format="csr")
        is_uncovered = overlap.sum(axis=1) < (1 - MAX_UNCOVERED_FRACTION) * self.region_ml
        return _GridPlan(Integrator(overlap), is_uncovered, content.build_coarse_sampling(grid))
