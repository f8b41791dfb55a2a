"""Seeded data with a known graph: the paper's simulation, and cohorts of brain volumes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from atrophygraph.benchmark.score import Edge
from atrophygraph.benchmark.simulate.paired import CohortDesign, draw_cohort, draw_dag
from atrophygraph.benchmark.simulate.trajectories import TrajectoryDesign, draw_trajectories
from atrophygraph.core.cohort import Cohort, LongitudinalCohort, PairedCohort

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: x,
    "sin": lambda x: np.sin(np.pi * x / 2),
    "tanh": np.tanh,
    "sqrt": lambda x: np.sign(x) * np.sqrt(np.abs(x) / 2),
    "arctan": lambda x: np.arctan(2 * x),
    "softsign": lambda x: 2 * x / (1 + np.abs(2 * x)),
    "leaky": lambda x: np.where(x > 0, 1.3 * x, 0.5 * x),
    "log": lambda x: np.sign(x) * np.log1p(np.abs(2 * x)),
    "square": lambda x: np.minimum(2 * x**2, 2),
    "cosine": lambda x: np.cos(np.pi * x),
}
PAPER_LINKS = ("linear", "sin", "tanh", "sqrt")
NOISES: tuple[Callable[[np.random.Generator, int], np.ndarray], ...] = (
    lambda rng, n: rng.uniform(-0.25, 0.25, n),
    lambda rng, n: rng.normal(0, 0.1, n),
    lambda rng, n: rng.exponential(0.2, n) * rng.choice([-1, 1], n),
    lambda rng, n: rng.gamma(2, 0.1, n) * rng.choice([-1, 1], n),
)


@dataclass(frozen=True)
class Simulation[CohortType: Cohort = PairedCohort]:
    """A cohort, and the (source, target) pairs that generated it."""

    cohort: CohortType
    truth: set[Edge]


def get_edge_set(matrix: np.ndarray) -> set[Edge]:
    """Return the off-diagonal (row, column) pairs at which a matrix is not zero."""
    return {(source, target) for source, target in np.argwhere(matrix).tolist() if source != target}


def simulate_paper(
    rng: np.random.Generator,
    n: int = 1200,
    k: int = 2,
    variables: int = 5,
    edge_probability: float = 0.3,
    *,
    links: Sequence[str] = PAPER_LINKS,
    self_links: Sequence[str] | None = None,
) -> Simulation:
    """Simulate Section 5.1 of Liu et al. (2023): `n` independent pairs of visits, `k` steps apart.

    At each step a variable is half the sum of a function of each parent, itself included, plus noise.

    Parameters
    ----------
    links : sequence of str
        The names in LINKS from which each edge's function is drawn.
    self_links : sequence of str, optional
        The same for each variable's effect on itself. The default is `links`.
    """
    order = rng.permutation(variables)
    parents = np.triu(rng.random((variables, variables)) < edge_probability, 1)[np.ix_(order, order)]
    terms = [
        (source, target, LINKS[rng.choice(self_links if self_links and source == target else links)])
        for source, target in np.argwhere(parents | np.eye(variables, dtype=bool))
    ]
    noises = [NOISES[choice] for choice in rng.integers(len(NOISES), size=variables)]

    def draw_noise() -> np.ndarray:
        return np.column_stack([draw(rng, n) for draw in noises])

    state = baseline = draw_noise() * (np.sqrt(10) if k >= 4 else 1)
    for _ in range(k):
        previous, state = state, draw_noise()
        for source, target, link in terms:
            state[:, target] += 0.5 * link(previous[:, source])
    return Simulation(PairedCohort.from_arrays(baseline, state), get_edge_set(parents))


def simulate_cohort(rng: np.random.Generator, **design: Any) -> Simulation:
    """Simulate regional volumes that change slowly and are measured with error.

    The keywords are the fields of `CohortDesign`. Without any: 558 subjects, 90 regions and 60 edges.
    """
    cohort, effects = draw_cohort(rng, CohortDesign(**design))
    return Simulation(cohort, get_edge_set(effects))


def simulate_trajectories(rng: np.random.Generator, **design: Any) -> Simulation[LongitudinalCohort]:
    """Simulate regional volumes at several visits, at published atrophy rates.

    The keywords are the fields of `TrajectoryDesign`. Without any: 558 subjects, 90 regions, up to six visits in four
    years, and 40 edges of 0.25% a year.
    """
    cohort, effects = draw_trajectories(rng, TrajectoryDesign(**design))
    return Simulation(cohort, {(cohort.regions[i], cohort.regions[j]) for i, j in np.argwhere(effects)})


def permute_and_inject(rng: np.random.Generator, cohort: PairedCohort, edges: int = 0, size: float = 0.8) -> Simulation:
    """Swap the visits of a random half of a real cohort, which leaves no edge, and then inject some.

    One SD of an injected source adds `size` SD of the target's change to the target's follow-up.
    """
    is_swapped = rng.random((len(cohort.subject_ids), 1)) < 0.5
    baseline = np.where(is_swapped, cohort.followup, cohort.baseline)
    followup = np.where(is_swapped, cohort.baseline, cohort.followup)
    injected = draw_dag(rng, len(cohort.regions), edges)
    sources = np.nan_to_num((baseline - np.nanmean(baseline, axis=0)) / np.nanstd(baseline, axis=0))
    followup = followup + sources @ injected * size * np.nanstd(followup - baseline, axis=0)
    numbered = replace(cohort, baseline=baseline, followup=followup, regions=tuple(range(len(injected))))
    return Simulation(numbered, get_edge_set(injected))
