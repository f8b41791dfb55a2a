"""Synthetic gray-matter maps and small atlases for tests."""

from functools import cache

import nibabel as nib
import numpy as np

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.core.config import load_config
from atrophygraph.extraction import extract_maps


def build_mni_grid(mm):
    affine = nib.affines.from_matvec(np.eye(3) * mm, [-90, -126, -72])
    return tuple(int(side // mm) + 1 for side in (180, 216, 180)), affine


@cache
def _render_brain():
    image = nib.load(load_atlas("aal116").image)
    codes = np.asarray(image.dataobj)[:180, :216, :180]
    density = np.r_[0, np.random.default_rng(0).uniform(0.3, 0.7, 116)].astype(np.float32)
    density[37] = 1.2
    values = density[codes].reshape(45, 4, 54, 4, 45, 4).mean(axis=(1, 3, 5))
    return values, image.affine @ nib.affines.from_matvec(np.eye(3) * 4, [1.5] * 3)


def build_brain_map():
    """A 4 mm map with a density of its own in every AAL region, so that left differs from right, and its affine."""
    values, affine = _render_brain()
    return values.copy(), affine.copy()


def save_image(path, values, affine):
    nib.save(nib.Nifti1Image(values, affine), path)
    return path


def extract_with_settings(paths, atlases=("aal90",), **settings):
    loaded = [load_atlas(atlas) for atlas in atlases]
    return extract_maps(paths, loaded, load_config(extraction=settings).extraction)


def build_cube_labels(codes=(1, 2)):
    """A 2 mm label image with a 16 mm cube on each hippocampus, the left one first, and its affine."""
    labels = np.zeros((40, 12, 12), np.int16)
    labels[3:11, 2:10, 2:10], labels[29:37, 2:10, 2:10] = codes
    return labels, nib.affines.from_matvec(np.eye(3) * 2, [-39, -32, -22])


def write_atlas_directory(directory, table="label\tname\n1\tleft cube\n2\tright cube\n", image=None, about=None):
    directory.mkdir()
    (directory / "regions.tsv").write_text(table, encoding="utf-8")
    save_image(directory / "cubes.nii.gz", *(image or build_cube_labels()))
    if about:
        (directory / "atlas.yaml").write_text(about)
    return directory
