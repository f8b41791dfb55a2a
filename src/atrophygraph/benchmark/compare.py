"""Run methods on scenarios, seed by seed, and set the scores against the targets."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.benchmark.scenarios import SCENARIOS, Scenario
from atrophygraph.benchmark.score import Score, score_edges
from atrophygraph.benchmark.simulate import (
    Simulation,
    permute_and_inject,
    simulate_cohort,
    simulate_paper,
    simulate_trajectories,
)
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.core.progress import Progress
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.runner import run_method

SIMULATORS: dict[str, Callable[..., Simulation[Any]]] = {
    "paper": simulate_paper,
    "cohort": simulate_cohort,
    "visits": simulate_trajectories,
}


def simulate_scenario(scenario: Scenario, seed: int, real_cohort: PairedCohort | None = None) -> Simulation[Any]:
    """Draw one data set. The scenarios on real scans take them from `real_cohort`."""
    rng = np.random.default_rng(seed)
    if scenario.source != "qtim":
        return SIMULATORS[scenario.source](rng, **scenario.design)
    if real_cohort is None:
        raise ValueError("this scenario needs real scans")
    return permute_and_inject(rng, real_cohort, **scenario.design)


def run_scenarios(
    names: Sequence[str], methods: Iterable[str], seeds: Sequence[int], real_cohort: PairedCohort | None = None
) -> pd.DataFrame:
    """Return one row for each scenario, method and seed. Every method sees the same data."""
    settings = {name: load_config(discovery=dict(SCENARIOS[name].settings)).discovery for name in names}
    rows, progress, methods = [], Progress(), list(methods)
    for completed_count, (name, seed) in enumerate(product(names, seeds)):
        progress(f"{name}: data set", completed_count, len(names) * len(seeds))
        simulation = simulate_scenario(SCENARIOS[name], seed, real_cohort)
        for method in methods:
            scores = _score_method(method, simulation, settings[name])
            rows.append({"scenario": name, "method": method, "seed": seed, **scores})
    return pd.DataFrame(rows)


def _score_method(method: str, simulation: Simulation, settings: DiscoverySettings) -> dict[str, Any]:
    """Score one run. A refusal or a numerical failure fails on every measure."""
    try:
        graph = run_method(method, simulation.cohort, settings)
    except ArithmeticError, LookupError, RuntimeError, ValueError:
        return {"crashed": True, **Score(0, 0, 0)._asdict(), "false_edges": np.nan, "any_edge": True}
    edges = graph.directed_edges()
    return {
        "crashed": False,
        **score_edges(edges, simulation.truth)._asdict(),
        "false_edges": len(edges - simulation.truth),
        "any_edge": bool(edges),
    }


def summarize_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Average the runs of each scenario and method. `met` is empty where there is no target to meet."""
    rows = {}
    for (name, method), group in runs.groupby(["scenario", "method"], sort=False):
        values = group[SCENARIOS[name].measure].astype(float)
        rows[name, method] = {
            "scenario": name,
            "method": method,
            "measure": SCENARIOS[name].measure,
            "value": values.mean(),
            "se": values.sem(),
            "target": None,
            "precision_target": SCENARIOS[name].precision_target,
            "met": "",
            **group[["precision", "recall", "false_edges"]].mean(),
            "seeds": len(group),
            "crashes": group["crashed"].sum(),
        }
    for (name, method), row in rows.items():
        scenario = SCENARIOS[name]
        target = scenario.target
        if scenario.rival:
            other_name, other_method, margin = scenario.rival
            rival = rows.get((other_name or name, other_method or method))
            target = None if rival is None or rival is row else rival["value"] - margin
        if target is not None:
            margin = target - row["value"] if scenario.measure == "any_edge" else row["value"] - target
            margin = min(margin, row["precision"] - (scenario.precision_target or 0))
            row.update(target=target, met="yes" if margin > -1e-9 else "no")
    return pd.DataFrame(rows.values()).astype({"target": float, "precision_target": float})
