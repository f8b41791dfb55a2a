"""Read one 3D image, with its checksum and orientation verified."""

import logging
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import deflate
import nibabel as nib
import numpy as np
from isal import igzip

from atrophygraph.core.errors import InputError
from atrophygraph.core.exclusion_codes import ExclusionCode

MAX_VOXELS = 100_000_000  # a whole head at 0.5 mm has 57 million
MAX_AXIS_LENGTH = 2048
VOXEL_MM_RANGE = (0.1, 16.0)
MAX_PADDING_BYTES = 1 << 24  # bytes of header extensions before the voxels, or of tags after them
CHUNK_BYTES = 1 << 18  # bytes inflated at a time, few enough to stay in the cache
FORM_TOLERANCE_MM = 0.1  # a qform and an sform that agree this well are the same


class ImageError(InputError):
    """An image that cannot be used. `reason` reads "Short cause: details" and holds no path."""

    def __init__(self, cause: str, details: str, exclusion_code: ExclusionCode = ExclusionCode.INVALID_IMAGE) -> None:
        self.exclusion_code = exclusion_code
        self.reason = f"{cause}: {details}"
        super().__init__(self.reason)


class UnreadableImageError(ImageError):
    """An image file that is absent, incomplete or damaged."""

    def __init__(self, cause: str, details: str) -> None:
        super().__init__(cause, details, ExclusionCode.UNREADABLE)


@dataclass(frozen=True)
class Grid:
    """The size of an image, and the affine from its voxel indices to mm."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000


@dataclass(frozen=True)
class Image:
    """An image's values are `stored * slope + intercept`. `stored` is flat, with the first axis running fastest."""

    grid: Grid
    stored: np.ndarray
    slope: float
    intercept: float
    warnings: tuple[str, ...]
    description: bytes = b""  # NIfTI's `descrip`

    def get_flat_values(self) -> np.ndarray:
        """Return the scaled values as flat float32: `stored` itself, where it is that already."""
        with np.errstate(all="ignore"):
            if (self.slope, self.intercept) == (1, 0):
                return self.stored.astype(np.float32, copy=False)
            values = np.multiply(self.stored, self.slope, dtype=np.float32)
            return np.add(values, self.intercept, out=values)

    def to_array(self) -> np.ndarray:
        """Return a copy of the scaled values as a 3D float32 array."""
        return self.get_flat_values().reshape(self.grid.shape, order="F").copy(order="F")


class ImageReader:
    """Reads NIfTI, MGH and oriented Analyze images. They may share a buffer: each is valid until the next is read."""

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)

    def read(self, path: Path) -> Image:
        """Read an image, or raise ImageError. Limits are checked first, and a gzip checksum is always tested."""
        try:
            header = _read_header(path)
            proxy = header.proxy
            shape = _validate_shape(tuple(int(length) for length in proxy.shape), proxy.dtype, proxy.offset)
            affine, header_warnings = _validate_orientation(header)
            stored = self._read_voxels(header.voxel_file, proxy, math.prod(shape))
        except ImageError:
            raise
        except Exception as error:  # a damaged header can fail anywhere inside nibabel
            raise _explain_read_error(path, error) from None
        description = header.fields["descrip"].item() if isinstance(header.fields, nib.Nifti1Header) else b""
        return Image(Grid(shape, affine), stored, float(proxy.slope), float(proxy.inter), header_warnings, description)

    def _read_voxels(self, path: Path, proxy: Any, voxel_count: int) -> np.ndarray:
        byte_count = voxel_count * proxy.dtype.itemsize
        if content := _inflate_single_member(path, proxy.offset + byte_count):
            stored = np.frombuffer(content, proxy.dtype, voxel_count, proxy.offset)
        else:
            stored = self._stream_bytes(path, proxy.offset, byte_count).view(proxy.dtype)
        return stored if stored.dtype.isnative else stored.byteswap(inplace=True).view(stored.dtype.newbyteorder())

    def _stream_bytes(self, path: Path, offset: int, byte_count: int) -> np.ndarray:
        if len(self._buffer) < byte_count:
            self._buffer = np.empty(byte_count, np.uint8)
        with _open_stream(path) as stream:
            stream.read(offset)
            for start in range(0, byte_count, CHUNK_BYTES):
                chunk = self._buffer[start : min(start + CHUNK_BYTES, byte_count)]
                if cast(Any, stream).readinto(chunk.data) < len(chunk):
                    raise EOFError
            if len(stream.read(4096)) == 4096 and len(stream.read(MAX_PADDING_BYTES)) == MAX_PADDING_BYTES:
                raise UnreadableImageError("Unreadable", "it holds far more data than its header says. Save it again.")
        return self._buffer[:byte_count]


def _inflate_single_member(path: Path, byte_count: int) -> bytearray | None:
    """Inflate an intact gzip file of exactly `byte_count` bytes, a third faster than a stream. Else return None."""
    if path.suffix.lower() != ".gz" or path.stat().st_size > byte_count + MAX_PADDING_BYTES:
        return None
    try:
        content = deflate.gzip_decompress(path.read_bytes(), byte_count)
    except deflate.DeflateError, ValueError:
        return None
    return content if len(content) == byte_count else None


def _open_stream(path: Path) -> BinaryIO:
    if path.suffix.lower() in (".gz", ".mgz"):
        return cast(BinaryIO, igzip.open(path))
    return cast(BinaryIO, nib.openers.ImageOpener(str(path)).fobj)


class _Header(NamedTuple):
    """What nibabel makes of an image before its voxels. `is_oriented` says whether the affine is more than a guess."""

    fields: Any
    proxy: Any
    affine: np.ndarray
    is_oriented: bool
    voxel_file: Path


def _read_header(path: Path) -> _Header:
    """Load the header alone, without nibabel's messages about the fields that it fixes."""
    if path.exists() and not path.is_file():
        raise UnreadableImageError("Unreadable", "it is not a file. Give a .nii, .nii.gz, .hdr or .mgz image.")
    counterparts = {".hdr": ".img", ".img": ".hdr"}
    if path.suffix in counterparts and path.exists() and not path.with_suffix(counterparts[path.suffix]).exists():
        raise UnreadableImageError(
            "Half of a pair", f"its {counterparts[path.suffix]} file is missing. Keep both in one directory."
        )
    logger = logging.getLogger("nibabel.global")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read_nifti1_header(path) or _read_any_header(path)
    finally:
        logger.disabled = was_disabled


def _read_nifti1_header(path: Path) -> _Header | None:
    """Read the usual kind of image without `nib.load`, which would add a tenth to the time of a map."""
    if not path.name.endswith((".nii", ".nii.gz")):
        return None
    with _open_stream(path) as stream:
        block = stream.read(nib.Nifti1Header.sizeof_hdr)
    if not block.endswith(b"n+1\0"):
        return None
    fields = nib.Nifti1Header(block)
    return _Header(fields, nib.arrayproxy.ArrayProxy(path, fields), fields.get_best_affine(), _has_form(fields), path)


def _has_form(fields: Any) -> bool:
    return bool(fields["qform_code"] > 0 or fields["sform_code"] > 0)


def _read_any_header(path: Path) -> _Header:
    image: Any = nib.load(path)
    if isinstance(image, nib.Nifti1Pair):
        is_oriented = _has_form(image.header)
    elif isinstance(image, nib.MGHImage):
        with _open_stream(path) as stream:  # nibabel sets the header's own flag as it loads
            is_oriented = any(stream.read(30)[28:])
    elif isinstance(image, nib.AnalyzeImage):
        is_oriented = "mat" in image.file_map and Path(str(image.file_map["mat"].filename)).is_file()
    else:
        raise UnreadableImageError(
            "Unreadable", f"it is a {type(image).__name__}, not a NIfTI or MGH volume. Convert it."
        )
    voxel_file = Path(str(image.file_map["image"].filename))
    return _Header(image.header, image.dataobj, np.asarray(image.affine, float), is_oriented, voxel_file)


def _explain_read_error(path: Path, error: Exception) -> ImageError:
    if isinstance(error, FileNotFoundError) and not path.exists():
        return UnreadableImageError("File not found", "nothing is at this path. Check the path and any link.")
    if isinstance(error, OSError) and error.strerror:
        return UnreadableImageError("Unreadable", f"{error.strerror}. Check the file and its permissions.")
    if isinstance(error, EOFError):
        return UnreadableImageError("Truncated file", "it ends before its last voxel. Copy or download it again.")
    if isinstance(error, nib.filebasedimages.ImageFileError) or str(error).startswith("Not a gzipped"):
        return UnreadableImageError(
            "Unreadable", "it is empty, damaged, or not the kind of image that its name says. Replace it."
        )
    details = str(error).replace(str(path), "it").partition("\n")[0]
    return UnreadableImageError("Damaged file", f"{details}. Copy or download it again.")


def _validate_shape(shape: tuple[int, ...], dtype: np.dtype, offset: int) -> tuple[int, ...]:
    size = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise ImageError("Not a volume", f"its size is {size}. Give a 3D image.")
    if math.prod(shape[3:]) != 1:
        raise ImageError("Several frames", f"its size is {size}. Save each frame as a 3D image of its own.")
    if math.prod(shape) > MAX_VOXELS or max(shape) > MAX_AXIS_LENGTH:
        raise ImageError(
            "Too large",
            f"its size is {size}; the limits are {MAX_VOXELS:,} voxels and {MAX_AXIS_LENGTH:,} an axis. "
            "Resample it to 1 mm.",
        )
    if dtype.kind not in "uif" or dtype.itemsize > 8:
        raise ImageError("Not a volume", f"its voxels are of type {dtype}. Give an image of real numbers.")
    if not 0 <= offset <= MAX_PADDING_BYTES:
        raise UnreadableImageError(
            "Damaged file", f"its header puts the voxels at byte {offset:,}. Copy or download it again."
        )
    return shape[:3]


def _validate_orientation(header: _Header) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the affine and any warnings about it, or reject an image that does not tell left from right."""
    fields, affine = header.fields, header.affine
    if not header.is_oriented:
        raise ImageError(
            "No orientation",
            "its header has no qform or sform, so left and right are unknown. Save it as NIfTI with its orientation.",
        )
    voxel_sizes = np.linalg.svd(affine[:3, :3], compute_uv=False) if np.isfinite(affine).all() else np.zeros(3)
    if (
        not VOXEL_MM_RANGE[0] <= voxel_sizes.min() <= voxel_sizes.max() <= VOXEL_MM_RANGE[1]
        or np.abs(affine[:3, 3]).max() > 1e5
    ):
        raise ImageError(
            "Bad voxel size",
            f"its voxels measure {voxel_sizes.min():.3g} to {voxel_sizes.max():.3g} mm, or lie far from the origin; "
            f"the limits are {VOXEL_MM_RANGE[0]:g} to {VOXEL_MM_RANGE[1]:g} mm. Correct its header.",
        )
    has_both = isinstance(fields, nib.Nifti1Header) and fields["qform_code"] > 0 and fields["sform_code"] > 0
    return affine, _compare_forms(fields, affine) if has_both else ()


def _compare_forms(header: Any, sform: np.ndarray) -> tuple[str, ...]:
    try:
        qform = header.get_qform()
    except ValueError, nib.spatialimages.HeaderDataError:
        return ("Invalid qform: the sform was used.",)
    if np.linalg.det(qform) * np.linalg.det(sform) < 0:
        raise ImageError(
            "Left and right in doubt",
            "its qform and sform are mirror images. Find out which is right, and copy it over the other.",
        )
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * header.get_data_shape()[:3]
    distance = np.linalg.norm(nib.affines.apply_affine(qform - sform, corners), axis=1).max()
    if distance <= FORM_TOLERANCE_MM:
        return ()
    return (f"Shifted qform: it lies up to {distance:.1f} mm from the sform, which was used.",)
