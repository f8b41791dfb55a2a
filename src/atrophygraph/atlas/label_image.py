"""Read an atlas's label image, and check it against its table."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.atlas.lookup_table import AXES, MAX_REGIONS
from atrophygraph.atlas.name_matching import get_hemisphere
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.io.nifti import Grid, ImageError, ImageReader

INTEGER_TOLERANCE = 0.25  # a scaled save moves the codes 1 to 116, stored as bytes, by up to 0.23
MIDLINE_TOLERANCE_MM = 10  # a centroid further into the other hemisphere contradicts its name
MAX_DISTANCE_MM = 30  # between a region and the region of the same name in a built-in atlas
MAX_MISMATCH_FRACTION = 0.1  # of the regions whose names imply a location


@dataclass(frozen=True)
class Labels:
    """The labelled voxels of an image.

    Attributes
    ----------
    grid : Grid
    codes : ndarray
        One per region.
    voxels : ndarray
        Flat indices into the grid, ascending, with the first axis running fastest.
    rows : ndarray
        For each of `voxels`, the position of its region in `codes`.
    """

    grid: Grid
    codes: np.ndarray
    voxels: np.ndarray
    rows: np.ndarray

    def compute_volumes(self) -> np.ndarray:
        """Return each region's volume in mL."""
        return np.bincount(self.rows, minlength=len(self.codes)) * self.grid.voxel_ml

    def get_indices(self) -> np.ndarray:
        """Return the voxels' indices, with shape (3, voxels)."""
        return np.array(np.unravel_index(self.voxels, self.grid.shape, order="F"))

    def compute_coordinates(self) -> np.ndarray:
        """Return the voxels' coordinates in mm, with shape (voxels, 3)."""
        return (self.grid.affine[:3, :3] @ self.get_indices()).T + self.grid.affine[:3, 3]

    def compute_centroids(self) -> np.ndarray:
        """Return each region's centroid in mm, with shape (regions, 3)."""
        means = np.array([np.bincount(self.rows, axis) for axis in self.get_indices()]) / np.bincount(self.rows)
        return (self.grid.affine[:3, :3] @ means).T + self.grid.affine[:3, 3]

    def to_array(self) -> np.ndarray:
        """Return the image of codes, with 0 for the background."""
        flat = np.zeros(np.prod(self.grid.shape), np.min_scalar_type(self.codes.max()))
        flat[self.voxels] = self.codes[self.rows]
        return flat.reshape(self.grid.shape, order="F")

    def select_codes(self, codes: np.ndarray) -> Labels:
        """Keep the regions with these codes, in this order."""
        if np.array_equal(codes, self.codes):
            return self
        rows = pd.Index(codes).get_indexer(self.codes).astype(np.int32)[self.rows]
        return Labels(self.grid, codes, self.voxels[rows >= 0], rows[rows >= 0])


def read_codes(path: Path) -> Labels:
    """Read a label image with every code that it holds. Zero and NaN are the background."""
    try:
        image = ImageReader().read(path)
    except ImageError as error:
        hint = " A probabilistic atlas needs its maximum-probability image." if "frames" in error.reason else ""
        raise InputError(f"{path}: {error.reason}{hint}") from None
    with np.errstate(all="ignore"):
        is_scaled = (image.slope, image.intercept) != (1, 0)
        values = image.stored * image.slope + image.intercept if is_scaled else image.stored
        voxels = np.flatnonzero(values != 0 if values.dtype.kind != "f" else np.abs(values) > INTEGER_TOLERANCE)
        rows, distinct = pd.factorize(values[voxels])
        codes = np.rint(distinct.astype(float))
        is_code = (np.abs(distinct - codes) <= INTEGER_TOLERANCE) & (codes > 0) & (codes < 1e9)
    if not is_code.all():
        examples = format_list(f"{value:g}" for value in distinct[~is_code][:3])
        raise InputError(
            f"{path}: holds values such as {examples}, which are no region codes. It looks interpolated or "
            "probabilistic. Give a label image, resampled by nearest neighbour."
        )
    unique, merged = np.unique(codes.astype(np.int64), return_inverse=True)
    if not 0 < len(unique) <= MAX_REGIONS:
        raise InputError(f"{path}: holds {len(unique):,} region codes. Give a label image with 1 to {MAX_REGIONS:,}.")
    return Labels(image.grid, unique, voxels.astype(np.int32), merged.astype(np.int32)[rows])


def read_labels(path: Path, regions: pd.DataFrame, ignored: Collection[int] = ()) -> Labels:
    """Read a label image whose codes must be those of a region table, and order its regions as the table does."""
    labels = read_codes(path)
    if problem := describe_code_mismatch(set(labels.codes.tolist()) - set(ignored), set(regions["label"])):
        raise InputError(
            f"{path}: {problem}. Check that regions.tsv belongs to this version of the image. To leave regions "
            "out, list their codes in atlas.yaml, as in `ignore_labels: [91, 92]`."
        )
    return labels.select_codes(regions["label"].to_numpy())


def validate_centroids(image: Path, regions: pd.DataFrame, reference: pd.DataFrame) -> None:
    """Reject an atlas in MNI space whose names contradict its centroids, or those of the same names in `reference`."""
    expected_signs = regions["name"].map(get_hemisphere).map({"L": -1, "R": 1})
    is_contralateral = expected_signs * regions["x"] < -MIDLINE_TOLERANCE_MM
    validate_mismatch_count(image, regions["name"][is_contralateral], expected_signs.count(), "in the other hemisphere")
    expected = reference.set_index("name")[AXES].reindex(regions["name"])
    is_distant = np.linalg.norm(expected.to_numpy() - regions[AXES].to_numpy(), axis=1) > MAX_DISTANCE_MM
    validate_mismatch_count(image, regions["name"][is_distant], expected["x"].count(), "far from their MNI coordinates")


def validate_mismatch_count(image: Path, mismatched_names: pd.Series, tested_count: int, location: str) -> None:
    """Reject an atlas in which over MAX_MISMATCH_FRACTION of the tested regions lie in the wrong `location`."""
    if len(mismatched_names) > MAX_MISMATCH_FRACTION * tested_count:
        raise InputError(
            f"{image}: {format_list(mismatched_names, 4)} lie {location}. The image is flipped, or its table is of "
            "another version or ordering. If it is not in MNI space, name its space with --space, or in atlas.yaml."
        )


def describe_code_mismatch(image_codes: set[int], table_codes: set[int]) -> str:
    """Describe the codes that only the image or only the table has; "" where there are none."""
    differences = {
        "the image has codes that the table lacks": image_codes - table_codes,
        "the table has codes that the image lacks": table_codes - image_codes,
    }
    return ", and ".join(f"{text} ({format_list(sorted(codes))})" for text, codes in differences.items() if codes)
