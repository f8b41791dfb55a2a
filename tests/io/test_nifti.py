import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from brain_maps import save_image

from atrophygraph.io.nifti import ImageError, ImageReader

VALUES = np.random.default_rng(0).random((12, 14, 10), np.float32)
AFFINE = nib.affines.from_matvec(np.eye(3) * 2, [-12, -14, -10])


def read_image(path):
    return ImageReader().read(path)


def save_with_forms(path, qform, sform):
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(qform, 0 if qform is None else 1)
    image.set_sform(sform, 0 if sform is None else 4)
    nib.save(image, path)
    return path


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.Nifti1Image, "a.nii"),
        (nib.Nifti1Image, "l'été 1.nii.gz"),
        (nib.Nifti2Image, "a.nii.gz"),
        (nib.Nifti1Pair, "a.hdr"),
        (nib.Nifti1Pair, "a.img"),
        (nib.Nifti1Pair, "a.img.gz"),
        (nib.Spm2AnalyzeImage, "a.img"),  # with SPM's .mat file beside it
        (nib.MGHImage, "a.mgz"),
        (nib.MGHImage, "a.mgh"),
    ],
)
def test_read_every_format_same_image(tmp_path, kind, name):
    kind(VALUES, AFFINE).to_filename(tmp_path / name)
    image = read_image(tmp_path / name)
    assert (image.to_array() == VALUES).all() and np.allclose(image.grid.affine, AFFINE) and not image.warnings


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", ">f4", "<f8"])
def test_read_any_dtype_values_scaled(tmp_path, dtype):
    header = nib.Nifti1Header(endianness=">" if ">" in dtype else "<")
    header.set_data_dtype(dtype)
    nib.save(nib.Nifti1Image(VALUES, AFFINE, header), tmp_path / "a.nii.gz")
    assert read_image(tmp_path / "a.nii.gz").to_array() == pytest.approx(VALUES, abs=1 / 500 if dtype == "u1" else 1e-4)


def test_read_one_frame_accepted_two_rejected(tmp_path):
    assert (read_image(save_image(tmp_path / "a.nii", VALUES[..., None], AFFINE)).to_array() == VALUES).all()
    with pytest.raises(ImageError, match=r"^Several frames: its size is 12 x 14 x 10 x 2"):
        read_image(save_image(tmp_path / "b.nii", np.stack([VALUES] * 2, axis=-1), AFFINE))


def test_read_qform_and_sform_compared(tmp_path):
    path, shift = tmp_path / "a.nii", nib.affines.from_matvec(np.zeros((3, 3)), [3, 4, 0]) - np.diag([0, 0, 0, 1])
    assert np.allclose(read_image(save_with_forms(path, AFFINE, None)).grid.affine, AFFINE)
    assert not read_image(save_with_forms(path, AFFINE + shift / 1000, AFFINE)).warnings
    shifted = read_image(save_with_forms(path, AFFINE + shift, AFFINE))
    assert np.allclose(shifted.grid.affine, AFFINE) and "5.0 mm" in shifted.warnings[0]
    with pytest.raises(ImageError, match="mirror images"):
        read_image(save_with_forms(path, np.diag([-1, 1, 1, 1]) @ AFFINE, AFFINE))
    with pytest.raises(ImageError, match="left and right are unknown"):
        read_image(save_with_forms(path, None, None))


def test_read_analyze_and_mgh_without_orientation_rejected(tmp_path):
    nib.AnalyzeImage(VALUES, AFFINE).to_filename(tmp_path / "a.img")
    content = bytearray(nib.MGHImage(VALUES, AFFINE).to_bytes())
    content[28:30] = b"\0\0"
    (tmp_path / "a.mgh").write_bytes(content)
    for name in ("a.img", "a.mgh"):
        with pytest.raises(ImageError, match="left and right are unknown"):
            read_image(tmp_path / name)


@pytest.mark.parametrize(("present", "missing"), [("a.hdr", "a.img"), ("a.img", "a.hdr")])
def test_read_half_of_pair_rejected(tmp_path, present, missing):
    nib.Nifti1Pair(VALUES, AFFINE).to_filename(tmp_path / present)
    (tmp_path / missing).unlink()
    with pytest.raises(ImageError, match=r"^Half of a pair"):
        read_image(tmp_path / present)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("missing", [3, 2000])
def test_read_truncated_file_rejected(tmp_path, name, missing):
    path = save_image(tmp_path / name, VALUES, AFFINE)
    path.write_bytes(path.read_bytes()[:-missing])
    with pytest.raises(ImageError, match=r"^Truncated file"):
        read_image(path)


def test_read_flipped_bit_rejected(tmp_path):
    path, rng = save_image(tmp_path / "a.nii.gz", VALUES, AFFINE), np.random.default_rng(1)
    original = path.read_bytes()
    for index in rng.integers(10, len(original) - 10, 100):
        path.write_bytes(original[:index] + bytes([original[index] ^ 1 << rng.integers(8)]) + original[index + 1 :])
        with pytest.raises(ImageError):
            read_image(path)


def test_read_gzip_with_several_members_and_padding_same_image(tmp_path):
    content = nib.Nifti1Image(VALUES, AFFINE).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]) + bytes(512))
    assert (read_image(tmp_path / "a.nii.gz").to_array() == VALUES).all()


def test_read_huge_image_rejected_before_allocation(tmp_path):
    header = nib.Nifti1Image(VALUES, AFFINE).header
    header.set_data_shape((1000, 1000, 1000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    tracemalloc.start()
    with pytest.raises(ImageError, match=r"^Too large: its size is 1000 x 1000 x 1000"):
        read_image(tmp_path / "a.nii")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.filterwarnings("error")
def test_read_damaged_header_image_or_error_without_output(tmp_path, capfd, caplog):
    original, rng = (
        np.frombuffer(save_with_forms(tmp_path / "a.nii", AFFINE, AFFINE).read_bytes(), "u1"),
        np.random.default_rng(2),
    )
    accepted_count = 0
    for _ in range(400):
        content = original.copy()
        content[rng.integers(0, 352, 4)] = rng.choice([0, 1, 127, 128, 255], 4)
        (tmp_path / "a.nii").write_bytes(content.tobytes())
        try:
            image = read_image(tmp_path / "a.nii")
        except ImageError as error:
            assert error.exclusion_code in ("unreadable", "invalid_image")
        else:
            assert image.to_array().shape == image.grid.shape and image.grid.voxel_ml > 0
            accepted_count += 1
    assert 200 < accepted_count < 400  # most header bytes are unused or free text
    assert capfd.readouterr() == ("", "") and not caplog.records


@pytest.mark.parametrize("content", [None, b"", b"<html>Please sign in</html>"])
def test_read_unreadable_file_reason_has_no_path(tmp_path, content):
    path = tmp_path / "marker.nii.gz"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ImageError, match=r"^(File not found|Unreadable): ") as error:
        read_image(path)
    assert "marker" not in error.value.reason
