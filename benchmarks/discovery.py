"""The speed figures of docs/proxy.md: `python benchmarks/discovery.py`. All times are CPU time on one thread."""

import contextlib
import io
import resource
import time

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.FCI import fci
from threadpoolctl import threadpool_limits

import atrophygraph
from atrophygraph.benchmark.simulate import simulate_cohort, simulate_trajectories
from atrophygraph.core.config import load_config
from atrophygraph.discovery.runner import run_method

SEEDS = range(10_000, 10_005)
REPEAT_COUNT = 20  # of the shortest runs, which alternate with FCI so that both meet the same load
TWO_VISIT_SIZES = [(558, 90), (5580, 90), (5000, 400)]
SIX_VISIT_SIZES = [(558, 90), (2000, 90), (20_000, 90)]


def measure_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def draw_pairs(seed, subject_count, region_count):
    rng = np.random.default_rng(seed)
    return simulate_cohort(rng, n=subject_count, regions=region_count, edges=2 * region_count // 3).cohort


def draw_visits(seed, subject_count, region_count):
    return simulate_trajectories(np.random.default_rng(seed), n=subject_count, regions=region_count).cohort


def run_fci(cohort):
    with contextlib.redirect_stdout(io.StringIO()):
        return fci(np.hstack([cohort.baseline, cohort.followup]), depth=4, show_progress=False)


def run_discover(baseline, followup):
    return atrophygraph.discover(baseline, followup).graph


def compare_with_fci():
    """Return the mean seconds of FCI and of `atrophygraph.discover` on 20 regions and two visits."""
    seconds = []
    for seed in SEEDS:
        cohort = draw_pairs(seed, 558, 20)
        tables = pd.DataFrame(cohort.baseline), pd.DataFrame(cohort.followup)
        run_discover(*tables)  # pays for the imports
        repeats = [measure_seconds(run_discover, *tables) for _ in range(REPEAT_COUNT)]
        seconds.append((measure_seconds(run_fci, cohort), np.mean(repeats)))
    return np.mean(seconds, axis=0)


def main():
    fci_seconds, proxy_seconds = compare_with_fci()
    print(f"20 regions: FCI {fci_seconds:.2f} s, proxy {proxy_seconds:.4f} s, ratio {fci_seconds / proxy_seconds:.0f}")
    settings = load_config().discovery
    for label, draw, sizes in [("two", draw_pairs, TWO_VISIT_SIZES), ("six", draw_visits, SIX_VISIT_SIZES)]:
        for subject_count, region_count in sizes:
            seeds = SEEDS if subject_count * region_count < 1e6 else SEEDS[:1]
            cohorts = (draw(seed, subject_count, region_count) for seed in seeds)
            seconds = np.mean([measure_seconds(run_method, "proxy", cohort, settings) for cohort in cohorts])
            print(f"{label} visits, {subject_count:,} subjects, {region_count} regions: {seconds:.2f} s")
    print(f"Peak memory, simulation included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
