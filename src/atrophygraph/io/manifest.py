"""Record which files of a directory were written by atrophygraph, so that no other file is replaced or removed."""

import fcntl
import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.io.files import PARTIAL_PREFIX, read_json, write_json

MANIFEST_NAME = ".atrophygraph-manifest"
FORMAT = 1

type Digests = dict[str, str | None]


class Manifest:
    """The files that one kind of command, the `writer`, has written under `directory`.

    It stores relative names and content digests only, so it reveals nothing that the directory does not.
    A name is reserved with the digest None before its file is written, so that a killed command can be repeated.
    """

    def __init__(self, directory: Path, writer: str) -> None:
        self.directory, self.writer = directory, writer
        self.digests = read_manifest(directory).get(writer, {})

    def owns(self, name: str) -> bool:
        """Return whether the file `name` exists, is recorded and has not been modified since."""
        path = self.directory / name
        if name not in self.digests or path.is_symlink() or not path.is_file():
            return False
        return self.digests[name] is None or self.digests[name] == hash_file(path)

    def validate_writable(self, names: Iterable[str]) -> None:
        """Raise InputError if writing `names` would replace a foreign or modified file."""
        conflicts = sorted(name for name in names if os.path.lexists(self.directory / name) and not self.owns(name))
        if foreign := [name for name in conflicts if name not in self.digests]:
            raise InputError(
                f"{self.directory}: {format_list(foreign)} would be overwritten, but did not come from this command. "
                "Nothing was changed. Choose another output path, or move what is there."
            )
        if conflicts:
            raise InputError(
                f"{self.directory}: {format_list(conflicts)} changed after atrophygraph wrote it, and would be "
                "overwritten. Nothing was changed. Rename or delete the edited copy, or choose another output path."
            )

    def reserve(self, names: Iterable[str]) -> None:
        """Record `names` without digests."""
        self._update(dict.fromkeys(names))

    def record(self, names: Iterable[str]) -> None:
        """Record the current content of `names`."""
        self._update({name: hash_file(path) for name in names if (path := self.directory / name).is_file()})

    def release(self, names: Iterable[str]) -> None:
        """Drop the entries of `names`, and keep their files."""
        self._update({}, names)

    def release_missing(self, names: Iterable[str]) -> None:
        """Drop the entries of `names` whose files do not exist, and the partial files of their interrupted writes."""
        missing = []
        for name in names:
            path = self.directory / name
            if self.digests.get(name, "") is None:
                for partial in path.parent.glob(f"{PARTIAL_PREFIX}[0-9]*-{glob.escape(path.name)}"):
                    partial.unlink(missing_ok=True)
            if not path.exists():
                missing.append(name)
        self.release(missing)

    def remove(self, names: Iterable[str]) -> None:
        """Delete the owned files among `names`, and the subdirectories that become empty. Modified files stay."""
        recorded = [name for name in names if name in self.digests]
        for name in filter(self.owns, recorded):
            (self.directory / name).unlink()
            with suppress(OSError):  # raised at the first directory that is not empty
                for parent in Path(name).parents[:-1]:
                    (self.directory / parent).rmdir()
        self.release(recorded)

    def _update(self, added: Mapping[str, str | None], removed: Iterable[str] = ()) -> None:
        removed = self.digests.keys() & removed
        if not removed and added.items() <= self.digests.items():
            return
        self.directory.mkdir(parents=True, exist_ok=True)
        with _lock_directory(self.directory):
            writers = read_manifest(self.directory)
            merged = {**writers.get(self.writer, {}), **added}
            self.digests = writers[self.writer] = {name: merged[name] for name in sorted(merged.keys() - removed)}
            if any(writers.values()):
                write_json(self.directory / MANIFEST_NAME, {"format": FORMAT, "writers": writers})
            else:
                (self.directory / MANIFEST_NAME).unlink(missing_ok=True)


def read_manifest(directory: Path) -> dict[str, Digests]:
    """Return the recorded digests by writer and file name. A directory without a manifest gives an empty mapping."""
    path = directory / MANIFEST_NAME
    if not path.is_file():
        return {}
    try:
        writers = read_json(path)["writers"]
        return {
            writer: {name: digest for name, digest in digests.items() if _is_inside_directory(name)}
            for writer, digests in writers.items()
        }
    except ValueError, KeyError, TypeError, AttributeError:
        raise InputError(f"{path}: is not a valid manifest. Restore it, or choose another output path.") from None


def validate_outside_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise InputError if an output is an input file or lies in an input directory, symbolic links resolved."""
    sources = {source.resolve(): source for source in inputs}
    for output in outputs:
        resolved = output.resolve()
        if source := next((sources[path] for path in (resolved, *resolved.parents) if path in sources), None):
            relation = "is the input" if resolved in sources else "lies in the input"
            raise InputError(
                f"{output}: {relation} {source}, which is never written to. "
                "Choose another output path, or copy the input elsewhere."
            )


class OutputFiles:
    """The files `names` that a command will write in `directory`. The constructor validates, and writes nothing.

    `list_adoptable` returns the existing files that release 0.1.0, which kept no manifest, wrote there.
    """

    def __init__(
        self,
        directory: Path,
        writer: str,
        names: Iterable[str],
        *,
        inputs: Iterable[Path] = (),
        list_adoptable: Callable[[Path], Iterable[str]] = lambda _: (),
    ) -> None:
        self.names = list(names)
        validate_outside_inputs((directory / name for name in self.names), inputs)
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory}: is a file, but the output needs a directory. Choose another output path.")
        self.manifest = Manifest(directory, writer)
        recorded = {name for digests in read_manifest(directory).values() for name in digests}
        self.adopted = set(list_adoptable(directory)) - recorded
        self.manifest.validate_writable(set(self.names) - self.adopted)

    @contextmanager
    def record_writes(self) -> Iterator[Manifest]:
        """Reserve the names for the duration of the block, then record the files that exist."""
        self.manifest.record(self.adopted)
        self.manifest.reserve(self.names)
        try:
            yield self.manifest
        finally:
            self.manifest.release_missing(self.names)
            self.manifest.record(self.names)


def _is_inside_directory(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def hash_file(path: Path) -> str:
    """Return the digest that a manifest stores for `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Serialize the updates of commands that share an output directory, where the file system has locks."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
