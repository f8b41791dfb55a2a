"""Time each feature through Python, the command line and the workflow, on synthetic cohorts of two sizes.

    OPENBLAS_NUM_THREADS=1 python benchmarks/interfaces.py [--subjects 558 2200] [--seed 10000]

Times are CPU seconds, child processes included. The larger cohort has about 11,000 scans and takes 1.5 GB of disk.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import atrophygraph
from atrophygraph.benchmark.simulate.demo.download import write_download
from atrophygraph.core.config import load_config

VOLUMES = "out/private/aal90/volumes.tsv"


def measure_cpu_seconds(action: Callable[[], object]) -> float:
    """Return the CPU time of this process and its children during the action."""

    def get_cpu_time() -> float:
        return sum(sum(resource.getrusage(scope)[:2]) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    start = get_cpu_time()
    action()
    return get_cpu_time() - start


def prepare_command(*arguments: str) -> Callable[[], object]:
    """Prepare a run of the command line."""
    return partial(subprocess.run, [sys.executable, "-m", "atrophygraph", *arguments], check=True, capture_output=True)


def list_features(subject_count: int, seed: int) -> Iterator[tuple[str, str, Callable[[], object]]]:
    """Yield each feature with its interface, in an order in which each finds its input in the working directory."""
    write_download(Path("maps"), load_config(demo={"people": subject_count, "seed": seed}).demo)
    Path("study.yaml").write_text("input: {path: maps, synthetic: true}")
    maps = sorted(map(str, Path("maps").rglob("mwp1*")))[: subject_count // 2]
    run = partial(prepare_command, "run", "--config", "study.yaml", "--out", "out", "--cores", "2")

    yield "--help", "command line", prepare_command("--help")
    yield "check", "command line", prepare_command("check")
    yield "up to the volumes", "workflow", run("private/aal90/volumes.tsv")
    yield "from there to the report", "workflow", run()
    yield "rerun with nothing changed", "workflow", run()
    yield "extract a tenth of the maps", "command line", prepare_command("extract", *maps)
    yield "extract a tenth of the maps", "Python", partial(atrophygraph.extract, maps)
    yield "pair, discover and export", "command line", prepare_command("discover", VOLUMES, "--out", "graph")
    yield "pair", "Python", partial(atrophygraph.pair, VOLUMES)
    discover = partial(atrophygraph.discover_cohort, VOLUMES)
    result = discover()
    yield "discover_cohort", "Python", discover
    yield "discover_cohort with evidence", "Python", partial(discover, evidence=True)
    yield "export", "Python", partial(result.save, "graph")
    yield "draw Figure 7", "Python", result.plot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subjects", type=int, nargs="+", default=[558, 2200])
    parser.add_argument("--seed", type=int, default=10_000)
    options = parser.parse_args()
    times: dict[str, dict[tuple[str, str], float]] = {}
    for subject_count in options.subjects:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            timed = {
                (name, interface): measure_cpu_seconds(action)
                for name, interface, action in list_features(subject_count, options.seed)
            }
            times[f"{subject_count} subjects"] = timed
    print(pd.DataFrame(times).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
