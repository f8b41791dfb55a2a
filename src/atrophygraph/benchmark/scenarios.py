"""Every simulation that the benchmark runs, by name, with the default method's target on it."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from atrophygraph.core.errors import InputError, format_suggestion

FIRST_SEED = 10_000  # the methods were tuned on seeds below 1,000
MAX_ANY_EDGE = 0.05  # the largest fraction of cohorts without edges that may show one


@dataclass(frozen=True)
class Scenario:
    """How to draw data with a known graph, and what to reach on it.

    Attributes
    ----------
    source : str
        "paper" is `simulate_paper`, "cohort" is `simulate_cohort`, "visits" is `simulate_trajectories` and "qtim" is
        `permute_and_inject`.
    design : mapping
        That function's keywords.
    measure : str
        "f1" and "recall" are to be at least `target`, and "any_edge" at most.
    precision_target : float, optional
        The mean precision that is to be reached as well.
    settings : mapping
        The `discovery` settings that differ from their defaults.
    rival : tuple of scenario, method and margin, optional
        Instead of a fixed target: the F1 of that run, less the margin. An empty name means this run's own.
    """

    source: Literal["paper", "cohort", "visits", "qtim"]
    design: Mapping[str, Any]
    target: float | None = None
    measure: Literal["f1", "recall", "any_edge"] = "f1"
    settings: Mapping[str, Any] = field(default_factory=dict)
    rival: tuple[str, str, float] | None = None
    precision_target: float | None = None


def _build_paper(target: float | None, k: int = 2, **design: Any) -> Scenario:
    return Scenario("paper", {"k": k, **design}, target, settings={"k": k})


def _build_non_monotone(**design: Any) -> Scenario:
    """The sample is the paper's smallest, because the cost of the rival's kernel test grows with its cube."""
    settings = {"k": 2, "independence_test": "kci"}
    design = {"n": 600, "links": ("square", "cosine"), **design}
    return Scenario("paper", design, settings=settings, rival=("", "proxy-published", 0))


def _build_cohorts(name: str, target: float | None, **design: Any) -> dict[str, Scenario]:
    """A cohort with simulated edges, and the same without any."""
    return {
        name: Scenario("cohort", design, target),
        f"{name}-no-edges": Scenario("cohort", {**design, "edges": 0}, MAX_ANY_EDGE, "any_edge"),
    }


def _build_visits(recall: float | None, precision: float | None, **design: Any) -> Scenario:
    return Scenario("visits", design, recall, "recall", precision_target=precision)


def _build_null_visits(name: str, **design: Any) -> dict[str, Scenario]:
    """A background without edges, at the smallest and the largest size, with and without diagnoses."""
    return {
        f"visits-{name}{size}{labels}-no-edges": Scenario(
            "visits", {**design, "edges": 0, "n": n, "diagnoses": not labels}, MAX_ANY_EDGE, "any_edge"
        )
        for size, n in {"": 558, "-n20000": 20_000}.items()
        for labels in ("", "-unlabelled")
    }


_BACKGROUNDS: dict[str, dict[str, Any]] = {
    "equal": {},
    **{onset: {"onset": onset} for onset in ("staggered", "left-first")},
    **{disease: {"disease": disease} for disease in ("logistic", "subtypes", "diffusion", "spread")},
    "artifacts": {"onset": "staggered", "selection": True, "motion": True, "scanner_upgrade": "unrecorded"},
    "two": {"onset": "staggered", "months": (0, 24)},
}
_SPARSE: dict[str, Any] = {"edges": 5, "effect": 0.5}
_CLINIC: dict[str, Any] = {"severity": 1, "head_size": 0.1, "failed_scans": 0.01, "empty_cells": 0.02}

SCENARIOS: dict[str, Scenario] = {
    **{
        f"paper-k{k}": _build_paper(target, k) for k, target in {1: None, 2: 0.982, 3: 0.973, 4: 0.98, 5: 0.954}.items()
    },
    "paper-n600": _build_paper(0.965, n=600),
    "paper-dense": _build_paper(0.97, edge_probability=0.6),
    **{f"paper-d{d}": _build_paper(0.97, variables=d, edge_probability=2 / (d - 1)) for d in (15, 25, 45)},
    **{f"paper-k{k}-unknown": Scenario("paper", {"k": k}, rival=(f"paper-k{k}", "", 0.02)) for k in range(1, 6)},
    "paper-monotone": _build_paper(0.97, links=("arctan", "softsign", "leaky", "log")),
    "paper-non-monotone": _build_non_monotone(),
    "paper-non-monotone-edges": _build_non_monotone(self_links=("linear", "sin", "tanh", "sqrt")),
    "paper-d25-dense-k4": _build_paper(None, 4, variables=25),
    "paper-no-edges": Scenario("paper", {"edge_probability": 0}, MAX_ANY_EDGE, "any_edge", {"k": 2}),
    **_build_cohorts("cohort", 0.93),
    **_build_cohorts("cohort-heavy-tails", 0.93, heavy_tails=True),
    **_build_cohorts("cohort-shared-rates", 0.93, shared_rates=0.3),
    **_build_cohorts("cohort-error", None, error=0.3),
    **_build_cohorts("cohort-unreliable", None, error=0.9, effect=(0.2, 0.3), regions=12, edges=8, n=1000),
    **_build_cohorts("cohort-n5580", None, n=5580),
    **_build_cohorts("cohort-n70", None, n=70, effect=(0.2, 0.3)),
    **_build_cohorts("cohort-scanner", None, scanner_change=True),
    **_build_cohorts("cohort-scanner-unlabelled", None, scanner_change=True, covariates=False),
    **_build_cohorts("cohort-uneven", None, uneven_intervals=0.33),
    **_build_cohorts("cohort-three-visits", None, n=279, visits=3),
    "cohort-hubs": Scenario("cohort", {"hubs": 6}),
    **_build_cohorts("clinic", 0.90, **_CLINIC),
    **_build_cohorts("clinic-n2000", 0.90, **_CLINIC, n=2000),
    **_build_cohorts("clinic-unlabelled", None, **_CLINIC, covariates=False),
    **_build_cohorts("clinic-unlabelled-n2000", None, **_CLINIC, covariates=False, n=2000),
    **_build_cohorts("clinic-dropout", None, **_CLINIC, dropout=True),
    **_build_cohorts("clinic-two-severities", None, **{**_CLINIC, "severity": 2}),
    "clinic-hubs": Scenario("cohort", {**_CLINIC, "hubs": 6}),
    "clinic-unlabelled-hubs": Scenario("cohort", {**_CLINIC, "hubs": 6, "covariates": False}),
    **_build_cohorts("clinic-unlabelled-d20", None, **_CLINIC, covariates=False, regions=20, edges=13),
    **_build_cohorts("clinic-unlabelled-d8", None, **_CLINIC, covariates=False, regions=8, edges=5),
    "visits": _build_visits(0.95, 0.95),
    "visits-staggered": _build_visits(0.80, 0.95, onset="staggered"),
    "visits-weak-n2000": _build_visits(0.95, 0.95, n=2000, effect=0.125),
    **{
        f"visits-sparse-{onset}-n{n}": _build_visits(0.95, precision, n=n, onset=onset, **_SPARSE)
        for n, precision in {2000: 0.95, 20_000: 0.90}.items()
        for onset in ("staggered", "left-first")
    },
    "visits-sparse-two-n2000": _build_visits(0.95, 0.90, n=2000, **_SPARSE, **_BACKGROUNDS["two"]),
    "visits-acquired-n2000": _build_visits(0.65, 0.90, n=2000, effect=1.0, pathway="acquired", onset="staggered"),
    "visits-obvious": _build_visits(0.95, 0.90, edges=8, effect=2.0, months=(0, 6)),
    "visits-unlabelled": _build_visits(None, None, diagnoses=False, head_size=False),
    "visits-scanner": _build_visits(None, None, scanner_upgrade="recorded", failed_scans=0.02, missed_visits=0.1),
    **{f"visits-{name}": _build_visits(None, None, **_BACKGROUNDS[name]) for name in ("logistic", "subtypes")},
    **{
        null_name: scenario
        for name, design in _BACKGROUNDS.items()
        for null_name, scenario in _build_null_visits(name, **design).items()
    },
    "qtim": Scenario("qtim", {"edges": 15}, 0.90),
    "qtim-no-edges": Scenario("qtim", {"edges": 0}, MAX_ANY_EDGE, "any_edge"),
}


def select_scenarios(patterns: list[str], *, real_scans: bool) -> list[str]:
    """Return the scenarios that match names or patterns such as `paper-*`, or without any, all that can run."""
    if not patterns:
        return [name for name, scenario in SCENARIOS.items() if real_scans or scenario.source != "qtim"]
    names = []
    for pattern in patterns:
        if not (matches := fnmatch.filter(SCENARIOS, pattern.lower())):
            raise InputError(f"there is no scenario {pattern!r}. {format_suggestion(pattern, SCENARIOS)}")
        runnable = [name for name in matches if real_scans or SCENARIOS[name].source != "qtim"]
        if not runnable:
            raise InputError(f"the scenario {pattern!r} needs real repeat scans. Give their table with --qtim.")
        names += runnable
    return list(dict.fromkeys(names))
