"""List the files below a directory, once each, without opening any image."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from atrophygraph.core.errors import InputError

MAX_DIRECTORIES = 500_000
IMAGE_SUFFIX = re.compile(r"\.(?:nii|hdr|img|mgh)(?:\.gz)?$|\.mgz$", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")
_SUFFIXLESS_NAME = re.compile(r"[^.]+|.*\.\d+")  # scanners also name slices IM0001, or by their UID
_MIN_SUFFIXLESS_SLICES = 3
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_IGNORED_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "fsaverage"}


@dataclass
class Listing:
    """Paths relative to `root`, with forward slashes, sorted."""

    root: Path
    images: list[str] = field(default_factory=list)
    dicom: dict[str, str] = field(default_factory=dict)  # each directory, with the name of its first slice
    sidecars: list[str] = field(default_factory=list)  # JSON and XML
    tables: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)
    broken_links: set[str] = field(default_factory=set)
    has_regional_tables: bool = False  # CAT12's


def get_stem(path: str) -> str:
    """Return the file name in `path`, without its image suffix."""
    return IMAGE_SUFFIX.sub("", path.rpartition("/")[2])


def list_directory(root: Path) -> Listing:
    """List `root` recursively. Hidden files are skipped; each link is followed once, and never to a parent."""
    listing = Listing(root)
    seen = {str(parent) for parent in root.resolve().parents}
    queue = deque([("", str(root.resolve()))])
    while queue:
        directory, real = queue.pop()
        if real in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(real) as entries:
                children = _record_entries(listing, directory, list(entries))
        except OSError as error:
            raise InputError(
                f"{root / directory}: cannot be listed ({error.strerror}). Make it readable, or move it away."
            ) from None
        for name, is_link in sorted(children):
            if is_link:  # queued last, so that a linked directory is listed under its real name
                queue.appendleft((f"{directory}{name}/", os.path.realpath(f"{real}/{name}")))
            else:
                queue.append((f"{directory}{name}/", f"{real}/{name}"))
        if len(seen) > MAX_DIRECTORIES:
            raise InputError(
                f"{root}: holds more than {MAX_DIRECTORIES:,} directories. Set input.path to the scans' directory."
            )
    for paths in (listing.images, listing.sidecars, listing.tables, listing.archives):
        paths.sort()
    return listing


def _record_entries(listing: Listing, directory: str, entries: list[os.DirEntry[str]]) -> list[tuple[str, bool]]:
    """Record the files in `entries`, and return the subdirectories with whether each is a link."""
    directories, candidates, has_run = {}, [], False
    slices: list[str] = []
    for entry in entries:
        name = entry.name
        if name.startswith((".", "~$")) or name in _IGNORED_NAMES:
            has_run |= name == ".snakemake"
        elif name.lower().endswith(_DICOM_SUFFIXES) and (slices or not _is_directory(entry)):
            slices.append(name)
        elif _is_directory(entry):
            directories[name] = entry.is_symlink()
        elif _SUFFIXLESS_NAME.fullmatch(name) and name != "DICOMDIR" and os.path.isfile(entry):  # noqa: PTH113
            candidates.append(name)
        else:
            _record_file(listing, directory + name, entry)
    if slices or (len(candidates) >= _MIN_SUFFIXLESS_SLICES and _is_dicom(listing.root / directory / min(candidates))):
        listing.dicom[directory.removesuffix("/")] = min(slices or candidates)
    if has_run or ("private" in directories and "results" in directories):  # the output of an earlier run
        return [item for item in directories.items() if item[0] not in ("private", "results")]
    return list(directories.items())


def _record_file(listing: Listing, path: str, entry: os.DirEntry[str]) -> None:
    name = entry.name.lower()
    if IMAGE_SUFFIX.search(name[-7:]):
        listing.images.append(path)
        if entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110 (also false for a loop)
            listing.broken_links.add(path)
    elif name.endswith(_TABLE_SUFFIXES):
        listing.tables.append(path)
    elif name.endswith(ARCHIVE_SUFFIXES):
        listing.archives.append(path)
    elif name.startswith("catroi_"):
        listing.has_regional_tables = True
    elif name.endswith((".json", ".xml")):
        listing.sidecars.append(path)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that points at itself
        return False


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
