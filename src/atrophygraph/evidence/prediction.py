"""Cross-validate the prediction of each subject's last visit from the earlier ones, with and without the edges.

Each fold finds its own graph from the training subjects, so the held-out visits affect neither the edges nor the fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from atrophygraph.core.errors import InputError, format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.evidence.edge_strength import build_adjacency
from atrophygraph.evidence.rates import ERROR_TO_RATE_RATIO, compute_sd, winsorize
from atrophygraph.evidence.reruns import Reruns
from atrophygraph.evidence.results import SIGNIFICANCE_LEVEL, Prediction
from atrophygraph.stats.design_matrix import build_design_matrix
from atrophygraph.stats.trajectories import Trajectories

FOLD_COUNT = 5
MAX_SLOWDOWN = 4  # as for 20 swaps, of which a method this slow gets 5
# Principal components of the earlier volumes, and of their slopes, that both models use, so that no edge gains by
# standing in for severity. Each must explain more than any single pair of regions could.
MAX_COMPONENTS = 4
MIN_EIGENVALUE = 2.0


@dataclass(frozen=True)
class _Problem:
    """A regression of each region's future rate on its history. Rows are series, scaled by the root of their weight.

    Attributes
    ----------
    response, level, slope : ndarray of shape (series, regions)
        The rate from the mean of the earlier visits to the last one, and the earlier visits' mean and shrunken slope.
    shared_terms : ndarray of shape (series, terms)
        The covariates and principal components.
    error_scale : ndarray of shape (series, regions)
        Converts a residual to an error of the last visit. 0 where the series has no slope.
    """

    response: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    shared_terms: np.ndarray
    error_scale: np.ndarray

    def compute_test_errors(self, adjacency: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
        """Fit on the other rows, and return the errors without and with edges, of shape (2, test rows, regions)."""
        columns, train_mask = np.hstack([self.response, self.level, self.slope]), ~test_mask
        columns = columns - self.shared_terms @ np.linalg.lstsq(self.shared_terms[train_mask], columns[train_mask])[0]
        products, region_count = columns[train_mask].T @ columns[train_mask], len(adjacency)
        test_columns, errors = columns[test_mask], np.empty((2, test_mask.sum(), region_count))
        for target in range(region_count):
            own_terms = [region_count + target, 2 * region_count + target]
            parent_terms = (region_count + np.flatnonzero(adjacency[:, target])).tolist()
            for model, terms in enumerate([own_terms, own_terms + parent_terms] if parent_terms else [own_terms]):
                coefficients = np.linalg.lstsq(products[np.ix_(terms, terms)], products[terms, target])[0]
                errors[model:, :, target] = test_columns[:, target] - test_columns[:, terms] @ coefficients
        return errors * self.error_scale[test_mask]


def cross_validate_prediction(
    graph: CausalGraph, reruns: Reruns, trajectories: Trajectories, *, fails_control: bool = False
) -> Prediction | None:
    """Compare the held-out errors of a model with each fold's edges and of the same model without them."""
    cohort, discovery = reruns.cohort, reruns.discovery
    if reruns.estimate_slowdown() > MAX_SLOWDOWN:
        reruns.notes.append(f"{discovery.method} is slow at this size, so its prediction was not cross-validated.")
        return None
    folds = (np.random.default_rng(discovery.seed).permutation(cohort.subject_count) % FOLD_COUNT)[cohort.subject_ids]
    fitted_folds, subject_ids = folds[trajectories.scans.series], trajectories.cohort.subject_ids
    problem, errors = _build_problem(trajectories), np.empty((2, *trajectories.slope.shape))
    target_mask = np.zeros(len(cohort.regions), dtype=bool)
    for fold in range(FOLD_COUNT):
        try:
            fold_graph = discovery.run(cohort.select_series(folds != fold)) if len(graph.edges) else graph
        except InputError as error:
            reruns.notes.append(f"The prediction was not cross-validated, since a fold cannot be analyzed: {error}")
            return None
        adjacency = build_adjacency(fold_graph)
        errors[:, fitted_folds == fold] = problem.compute_test_errors(adjacency, fitted_folds == fold)
        target_mask |= adjacency.any(axis=0)
    scored_mask = target_mask if target_mask.any() else ~target_mask
    without_edges, with_edges = (
        np.bincount(subject_ids, squares) for squares in (errors[..., scored_mask] ** 2).sum(axis=2)
    )
    value_count, ratio = np.count_nonzero(problem.error_scale[:, scored_mask]), with_edges.sum() / without_edges.sum()
    standard_error = np.linalg.norm(with_edges - ratio * without_edges) / without_edges.sum()
    gain, margin = 1 - ratio, -ndtri(SIGNIFICANCE_LEVEL / 2) * standard_error
    prediction = Prediction(
        summary="",
        subjects=cohort.subject_count,
        folds=FOLD_COUNT,
        targets=int(target_mask.sum()),
        unit="percent" if trajectories.scans.is_percent.all() else "SD",
        rmse_without_edges=np.sqrt(without_edges.sum() / value_count),
        rmse_with_edges=np.sqrt(with_edges.sum() / value_count),
        gain=gain,
        ci_low=gain - margin,
        ci_high=gain + margin,
        p_value=ndtr(-gain / standard_error) if standard_error else 1.0,
        improves=bool(gain > margin and not fails_control),
    )
    return prediction.model_copy(update={"summary": _format_summary(prediction)})


def _build_problem(trajectories: Trajectories) -> _Problem:
    cohort, weights = trajectories.cohort, trajectories.weights
    values = cohort.volumes
    if not trajectories.scans.is_percent.all():
        values = values / compute_sd(trajectories, trajectories.level)
    is_history = np.isin(np.arange(len(values)), cohort.last_rows, invert=True)

    def sum_history(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms * is_history[:, None], cohort.first_rows)

    years = cohort.years[:, None]
    level, mean_years = (sum_history(terms) / (cohort.visit_counts[:, None] - 1) for terms in (values, years))
    years = years - mean_years[cohort.series_indices]
    slope = sum_history(years * values) / (sum_history(years**2) + ERROR_TO_RATE_RATIO)
    horizon, root_weights = years[cohort.last_rows], np.sqrt(weights)[:, None]
    response = (values[cohort.last_rows] - level) / horizon
    error_scale = horizon / root_weights * ~trajectories.missing_mask
    response, level, slope = (winsorize(terms) * root_weights for terms in (response, level, slope))

    components = {
        name: _compute_components(trajectories.design.residualize(terms)) / root_weights
        for name, terms in {"level components": level, "slope components": slope}.items()
    }
    covariates = cohort.covariates.assign(scanner_change=cohort.scanner_changes[cohort.last_rows])
    design = build_design_matrix(covariates, weights, components)
    return _Problem(response, level, slope, design.basis, error_scale)


def _compute_components(values: np.ndarray) -> np.ndarray:
    values = values / np.maximum(values.std(axis=0), 1e-9)
    eigenvalues, eigenvectors = np.linalg.eigh(values.T @ values / len(values))
    return values @ eigenvectors[:, eigenvalues > MIN_EIGENVALUE][:, -MAX_COMPONENTS:]


def _format_summary(prediction: Prediction) -> str:
    if not prediction.targets:
        return "Without edges there is no gain in predicting held-out subjects' last visit."
    unit = "%" if prediction.unit == "percent" else " SD"
    text = (
        f"In {prediction.folds}-fold cross-validation, the last visit of {format_count(prediction.targets, 'target')} "
        f"was predicted with an RMSE of {prediction.rmse_with_edges:.3g}{unit} with the edges and "
        f"{prediction.rmse_without_edges:.3g}{unit} without: a gain of {prediction.gain:.1%} in squared error "
        f"(95% CI {prediction.ci_low:.1%} to {prediction.ci_high:.1%})."
    )
    if prediction.improves:
        return f"{text} The edges improve the prediction, which alone does not show that they are causal."
    if prediction.ci_low > 0:
        return f"{text} No gain is claimed, since the method does no better than its negative control."
    return f"{text} No gain is shown."
