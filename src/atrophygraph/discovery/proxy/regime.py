"""Choose between the trajectory model, which allows for measurement error, and the subsampled VAR, which does not."""

import numpy as np
from scipy.special import ndtri

from atrophygraph.discovery.proxy.constants import MAX_FAST_REGIONS, REGIME_TEST_LEVEL, SCREENING_Z, SIGNIFICANT_Z
from atrophygraph.discovery.proxy.findings import Findings
from atrophygraph.discovery.proxy.visits import StandardizedPairs, Visits
from atrophygraph.stats.robust import estimate_location_scale


def compute_visit_correlation(pairs: StandardizedPairs) -> float:
    """Return the median, over regions, of the robust correlation between baseline and follow-up."""
    sum_variances = estimate_location_scale(pairs.baseline + pairs.aligned_followup, tail=0.25)[1] ** 2
    difference_variances = estimate_location_scale(pairs.baseline - pairs.aligned_followup, tail=0.25)[1] ** 2
    return float(np.median((sum_variances - difference_variances) / (sum_variances + difference_variances)))


def has_dense_correlation(visits: Visits) -> bool:
    """Return whether many regions mostly correlate, which no sparse graph with independent noise causes."""
    return bool(visits.baseline.shape[1] > MAX_FAST_REGIONS and np.median(_compute_baseline_z(visits)) > SCREENING_Z)


def has_measurement_error(visits: Visits, findings: Findings) -> bool:
    """Return whether measurement error may have caused `findings`, which were fitted without allowing for any.

    Error creates lags only between regions whose baselines correlate, and nearly linear ones. It also makes their
    follow-ups covary, and it is symmetric in time.
    """
    d = len(findings.edges)
    threshold = -ndtri(REGIME_TEST_LEVEL / (d * (d - 1)))
    has_no_slope = np.abs(findings.effect) < SIGNIFICANT_Z * findings.error
    is_nonlinear = findings.edges & (findings.q_value < REGIME_TEST_LEVEL) & has_no_slope
    if _compute_baseline_z(visits).max() < threshold or is_nonlinear.any():
        return False
    if not findings.details["independent_noise"]:
        # Lags that are all clearly asymmetric in time are not due to error, whatever else the regions share.
        return bool(not findings.edges.any() or _compute_asymmetry_z(visits, findings).min() < threshold)
    return bool(findings.edges.any() and _compute_asymmetry_z(visits, findings).max() < threshold)


def _compute_baseline_z(visits: Visits) -> np.ndarray:
    """Return the absolute correlation of each two baselines, in standard errors."""
    row_count, d = visits.baseline.shape
    return np.abs(visits.baseline.T @ visits.baseline / row_count)[np.triu_indices(d, 1)] * np.sqrt(visits.n)


def _compute_asymmetry_z(visits: Visits, findings: Findings) -> np.ndarray:
    """Return the z by which each edge's lagged covariance exceeds that of the opposite direction."""
    i, j = np.nonzero(findings.edges)
    terms = visits.sum_by_subject(
        visits.baseline[:, i] * visits.followup[:, j] - visits.baseline[:, j] * visits.followup[:, i]
    )
    return np.sign(findings.effect[i, j]) * terms.sum(axis=0) / np.linalg.norm(terms, axis=0)
