"""Where bundled files are, and the digests that tell the workflow what has changed."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from stat import S_ISDIR

PACKAGE = Path(__file__).resolve().parents[1]
LIBRARIES = ("atrophygraph", "causal-learn", "matplotlib", "networkx", "nibabel", "nilearn", "numpy", "pandas", "scipy")
T1_LIBRARIES = ("dcm2niix", "deepbet", "torch")


def get_bundled_path(name: str) -> Path:
    """Return a file or directory that ships with the package, in a wheel or in a checkout."""
    root = PACKAGE / "bundled"
    return (root if root.is_dir() else PACKAGE.parents[1]) / name


def compute_digest(*values: object) -> str:
    """Return a short hash of the values' JSON, the same in every process."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def get_file_signature(path: str, *, strict: bool = True) -> str:
    """Describe an image or a directory without reading it, so that a replacement shows even when it is older.

    A strict signature includes the ctime, and so detects a replacement of equal size and mtime.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would double the time for a large cohort)
        if S_ISDIR(status.st_mode):
            return compute_digest(
                sorted(get_file_signature(entry.path, strict=strict) for entry in os.scandir(path) if entry.is_file())
            )
    except OSError:
        return "absent"
    data_signature = get_file_signature(f"{path[:-4]}.img", strict=strict) if path.endswith(".hdr") else ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns if strict else status.st_mode} {data_signature}"


@cache
def get_library_versions(libraries: tuple[str, ...] = LIBRARIES) -> dict[str, str]:
    """Return the version of each library that is installed."""
    versions = {}
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
