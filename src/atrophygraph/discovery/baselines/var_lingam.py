"""VAR-LiNGAM (Hyvärinen, Zhang, Shimizu and Hoyer 2010): lagged and instantaneous effects, from non-Gaussian noise."""

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.granger import describe_false_positives, fit_least_squares
from atrophygraph.discovery.baselines.standardization import standardize_visits


def run_var_lingam(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Order the regions by DirectLiNGAM on the autoregression's residuals, then fit each on all that precedes it."""
    visits, d = standardize_visits(cohort), len(cohort.regions)
    visits.validate_row_count("var-lingam", 2 * d)
    baseline, followup = visits.baseline, visits.followup
    residuals = followup - baseline @ fit_least_squares(baseline, followup, visits.residual_degrees)[0]
    order = estimate_causal_order(residuals)
    effects, p_values = np.zeros((2 * d, d)), np.ones((2 * d, d))
    stacked = visits.stacked
    for index, target in enumerate(order):
        sources = [*range(d), *(d + earlier for earlier in order[:index])]
        block = np.ix_(sources, [target])
        effects[block], p_values[block] = fit_least_squares(
            stacked[:, sources], followup[:, [target]], visits.residual_degrees
        )
    lagged, instantaneous = np.vsplit(effects, 2)
    is_lagged, p_value = p_values[:d] <= p_values[d:], np.minimum(p_values[:d], p_values[d:])
    notes = [describe_false_positives(3 * d * (d - 1) // 2, settings.alpha)]
    is_gaussian = _test_normality(followup - stacked @ effects, settings.alpha / d)
    is_unidentified = ~is_lagged & np.outer(is_gaussian, is_gaussian)
    if (is_unidentified & (p_value < settings.alpha)).any():
        notes.append(
            f"The noise of {is_gaussian.sum()} regions looks Gaussian, so VAR-LiNGAM cannot order them. Instantaneous "
            "edges among them are left undirected, and their lagged effects are in doubt too."
        )
    edges = visits.build_edges(
        p_value < settings.alpha,
        kind=np.where(is_unidentified, "undirected", "directed"),
        effect=np.where(is_lagged, lagged, instantaneous),
        lag=is_lagged.astype(int),
        p_value=p_value,
    )
    matrices = {
        "matrix": visits.to_input_order(visits.to_input_units(lagged)).tolist(),
        "instantaneous": visits.to_input_order(visits.to_input_units(instantaneous)).tolist(),
    }
    return visits.build_graph("var-lingam", edges, notes, alpha=settings.alpha, **matrices)


def estimate_causal_order(data: np.ndarray) -> list[int]:
    """Order centered columns by DirectLiNGAM with pairwise likelihood ratios (Hyvärinen and Smith 2013).

    causal-learn gives the same order, one pair at a time, which takes most of a minute for 90 regions.
    """
    residuals, remaining, order = data.T, list(range(data.shape[1])), []
    while remaining:
        residuals = residuals / residuals.std(axis=1, keepdims=True)
        slopes, single_precision = residuals @ residuals.T / len(data), residuals.astype(np.float32)
        scales = np.sqrt(np.maximum(1 - slopes**2, 1e-6)).astype(np.float32)
        # [i, j]: how far from Gaussian i and the residual of j on i are together. The true cause has the larger sum.
        negentropy = _compute_negentropy(single_precision)[:, None] + [
            _compute_negentropy((single_precision - slope[:, None] * cause) / scale[:, None])
            for cause, slope, scale in zip(single_precision, slopes.astype(np.float32), scales, strict=True)
        ]
        root = int((np.minimum(negentropy - negentropy.T, 0) ** 2).sum(axis=1).argmin())
        order.append(remaining.pop(root))
        residuals = np.delete(residuals - slopes[root][:, None] * residuals[root], root, axis=0)
    return order


def _compute_negentropy(scores: np.ndarray) -> np.ndarray:
    """Approximate the negentropy of each standardized row (Hyvärinen 1998)."""
    even = np.log(np.cosh(np.clip(scores, -80, 80))).mean(axis=1)
    odd = (scores * np.exp(-0.5 * np.minimum(scores**2, 100))).mean(axis=1)
    return 79.047 * (even - 0.37457) ** 2 + 7.4129 * odd**2


def _test_normality(noise: np.ndarray, level: float) -> np.ndarray:
    """Mark the columns that pass the Jarque-Bera test."""
    scores = noise / noise.std(axis=0)
    statistic = len(noise) * ((scores**3).mean(axis=0) ** 2 / 6 + ((scores**4).mean(axis=0) - 3) ** 2 / 24)
    return statistic < -2 * np.log(level)
