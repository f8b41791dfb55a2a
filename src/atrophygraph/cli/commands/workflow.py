"""`run`, which starts the bundled workflow, and `step`, which its rules call."""

import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args, get_origin
lazy import inspect

lazy from snakemake.cli import get_profile_dir

from atrophygraph.cli.commands import load_config_with_flags
from atrophygraph.core.errors import InputError, format_suggestion
lazy from atrophygraph.core.config import load_config
lazy from atrophygraph.core.provenance import compute_digest, get_bundled_path
lazy from atrophygraph.core.settings import Config
lazy from atrophygraph.io.files import write_json
lazy from atrophygraph.io.manifest import validate_outside_inputs
lazy from atrophygraph.io.output_guards import validate_outside_results
lazy from atrophygraph.orchestration import paths, tasks
lazy from atrophygraph.orchestration.locking import acquire_job_lock
lazy from atrophygraph.orchestration.output_manifest import journal_writes

REPLACED_FLAGS = {
    **dict.fromkeys(("--configfile", "--configfiles", "-C"), "--config"),
    **dict.fromkeys(("--directory", "-d"), "--out"),
}


def run_workflow(study_file: Path | None, output_directory: Path, cores: str, forwarded_arguments: list[str]) -> None:
    """Save the resolved settings in `output_directory`, and replace this process with Snakemake."""
    for flag in (argument.partition("=")[0] for argument in forwarded_arguments):
        if replacement := REPLACED_FLAGS.get(flag):
            raise InputError(
                f"{flag} would replace what `atrophygraph run` gives Snakemake. Use {replacement} instead."
            )
    config, output_directory = load_config_with_flags(study_file), output_directory.resolve()
    validate_outside_inputs([output_directory], paths.list_input_paths(config))
    validate_outside_results(output_directory)
    settings = config.model_dump(mode="json")
    config_file = output_directory / paths.STATE / f"config-{compute_digest(settings)}.json"
    write_json(config_file, settings)
    arguments = [
        *("--snakefile", get_bundled_path("Snakefile"), "--directory", output_directory),
        *("--configfile", config_file, "--cores", cores),
        *resolve_slurm_profile(forwarded_arguments),
    ]
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *map(str, arguments)])


def resolve_slurm_profile(arguments: list[str]) -> list[str]:
    """Point `--profile slurm` at the bundled profile, unless Snakemake finds one of that name."""
    resolved = list(arguments)
    for index, argument in enumerate(arguments):
        is_slurm = argument == "--profile=slurm" or arguments[index - 1 : index + 1] == ["--profile", "slurm"]
        if is_slurm and get_profile_dir("slurm") is None:
            resolved[index] = argument.removesuffix("slurm") + str(get_bundled_path("profiles/slurm"))
    return resolved


def run_step(task_name: str, forwarded_arguments: list[str]) -> None:
    """Run a function of `orchestration.tasks`. Each of its parameters is an option, parsed by its annotation."""
    if task_name not in tasks.__all__:
        raise InputError(f"there is no task {task_name!r}. {format_suggestion(task_name, tasks.__all__)}")
    task, parser = getattr(tasks, task_name), ArgumentParser(prog=f"atrophygraph step {task_name}")
    converters: dict[Any, Callable[[str], Any]] = {
        Config: lambda text: load_config(**json.loads(text)),
        dict[str, Any]: json.loads,
    }
    for name, parameter in inspect.signature(task).parameters.items():
        option, annotation = f"--{name.replace('_', '-')}", parameter.annotation
        if get_origin(annotation) is list:
            parser.add_argument(option, type=get_args(annotation)[0], nargs="*", action="extend", required=True)
        else:
            parser.add_argument(option, type=converters.get(annotation, annotation), required=True)
    arguments = parser.parse_args(forwarded_arguments)
    acquire_job_lock()
    with journal_writes():
        task(**vars(arguments))
