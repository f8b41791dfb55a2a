import nibabel as nib
import numpy as np
import pytest
from brain_maps import build_mni_grid, write_atlas_directory

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.core.errors import InputError
from atrophygraph.extraction import compute_overlap_matrix
from atrophygraph.extraction.overlap import Integrator

CUBE_ML = 1.6**3


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    return load_atlas(write_atlas_directory(tmp_path_factory.mktemp("atlases") / "cubes"))


def build_centred_affine(linear, side):
    return nib.affines.from_matvec(linear, np.array([0.3, -20.6, -11.2]) - linear @ np.full(3, side / 2))


def compute_voxel_centres(shape, affine):
    return nib.affines.apply_affine(affine, np.indices(shape).reshape(3, -1, order="F").T)


@pytest.mark.parametrize("seed", range(8))
def test_compute_overlap_matrix_aligned_grid_exact(cubes, seed):
    rng = np.random.default_rng(seed)
    linear = np.diag(rng.uniform(1.2, 8, 3) * rng.choice([-1, 1], 3))[rng.permutation(3)]
    shape, affine = (30, 31, 32), build_centred_affine(linear, 30)
    centres, half = compute_voxel_centres(shape, affine), np.abs(linear).sum(axis=1) / 2
    overlap = compute_overlap_matrix(cubes, shape, affine).toarray()
    for row, centroid in enumerate(cubes.regions[["x", "y", "z"]].to_numpy()):
        lengths = np.minimum(centres + half, centroid + 8) - np.maximum(centres - half, centroid - 8)
        assert np.allclose(overlap[row], lengths.clip(0).prod(axis=1) / 1000, atol=1e-7)


@pytest.mark.parametrize("mm", [1.5, 4])
def test_compute_overlap_matrix_oblique_grid_agrees_with_monte_carlo(cubes, mm):
    rng = np.random.default_rng(0)
    side = int(90 / mm)
    shape, affine = (
        (side,) * 3,
        build_centred_affine(nib.eulerangles.euler2mat(0.4, -0.3, 0.2) @ np.diag([-mm, mm, mm]), side),
    )
    values = 1 + np.sin(compute_voxel_centres(shape, affine) @ [0.3, 0.2, -0.4])
    overlap = compute_overlap_matrix(cubes, shape, affine)
    assert overlap.sum(axis=1) == pytest.approx(CUBE_ML)
    for row, centroid in enumerate(cubes.regions[["x", "y", "z"]].to_numpy()):
        voxels = np.rint(nib.affines.apply_affine(np.linalg.inv(affine), centroid + rng.uniform(-8, 8, (300_000, 3))))
        counted = values[np.ravel_multi_index(voxels.astype(int).T, shape, order="F")].mean() * CUBE_ML
        assert (overlap @ values)[row] == pytest.approx(counted, rel=0.005)


def test_compute_overlap_matrix_slight_rotation_continuous(cubes):
    shape, values = (40, 40, 40), np.random.default_rng(0).random(40**3)
    aligned, rotated = (
        compute_overlap_matrix(cubes, shape, build_centred_affine(nib.eulerangles.euler2mat(angle) * 3, 40)) @ values
        for angle in (0, 5e-4)
    )
    assert rotated == pytest.approx(aligned, rel=1e-3)


def test_compute_overlap_matrix_coarse_grid_keeps_every_region():
    atlas = load_atlas("aal116")
    sizes = np.bincount(np.asarray(nib.load(atlas.image).dataobj).ravel())[1:] / 1000
    assert compute_overlap_matrix(atlas, *build_mni_grid(8)).sum(axis=1) == pytest.approx(sizes)


def test_integrator_single_precision_seven_digits():
    overlap = compute_overlap_matrix(load_atlas("aal2"), *build_mni_grid(2))
    values = np.full(overlap.shape[1], 0.7, np.float32)
    assert Integrator(overlap)(values) == pytest.approx(overlap @ values.astype(float), rel=1e-6)


def test_compute_overlap_matrix_no_image_rejected():
    with pytest.raises(InputError, match="tables of volumes only"):
        compute_overlap_matrix(load_atlas("desikan"), *build_mni_grid(8))
