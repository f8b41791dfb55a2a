"""Find latent confounders of level and slope, such as disease severity.

A confounder adds a matrix of rank one to the covariance of levels with slopes, and edges add a sparse one. Costs are in
units of chi-square.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc, gammaln, ndtri

from atrophygraph.discovery.proxy import constants
from atrophygraph.discovery.proxy.constants import ENTRY_FRACTION, TRIAL_ROUNDS
from atrophygraph.discovery.proxy.equations import EDGE, Equations
from atrophygraph.discovery.proxy.moments import Factors, Moments
from atrophygraph.discovery.proxy.regression import Fit, Regression


@dataclass(frozen=True)
class _Candidate:
    """A confounder, and the chi-square that it explains beyond the cost of its loadings."""

    equations: Equations
    residual: np.ndarray
    whitened_block: np.ndarray
    penalized_gain: float

    @property
    def factor(self) -> Factors:
        """The loadings that belong to the leading singular vectors of `whitened_block`."""
        block = self.whitened_block
        vector = np.linalg.eigh(_compute_smaller_gram(block))[1][:, -1:]
        left, right = (vector, block.T @ vector) if len(block) <= block.shape[1] else (block @ vector, vector)
        source = self.equations.anatomy_axes[:, : len(left)] @ left
        target = self.equations.rate_axes[:, : len(right)] @ right
        return Factors(self.residual @ target, self.residual.T @ source)


def get_leading_components(equations: Equations) -> Factors:
    """Return the leading principal components of anatomy and of the rates, which hold most of any confounder."""
    count = min(constants.LEADING_LEVEL_COUNT, _get_factor_limit(equations.moments))
    rate_axes = equations.rate_axes[:, : min(count, constants.LEADING_SLOPE_COUNT)]
    return Factors(
        equations.anatomy_covariance @ equations.anatomy_axes[:, :count], equations.rate_covariance @ rate_axes
    )


def estimate_severity(equations: Equations, coefficients: np.ndarray) -> Factors:
    """Return the loadings in which diagnoses differ most, if they differ both in level and in unexplained slope."""
    moments, (edges, history) = equations.moments, coefficients
    if not len(moments.diagnosis_levels):
        return Factors.create_empty(len(edges))
    rates = moments.diagnosis_slopes - moments.diagnosis_levels @ edges
    differences = moments.diagnosis_levels @ equations.anatomy_axes, rates @ equations.rate_axes
    p_values = [
        chdtrc(values.size, np.sqrt(equations.n * equations.information) * (values**2).sum()) for values in differences
    ]
    if max(p_values) > constants.DIAGNOSIS_TEST_LEVEL:
        return Factors.create_empty(len(edges))
    contrast = np.linalg.svd(differences[1], full_matrices=False)[0][:, :1]
    anatomy = moments.diagnosis_levels - moments.diagnosis_slopes @ history.T
    return Factors(anatomy.T @ contrast, rates.T @ contrast)


def estimate_head_size(equations: Equations, others: Factors, start: Fit, threshold: float) -> Factors:
    """Return the levels' first principal component, if it dominates them and the edges are simpler without it."""
    d = equations.moments.region_count
    mean_correlation = (equations.moments.leading_eigenvalue - 1) / (d - 1)
    is_many = d > constants.MAX_SIZE_TEST_REGIONS
    min_correlation = constants.MIN_UNTESTED_CORRELATION if is_many else constants.MIN_DOMINANT_CORRELATION
    if d < constants.REGIONS_PER_FACTOR or mean_correlation < min_correlation:
        return Factors.create_empty(d)
    size = Factors(equations.anatomy_covariance @ equations.anatomy_axes[:, :1], np.zeros((d, 1)))
    if is_many:  # one dimension of many costs little power
        return size
    unadjusted, adjusted = Regression(equations, others), Regression(equations, others + size)
    fit = adjusted.select(start, threshold)
    rival = unadjusted.select(fit, threshold)
    saving = _compute_cost(unadjusted, rival, threshold) - _compute_cost(adjusted, fit, threshold)
    return size if saving > d + 2 * np.sqrt(2 * d) else Factors.create_empty(d)


def select_with_factors(equations: Equations, known: Factors, start: Fit, threshold: float) -> tuple[Regression, Fit]:
    """Add confounders for as long as each explains the data as simply as edges would, then select the edges.

    `start` was selected with the leading components projected out, so that it has absorbed no confounder.
    """
    regression, d = Regression(equations, known), equations.moments.region_count
    # Severity is the confounder to expect. Once the diagnoses have shown it, no other one is preferred to edges.
    preference = 0 if known.confounder_count else min(constants.FACTOR_PREFERENCE, d / 2)
    while len(regression.factors) < _get_factor_limit(equations.moments):
        unadjusted = regression.fit(start.active_set, start)
        candidate = _find_candidate(regression, unadjusted)
        if candidate.penalized_gain <= 0:
            start = unadjusted
            break
        if _estimate_edge_gain(unadjusted, threshold) > candidate.penalized_gain + preference:
            selection = regression.select(unadjusted, threshold, entry_fraction=ENTRY_FRACTION)
            saving = _compute_cost(regression, unadjusted, threshold) - _compute_cost(regression, selection, threshold)
            is_clear = saving > constants.CLEAR_GAIN_RATIO * candidate.penalized_gain + preference
            if is_clear and _find_candidate(regression, selection).penalized_gain <= 0:
                return regression, selection
            candidate, rival = _compare_with_edges(regression, start, threshold, preference)
            if rival is not None:
                start = rival
                break
        regression = Regression(equations, regression.factors + candidate.factor)
    return regression, regression.select(start, threshold, entry_fraction=ENTRY_FRACTION)


def _estimate_edge_gain(fit: Fit, threshold: float) -> float:
    """Return a generous estimate of the penalized chi-square that further terms would explain."""
    gains = (fit.z**2 - (ENTRY_FRACTION * threshold) ** 2) * ~fit.active_set
    gains[:, np.eye(gains.shape[1], dtype=bool)] = 0
    return float(gains[gains > 0].sum())


def _compare_with_edges(
    regression: Regression, start: Fit, threshold: float, preference: float
) -> tuple[_Candidate, Fit | None]:
    """Return the likeliest confounder, and the selection of edges that costs `preference` less, if there is one."""
    fit, candidate = start, _find_candidate(regression, start)
    for _ in range(2):
        fit = Regression(regression.equations, regression.factors + candidate.factor).select(
            fit, threshold, TRIAL_ROUNDS
        )
        candidate = _find_candidate(regression, fit)
    rival = regression.select(fit, threshold, 2 * TRIAL_ROUNDS, ENTRY_FRACTION)
    saving = _compute_cost(regression, rival, threshold) - _compute_cost(regression, fit, threshold)
    is_simpler = saving + candidate.penalized_gain < -preference
    return candidate, rival if is_simpler and _find_candidate(regression, rival).penalized_gain <= 0 else None


def find_inseparable_edges(regression: Regression, fit: Fit) -> np.ndarray:
    """Return the mask of the edges that are not isolated, for cohorts with too few regions to find a confounder in.

    One confounder explains an edge together with its source's effects on the slopes that covary with its target's.
    Among very few regions it may move a single slope, and then explains all sources of that target.
    """
    equations, edges = regression.equations, fit.coefficients[EDGE] * fit.active_set[EDGE]
    d, root_n = len(edges), np.sqrt(equations.n)
    if not equations.moments.has_correlated_levels:
        return np.zeros((d, d), dtype=bool)
    anatomy_sd = np.sqrt(equations.anatomy_covariance.diagonal())[:, None]
    rate_sd = np.sqrt(equations.rate_covariance.diagonal())
    residual, is_distinct = regression.compute_residual(fit), ~np.eye(d, dtype=bool)
    correlation = equations.rate_covariance / np.outer(rate_sd, rate_sd) * is_distinct
    correlation *= np.abs(correlation) * root_n > constants.SCREENING_Z
    # A source may predict its own slope too. That stands out only where onsets do not do the same.
    own_covariances = equations.moments.cross_covariance.diagonal() - equations.moments.change_scale / 2
    lacks_history = not equations.moments.has_history
    effects = edges + np.diag(np.maximum(own_covariances, 0) * lacks_history)
    target_z = (residual / anatomy_sd + effects * anatomy_sd) / rate_sd * root_n
    # In the arrays of three dimensions, the axes are the source, the target and the third region.
    sibling_z = np.sign(edges)[:, :, None] * target_z[:, None, :] * np.sign(correlation)
    is_inseparable = sibling_z.max(axis=2) > -ndtri(constants.SIBLING_TEST_LEVEL / d)
    if lacks_history and d < constants.MIN_MULTIPLE_TARGET_REGIONS:
        source_z = np.abs(fit.z[EDGE]) * is_distinct
        other_z = (source_z.T[None, :, :] * is_distinct[:, None, :]).max(axis=2)
        is_inseparable |= other_z > -ndtri(constants.SIBLING_TEST_LEVEL / d)
    return is_inseparable & fit.active_set[EDGE]


def _get_factor_limit(moments: Moments) -> int:
    """Return how many confounders can be projected out while leaving enough dimensions to find edges in."""
    if moments.region_count < constants.MIN_SEARCH_REGIONS or not moments.has_correlated_levels:
        return 0
    return min(int(min(moments.region_count, moments.n / 2) // constants.REGIONS_PER_FACTOR), constants.MAX_FACTORS)


def _find_candidate(regression: Regression, fit: Fit) -> _Candidate:
    """Find the likeliest confounder in the residual of `fit`, among the leading components and among all."""
    equations, residual = regression.equations, regression.compute_residual(fit)
    whitened = equations.whiten(residual)
    full_count = max(1, int(min(len(residual), equations.n / 3)))
    leading_count = min(constants.LEADING_LEVEL_COUNT, max(1, full_count // constants.REGIONS_PER_FACTOR))
    blocks = [
        whitened[:rows, :columns] for rows in (leading_count, full_count) for columns in (leading_count, full_count)
    ]
    gains = [lapack.dsyevd(_compute_smaller_gram(block), compute_v=False)[0][-1] for block in blocks]
    penalized_gains = [
        gain - _compute_factor_penalty(equations, len(block), block.shape[1], gain)
        for block, gain in zip(blocks, gains, strict=True)
    ]
    penalized_gain = max(penalized_gains)
    return _Candidate(equations, residual, blocks[penalized_gains.index(penalized_gain)], penalized_gain)


def _compute_smaller_gram(block: np.ndarray) -> np.ndarray:
    return block @ block.T if len(block) <= block.shape[1] else block.T @ block


def _compute_factor_penalty(equations: Equations, row_count: int, column_count: int, gain: float) -> float:
    """Return the larger of what chance gains in a block of that shape, and the cost of the loadings' precision."""
    rows, columns = equations.anatomy_variances[:row_count], equations.rate_variances[:column_count]
    row_total, column_total, n = float(rows.sum()), float(columns.sum()), equations.n
    chance = (row_total * (columns @ columns) / column_total * (1 - column_count / n)) ** 0.5
    chance += (column_total * (rows @ rows) / row_total * (1 - row_count / n)) ** 0.5
    parameter_count = row_count + column_count - 1
    precision_cost = parameter_count * (constants.FACTOR_PARAMETER_COST + np.log1p(gain / parameter_count))
    return max((chance + constants.SINGULAR_VALUE_MARGIN) ** 2, precision_cost)


def _compute_cost(regression: Regression, fit: Fit, threshold: float) -> float:
    """Return the residual chi-square of `fit`, plus a penalty per term that falls as a region gains edges."""
    degrees = np.append(fit.active_set[EDGE].sum(axis=0), fit.active_set[EDGE].sum(axis=1))
    penalty = threshold**2 * fit.active_set.sum() - 2 * gammaln(degrees + 1).sum()
    return float((regression.equations.whiten(regression.compute_residual(fit)) ** 2).sum() + penalty)
