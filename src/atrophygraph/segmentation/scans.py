"""Read T1 scans from image files and DICOM directories, and write their maps."""

import subprocess
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
lazy from dcm2niix import bin_path

from atrophygraph.io.files import atomic_write
from atrophygraph.io.nifti import ImageError, ImageReader, UnreadableImageError
from atrophygraph.segmentation.grids import Image
from atrophygraph.segmentation.template import MAP_GRID

MAX_VOXEL_MM = 3.0
MIN_EXTENT_MM = 110  # no adult brain fits in less
MAP_DESCRIPTION = b"atrophygraph"  # tells extraction that NaN marks voxels that were not compared


def read_scan(path: Path) -> Image:
    """Read a scan, with its axes in the order and direction closest to RAS, or raise ImageError."""
    scan = _read_dicom(path) if path.is_dir() else _read_file(path)
    if scan.voxel_sizes.max() > MAX_VOXEL_MM + 0.01:
        sizes = " x ".join(f"{size:.2g}" for size in scan.voxel_sizes)
        raise ImageError(
            "Too coarse", f"its voxels measure {sizes} mm. Give a 3D T1 with none over {MAX_VOXEL_MM:g} mm."
        )
    if (extent_mm := (scan.voxel_sizes * scan.data.shape).min()) < MIN_EXTENT_MM:
        raise ImageError("Not a whole head", f"it spans only {extent_mm:.0f} mm. Give a scan of the whole brain.")
    if scan.data.min() == scan.data.max():
        raise ImageError("Empty image", "all its voxels have one value. Convert or download it again.")
    return scan


def write_map(path: Path, values: np.ndarray) -> None:
    """Write `values` on `MAP_GRID` as a NIfTI file."""
    image = nib.Nifti1Image(np.asfortranarray(values, dtype=np.float32), MAP_GRID.affine)
    image.set_qform(MAP_GRID.affine, "mni")
    image.set_sform(MAP_GRID.affine, "mni")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = MAP_DESCRIPTION
    with atomic_write(path) as temporary_path:
        nib.save(image, temporary_path)


def _read_file(path: Path) -> Image:
    image = ImageReader().read(path)
    values = image.get_flat_values()
    data = np.where(np.isfinite(values) & (values > 0), values, 0).reshape(image.grid.shape, order="F")
    orientation = nib.orientations.io_orientation(image.grid.affine)
    affine = image.grid.affine @ nib.orientations.inv_ornt_aff(orientation, image.grid.shape)
    return Image(nib.orientations.apply_orientation(data, orientation), affine)


def _read_dicom(directory: Path) -> Image:
    with tempfile.TemporaryDirectory() as output_directory:
        # Ignore the user's saved defaults, write no sidecar, and do not compress.
        options = ["-g", "i", "-b", "n", "-z", "n", "-f", "series%s", "-o", output_directory]
        process = subprocess.run(
            [bin_path, *options, directory.absolute()], capture_output=True, text=True, errors="replace"
        )
        paths = sorted(Path(output_directory).glob("*.nii"))
        if (
            any("_Eq_" in path.name for path in paths)
            or "Interslice distance varies" in process.stdout + process.stderr
        ):
            raise UnreadableImageError(
                "Missing slices", "its slices are unevenly spaced. Copy or download the series again."
            )
        if process.returncode or not paths:
            message = (process.stderr.strip() or process.stdout.strip()).rpartition("\n")[2]
            raise UnreadableImageError(
                "Unreadable DICOM", f"dcm2niix says {message!r}. Give the directory of one whole T1 series."
            )
        if len(paths) > 1:
            raise ImageError(
                "Several series", f"it holds {len(paths)} images. Give the directory of the T1 series alone."
            )
        return _read_file(paths[0])
