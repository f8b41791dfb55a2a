"""NG-EM (Gong et al. 2015): the one-step matrix of a linear, non-Gaussian process that is seen every k steps."""

from dataclasses import replace

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import standardize_visits
from atrophygraph.discovery.baselines.subsampled import GaussianFit, fit_by_sampling, fit_gaussian
from atrophygraph.discovery.baselines.subsampled_exact import fit_exactly

MAX_EXACT_NOISE_TERMS = 8  # regions times k, up to which the exact likelihood can choose among the k-th roots
RANDOM_START_COUNT = 20
MAX_ROOTS = 6
LIKELIHOOD_TOLERANCE = 3.0  # roots within this log-likelihood are tied
ROOT_TOLERANCE = 0.1
MIN_WEIGHT = 0.15
MIN_SPARSE_REGIONS = 10  # regions, from which most weights are taken to be noise


def run_ng_em(
    cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator, *, threshold: float | None = None
) -> CausalGraph:
    """Estimate the one-step matrix and report its large entries.

    Parameters
    ----------
    threshold : float, optional
        The smallest weight that is reported: the effect in one step of one SD of the source, in SD of the target's
        noise. The default is MIN_WEIGHT, or what chance gives at this size if that is more.
    """
    visits, k = standardize_visits(cohort), settings.k or 2
    baseline, followup = visits.baseline, visits.followup
    d = baseline.shape[1]
    visits.validate_row_count("ng-em", d)
    notes = [] if settings.k else ["NG-EM needs k, which was not given, so it assumed k = 2."]
    if d * k <= MAX_EXACT_NOISE_TERMS:
        matrix, *alternatives = _find_best_roots(baseline, followup, k, rng)
        if any(np.abs(alternative - matrix).max() > ROOT_TOLERANCE for alternative in alternatives):
            notes.append(
                "Another matrix fits as well, as its negative does at an even k with symmetric noise. "
                "NG-EM took the one whose self effects are most positive."
            )
    else:
        matrix = fit_by_sampling(baseline, followup, k, _fit_positive_root(baseline, followup, k), rng)
        notes.append("NG-EM assumed that each region's effect on itself is positive.")
    inverse = np.linalg.inv(baseline.T @ baseline)
    residual_variance = ((followup - baseline @ (inverse @ baseline.T @ followup)) ** 2).sum(axis=0) / (
        visits.residual_degrees - d
    )
    weight = matrix / np.sqrt(residual_variance / k)
    edge_mask = np.abs(weight) > (threshold or _estimate_noise_level(weight, np.sqrt(np.diag(inverse)[:, None] / k)))
    effects = visits.to_input_units(matrix)
    edges = visits.build_edges(edge_mask, effect=matrix, weight=weight)
    return visits.build_graph("ng-em", edges, k=k, matrix=visits.to_input_order(effects).tolist(), notes=notes)


def _estimate_noise_level(weight: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return about the largest weight that chance gives each source.

    `errors` holds for regions that persist fully. A root of a weaker matrix is noisier, by a factor that is read
    from the median weight.
    """
    d = len(weight)
    inflation = np.median(np.abs(weight / errors)[~np.eye(d, dtype=bool)]) / 0.6745 if d >= MIN_SPARSE_REGIONS else 1
    return np.maximum(MIN_WEIGHT, np.sqrt(2 * np.log(d**2)) * np.clip(inflation, 1, 5) * errors)


def _fit_positive_root(baseline: np.ndarray, followup: np.ndarray, k: int) -> GaussianFit:
    autocorrelation = np.abs((baseline * followup).mean(axis=0))
    return fit_gaussian(baseline, followup, k, np.diag(np.maximum(autocorrelation ** (1 / k), 0.3)))


def _find_best_roots(baseline: np.ndarray, followup: np.ndarray, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Optimize from each distinct root. List the likeliest, by descending trace."""
    d = baseline.shape[1]
    starts = [_fit_positive_root(baseline, followup, k)]
    starts += [fit_gaussian(baseline, followup, k, rng.uniform(-0.7, 0.7, (d, d))) for _ in range(RANDOM_START_COUNT)]
    roots: list[GaussianFit] = []
    for start in sorted(starts, key=lambda start: -start.log_likelihood):
        # At an even k the covariances cannot tell a matrix from its negative.
        for root in [start] if k % 2 else [start, replace(start, matrix=-start.matrix)]:
            if len(roots) < MAX_ROOTS and all(
                np.abs(root.matrix - other.matrix).max() > ROOT_TOLERANCE for other in roots
            ):
                roots.append(root)
    # Where little survives k steps the Gaussian likelihood is flat, and its maxima are poor starts.
    generic_starts = [np.eye(d) / 2, *rng.uniform(-0.5, 0.5, (MAX_ROOTS - len(roots), d, d))]
    roots += [replace(roots[0], matrix=matrix) for matrix in generic_starts]
    fits = [fit_exactly(baseline, followup, k, root) for root in roots]
    best = max(likelihood for _, likelihood in fits)
    return sorted(
        (matrix for matrix, likelihood in fits if likelihood > best - LIKELIHOOD_TOLERANCE), key=np.trace, reverse=True
    )
