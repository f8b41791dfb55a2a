import shutil

import nibabel as nib
import numpy as np
import pytest
from brain_maps import build_cube_labels, extract_with_settings, save_image
from nilearn import datasets
from scipy import ndimage

from atrophygraph.atlas.label_image import read_labels
from atrophygraph.atlas.loader import load_atlas
from atrophygraph.core.errors import InputError
from atrophygraph.extraction import MapSum, validate_mean_map
from atrophygraph.extraction.mean_map import TEMPLATE_SPACES, fit_template

NLIN2009C, NLIN6 = TEMPLATE_SPACES


@pytest.fixture(scope="module")
def template():
    """The ICBM152 2009 gray matter at 3 mm, on a grid that is offset by 1 mm from that of the mean map."""
    image = datasets.load_mni152_gm_template()
    values = ndimage.uniform_filter(image.get_fdata(dtype=np.float32), 3)[::3, ::3, 1::3]
    return values, image.affine @ nib.affines.from_matvec(3 * np.eye(3), [0, 0, 1])


def compute_map_sum(directory, values, affine, shift=(0, 0, 0), scale=1.0):
    path = save_image(directory / "map.nii", values, nib.affines.from_matvec(scale * np.eye(3), shift) @ affine)
    result = extract_with_settings([path], ["aal2"], drop_missing_regions=True)
    assert result.checks["reason"][0] == ""
    return result.map_sum


@pytest.mark.parametrize(("name", "min_fraction"), [("Amygdala", 0.6), ("Hippocampus", 0.86)])
@pytest.mark.parametrize("space", TEMPLATE_SPACES)
def test_select_space_aal90_holds_the_melbourne_structure(space, name, min_fraction):
    """The Melbourne atlas was drawn independently of AAL. As distributed, AAL holds 24% and 46% of these."""
    aal, reference = load_atlas("aal90", space), load_atlas("schaefer100-subcortex", space)
    aal_image, reference_image = nib.load(aal.image), nib.load(reference.image)
    assert np.allclose(aal_image.affine, reference_image.affine)
    aal_codes = aal.regions["label"][aal.regions["name"].str.startswith(name)]
    reference_codes = reference.regions["label"][reference.regions["name"].str.endswith(name)]
    in_reference = np.isin(np.asarray(reference_image.dataobj), reference_codes)
    assert np.isin(np.asarray(aal_image.dataobj)[in_reference], aal_codes).mean() > min_fraction


@pytest.mark.parametrize("name", ["aal116", "aal2", "schaefer400-subcortex"])
def test_select_space_every_region_keeps_its_size_and_location(name):
    atlases = [load_atlas(name, space) for space in (None, *TEMPLATE_SPACES)]
    original, *warped = (read_labels(atlas.image, atlas.regions) for atlas in atlases)
    for labels in warped:
        assert labels.compute_volumes() == pytest.approx(original.compute_volumes(), rel=0.35)
        assert np.linalg.norm(labels.compute_centroids() - original.compute_centroids(), axis=1).max() < 8


def test_select_space_colin27_and_format_1_give_the_image_as_distributed(tmp_path):
    distributed, warped = load_atlas("aal90"), load_atlas("aal90", NLIN2009C)
    assert warped.extraction_digest != distributed.extraction_digest and warped.regions.equals(distributed.regions)
    assert warped.select_space("MNIColin27").digest == distributed.digest
    directory = tmp_path / "stored"
    directory.mkdir()
    for name in ("regions.tsv", "labels.nii.gz"):
        shutil.copy(distributed.directory / name, directory)
    (directory / "atlas.yaml").write_text("format: 1\nspace: MNI\nimage: labels.nii.gz\n")
    assert load_atlas(directory, NLIN2009C).digest == distributed.digest


@pytest.mark.parametrize("shift", [(0, 0, 0), (4, 0, 0), (0, -2.5, 3.2), (-6, 6, 0)])
def test_fit_template_shifted_map_recovers_the_shift(tmp_path, template, shift):
    fit = fit_template(compute_map_sum(tmp_path, *template, shift).mean(), NLIN2009C)
    assert fit.shift_mm == pytest.approx(shift, abs=0.3) and fit.scale == pytest.approx(1, abs=0.01)


def test_validate_mean_map_smoothed_atrophied_map_passes_and_smaller_space_rejected(tmp_path, template):
    values, affine = template
    atrophied = ndimage.gaussian_filter(values, 8 / 2.355 / 3) * np.linspace(0.5, 1, values.shape[2], dtype=np.float32)
    for space in (*TEMPLATE_SPACES, "MNIColin27"):
        validate_mean_map(compute_map_sum(tmp_path, atrophied, affine), space)
    with pytest.raises(InputError, match=r"not in the template space MNI152NLin2009cAsym.*9[123]% of its size.*DARTEL"):
        validate_mean_map(compute_map_sum(tmp_path, values, affine, (0, -1.5, 1), 0.92), NLIN2009C)


def test_validate_mean_map_no_maps_or_cropped_maps_not_tested():
    cropped = np.zeros_like(MapSum().values)
    cropped[:40, :12, :12] = build_cube_labels()[0] / 2
    assert validate_mean_map(MapSum(), NLIN6) is validate_mean_map(MapSum(cropped, 1), NLIN6) is None


@pytest.mark.parametrize("shift", [(4, 0, 0), (0, 4, 0), (0, 0, -4)])
def test_validate_mean_map_real_maps_pass_until_shifted(real_data, tmp_path, shift):
    images = [nib.load(path) for path in sorted((real_data / "aomic").glob("*_mod.nii.gz"))[:3]]
    values = np.mean([image.get_fdata(dtype=np.float32) for image in images], axis=0)
    validate_mean_map(compute_map_sum(tmp_path, values, images[0].affine), NLIN6)
    with pytest.raises(InputError, match=r"their mean lies [34]\.\d mm off"):
        validate_mean_map(compute_map_sum(tmp_path, values, images[0].affine, shift), NLIN6)
