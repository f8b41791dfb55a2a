"""The figures of docs/evidence.md: `python benchmarks/evidence.py [PART ...]`, with the parts of PARTS."""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_cohort, simulate_trajectories
from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.discovery.registry import METHODS
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence import compute_evidence, compute_power_table, estimate_onset_order, replicate_edges
from atrophygraph.evidence.connectome import compare_with_connectome

SEED = 20_000
DISABLED = {"resamples": 0, "swaps": 0, "plantings": 0}
CONFIG = load_config()
REGIONS = load_atlas("aal90").regions
SIX_VISITS = (0, 6, 12, 24, 36, 48)


def simulate(count, **design):
    """Yield `count` multi-visit cohorts with AAL-90's names."""
    for index in range(count):
        yield simulate_trajectories(np.random.default_rng([SEED, index]), named=True, **design)


def discover(cohort, method="proxy"):
    return run_method(method, cohort, CONFIG.discovery)


def run_evidence(cohort, method="proxy", **settings):
    config, count = load_config(evidence=settings, aggregation={"reference_order": []}), len(cohort.regions)
    regions = pd.DataFrame({"name": cohort.regions, "meta_region": np.arange(count) * 8 // count})
    return compute_evidence(cohort, discover(cohort, method), config, regions)


def measure_resampling():
    schemes = {
        "all subjects": lambda rng, n: np.arange(n),
        "80% of subjects": lambda rng, n: rng.permutation(n)[: round(0.8 * n)],
        "half": lambda rng, n: rng.permutation(n)[: n // 2],
        "bootstrap": lambda rng, n: rng.integers(n, size=n),
    }
    for name, draw_indices in schemes.items():
        rng, scores = np.random.default_rng(SEED), []
        for simulation in simulate(10):
            sample = simulation.cohort.select_series(draw_indices(rng, 558))
            # Not through `run_method`, which would drop the bootstrap's duplicates.
            graph = METHODS["proxy"](replace(sample, subject_ids=np.arange(sample.series_count)), CONFIG.discovery, rng)
            scores.append(score_edges(graph.directed_edges(), simulation.truth)[:2])
        yield {"sample": name, **dict(zip(["precision", "recall"], np.mean(scores, 0), strict=True))}


def measure_onset_order():
    designs = {
        **{disease: {"disease": disease} for disease in ("logistic", "subtypes", "spread")},
        "staggered": {"onset": "staggered"},
        "equal": {},
        "equal, no severity": {"disease": "none"},
        "equal, motion and scanner upgrade": {"motion": True, "scanner_upgrade": "unrecorded"},
        "equal, two visits": {"months": (0, 24)},
        "equal, selected on hippocampal size": {"selection": True},
        "equal, 40 edges": {"edges": 40},
    }
    for name, design in designs.items():
        count = 100 if name.startswith("equal") else 50
        cohorts = [simulation.cohort for simulation in simulate(count, **{"edges": 0} | design)]
        orders = [estimate_onset_order(cohort, REGIONS, CONFIG.aggregation) for cohort in cohorts]
        yield {
            "design": name,
            "cohorts": count,
            "hippocampus leads": np.mean(["Hippocampus" in order.leaders for order in orders]),
            "any lead": np.mean([bool(order.leaders) for order in orders]),
            "any lead or lag": np.mean(
                [(order.groups["ci_low"] * order.groups["ci_high"] > 0).any() for order in orders]
            ),
        }


def measure_replication():
    """Test the true edges, their reverses, and absent edges from early regions to their nearest late ones."""
    distance, groups = cdist(*[REGIONS[["x", "y", "z"]]] * 2), REGIONS["meta_region"]
    is_early = groups.isin(["Hippocampus", "Amygdala", "Temporal"]).to_numpy()
    names = REGIONS["name"].to_numpy()
    neighbors = set(zip(names[is_early], names[~is_early][distance[is_early][:, ~is_early].argmin(1)], strict=True))
    for design in ({}, {"onset": "staggered"}, {"onset": "staggered", "n": 2000}, {"disease": "logistic"}):
        tables = []
        for simulation in simulate(15, **design):
            truth = simulation.truth
            kinds = dict.fromkeys(neighbors, "early to late") | {edge[::-1]: "reversed" for edge in truth}
            kinds |= dict.fromkeys(truth, "true")
            edges = pd.DataFrame(list(kinds), columns=["source", "target"]).assign(kind="directed", effect=1.0)
            table = replicate_edges(edges, simulation.cohort, CONFIG.discovery).edges
            tables.append(table.assign(group=list(kinds.values())))
        yield {"design": design, **pd.concat(tables).groupby("group")["replicated"].mean()}


def measure_prediction():
    cases = [("proxy", 10, {"onset": "staggered"})]
    cases += [("proxy", 20, {"edges": 0, **design}) for design in ({"onset": "staggered"}, {"disease": "logistic"})]
    for method, count, design in cases:
        results = [run_evidence(run.cohort, method, **DISABLED).prediction for run in simulate(count, **design)]
        gain, improves = np.mean([(result.gain, result.improves) for result in results], axis=0)
        yield {"method": method, "design": design, "cohorts": count, "gain": gain, "claimed": improves}


def measure_connectome():
    """Connectomes fall with distance, have hubs and a pair-specific part, and keep the strongest 15% of pairs."""
    names, distance = tuple(REGIONS["name"]), cdist(*[REGIONS[["x", "y", "z"]]] * 2) + np.diag(np.full(90, np.inf))
    for case in ("neighbors", "neighboring hubs", "connections"):
        rng, results = np.random.default_rng(SEED), []
        for _ in range(200):
            hub, specific = rng.normal(size=90), np.triu(rng.normal(size=(90, 90)), 1)
            hubs, specific = hub + hub[:, None], specific + specific.T
            strength = np.exp(-distance / 15 + hubs + specific)
            connectome = pd.DataFrame(strength * (strength > np.quantile(strength, 0.85)), names, names)
            log_weights = {"neighbors": -distance / 6, "neighboring hubs": hubs - distance / 6}
            weights = np.exp(log_weights.get(case, specific - distance / 15)).ravel()
            adjacency = np.zeros((90, 90), dtype=bool)
            adjacency.flat[rng.choice(weights.size, 40, replace=False, p=weights / weights.sum())] = True
            graph = CausalGraph(names, build_edge_table(names, adjacency), "proxy")
            results.append(compare_with_connectome(graph, connectome, REGIONS, SEED).follows)
        yield {"edges join": case, "p <= 0.05": np.mean(results)}


def measure_power():
    designs = [(558, SIX_VISITS, effect) for effect in (0.125, 0.175, 0.25)]
    designs += [(2000, SIX_VISITS, 0.08), (150, SIX_VISITS, 0.4), (558, (0, 12, 24), 0.25), (558, (0, 24), 0.35)]
    for subject_count, months, effect in [*designs, (558, (0, 6), 0.25), (1000, (0, 12), 0.5)]:
        runs = list(simulate(10, n=subject_count, months=months, effect=effect))
        yield {
            **compute_power_table([subject_count], months, [effect]).iloc[0],
            "with pilot": compute_power_table([subject_count], months, [effect], pilot=runs[0].cohort)["recall"].item(),
            "measured": np.mean([score_edges(discover(run.cohort).directed_edges(), run.truth).recall for run in runs]),
        }


def build_two_groups(rng, case):
    """About 150 and 250 subjects, with 10 edges among 20 regions. `case` says how the groups differ."""
    if case == "diagnosis, six visits":
        design = {"effect": 0.5, "failed_scans": 0.01, "scanner_upgrade": "recorded"}
        cohort = simulate_trajectories(rng, n=750, regions=20, edges=10, **design).cohort
        arm = cohort.covariates["diagnosis"].map({"AD": "a", "CN": "b"})
        return replace(cohort, covariates=cohort.covariates.assign(arm=arm))
    cohort, is_first = simulate_cohort(rng, n=400, regions=20, edges=10).cohort, np.arange(400) < 150
    visits = np.stack([cohort.baseline, cohort.followup])
    if case == "volumes, rate and noise":
        visits[:, is_first] += 0.15 * rng.normal(size=(2, 150, 20)) - np.array([1, 1.3])[:, None, None]
    if case == "one edge":
        source, target = rng.choice(20, 2, replace=False)
        visits[1, is_first, target] += 0.21 * visits[0, is_first, source]
    return PairedCohort.from_arrays(*visits, pd.DataFrame({"arm": np.where(is_first, "a", "b")}))


def measure_groups():
    for case, count in {"volumes, rate and noise": 60, "diagnosis, six visits": 40, "one edge": 20}.items():
        cohorts = (build_two_groups(np.random.default_rng([SEED, index]), case) for index in range(count))
        results = (run_evidence(cohort, **DISABLED, compare="arm", permutations=19).comparison for cohort in cohorts)
        rejected = [(result.p_value or 1) <= 0.05 for result in results]
        yield {"groups differ in": case, "cohorts": count, "p <= 0.05": np.mean(rejected)}


def measure_speed():
    cohorts = {
        "two": simulate_cohort(np.random.default_rng(SEED), severity=1, head_size=0.1, scanner_change=True).cohort,
        "six": next(simulate(1, onset="staggered")).cohort,
    }
    for visits, method in [("two", "proxy"), ("two", "dynotears"), ("six", "proxy")]:
        start = time.process_time()
        run_evidence(cohorts[visits], method)
        yield {"visits": visits, "method": method, "seconds": time.process_time() - start}


PARTS = {
    "resampling": measure_resampling,
    "onset": measure_onset_order,
    "replication": measure_replication,
    "prediction": measure_prediction,
    "connectome": measure_connectome,
    "power": measure_power,
    "groups": measure_groups,
    "speed": measure_speed,
}

if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            print(pd.DataFrame(PARTS[part]()).round(3).to_string(index=False), end="\n\n", flush=True)
