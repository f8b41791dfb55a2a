"""The figures of docs/baselines.md: `python benchmarks/baselines.py [cohort] [causal-learn]`."""

import contextlib
import io
import sys
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
lazy from causallearn.search.ConstraintBased.FCI import fci
lazy from causallearn.search.ConstraintBased.PC import pc
lazy from causallearn.search.FCMBased.lingam import DirectLiNGAM

from atrophygraph.benchmark.paper_tuning import GRIDS, extract_claimed_edges
from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_cohort
from atrophygraph.core.config import load_config
from atrophygraph.discovery.runner import run_method

SEEDS = range(10_000, 10_003)
SETTINGS = load_config().discovery


def time_call(function, *arguments, **options):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        result = function(*arguments, **options)
    return result, time.process_time() - start


def warm_up(method):
    run_method(method, simulate_cohort(np.random.default_rng(0), regions=6, edges=2).cohort, SETTINGS)


def measure_cohorts():
    """Each baseline with its defaults on 558 subjects and 90 regions, with 60 true edges and with none."""
    planted, empty = ([simulate_cohort(np.random.default_rng(seed), edges=n) for seed in SEEDS] for n in (60, 0))
    for method in GRIDS:
        warm_up(method)
        runs = [
            (*time_call(run_method, method, simulation.cohort, SETTINGS), simulation.truth) for simulation in planted
        ]
        yield {
            "method": method,
            "F1": np.mean([score_edges(extract_claimed_edges(graph.edges), truth).f1 for graph, _, truth in runs]),
            "false edges": np.mean(
                [len(run_method(method, simulation.cohort, SETTINGS).edges) for simulation in empty]
            ),
            "seconds": np.mean([seconds for _, seconds, _ in runs]),
        }


def time_causal_learn():
    """Both libraries on 30 regions."""

    references = {
        "temporal-pc": lambda data: pc(data, max_k=SETTINGS.depth, show_progress=False),
        "svar-fci": lambda data: fci(data, depth=SETTINGS.depth, show_progress=False),
        "mvpc": lambda data: pc(data, indep_test="mv_fisherz", mvpc=True, max_k=SETTINGS.depth, show_progress=False),
        "var-lingam": lambda data: DirectLiNGAM().fit(np.subtract(*np.hsplit(data, 2))),
    }
    for method, function in references.items():
        missing_fraction = 0.02 if method == "mvpc" else 0
        cohort = simulate_cohort(
            np.random.default_rng(SEEDS[0]), regions=30, edges=20, empty_cells=missing_fraction
        ).cohort
        warm_up(method)
        _, seconds = time_call(run_method, method, cohort, SETTINGS)
        _, reference_seconds = time_call(function, np.hstack([cohort.baseline, cohort.followup]))
        yield {
            "method": method,
            "seconds": seconds,
            "causal-learn": reference_seconds,
            "ratio": reference_seconds / seconds,
        }


if __name__ == "__main__":
    parts = {"cohort": measure_cohorts, "causal-learn": time_causal_learn}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(pd.DataFrame(parts[name]()).round(2).to_string(index=False), end="\n\n", flush=True)
