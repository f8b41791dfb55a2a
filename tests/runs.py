"""Run the real workflow, as a user's shell would. A test's directory holds study.yaml and the output `out`."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import yaml

from atrophygraph.core.provenance import PACKAGE, get_bundled_path

MINIMAL_SETTINGS = {
    "discovery": {"methods": ["proxy"]},
    "evidence": {"resamples": 0, "swaps": 0, "plantings": 0},
    "figures": {"formats": ["svg"]},
}


def build_run_command(directory, study, *flags, cores=2):
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    arguments = ["run", "--config", directory / "study.yaml", "--out", directory / "out", "--cores", cores, *flags]
    return [sys.executable, "-m", "atrophygraph", *map(str, arguments)]


def run_command(arguments, succeeds=True, **options):
    """Return the merged standard output and error."""
    process = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert (process.returncode == 0) == succeeds, process.stdout[-6000:]
    assert "Traceback" not in process.stdout, process.stdout[-6000:]
    return process.stdout


def run_workflow(directory, study, *flags, cores=2, **options):
    return run_command(build_run_command(directory, study, *flags, cores=cores), **options)


def run_snakemake(*arguments, snakefile=None, **options):
    command = [sys.executable, "-m", "snakemake", "-c2", "-s", snakefile or get_bundled_path("Snakefile"), *arguments]
    return run_command(command, **options)


def count_jobs(output):
    """Count by rule the jobs that a run, or a dry run, started."""
    return Counter(name for name in re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE) if name != "all")


def read_tables(directory, patterns=("results/**/*.tsv", "private/*/*.tsv")):
    """Return the content of the results' tables and of the subject-level ones."""
    files = [file for pattern in patterns for file in (directory / "out").glob(pattern)]
    assert files
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


def find_leaks(directory, *markers):
    """List the files under results/ that hold any of `markers`, in their metadata too."""
    files = [file for file in (directory / "out/results").rglob("*") if file.is_file()]
    assert files
    return [(file.name, marker) for file in files for marker in markers if marker.encode() in file.read_bytes()]


def copy_package(directory):
    """Copy the package into `directory`, and return the copy with an environment in which runs use it."""
    copy = shutil.copytree(PACKAGE, directory / "src/atrophygraph")
    for name in ("Snakefile", "config.yaml", "workflow", "profiles", "atlases"):
        (directory / name).symlink_to(get_bundled_path(name))
    return copy, os.environ | {"PYTHONPATH": str(copy.parent)}
