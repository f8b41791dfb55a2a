"""Compute all the evidence for one graph."""

from functools import partial

import numpy as np
import pandas as pd
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from atrophygraph.aggregation import aggregate_graph
from atrophygraph.core.cohort import Cohort, LongitudinalCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import Config
from atrophygraph.discovery.outliers import clean_cohort
from atrophygraph.discovery.registry import get_method
from atrophygraph.evidence.connectome import compare_with_connectome
from atrophygraph.evidence.connectome_matrix import read_connectome
from atrophygraph.evidence.groups import compare_groups, select_groups
from atrophygraph.evidence.negative_control import (
    MIN_SWAPS,
    SWAPS_PER_ONSET_RERUN,
    list_adjustments,
    run_negative_control,
)
from atrophygraph.evidence.null_models import build_null_models
from atrophygraph.evidence.positive_control import run_positive_control
from atrophygraph.evidence.prediction import cross_validate_prediction
from atrophygraph.evidence.reruns import Discovery, ProgressCallback, Reruns, renumber_subjects
from atrophygraph.evidence.results import Evidence
from atrophygraph.evidence.stability import measure_stability
from atrophygraph.evidence.tables import list_evidence_tables
from atrophygraph.stats.trajectories import fit_trajectories


def compute_evidence(
    cohort: Cohort,
    graph: CausalGraph,
    config: Config,
    regions: pd.DataFrame,
    *,
    columns: pd.DataFrame | None = None,
    progress: ProgressCallback | None = None,
    workers: int = 1,
) -> Evidence:
    """Measure a graph's stability, run the controls and the cross-validation, and any test that `config` enables.

    Parameters
    ----------
    cohort, graph
        The data, and what `run_method` found in them under `config.discovery` and `config.seed`.
    config : Config
        Its seed and its discovery, evidence and aggregation settings are read.
    regions : DataFrame
        The region table, for the meta-regions and centroids.
    columns : DataFrame, optional
        One row per series, with the column to compare by. The default is the cohort's covariates.
    progress : callable, optional
        Called after each rerun with a label, the completed reruns and the total.
    workers : int
        Processes to distribute the reruns over. The result does not depend on it.
    """
    settings, labels = config.evidence, cohort.covariates if columns is None else columns
    connectome = read_connectome(settings.connectome, regions) if settings.connectome else None
    cohort, series = _select_analyzed_data(cohort.to_longitudinal(), graph.method)
    is_compared = settings.compare or settings.groups
    groups = select_groups(labels.iloc[series], cohort.subject_ids, settings) if is_compared else None
    reruns = Reruns(
        Discovery(graph.method, config.discovery, config.seed), renumber_subjects(cohort), progress, workers
    )
    aggregate = partial(aggregate_graph, regions=regions, settings=config.aggregation, seed=config.seed)
    # One BLAS thread: more would change the rounding with the core count, and slow these small products.
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        null_model, onset_model = build_null_models(reruns.cohort, fit_trajectories(reruns.cohort))
        stability = measure_stability(graph, reruns, settings.resamples, partial(aggregate, p_value=False))
        swap_count = reruns.limit_count("swaps", settings.swaps, MIN_SWAPS)
        negative = run_negative_control(graph, reruns, null_model, swap_count)
        onset_count = max(swap_count // SWAPS_PER_ONSET_RERUN, min(swap_count, MIN_SWAPS))
        onset = run_negative_control(graph, reruns, onset_model, onset_count) if onset_model else None
        failed = any(control.failed for control in (negative, onset) if control)
        return Evidence(
            method=graph.method,
            seed=config.seed,
            people=cohort.subject_count,
            stability=stability,
            negative_control=negative,
            onset_control=onset,
            fails_negative_control=failed,
            adjustments=list_adjustments(reruns.cohort, graph, reruns.discovery),
            positive_control=run_positive_control(reruns, null_model, settings.plantings),
            prediction=cross_validate_prediction(graph, reruns, null_model.trajectories, fails_control=failed),
            connectome=None
            if connectome is None
            else compare_with_connectome(graph, connectome, regions, config.seed, fails_control=failed),
            comparison=compare_groups(groups, reruns, settings, aggregate, fails_control=failed) if groups else None,
            notes=tuple(reruns.notes),
            table_names=list_evidence_tables(settings),
        )


def _select_analyzed_data(cohort: LongitudinalCohort, method: str) -> tuple[LongitudinalCohort, np.ndarray]:
    """Return the cleaned scans that `method` analyzes, and the index in `cohort` of each of their series."""
    series = np.arange(cohort.series_count)
    if not get_method(method).uses_all_visits:
        cohort, series = cohort.to_pairs().to_longitudinal(), cohort.series_indices[cohort.pair_rows[:, 0]]
    cohort, inclusion_mask, _ = clean_cohort(cohort)
    return cohort, series[inclusion_mask]
