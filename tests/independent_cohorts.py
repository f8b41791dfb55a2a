"""Cohorts built unlike the package's own simulator, to show that the default method has not been fitted to that."""

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort


def draw_graph(rng, regions, shape):
    graph, order = np.zeros((regions, regions), bool), rng.permutation(regions)
    count = 2 * regions // 3
    if shape == "chain":
        graph[order[:count], order[1 : count + 1]] = True
    elif shape == "hubs":
        graph[rng.choice(order[:3], count), order[3 : count + 3]] = True
    elif shape == "sinks":
        graph[order[4 : count + 4], order[np.arange(count) % 4]] = True
    return graph


def draw_correlated(rng, subject_count, regions, kind, strength):
    """Unit-variance values that are correlated with their neighbours, or through a few random factors."""
    if kind == "neighbours":
        distance = np.abs(np.subtract.outer(np.arange(regions), np.arange(regions)))
        return rng.multivariate_normal(np.zeros(regions), strength**distance, subject_count, method="cholesky")
    loadings = rng.normal(size=(6, regions)) / np.arange(1, 7)[:, None]
    loadings *= np.sqrt(strength / (loadings**2).sum(axis=0))
    return rng.normal(size=(subject_count, 6)) @ loadings + np.sqrt(1 - strength) * rng.normal(
        size=(subject_count, regions)
    )


def draw_independent_cohort(
    seed, shape="chain", *, subject_count=800, regions=45, kind="neighbours", clinic=False, labels=False
):
    """Return volumes in cubic millimetres, two steps apart, and the edges. Half of the effects are negative.

    A clinic adds a skewed severity, head size, scans that came out too small, and empty cells.
    """
    rng = np.random.default_rng(seed)
    graph = draw_graph(rng, regions, shape)
    step = np.eye(regions) + graph * rng.choice([-1, 1], graph.shape) * rng.uniform(0.035, 0.06, graph.shape)
    severity = clinic * rng.gamma(1.5, 0.4, (subject_count, 1))
    state = baseline = draw_correlated(rng, subject_count, regions, kind, 0.6) - severity * rng.exponential(
        0.5, regions
    )
    decline = severity * rng.uniform(0.05, 0.15, regions) * (rng.random(regions) < 0.4)
    for _ in range(2):
        state = state @ step - decline + 0.07 * rng.normal(size=state.shape)
    errors = 0.15 * draw_correlated(rng, 2 * subject_count, regions, kind, 0.3).reshape(2, subject_count, regions)
    head = 1 + clinic * rng.normal(0, 0.08, (subject_count, 1))
    volumes = rng.uniform(1e3, 2e4, regions) * (
        head + rng.uniform(0.07, 0.13, regions) * (errors + np.stack([baseline, state]))
    )
    if clinic:
        volumes[rng.random((2, subject_count)) < 0.01] *= 0.7
        volumes[rng.random(volumes.shape) < 0.02] = np.nan
    stage = np.digitize(severity[:, 0] + rng.normal(0, 0.25, subject_count), [0.3, 0.9]).astype(str)
    covariates = pd.DataFrame({"diagnosis": stage, "head_size": head[:, 0]}) if labels else None
    return PairedCohort.from_arrays(*volumes, covariates), set(map(tuple, np.argwhere(graph).tolist()))
