"""The figures of docs/baselines.md for series and latents: `python benchmarks/lecture.py [series] [null] [latent]`."""

import sys
import time

import networkx as nx
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import atrophygraph
from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate.lecture import simulate_domains, simulate_fmri
from atrophygraph.discovery.latent import discover_latent

FIRST_SEED = 10_000
SERIES_DESIGNS = [  # variables, time points, seconds between them, relative measurement error
    (5, 50, 3, 0.25),
    (5, 100, 3, 0.25),
    (5, 200, 3, 0.25),
    (10, 200, 3, 0.25),
    (15, 200, 3, 0.25),
    (5, 200, 3, 0.6),
    (5, 1200, 3, 0.25),
    (5, 2400, 0.25, 0.25),
    (15, 5000, 3, 0.25),
]


def build_generators(count):
    return [np.random.default_rng(FIRST_SEED + offset) for offset in range(count)]


def score_adjacencies(graph, truth):
    pairs = zip(graph.edges["source"], graph.edges["target"], strict=True)
    return score_edges({tuple(sorted(pair)) for pair in pairs}, set(truth.edges)).f1


def measure_series_accuracy():
    for variable_count, time_count, interval, noise in SERIES_DESIGNS:
        rows = []
        for rng in build_generators(20):
            series, truth = simulate_fmri(rng, variable_count, time_count, interval_seconds=interval, noise=noise)
            default, pc = (atrophygraph.discover_series(series, method=name) for name in ("proxy", "temporal-pc"))
            wrong_count = len(default.directed_edges() - set(truth.edges))
            rows.append([score_adjacencies(default, truth), score_adjacencies(pc, truth), wrong_count])
        means = dict(zip(["default", "temporal-pc", "wrong arrows"], np.mean(rows, axis=0), strict=True))
        yield {"variables": variable_count, "times": time_count, "interval": interval, "noise": noise, **means}


def measure_series_level():
    for time_count, autocorrelation in [(50, 0.9), (200, 0.5), (200, 0.98), (1000, 0.9)]:
        has_edge = []
        for rng in build_generators(150):
            series = lfilter([1], [1, -autocorrelation], rng.normal(size=(time_count + 200, 8)), axis=0)[200:]
            has_edge.append(not atrophygraph.discover_series(series).edges.empty)
        yield {"times": time_count, "autocorrelation": autocorrelation, "any edge": np.mean(has_edge)}


def measure_latent_recovery():
    for latent_count in (4, 5):
        start, is_recovered = time.process_time(), []
        for rng in build_generators(50):
            data, domains, _, network = simulate_domains(rng, latent_count)
            is_recovered.append(nx.is_isomorphic(discover_latent(data, domains, latent_count).graph, network))
        seconds = (time.process_time() - start) / len(is_recovered)
        yield {"latents": latent_count, "recovered": np.mean(is_recovered), "seconds": seconds}


if __name__ == "__main__":
    parts = {"series": measure_series_accuracy, "null": measure_series_level, "latent": measure_latent_recovery}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            print(pd.DataFrame(parts[name]()).round(3).to_string(index=False), end="\n\n", flush=True)
