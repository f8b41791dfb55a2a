"""A graph for each of two groups, and a permutation test of their differences.

An edge that only one group's graph has may have fallen on either side of a threshold, so the test compares the strength
of each edge that either graph has. Every permutation finds both graphs anew, which accounts for the selection of edges,
and its maximum statistic corrects for their number.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import InputError, format_count, format_list, format_suggestion
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.core.labels import contains_date_or_path, find_column, match_label, normalize_label
from atrophygraph.core.meta_graph import MetaGraph
from atrophygraph.core.settings import EvidenceSettings
from atrophygraph.discovery.registry import MIN_SUBJECTS
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence.edge_strength import EdgeRegression, build_adjacency
from atrophygraph.evidence.rates import add_lines
from atrophygraph.evidence.reruns import Reruns
from atrophygraph.evidence.results import SIGNIFICANCE_LEVEL, GroupComparison
from atrophygraph.stats.trajectories import Trajectories, fit_trajectories

MIN_PERMUTATIONS = 19

type Groups = tuple[tuple[str, str], np.ndarray]  # the two names, and each series' group as 0, 1 or, for neither, -1


def select_groups(columns: pd.DataFrame, subject_ids: np.ndarray, settings: EvidenceSettings) -> Groups:
    """Assign each series, a row of `columns`, to one of the two groups of `settings`.

    A subject whose label changes belongs to the group of their first labeled series, and their others to neither.
    """
    if not settings.compare:
        raise InputError("evidence.groups needs evidence.compare, the column that holds them, as in diagnosis.")
    headers = {str(name): name for name in columns}
    if (column := find_column(settings.compare, headers)) is None:
        hint = format_suggestion(settings.compare, headers) if headers else "Add it to the table or the metadata."
        raise InputError(f"evidence.compare is {settings.compare!r}, but the cohort has no such column. {hint}")
    labels = pd.Series([_format_label(value) for value in columns[headers[column]]]).replace("", None)
    spellings = labels.groupby(labels.dropna().map(partial(normalize_label, column))).min()
    requested = settings.groups or tuple(spellings)
    matches = {label: match_label(column, label, requested) or label for label in labels.dropna().unique()}
    assigned = labels.map(matches)
    assigned = assigned.where(assigned == assigned.groupby(subject_ids).transform("first"))
    if len(set(requested)) != 2 or not set(requested) <= set(assigned):
        prefix = f"evidence.groups is {list(settings.groups)}, but " if settings.groups else ""
        raise InputError(
            f"{prefix}the column {column!r} holds {format_count(len(spellings), 'value')}: {format_list(spellings)}. "
            "Name two different ones in evidence.groups, as in [AD, CN]."
        )
    group_indices = np.select([assigned == label for label in requested], [0, 1], -1)
    first, second = (spellings.get(normalize_label(column, label), label) for label in requested)
    for index, name in enumerate((first, second)):
        _validate_group(name, len(set(subject_ids[group_indices == index])))
    return (first, second), group_indices


def _format_label(value: object) -> str:
    return "" if pd.isna(value) else re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _validate_group(name: str, subject_count: int) -> None:
    if contains_date_or_path(name):
        raise InputError(
            f"group {name!r} of evidence.compare is a date or a path, which the results must not show. "
            "Compare by a column that gives the groups plain names."
        )
    if subject_count < MIN_SUBJECTS:
        raise InputError(
            f"group {name!r} of evidence.compare has too few subjects with two visits: {subject_count}, where a "
            f"graph needs at least {MIN_SUBJECTS}. Compare larger groups."
        )


def compare_groups(
    groups: Groups,
    reruns: Reruns,
    settings: EvidenceSettings,
    aggregate: Callable[[CausalGraph], MetaGraph],
    *,
    fails_control: bool = False,
) -> GroupComparison | None:
    """Find each group's graph, and test their differences by permuting subjects between the groups."""
    (names, group_indices), discovery = groups, reruns.discovery
    cohort, group_indices = reruns.cohort.select_series(group_indices >= 0), group_indices[group_indices >= 0]
    subsets = [cohort.select_series(group_indices == group) for group in (0, 1)]
    try:
        graphs = [run_method(discovery.method, subset, discovery.settings, discovery.seed) for subset in subsets]
    except InputError as error:
        reruns.notes.append(f"The groups were not compared, since one of them cannot be analyzed alone: {error}")
        return None
    trajectories = fit_trajectories(cohort)
    regression, (first, second) = EdgeRegression(trajectories, group_indices), map(build_adjacency, graphs)
    effects, z = regression.compare(first | second, group_indices)
    found_in = np.where(first & second, "both", np.where(first, *names))
    columns = {"found_in": found_in, "effect_first": effects[0], "effect_second": effects[1], "z": z}
    edges = build_edge_table(cohort.regions, first | second, **columns).drop(columns="kind")

    pooled = _equalize_group_means(cohort, trajectories, group_indices)
    _, first_series, subject_indices = np.unique(cohort.subject_ids, return_index=True, return_inverse=True)

    def compute_max_statistic(rng: np.random.Generator) -> float:
        permuted = rng.permutation(group_indices[first_series])[subject_indices]
        # The real edges are always tested. Mixing a noisy group into a clean one finds fewer, with too small a maximum.
        adjacency = first | second
        for group in (0, 1):
            adjacency |= build_adjacency(discovery.run(pooled.select_series(permuted == group)))
        return float(np.abs(regression.compare(adjacency, permuted)[1]).max())

    count = reruns.limit_count("permutations", settings.permutations, MIN_PERMUTATIONS) if len(edges) else 0
    maxima = np.array(reruns.run_jobs("permutations", count, compute_max_statistic))
    exceeding_counts = (maxima >= edges["z"].abs().to_numpy()[:, None]).sum(axis=1)
    edges["p_value"] = (1 + exceeding_counts) / (1 + len(maxima)) if len(maxima) else np.nan
    subject_counts = subsets[0].subject_count, subsets[1].subject_count
    metas = [meta.mark_failed_control() if fails_control else meta for meta in map(aggregate, graphs)]
    return GroupComparison(
        summary=_format_summary(names, subject_counts, graphs, edges, len(maxima)),
        column=str(settings.compare),
        groups=names,
        people=subject_counts,
        graphs={name: graph.edges for name, graph in zip(names, graphs, strict=True)},
        metas=dict(zip(names, metas, strict=True)),
        edges=edges,
        permutations=len(maxima),
        p_value=edges["p_value"].min() if len(maxima) else None,
    )


def _equalize_group_means(
    cohort: LongitudinalCohort, trajectories: Trajectories, group_indices: np.ndarray
) -> LongitudinalCohort:
    """Give both groups the same mean level and slope, since mixing them would turn a difference into edges."""
    shifts, group_indices = [], group_indices[trajectories.scans.series]
    for values in (trajectories.level, trajectories.slope):
        masks = (group_indices == 0, group_indices == 1)
        means = np.array([np.average(values[mask], axis=0, weights=trajectories.weights[mask]) for mask in masks])
        shifts.append((means.mean(axis=0) - means)[group_indices])
    return add_lines(cohort, trajectories, *shifts)


def _format_summary(
    names: tuple[str, str],
    subject_counts: tuple[int, int],
    graphs: list[CausalGraph],
    edges: pd.DataFrame,
    permutations: int,
) -> str:
    first, second = (
        f"{name} ({count:,} subjects) has {format_count(len(graph.edges), 'edge')}"
        for name, count, graph in zip(names, subject_counts, graphs, strict=True)
    )
    text = f"{first} and {second}; they share {(edges['found_in'] == 'both').sum():,}."
    if edges.empty:
        return f"{text} There is no edge to compare."
    if permutations < MIN_PERMUTATIONS:
        return f"{text} The differences were not tested, which takes at least {MIN_PERMUTATIONS} permutations."
    test = f"smallest p = {edges['p_value'].min():.2g}, {format_count(permutations, 'permutation')}"
    if significant_count := (edges["p_value"] <= SIGNIFICANCE_LEVEL).sum():
        return f"{text} The groups differ in the strength of {format_count(significant_count, 'edge')} ({test})."
    return f"{text} No edge differs in strength by more than chance ({test}), which does not show that they are alike."
