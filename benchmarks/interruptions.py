"""Kill the workflow at random points, and compare the finished tables with those of an undisturbed run.

    python benchmarks/interruptions.py [--kills 50] [--seed 10000]

Each round runs a small demo, and repeats the same command after every kill until it finishes. The rounds start
alternately in an empty directory and over the results of another seed, which must be archived whole.
Half the kills take every process at once, as a power cut does. The others take Snakemake alone and leave its jobs.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STUDY = """demo: {people: 24}
discovery: {methods: [proxy]}
evidence: {resamples: 4, swaps: 1, plantings: 0}
figures: {formats: [svg]}
"""
TARGETS = ("results/report.html", "results/aal90/figures/figure1.svg")
USER_FILE = "results/aal90/figures/figure1.ai"
MAX_TIMEOUT_FRACTION = 0.3  # of an undisturbed run's time


def run_until_killed(directory: Path, timeout: float | None = None, *, kills_jobs: bool = True) -> bool:
    """Run the command, and return whether it finished before it was killed."""
    arguments = [sys.executable, "-m", "atrophygraph", "run", "--config", "study.yaml", "--cores", "2", *TARGETS]
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(arguments, cwd=directory, stdout=log, stderr=log, start_new_session=True)
    try:
        if process.wait(timeout):
            sys.exit((directory / "log").read_text())
    except subprocess.TimeoutExpired:
        (os.killpg if kills_jobs else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        return False
    return True


def read_outputs(directory: Path) -> dict[str, bytes]:
    """Return every file among the results, and the tables of volumes, pairs and exclusions."""
    files = [*(directory / "results").rglob("*"), *(directory / "private/aal90").iterdir()]
    return {str(file.relative_to(directory)): file.read_bytes() for file in files if file.is_file()}


def prepare_directory(directory: Path, seed: int) -> Path:
    """Write the study file, and a user's file among the results."""
    (directory / USER_FILE).parent.mkdir(parents=True, exist_ok=True)
    (directory / USER_FILE).write_text("the user's own")
    (directory / "study.yaml").write_text(f"{STUDY}seed: {seed}\n")
    return directory


def list_unarchived_results(earlier: Path, directory: Path) -> set[str]:
    """Return the files of the `earlier` run that the archive in `directory` lacks, or holds with other content."""
    archive = directory / "private/earlier/1"
    copies = {
        archive / name.removeprefix("results/"): content
        for name, content in read_outputs(earlier).items()
        if name != USER_FILE and not Path(name).name.startswith(".")
    }
    return {str(copy) for copy, content in copies.items() if not copy.is_file() or copy.read_bytes() != content}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=10_000)
    options = parser.parse_args()
    rng, kill_count, run_count = random.Random(options.seed), 0, 0
    with tempfile.TemporaryDirectory() as temporary_root:
        start = time.monotonic()
        run_until_killed(earlier := prepare_directory(Path(temporary_root, "earlier"), seed=1))
        max_seconds = MAX_TIMEOUT_FRACTION * (time.monotonic() - start)
        run_until_killed(reference := prepare_directory(Path(temporary_root, "reference"), seed=0))
        expected = read_outputs(reference)
        while kill_count < options.kills:
            directory, has_earlier_results = Path(temporary_root, str(run_count)), run_count % 2 == 1
            if has_earlier_results:
                shutil.copytree(earlier, directory)
            prepare_directory(directory, seed=0)
            while kill_count < options.kills:
                if run_until_killed(directory, rng.uniform(0, max_seconds), kills_jobs=rng.random() < 0.5):
                    break
                kill_count += 1
            else:
                run_until_killed(directory)
            run_count += 1
            differing = {name for name, _ in read_outputs(directory).items() ^ expected.items()}
            if has_earlier_results:
                differing |= list_unarchived_results(earlier, directory)
            if differing:
                sys.exit(f"After {kill_count} kills these files differ: {sorted(differing)}")
            print(f"{kill_count} kills in {run_count} runs: all {len(expected)} files are as expected.", flush=True)


if __name__ == "__main__":
    main()
