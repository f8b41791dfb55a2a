"""Run a method on a cohort that has been cleaned and validated."""

import logging
from dataclasses import replace

import numpy as np

from atrophygraph.core.cohort import Cohort, LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.outliers import clean_cohort
from atrophygraph.discovery.registry import estimate_seconds, get_method, validate_feasibility
from atrophygraph.discovery.validation import validate_cohort

MIN_ANNOUNCED_SECONDS = 120

logger = logging.getLogger(__name__)


def prepare_cohort(name: str, cohort: Cohort, settings: DiscoverySettings) -> tuple[LongitudinalCohort, list[str]]:
    """Return the visits that the method `name` uses, cleaned, with notes. Raises an InputError if it cannot run."""
    series = (cohort if get_method(name).uses_all_visits else cohort.to_pairs()).to_longitudinal()
    validate_feasibility(name, series.subject_count, len(series.regions), settings)
    series, inclusion_mask, notes = clean_cohort(series)
    try:
        if not inclusion_mask.all():
            validate_feasibility(name, series.subject_count, len(series.regions), settings)
        return series, [*notes, *validate_cohort(series)]
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None


def run_method(name: str, cohort: Cohort, settings: DiscoverySettings, seed: int = 0) -> CausalGraph:
    """Find the cohort's graph. Notes on the data join the graph's `details["notes"]`."""
    series, notes = prepare_cohort(name, cohort, settings)
    if (seconds := estimate_seconds(name, series.series_count, len(series.regions), settings)) > MIN_ANNOUNCED_SECONDS:
        logger.warning("%s will take roughly %.0f minutes at this size.", name, seconds / 60)
    graph = get_method(name)(series, settings, np.random.default_rng(seed))
    if not notes:
        return graph
    return replace(graph, details={**graph.details, "notes": [*notes, *graph.details.get("notes", [])]})
