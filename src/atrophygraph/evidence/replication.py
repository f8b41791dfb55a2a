"""Test a saved graph's edges in another cohort, with the guards against severity and staggered onset of `proxy`."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from atrophygraph.core.cohort import Cohort
from atrophygraph.core.errors import InputError, format_count, format_list
from atrophygraph.core.meta_graph import SYMMETRIC_KINDS, has_negative_effect
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.proxy.inference import evaluate_edges
from atrophygraph.discovery.runner import prepare_cohort
from atrophygraph.evidence.region_names import match_region_names
from atrophygraph.evidence.results import Replication

ESTIMATE_COLUMNS = ["effect", "ci_low", "ci_high", "effect_percent_per_year", "percent_ci_low", "percent_ci_high", "z"]


def replicate_edges(edges: pd.DataFrame, cohort: Cohort, settings: DiscoverySettings) -> Replication:
    """Test each row of `edges`, a saved edges.tsv, in `cohort`.

    An edge is replicated if its effect has the saved sign, and its two-sided p-value passes the Benjamini-Hochberg
    procedure at `settings.fdr` among the tested edges.
    """
    cohort, notes = prepare_cohort("proxy", cohort, settings)
    edges = edges.reset_index(drop=True)
    sources, targets = (_find_regions(edges[end], cohort.regions) for end in ("source", "target"))
    is_measured = (sources >= 0) & (targets >= 0)
    if len(edges) and not is_measured.any():
        raise InputError(
            f"the cohort has the regions of no saved edge, such as {format_list(edges['source'].unique(), 3)}. "
            "Measure it with the saved graph's atlas."
        )
    is_tested = is_measured & ~edges["kind"].isin(SYMMETRIC_KINDS).to_numpy()
    table = edges[["source", "target"]].reindex(columns=["source", "target", *ESTIMATE_COLUMNS, "p_value", "q_value"])
    if is_tested.any():
        adjacency = np.zeros((len(cohort.regions),) * 2, dtype=bool)
        adjacency[sources[is_tested], targets[is_tested]] = True
        keys = [(cohort.regions[i], cohort.regions[j]) for i, j in np.column_stack([sources, targets])[is_tested]]
        estimates = (
            evaluate_edges(cohort, adjacency, settings.fdr).set_index(["source", "target"]).loc[keys, ESTIMATE_COLUMNS]
        )
        p_values = 2 * ndtr(-np.abs(estimates["z"].fillna(0).to_numpy()))
        table.iloc[is_tested, 2:] = np.column_stack([estimates, p_values, false_discovery_control(p_values)])
    # A method that estimates no effect is taken to claim spread of atrophy, which is a positive one.
    saved_sign = np.where(has_negative_effect(edges), -1, 1)
    outcomes = {
        "region not measured": ~is_measured,
        "not oriented": ~is_tested,
        "not significant": table["q_value"].to_numpy() > settings.fdr,
        "opposite sign": np.sign(table["z"].to_numpy()) != saved_sign,
    }
    table["status"] = np.select(list(outcomes.values()), list(outcomes), "replicated")
    table["replicated"] = table["status"] == "replicated"
    summary = _format_summary(table, is_tested.sum(), cohort.subject_count, settings.fdr)
    if absent := [*dict.fromkeys([*edges["source"][sources < 0], *edges["target"][targets < 0]])]:
        summary += f" The cohort lacks {format_list(absent)}."
    return Replication(summary=" ".join([summary, *notes]), edges=table)


def _find_regions(names: pd.Series, regions: Sequence[Hashable]) -> np.ndarray:
    """Return the index in `regions` of each name or alias, or -1."""
    labels = [str(name) for name in names]
    indices = match_region_names(labels, [str(region) for region in regions])
    return np.array([indices.get(label, -1) for label in labels], dtype=int)


def _format_summary(table: pd.DataFrame, tested_count: int, subject_count: int, fdr: float) -> str:
    if table.empty:
        return "The saved graph has no edge to replicate."
    text = (
        f"{table['replicated'].sum():,} of {format_count(tested_count, 'tested edge')} replicated in "
        f"{subject_count:,} subjects, at a false discovery rate of {fdr:g}."
    )
    if untested_count := len(table) - tested_count:
        text += f" Not tested, for lack of a region or a direction: {untested_count:,}."
    return text
