"""Linear processes with a known matrix, in which [i, j] is the effect of variable i on variable j."""

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.discovery.runner import run_method

CHAIN = np.array([[0.6, 0.5, 0.0], [0.0, 0.5, -0.5], [0.0, 0.0, 0.4]])


def simulate_series(matrix, noise):
    """Run the process on the rows of `noise`, and drop the first hundred."""
    rows = noise.copy()
    for time in range(1, len(rows)):
        rows[time] += rows[time - 1] @ matrix
    return rows[100:]


def simulate_visits(matrix, rng, n=2000, k=1, instant=None):
    """Draw independent subjects with uniform noise, `k` steps apart."""
    d = len(matrix)
    mixing = np.linalg.inv(np.eye(d) - (0 if instant is None else instant))
    baseline = state = rng.uniform(-2, 2, (n, d))
    for _ in range(k):
        state = (state @ matrix + rng.uniform(-1, 1, (n, d))) @ mixing
    return PairedCohort.from_arrays(baseline, state)


def run_strictly(method, cohort, **settings):
    """Run a method at a level at which chance gives no edge."""
    return run_method(method, cohort, load_config(discovery={"alpha": 0.001, **settings}).discovery)


def get_edge_kinds(graph):
    """Map each (source, target) to its kind."""
    return {(source, target): kind for source, target, kind in graph.edges.iloc[:, :3].itertuples(index=False)}
