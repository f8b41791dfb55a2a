"""The figures of docs/published.md: `python benchmarks/published.py [accuracy] [kci] [proxy-test] [speed]`."""

import contextlib
import io
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
lazy from causallearn.search.ConstraintBased.FCI import fci

from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import get_edge_set, simulate_cohort, simulate_paper
from atrophygraph.core.config import load_config
from atrophygraph.discovery.published.algorithm import fit_published
from atrophygraph.discovery.published.proxy_test import compute_bridge_p_value
from atrophygraph.discovery.runner import run_method

SEEDS = range(10_000, 11_000)


def load_settings(**discovery):
    return load_config(discovery=discovery).discovery


def measure_accuracy():
    for n, k in [(1200, 2), (1200, 3), (1200, 4), (1200, 5), (600, 2)]:
        known, unknown, rows, p_values = load_settings(k=k), load_settings(), [], {True: [], False: []}
        for seed in SEEDS:
            run = simulate_paper(np.random.default_rng(seed), n, k)
            search = fit_published(run.cohort, known).search
            edge_sets = get_edge_set(search.edges), run_method("proxy-published", run.cohort, unknown).directed_edges()
            f1, unknown_k_f1 = (score_edges(edges, run.truth).f1 for edges in edge_sets)
            rows.append([f1 if edge_sets[0] else np.nan, f1, unknown_k_f1])
            for edge, decision in search.decisions.items():
                p_values[edge in run.truth].append(decision.p_value)
        direct, mediated = np.array(p_values[True]), np.array(p_values[False])
        scores = zip(["F1, empty answers left out", "F1", "F1, k unknown"], np.nanmean(rows, axis=0), strict=True)
        yield {
            "n": n,
            "k": k,
            **dict(scores),
            "direct kept": f"{(direct < known.alpha).sum()}/{len(direct)}",
            "mediated kept": f"{(mediated < known.alpha).sum()}/{len(mediated)}",
            "null quartiles": np.quantile(mediated, [0.25, 0.5, 0.75]).round(2),
        }


def measure_kci():
    runs = [
        simulate_paper(np.random.default_rng(seed), 600, links=["square"], self_links=["linear"]) for seed in SEEDS[:10]
    ]
    for test in ("fisherz", "kci"):
        start, settings = time.process_time(), load_settings(k=2, independence_test=test)
        f1 = [
            score_edges(run_method("proxy-published", run.cohort, settings).directed_edges(), run.truth).f1
            for run in runs
        ]
        yield {"test": test, "F1": np.mean(f1), "seconds": (time.process_time() - start) / len(runs)}


def simulate_mediation(rng, proxies, subject_count, noise, links, extra):
    """A cause acts through hidden mediators, each by one of `links` and each with a noisy proxy."""
    cause = rng.normal(size=subject_count)
    hidden = np.column_stack([link(cause) for link in rng.choice(links, proxies)])
    hidden = hidden + 0.5 * rng.normal(size=hidden.shape)
    effect = hidden.mean(axis=1) + extra(cause, hidden) + 0.5 * rng.normal(size=subject_count)
    return cause, effect, hidden + noise * rng.normal(size=hidden.shape), np.empty((subject_count, 0))


def measure_bridge_test():
    monotone = [np.positive, np.tanh]
    nonlinear = [*monotone, np.abs, lambda a: np.cos(2 * a)]
    cases = {
        "size": (monotone, lambda a, m: 0),
        "size, nonlinear": (nonlinear, lambda a, m: 0),
        "size, interacting": (nonlinear, lambda a, m: m[:, 0] * m[:, -1]),
        "power, line": (monotone, lambda a, m: 0.5 * a),
        "power, cosine": (monotone, lambda a, m: np.cos(2 * a)),
    }
    for subject_count, noise in [(1200, 0.5), (6000, 0.1)]:
        for proxies in (1, 2, 4):
            rng, row = (
                np.random.default_rng([SEEDS[0], proxies]),
                {"n": subject_count, "noise": noise, "proxies": proxies},
            )
            for label, case in cases.items():
                p_values = [
                    compute_bridge_p_value(*simulate_mediation(rng, proxies, subject_count, noise, *case))
                    for _ in range(200)
                ]
                row[label] = np.mean(~(np.array(p_values) >= 0.05))
            yield row


def measure_cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        function(*arguments, **options)
    return time.process_time() - start


def divide_by_tissue(cohort):
    """Divide as the `adni-paper` preset does, with white matter that follows head size."""
    white = 0.3 * cohort.covariates[["head_size"]].to_numpy()
    baseline, followup = (
        gray / (gray.sum(axis=1, keepdims=True) + white) for gray in (cohort.baseline, cohort.followup)
    )
    return replace(cohort, baseline=baseline, followup=followup, covariates=cohort.covariates[[]])


def measure_speed():
    def draw_cohort(**design):
        return simulate_cohort(np.random.default_rng(SEEDS[0]), **design).cohort

    preset, small = load_config(preset="adni-paper").discovery, draw_cohort(regions=20, edges=13)
    run_method("proxy-published", small, preset)  # pays for the imports
    reference = measure_cpu_seconds(fci, np.hstack([small.baseline, small.followup]), depth=4, show_progress=False)
    cohorts = {
        "20 regions": small,
        "90 regions": draw_cohort(),
        "with severity, divided by tissue": divide_by_tissue(draw_cohort(severity=1, head_size=0.1)),
        "2% empty cells": draw_cohort(empty_cells=0.02),
        "n = 5,580": draw_cohort(n=5580),
    }
    for name, data in cohorts.items():
        seconds = measure_cpu_seconds(run_method, "proxy-published", data, preset)
        yield {"cohort": name, "seconds": seconds, "FCI on 20 regions": reference, "ratio": reference / seconds}


if __name__ == "__main__":
    parts = {
        "accuracy": measure_accuracy,
        "kci": measure_kci,
        "proxy-test": measure_bridge_test,
        "speed": measure_speed,
    }
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(pd.DataFrame(parts[name]()).round(3).to_string(index=False), end="\n\n", flush=True)
