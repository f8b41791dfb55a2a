"""Fit edges, onsets and latent confounders together, and test the edges. docs/proxy.md gives the equations."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from atrophygraph.discovery.proxy import confounders, constants
from atrophygraph.discovery.proxy.curvature import CurvatureEffects, estimate_curvature_effects
from atrophygraph.discovery.proxy.equations import EDGE, HISTORY, Equations, initialize_coefficients
from atrophygraph.discovery.proxy.findings import Findings, compute_bh_q_values
from atrophygraph.discovery.proxy.mediation import find_direct_edges
from atrophygraph.discovery.proxy.moments import Moments
from atrophygraph.discovery.proxy.regression import Fit, Regression
from atrophygraph.discovery.proxy.reversal import compute_reversal_z
from atrophygraph.discovery.proxy.significance import compute_confirmation_q, compute_selection_q, estimate_null_count


@dataclass(frozen=True)
class TrajectoryModel:
    """The fitted model. In every matrix, [i, j] refers to the edge i -> j.

    Attributes
    ----------
    is_selected : ndarray of bool
        The candidate edges.
    is_acquired : ndarray of bool
        The candidates that act through the source's acquired loss only.
    is_confounded : ndarray of bool
        The candidates that the data cannot separate from a common cause.
    requires_isolation : bool
        Whether there are too few regions to find a confounder, and no diagnoses that show one.
    effects, standard_errors : ndarray
        The target's change over the follow-up per unit of the source, both in SDs of the level.
    z, reversal_z : ndarray
        The evidence of selection and of the time-reversal test.
    """

    regression: Regression
    fit: Fit
    is_selected: np.ndarray
    is_acquired: np.ndarray
    is_confounded: np.ndarray
    requires_isolation: bool
    effects: np.ndarray
    standard_errors: np.ndarray
    z: np.ndarray
    reversal_z: np.ndarray


def fit_model(moments: Moments, fdr: float, required_edges: np.ndarray | None = None) -> TrajectoryModel:
    """Select and estimate the model's terms. The mask `required_edges` adds edges whatever their evidence."""
    threshold = _get_threshold(moments, fdr)
    regression, selection, has_severity = _select_terms(moments, threshold)
    curvature = estimate_curvature_effects(regression, selection)
    active_set = selection.active_set.copy()
    if has_pooled_support := curvature.has_pooled_support(selection):
        _add_acquired_edges(active_set, selection, curvature, threshold)
    if required_edges is not None:
        active_set[EDGE] |= required_edges & ~active_set[HISTORY].T
    regression = Regression(Equations(moments, selection.linearization_point), regression.factors)
    fit = regression.fit(active_set, selection)
    # The weights come from the residuals of the selected terms, and so overstate their precision.
    errors = fit.standard_errors / (1 - regression.equations.leverage)
    size = np.abs(fit.z) * (1 - regression.equations.leverage)
    size = np.where(selection.active_set, np.minimum(size, np.abs(selection.z)), size)
    z, reversal_z = np.where(active_set, np.sign(fit.z) * size, fit.z), compute_reversal_z(regression, fit)

    is_acquired = active_set[HISTORY].T & ~active_set[EDGE]
    curvature = curvature.condition_on(is_acquired, fit)
    is_confounded = is_acquired & ~curvature.find_supported(has_pooled_support)
    requires_isolation = not has_severity and moments.region_count < constants.FEW_REGIONS
    if requires_isolation:
        is_confounded |= confounders.find_inseparable_edges(regression, fit)
    effects, errors = _correct_attenuation(regression.equations, fit.coefficients[EDGE], errors[EDGE])
    history_z = np.where(is_confounded, -z[HISTORY].T, curvature.combine(fit))
    combined_reversal_z = (curvature.asymmetry_z - reversal_z[HISTORY].T) / np.sqrt(2)
    history_reversal_z = np.where(is_confounded, -reversal_z[HISTORY].T, combined_reversal_z)
    return TrajectoryModel(
        regression=regression,
        fit=fit,
        is_selected=active_set[EDGE] | is_acquired,
        is_acquired=is_acquired,
        is_confounded=is_confounded,
        requires_isolation=requires_isolation,
        effects=np.where(is_acquired, curvature.effects, effects) * moments.change_scale,
        standard_errors=np.where(is_acquired, curvature.standard_errors, errors) * moments.change_scale,
        z=np.where(is_acquired, history_z, z[EDGE]),
        reversal_z=np.where(is_acquired, history_reversal_z, reversal_z[EDGE]),
    )


def find_edges(moments: Moments, k: int | None, fdr: float) -> tuple[Findings, Findings | None]:
    """Return the edges, and any further edges that a common cause explains equally well."""
    model = fit_model(moments, fdr)
    q = _compute_q_values(model, fdr)
    findings = find_direct_edges(model.effects, model.standard_errors, np.where(model.is_confounded, 1, q), k, fdr)
    findings.rule[model.is_acquired] = "curvature"
    findings = replace(findings, details={"common_causes": model.regression.factors.confounder_count})

    is_inseparable = model.is_confounded & (q <= fdr)
    if not (is_inseparable.any() or model.regression.factors.confounder_count):
        return findings, None
    effects, errors, marginal_q = _test_unadjusted_edges(model, fdr)
    q = np.where(is_inseparable, q, marginal_q)
    is_listed, rules = (q <= fdr) & ~findings.edges, np.full(q.shape, "common cause", dtype=object)
    effects = np.where(is_inseparable & ~model.is_acquired, model.effects, effects)
    return findings, Findings(is_listed, is_listed, effects, errors, q, rules, {})


def _get_threshold(moments: Moments, fdr: float) -> float:
    """Return the z of selection: that of the Benjamini-Hochberg procedure if there were one edge per region."""
    return float(-ndtri(fdr / (2 * moments.region_count)))


def _select_terms(moments: Moments, threshold: float) -> tuple[Regression, Fit, bool]:
    """Return the regression with its confounders, its selection, and whether the diagnoses showed a severity."""
    equations = Equations(moments, initialize_coefficients(moments))
    start = Regression(equations, confounders.get_leading_components(equations)).select(None, threshold)
    for _ in range(constants.MAX_LINEARIZATIONS):
        if _is_far(equations, start):
            equations = Equations(moments, start.linearization_point)
            start = Regression(equations, confounders.get_leading_components(equations)).select(start, threshold)
        severity = confounders.estimate_severity(equations, start.coefficients)
        known = severity + confounders.estimate_head_size(equations, severity, start, threshold)
        regression, fit = confounders.select_with_factors(equations, known, start, threshold)
        has_new_terms = 2 * (fit.active_set ^ start.active_set).sum() > fit.active_set.sum() + constants.TRIAL_ROUNDS
        if not (_is_far(equations, fit) or (has_new_terms and len(regression.factors) > len(known))):
            break
        equations, start = Equations(moments, fit.linearization_point), fit
    return regression, fit, len(severity) > 0


def _add_acquired_edges(active_set: np.ndarray, fit: Fit, curvature: CurvatureEffects, threshold: float) -> None:
    """Add to `active_set` each target's best further sources whose history and curvature pass `threshold`."""
    equations, z = fit.regression.equations, curvature.combine(fit)
    is_candidate = equations.is_coupled & (equations.rate_precision < 0) & ~fit.active_set[EDGE] & (z > z.T)
    z = z * (is_candidate & ~fit.active_set[HISTORY].T)
    thresholds = np.where(equations.is_strongly_coupled, constants.SCREENING_Z, constants.HISTORY_FRACTION * threshold)
    is_best = z >= np.sort(z, axis=0)[-constants.MAX_ACQUIRED_SOURCES]
    active_set[HISTORY] |= (is_best & (z > thresholds)).T
    # Where edges act through acquired loss, a negative edge between coupled rates is the history of its reverse.
    is_history = active_set[EDGE] & (fit.z[EDGE] < 0) & equations.is_coupled
    active_set[EDGE] &= ~is_history
    active_set[HISTORY] |= is_history


def _is_far(equations: Equations, fit: Fit) -> bool:
    """Return whether `fit` is too far from the coefficients at which `equations` were linearized."""
    return bool(np.abs(fit.linearization_point - equations.coefficients).max() > constants.MAX_LINEARIZATION_STEP)


def _compute_q_values(model: TrajectoryModel, fdr: float) -> np.ndarray:
    """Return the larger of each candidate's q-values of selection and of confirmation, and 1 for the other pairs."""
    q, equations = np.ones(model.z.shape), model.regression.equations
    if not model.is_selected.any():
        return q
    robust = model.fit
    if not model.requires_isolation:
        # A confounder too weak to be found can cause a few edges, but none that survives without these components.
        robust = Regression(equations, confounders.get_leading_components(equations)).fit(robust.active_set, robust)
    is_robust = robust.z * np.sign(model.fit.z) > _get_threshold(equations.moments, fdr)
    is_robust = np.where(model.is_acquired, is_robust[HISTORY].T, is_robust[EDGE]) & ~model.is_confounded
    agreement, pair_count = (model.reversal_z * np.sign(model.z))[model.is_selected], q.size - len(q)
    family_size = 2 * estimate_null_count(model.z, agreement, model.is_selected, fdr)
    has_shared_history = equations.moments.has_history or family_size > constants.SHARED_PAIRS_PER_REGION * len(q)
    if has_shared_history and not equations.moments.has_error_estimate:
        # Selection then mistakes some shared rates for edges. Beside few true edges, any pair may be one.
        confirmed_count = max((agreement > constants.SIGNIFICANT_Z).sum(), constants.FEW_EDGES)
        fraction = (constants.FEW_EDGES / confirmed_count) ** constants.FAMILY_DECAY_EXPONENT
        family_size = max(family_size, pair_count * fraction)
    confirmation_q = compute_confirmation_q(agreement, is_robust[model.is_selected], family_size, pair_count)
    q[model.is_selected] = compute_selection_q(model.z, model.is_selected, pair_count)
    q[model.is_acquired] = compute_selection_q(model.z, model.is_acquired, max(equations.is_coupled.sum(), len(q)))
    q[model.is_selected] = np.maximum(q[model.is_selected], confirmation_q)
    if (is_supported := model.is_acquired & ~model.is_confounded).any():
        # A detectable edge through acquired loss couples two rates strongly, so those pairs form a family of their own.
        is_supported &= equations.is_strongly_coupled
        family_q = compute_bh_q_values(ndtr(-model.z[is_supported]), equations.is_strongly_coupled.sum())
        family_q = np.maximum(family_q, ndtr(-model.reversal_z[is_supported]))
        q[is_supported] = np.clip(family_q, q.min(), q[is_supported])  # the lower limit keeps an empty graph empty
    return q


def _correct_attenuation(
    equations: Equations, effects: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `effects` and their `errors` for the source's true level, where two visits leave scan error in it."""
    # Anything from none to all of the unexplained change may be error.
    upper_bound = equations.moments.error_fraction_limit * equations.rate_covariance.diagonal()
    attenuation = np.minimum(upper_bound / 2 / equations.anatomy_covariance.diagonal(), constants.MAX_ATTENUATION)
    reliability = 1 - attenuation[:, None] * (1 - np.eye(len(effects)))
    return effects / reliability, np.hypot(errors, (1 - reliability) * effects) / reliability


def _test_unadjusted_edges(model: TrajectoryModel, fdr: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the effects, standard errors and q-values of each target's best sources, ignoring severity and onsets."""
    moments, edges = model.regression.equations.moments, model.fit.coefficients[EDGE] * model.fit.active_set[EDGE]
    levels, slopes = moments.diagnosis_levels, moments.diagnosis_slopes
    level_covariance = moments.level_covariance + levels.T @ levels
    covariance = moments.cross_covariance + levels.T @ slopes - level_covariance @ edges
    level_variances = level_covariance.diagonal()[:, None]
    errors = np.sqrt(level_variances * (1 + (slopes**2).sum(axis=0)) / moments.n)
    z, q = covariance / errors, np.ones(covariance.shape)
    if model.regression.factors.confounder_count:
        change = covariance * moments.change_scale
        asymmetry = (change - change.T) / np.hypot(errors * moments.change_scale, (errors * moments.change_scale).T)
        size = np.abs(z) * (asymmetry * np.sign(z) > constants.SCREENING_Z) * ~model.is_selected
        minimum = np.sort(size, axis=0)[-min(constants.MAX_CONFOUNDED_PARENTS, len(size))]
        is_best = size >= np.maximum(minimum, _get_threshold(moments, fdr))
        q[is_best] = compute_selection_q(z, is_best, q.size - len(q))
    unit = moments.change_scale / level_variances
    return covariance * unit, errors * unit, q
