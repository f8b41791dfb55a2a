"""Render each scan's regional gray matter on the MNI152 2009 template, and write the cohort as an ADNI download."""

import csv
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from scipy import ndimage, sparse
lazy from nilearn.datasets import load_mni152_gm_template

from atrophygraph.atlas.loader import Atlas, load_atlas
from atrophygraph.benchmark.simulate.demo.roster import COLLECTION, build_collection_table, build_roster
from atrophygraph.benchmark.simulate.demo.volumes import draw_effects, simulate_log_volumes
from atrophygraph.core.settings import DemoSettings
from atrophygraph.extraction import compute_overlap_matrix
from atrophygraph.io.files import write_text

SPACE = "MNI152NLin2009cAsym"
VOXEL_MM = 4
GRAY_MATTER_ML = 720
STORAGE_SLOPE = 2.0**-8  # maps are stored as scaled integers
# Smooth random fields on the log scale, so that the parts of a region are no copies of each other under another atlas.
FIELD_SPACING = 2  # voxels between independent values
ANATOMY_FIELD_SD = 0.2  # the same at each of a subject's visits
ERROR_FIELD_SD = 0.05
NEWTON_STEPS = 2


def write_download(directory: Path, settings: DemoSettings) -> list[tuple[str, str]]:
    """Write the maps and the collection CSV into `directory`, and return the true edges by region name."""
    atlas, scans = load_atlas("aal90", SPACE), build_roster(settings)
    renderer, rng = MapRenderer(atlas), np.random.default_rng([settings.seed, 3])
    effects = draw_effects(atlas.regions, settings)
    log_volumes = simulate_log_volumes(scans, effects, settings.seed)
    for _, subject_scans in scans.groupby("subject_index"):
        anatomy = renderer.draw_field(rng, ANATOMY_FIELD_SD)
        for row, relative_path in zip(subject_scans.index, subject_scans["path"], strict=True):
            content = renderer.render(log_volumes[row], anatomy + renderer.draw_field(rng, ERROR_FIELD_SD))
            path = directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(igzip.compress(content, compresslevel=1, mtime=0))
    write_text(directory / COLLECTION, build_collection_table(scans).to_csv(index=False, quoting=csv.QUOTE_ALL))
    names = atlas.regions["name"].tolist()
    return [(names[source], names[target]) for source, target in np.argwhere(effects)]


class MapRenderer:
    """Scales the template region by region, allowing for the voxels that regions share."""

    def __init__(self, atlas: Atlas) -> None:
        fine = load_mni152_gm_template()
        coarse = ndimage.uniform_filter(fine.get_fdata(dtype=np.float32), 3)[(slice(None, None, VOXEL_MM),) * 3]
        self.shape, self.affine = coarse.shape, fine.affine @ np.diag([VOXEL_MM] * 3 + [1])
        self.voxels = np.flatnonzero(coarse.ravel(order="F") > 0.02)
        template = coarse.ravel(order="F")[self.voxels].astype(float) ** 2  # one brain is sharper than an average
        voxel_ml = VOXEL_MM**3 / 1000
        self.template = template * GRAY_MATTER_ML / (template.sum() * voxel_ml)
        self.overlap = sparse.csr_array(compute_overlap_matrix(atlas, self.shape, self.affine)[:, self.voxels])
        self.volumes = self.overlap @ self.template
        self.membership = (self.overlap.T / voxel_ml).tocsr()
        # The derivative of each region's log volume by each region's log scale factor.
        jacobian = ((self.overlap * self.template) @ self.membership).toarray() / self.volumes[:, None]
        self.inverse_jacobian = np.linalg.inv(jacobian)
        x, y, z = (_build_interpolation(size) for size in self.shape)
        interpolation = sparse.kron(z, sparse.kron(y, x), format="csr")[self.voxels]
        self.interpolation = interpolation[:, interpolation.sum(axis=0) > 0]
        blank = nib.Nifti1Image(np.zeros(self.shape, np.int16), self.affine)
        blank.header.set_slope_inter(STORAGE_SLOPE, 0)
        blank.header["descrip"] = b"synthetic"
        self.header = blank.to_bytes()[: -np.asarray(blank.dataobj).nbytes]

    def draw_field(self, rng: np.random.Generator, sd: float) -> np.ndarray:
        """Return a smooth random value for each brain voxel."""
        return self.interpolation @ rng.normal(0, sd, self.interpolation.shape[1])

    def render(self, log_volumes: np.ndarray, field: np.ndarray) -> bytes:
        """Return a NIfTI file with the texture `field`, whose regions hold exp(`log_volumes`) times the template's."""
        values = self.template * np.exp(field + log_volumes.mean())
        for _ in range(NEWTON_STEPS):
            residual = log_volumes - np.log(self.overlap @ values / self.volumes)
            values *= np.exp(self.membership @ (self.inverse_jacobian @ residual))
        stored = np.zeros(np.prod(self.shape), np.int16)
        stored[self.voxels] = np.rint(values / STORAGE_SLOPE)
        return self.header + stored.tobytes()


def _build_interpolation(size: int) -> sparse.csr_array:
    """Return the linear interpolation (voxels, knots) along one axis."""
    knots = np.arange(0, size + FIELD_SPACING, FIELD_SPACING)
    return sparse.csr_array(np.maximum(1 - np.abs(np.arange(size)[:, None] - knots) / FIELD_SPACING, 0))
