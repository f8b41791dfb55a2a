from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from dicom_series import write_series

from atrophygraph import segmentation
from atrophygraph.core.errors import InputError
from atrophygraph.segmentation.outputs import resolve_scan_names
from atrophygraph.segmentation.scans import read_scan

AFFINE = np.array([[3.0, 0, 0, -60], [0, 2.5, 0, -70], [0, 0, 3, -50], [0, 0, 0, 1]])
DATA = np.random.default_rng(0).integers(0, 900, (40, 48, 44)).astype(np.int16)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/first.nii.gz", "a/v1.2.mgz", "a/dicom"], ["first", "v1.2", "dicom"]),
        (["p/bl/anat/T1.nii", "p/m06/anat/T1.nii.gz"], ["bl_anat_T1", "m06_anat_T1"]),
        (["a/T1.nii", "b/t1.nii"], ["a_T1", "b_t1"]),
        (["a/T1.nii", "a/T1.mgz"], ["T1_1", "T1_2"]),
    ],
)
def test_resolve_scan_names_similar_paths_gives_unique_names(paths, names):
    assert resolve_scan_names([Path(path) for path in paths]) == names


def test_resolve_scan_names_repeated_path_raises():
    with pytest.raises(InputError, match="Same scan twice"):
        resolve_scan_names([Path("a/T1.nii"), Path("a/../a/T1.nii")])


@pytest.mark.parametrize(
    "orientation", [[[0, -1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]], [[1, 1], [2, -1], [0, 1]]]
)
def test_read_scan_any_axis_order_gives_the_same_image(tmp_path, orientation):
    nib.save(nib.Nifti1Image(DATA, AFFINE).as_reoriented(orientation), tmp_path / "t1.nii")
    scan = read_scan(tmp_path / "t1.nii")
    np.testing.assert_array_equal(scan.data, DATA)
    np.testing.assert_allclose(scan.affine, AFFINE)


@pytest.mark.parametrize(
    ("data", "affine", "cause"),
    [
        (DATA * 0, AFFINE, "Empty image"),
        (DATA[:20], AFFINE, "Not a whole head"),
        (DATA, np.diag([3, 3, 5, 1]), "Too coarse"),
    ],
)
def test_read_scan_unusable_image_raises_its_cause(tmp_path, data, affine, cause):
    nib.save(nib.Nifti1Image(data, affine), tmp_path / "t1.nii")
    with pytest.raises(InputError, match=f"^{cause}: "):
        read_scan(tmp_path / "t1.nii")


def test_validate_dependencies_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(segmentation, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r'whl/cpu.*pip install "\.\[t1\]"'):
        segmentation.validate_dependencies()


@pytest.fixture
def series(tmp_path):
    pytest.importorskip("dcm2niix", reason="needs the t1 extra")
    return write_series(tmp_path / "a series", DATA, AFFINE)


def test_read_scan_dicom_gives_the_same_voxels_and_affine(series):
    scan = read_scan(series)
    np.testing.assert_array_equal(scan.data, DATA)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-3)


def test_read_scan_missing_slice_raises(series):
    (series / "1-020.dcm").unlink()
    with pytest.raises(InputError, match=r"^Missing slices"):
        read_scan(series)


def test_read_scan_two_series_in_one_directory_raises(series):
    with pytest.raises(InputError, match=r"^Several series"):
        read_scan(write_series(series, DATA, AFFINE, number=2))


def test_read_scan_directory_without_dicom_raises(series):
    (series / "empty").mkdir()
    with pytest.raises(InputError, match=r"^Unreadable DICOM"):
        read_scan(series / "empty")
