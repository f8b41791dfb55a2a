"""Validate the outputs of the commands that write shareable or subject-level files, and keep the two apart."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from atrophygraph.core.errors import InputError
from atrophygraph.io import legacy_outputs
from atrophygraph.io.manifest import OutputFiles, read_manifest

GRAPH_WRITER, PAIRING_WRITER, RESULTS_WRITER = "graph", "pairing", "run results"


def guard_graph_files(
    directory: Path, names: Iterable[str], inputs: Iterable[Path] = (), writer: str = GRAPH_WRITER
) -> OutputFiles:
    """Validate the shareable files of one result."""
    private_names = [*read_manifest(directory).get(PAIRING_WRITER, ()), *legacy_outputs.list_pairing_files(directory)]
    if name := next((name for name in private_names if (directory / name).exists()), None):
        raise InputError(
            f"{directory}: holds {name}, which lists subject IDs, so it cannot take shareable results. "
            "Choose another output directory."
        )
    adoptable = legacy_outputs.list_graph_files(directory) if writer == GRAPH_WRITER else []
    return OutputFiles(directory, writer, names, inputs=inputs, list_adoptable=lambda _: adoptable)


def guard_pairing_files(directory: Path, names: Iterable[str], inputs: Sequence[Path], shareable: Path) -> OutputFiles:
    """Validate the subject-level tables of `discover --private`. `shareable` is the same command's `--out`."""
    resolved = directory.resolve()
    # A graph saved in the working directory or above does not make everything below it shareable.
    candidates = [resolved, *(parent for parent in resolved.parents if not Path.cwd().is_relative_to(parent))]
    if resolved.is_relative_to(shareable.resolve()) or any(map(_holds_shareable_results, candidates)):
        raise InputError(
            f"--private {directory}: is or lies in a directory of shareable results, which must hold no subject ID. "
            "Choose a directory outside it."
        )
    adoptable = legacy_outputs.list_pairing_files
    return OutputFiles(directory, PAIRING_WRITER, names, inputs=inputs, list_adoptable=adoptable)


def validate_outside_results(directory: Path) -> None:
    """Raise InputError if a run in `directory` would put its private/ within the results/ of another run."""
    resolved = directory.resolve()
    for candidate in (resolved, *resolved.parents):
        if read_manifest(candidate).get(RESULTS_WRITER):
            raise InputError(
                f"{directory}: is or lies in {candidate}, the shareable results of a run, which must hold no "
                "subject ID. Choose an output directory outside it."
            )


def _holds_shareable_results(directory: Path) -> bool:
    writers = read_manifest(directory)
    return bool(writers.get(GRAPH_WRITER) or writers.get(RESULTS_WRITER) or legacy_outputs.list_graph_files(directory))
