"""Keep results/ and private/ those of one run, and change no file in them that the workflow did not write.

Paths are strings relative to the output directory, which is the working directory. A study file is a result or a
subject-level table: the study files are backed up before a run, restored if it fails, and archived if it replaces them.
The journal has an empty file for each digest that a study file may have during a run. After a kill, it distinguishes
the workflow's files from those that the user has since put at a reserved name.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from atrophygraph.core.errors import InputError
from atrophygraph.io import legacy_outputs
from atrophygraph.io.files import PARTIAL_PREFIX, atomic_write, write_listeners, write_text
from atrophygraph.io.manifest import MANIFEST_NAME, Manifest, OutputFiles, hash_file, validate_outside_inputs
from atrophygraph.io.output_guards import RESULTS_WRITER
from atrophygraph.orchestration import paths

_WRITERS = {paths.RESULTS: RESULTS_WRITER, paths.PRIVATE: "run private"}
_BACKUP, _BACKUP_WRITER = Path(paths.EARLIER, "last"), "run backup"
_PARTIAL_BACKUP = _BACKUP.with_name(f"{PARTIAL_PREFIX}atrophygraph-backup")
_UNHASHED_PREFIXES = (f"{paths.WORK}/", f"{paths.LOGS}/", f"{paths.DEMO_DIRECTORY}/")


class RunOutputs:
    """The manifests of results/ and private/."""

    def __init__(self) -> None:
        self.manifests = {root: Manifest(Path(root), writer) for root, writer in _WRITERS.items()}
        self.is_resuming = _BACKUP.exists()

    def list_files(self) -> set[str]:
        return {f"{root}/{name}" for root, manifest in self.manifests.items() for name in manifest.digests}

    def list_study_files(self) -> set[str]:
        return set(filter(_is_study_file, self.list_files()))

    def begin(
        self, outputs: Collection[str], inputs: Collection[Path], rebuilt_directories: Collection[str] = ()
    ) -> None:
        """Validate and reserve `outputs`, back up the study files, and remove our files in `rebuilt_directories`."""
        self._release_foreign_files()
        outputs = [*outputs, *([] if _has_gitignore() else [paths.GITIGNORE])]
        guards = [
            OutputFiles(manifest.directory, manifest.writer, names, list_adoptable=self._list_legacy_files)
            for manifest, names in self._group_by_manifest(outputs)
        ]
        adopted = [f"{guard.manifest.directory}/{name}" for guard in guards for name in guard.adopted]
        prefixes = tuple(f"{directory}/" for directory in rebuilt_directories)
        obsolete = [file for file in (*self.list_files(), *adopted) if file.startswith(prefixes)]
        replaceable = [*outputs, *obsolete, *self.list_study_files(), *filter(_is_study_file, adopted)]
        validate_outside_inputs(map(Path, replaceable), inputs)
        if self.is_resuming and not (_BACKUP / MANIFEST_NAME).exists():
            if not adopted:
                raise InputError(
                    f"{_BACKUP.absolute()}: did not come from this workflow, which needs that name. Move it."
                )
            _archive_backup()  # that of a killed run of 0.1.0
            self.is_resuming = False

        for manifest, names in self._group_by_manifest(adopted):
            manifest.reserve(names)
        self.record_outputs()
        self.remove(obsolete)
        if not _has_gitignore():
            self.manifests[paths.PRIVATE].reserve([".gitignore"])
            write_text(Path(paths.GITIGNORE), "*\n")
        if not self.is_resuming:
            self._create_backup()
        self._reset_journal()
        for manifest, names in self._group_by_manifest(outputs):
            manifest.reserve(names)

    def recover_from_kill(self) -> None:
        """Resolve the reservations of a killed run, and make sure that the next complete run calls `commit`."""
        if self._list_reserved_study_files():
            self._release_foreign_files()
            self.record_outputs()
        if (_BACKUP / MANIFEST_NAME).exists():
            self.remove([paths.REPORT])  # Snakemake calls no handler when every output is up to date

    def record_outputs(self) -> None:
        """Replace the reservations by digests, or release them where no file was written."""
        for root, manifest in self.manifests.items():
            manifest.release_missing(list(manifest.digests))
            reserved = [name for name, digest in manifest.digests.items() if digest is None]
            manifest.record(name for name in reserved if not f"{root}/{name}".startswith(_UNHASHED_PREFIXES))

    def remove(self, files: Iterable[str]) -> None:
        for manifest, names in self._group_by_manifest(files):
            manifest.remove(names)

    def commit(self, study_digest: str, current_files: Iterable[str], *, is_complete: bool) -> Path | None:
        """Remove the study files of other runs, and return the archive of the earlier ones, if one was made.

        Parameters
        ----------
        study_digest : str
            Identifies the cohort and the settings that determine its graphs.
        current_files : iterable of str
            The outputs of this run's jobs, those that were up to date included.
        is_complete : bool
            The run was for all results. One for a few files keeps the others, unless the study has changed.
        """
        self.record_outputs()
        study_files, digest_file = self.list_study_files(), Path(paths.STUDY_DIGEST)
        current = study_files.intersection(current_files)
        has_changed = bool(current) and not (digest_file.exists() and digest_file.read_text() == study_digest)
        if is_complete or has_changed:
            self.remove(study_files - current)
        # Derived from the backup, so that the result is the same after a kill between two of these steps.
        has_dropped_files = is_complete and not _list_backup_copies().keys() <= current
        archive = _archive_backup() if _BACKUP.exists() and (has_changed or has_dropped_files) else None
        if _BACKUP.exists() and (is_complete or not self.is_resuming):  # else a killed run is still unfinished
            _delete_backup()
        if current:
            write_text(digest_file, study_digest)
        return archive

    def restore(self) -> bool:
        """Return the study files to their state before the run, and report whether there were any."""
        self.record_outputs()
        if not _BACKUP.exists():
            return False
        copies = _list_backup_copies()
        if _get_mtimes({file: Path(file) for file in self.list_study_files()}) != _get_mtimes(copies):
            write_text(Path(paths.RESTORE_TOKEN), uuid4().hex)
            self.remove(self.list_study_files())
            vacant = [file for file in copies if not Path(file).exists()]
            for manifest, names in self._group_by_manifest(vacant):
                manifest.reserve(names)
            for file in vacant:
                _copy_file(copies[file], Path(file))
            self.record_outputs()
        _delete_backup()
        return True

    def _list_reserved_study_files(self) -> list[str]:
        return [
            f"{manifest.directory}/{name}"
            for manifest, names in self._group_by_manifest(self.list_study_files())
            for name in names
            if manifest.digests[name] is None
        ]

    def _reset_journal(self) -> None:
        """Start the journal with the digests of the existing study files and of the backup."""
        shutil.rmtree(paths.JOURNAL, ignore_errors=True)
        Path(paths.JOURNAL).mkdir(parents=True, exist_ok=True)
        digests = set(Manifest(_BACKUP, _BACKUP_WRITER).digests.values())
        for manifest, names in self._group_by_manifest(self.list_study_files()):
            digests.update(manifest.digests[name] for name in names)
        for digest in filter(None, digests):
            Path(paths.JOURNAL, digest).touch()

    def _release_foreign_files(self) -> None:
        """Release the reserved names whose content is not in the journal. An empty file is a power cut's remnant."""
        if not Path(paths.JOURNAL).is_dir():
            return
        reserved = (path for path in map(Path, self._list_reserved_study_files()) if path.is_file())
        foreign = [
            str(path) for path in reserved if path.stat().st_size and not Path(paths.JOURNAL, hash_file(path)).exists()
        ]
        for manifest, names in self._group_by_manifest(foreign):
            manifest.release(names)

    def _create_backup(self) -> None:
        files = [
            f"{manifest.directory}/{name}"
            for manifest, names in self._group_by_manifest(self.list_study_files())
            for name in filter(manifest.owns, names)
        ]
        if not any(file.startswith(paths.RESULTS) or Path(file).name == Path(paths.PAIRS).name for file in files):
            return  # the tables of a run that failed early: the user needs those of the latest attempt
        shutil.rmtree(_PARTIAL_BACKUP, ignore_errors=True)
        names = [file.removeprefix(f"{paths.RESULTS}/") for file in files]
        for file, name in zip(files, names, strict=True):
            _copy_file(Path(file), _PARTIAL_BACKUP / name)
        Manifest(_PARTIAL_BACKUP, _BACKUP_WRITER).record(names)
        _PARTIAL_BACKUP.rename(_BACKUP)

    def _group_by_manifest(self, files: Iterable[str]) -> Iterator[tuple[Manifest, list[str]]]:
        parts = [file.partition("/") for file in files]
        for root, manifest in self.manifests.items():
            yield manifest, [name for top_level, _, name in parts if top_level == root]

    def _list_legacy_files(self, directory: Path) -> list[str]:
        if self.manifests[directory.name].digests:
            return []
        if directory.name == paths.PRIVATE:
            return legacy_outputs.list_private_files(directory)
        return legacy_outputs.list_results_files(directory, Path(paths.PRIVATE))


def read_restore_token() -> str:
    """Return text that changes with each restoration, without which Snakemake takes restored files as up to date."""
    path = Path(paths.RESTORE_TOKEN)
    return path.read_text() if path.exists() else ""


@contextmanager
def journal_writes() -> Iterator[None]:
    """Add the digest of each study file that the block writes to the journal, before the file gets its name."""
    write_listeners.append(_journal_write)
    try:
        yield
    finally:
        write_listeners.remove(_journal_write)


def _journal_write(partial: Path, path: Path) -> None:
    for parent in path.parents:  # a module's output directory is not the working directory
        if parent.name in _WRITERS and (journal := parent.parent / paths.JOURNAL).is_dir():
            if _is_study_file(str(path.relative_to(parent.parent))):
                (journal / hash_file(partial)).touch()
            return


def _list_backup_copies() -> dict[str, Path]:
    """Return the backup's files by their original paths."""
    copies = {_get_original_path(name): _BACKUP / name for name in Manifest(_BACKUP, _BACKUP_WRITER).digests}
    return {file: copy for file, copy in copies.items() if copy.is_file()}


def _is_study_file(file: str) -> bool:
    return file != paths.GITIGNORE and file.split("/")[1] not in paths.RESERVED_ATLAS_NAMES


def _has_gitignore() -> bool:
    return Path(paths.GITIGNORE).is_file() and Path(paths.GITIGNORE).read_bytes() == b"*\n"


def _get_original_path(backup_name: str) -> str:
    return backup_name if backup_name.startswith(f"{paths.PRIVATE}/") else f"{paths.RESULTS}/{backup_name}"


def _get_mtimes(files: dict[str, Path]) -> dict[str, int]:
    return {name: path.stat().st_mtime_ns for name, path in files.items()}


def _copy_file(source: Path, target: Path) -> None:
    with atomic_write(target) as partial:
        shutil.copy2(source, partial)


def _archive_backup() -> Path:
    numbers = (int(path.name) for path in _BACKUP.parent.iterdir() if path.name.isdecimal())
    return _BACKUP.rename(_BACKUP.with_name(str(max(numbers, default=0) + 1)))


def _delete_backup() -> None:
    """Delete the backup, or archive it if the user has added or edited a file in it."""
    manifest = Manifest(_BACKUP, _BACKUP_WRITER)
    names = {str(path.relative_to(_BACKUP)) for path in _BACKUP.rglob("*") if not path.is_dir()} - {MANIFEST_NAME}
    if all(map(manifest.owns, names)):
        shutil.rmtree(_PARTIAL_BACKUP, ignore_errors=True)
        shutil.rmtree(_BACKUP.rename(_PARTIAL_BACKUP))
    else:
        _archive_backup()
