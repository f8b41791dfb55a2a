"""The default method. docs/proxy.md explains it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import Cohort, LongitudinalCohort
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.proxy.constants import MIN_SLOW_CORRELATION
from atrophygraph.discovery.proxy.findings import Findings
from atrophygraph.discovery.proxy.inference import build_effect_columns, build_trajectory_effects
from atrophygraph.discovery.proxy.model import find_edges
from atrophygraph.discovery.proxy.moments import Moments
from atrophygraph.discovery.proxy.regime import compute_visit_correlation, has_dense_correlation, has_measurement_error
from atrophygraph.discovery.proxy.visits import adjust_pairs, standardize_pairs
from atrophygraph.stats.trajectories import Trajectories, fit_trajectories
lazy from atrophygraph.discovery.proxy.fast import find_fast_edges


def proxy(cohort: Cohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Find which regions drive change in which others."""
    cohort = cohort.to_longitudinal()
    trajectories = fit_trajectories(cohort)
    if trajectories.scans.visit_correlation >= MIN_SLOW_CORRELATION or 2 * len(cohort.pair_rows) < cohort.series_count:
        return _run_trajectory_model(trajectories, settings)
    pairs = standardize_pairs(cohort.to_pairs())
    correlation = compute_visit_correlation(pairs)
    if correlation < MIN_SLOW_CORRELATION and not has_dense_correlation(visits := adjust_pairs(pairs)):
        findings = find_fast_edges(visits, settings.k, settings.fdr)
        if not has_measurement_error(visits, findings):
            details = {
                "regime": "fast",
                "visit_correlation": round(correlation, 3),
                **findings.details,
                **visits.details,
            }
            effects = build_effect_columns(findings.effect, findings.error, visits.n, 1.0, np.nan)
            return CausalGraph(cohort.regions, _build_table(cohort, findings, effects), "proxy", details=details)
    if pairs.has_unit_change and cohort.visit_counts.max() == 2:
        aligned = replace(pairs.cohort.take(pairs.rows), baseline=pairs.baseline, followup=pairs.aligned_followup)
        trajectories = fit_trajectories(aligned.to_longitudinal())
    return _run_trajectory_model(trajectories, settings)


def _run_trajectory_model(trajectories: Trajectories, settings: DiscoverySettings) -> CausalGraph:
    cohort, scans, moments = trajectories.cohort, trajectories.scans, Moments.from_trajectories(trajectories)
    findings, confounded = find_edges(moments, settings.k, settings.fdr)
    confounded_count = 0 if confounded is None else confounded.edges.sum()
    details: dict[str, Any] = {
        "regime": "slow",
        "visit_correlation": round(scans.visit_correlation, 3),
        **findings.details,
        "series": cohort.series_count,
        "scans": len(cohort.days),
        "covariates": list(trajectories.design.blocks),
        "failed_scans": scans.failed_scan_count,
        "failed_cells": scans.failed_cell_count,
        "filled_cells": scans.missing_cell_count,
    }
    counts = {
        "Scans left out because their change is implausibly large": scans.failed_scan_count,
        "Edges listed apart because severity or another common cause explains them too": confounded_count,
    }
    if notes := [f"{description}: {count:,}." for description, count in counts.items() if count]:
        details["notes"] = notes
    edges = _build_table(cohort, findings, build_trajectory_effects(moments, findings.effect, findings.error))
    if confounded is None:
        return CausalGraph(cohort.regions, edges, "proxy", edges.iloc[:0], details)
    effects = build_trajectory_effects(moments, confounded.effect, confounded.error)
    return CausalGraph(cohort.regions, edges, "proxy", _build_table(cohort, confounded, effects), details)


def _build_table(cohort: LongitudinalCohort, findings: Findings, effects: dict[str, np.ndarray]) -> pd.DataFrame:
    """Return the edge table, with the columns in percent last."""
    percent_columns = {name: values for name, values in effects.items() if "percent" in name}
    return build_edge_table(
        cohort.regions,
        findings.edges,
        **{name: values for name, values in effects.items() if name not in percent_columns},
        q_value=findings.q_value,
        rule=findings.rule,
        status=np.array(["direct", "undecided"], dtype=object)[findings.undecided.astype(int)],
        **percent_columns,
    )
