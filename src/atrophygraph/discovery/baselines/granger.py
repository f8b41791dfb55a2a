"""Linear Granger causality (Granger 1969): a first-order vector autoregression, fitted by least squares."""

import numpy as np
from scipy.special import stdtr

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import standardize_visits


def run_granger(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Report each baseline that helps to predict a follow-up, given all the other baselines."""
    visits = standardize_visits(cohort)
    visits.validate_row_count("granger", len(cohort.regions))
    effects, p_values = fit_least_squares(visits.baseline, visits.followup, visits.residual_degrees)
    edges = visits.build_edges(p_values < settings.alpha, effect=effects, p_value=p_values)
    notes = [describe_false_positives(effects.size - len(effects), settings.alpha)]
    return visits.build_graph(
        "granger",
        edges,
        alpha=settings.alpha,
        matrix=visits.to_input_order(visits.to_input_units(effects)).tolist(),
        notes=notes,
    )


def fit_least_squares(predictors: np.ndarray, targets: np.ndarray, row_degrees: int) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients and p-values, predictor by target, for centered data with `row_degrees` left."""
    inverse, degrees = np.linalg.inv(predictors.T @ predictors), row_degrees - predictors.shape[1]
    effects = inverse @ predictors.T @ targets
    errors = np.sqrt(np.outer(np.diag(inverse), ((targets - predictors @ effects) ** 2).sum(axis=0) / degrees))
    return effects, 2 * stdtr(degrees, -np.abs(effects) / errors)


def describe_false_positives(test_count: int, alpha: float) -> str:
    """Return a note with the expected number of false edges."""
    return (
        f"Of {test_count:,} edges tested at level {alpha:g}, chance alone would give about {test_count * alpha:,.1f}."
    )
