import numpy as np
import pytest
from processes import CHAIN, run_strictly, simulate_series, simulate_visits
from scipy.optimize import approx_fprime

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.discovery.baselines.subsampled import GaussianFit, Mixture, fit_by_sampling
from atrophygraph.discovery.baselines.subsampled_exact import _compute_likelihood


def simulate_subsampled(matrix, noise, k):
    rows = simulate_series(matrix, noise)[::k]
    return PairedCohort.from_arrays(rows[:-1], rows[1:])


def draw_heavy_tailed(rng, shape):
    return rng.normal(size=shape) * np.where(rng.random(shape) < 0.8, 0.2, 1.5)


@pytest.mark.parametrize("k", [2, 3])
def test_ng_em_subsampled_series_recovers_matrix(k):
    matrix = np.array([[0.7, -0.4], [0.2, 0.6]])
    cohort = simulate_subsampled(matrix, draw_heavy_tailed(np.random.default_rng(k), (1000 * k, 2)) * [1, 3], k)
    details = run_strictly("ng-em", cohort, k=k).details
    np.testing.assert_allclose(details["matrix"], matrix, atol=0.1)
    assert ("Another matrix" in " ".join(details["notes"])) == (k == 2)  # the noise is symmetric


def test_ng_em_cancelling_effect_is_found():
    # The square of this matrix is diagonal, so the regression on the baseline shows no edge at all.
    matrix, rng = np.array([[0.8, 0.0], [0.5, -0.8]]), np.random.default_rng(0)
    cohort = simulate_subsampled(matrix, rng.exponential(size=(4000, 2)) - 1, 2)
    assert run_strictly("granger", cohort).edges.empty
    graph = run_strictly("ng-em", cohort, k=2)
    np.testing.assert_allclose(graph.details["matrix"], matrix, atol=0.1)
    assert graph.directed_edges() == {(1, 0)}


def test_ng_em_large_model_drops_mediated_edge():
    matrix = np.kron(np.eye(3), CHAIN)
    cohort = simulate_visits(matrix, np.random.default_rng(1), k=2)
    graph = run_strictly("ng-em", cohort)
    np.testing.assert_allclose(graph.details["matrix"], matrix, atol=0.08)
    assert (0, 2) in run_strictly("granger", cohort).directed_edges() - graph.directed_edges()
    assert "assumed k = 2" in graph.details["notes"][0]


@pytest.mark.parametrize("persistence", [0.6, 0.95])
def test_ng_em_few_subjects_gives_few_false_edges(persistence):
    cohort = simulate_visits(persistence * np.eye(60), np.random.default_rng(4), n=150, k=2)
    assert len(run_strictly("ng-em", cohort, k=2).edges) < 10


def test_fit_by_sampling_wrong_start_converges():
    rng = np.random.default_rng(2)
    cohort = simulate_subsampled(CHAIN, draw_heavy_tailed(rng, (6000, 3)), 2)
    start = GaussianFit(np.eye(3) / 2, np.ones(3), 0.0)
    np.testing.assert_allclose(fit_by_sampling(cohort.baseline, cohort.followup, 2, start, rng), CHAIN, atol=0.05)


def test_compute_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(3)
    baseline, followup = rng.normal(size=(2, 30, 2))

    def likelihood(values):
        logits, mean, log_variance = values[4:].reshape(3, 2, 2, 1)
        mixture = Mixture(np.exp(logits) / np.exp(logits).sum(axis=0), mean, np.exp(log_variance))
        return _compute_likelihood(baseline, followup, 3, values[:4].reshape(2, 2), mixture)

    indices = rng.normal(0, 0.4, 16)
    gradient = np.append(*likelihood(indices)[1:])
    np.testing.assert_allclose(gradient, approx_fprime(indices, lambda values: likelihood(values)[0], 1e-7), atol=1e-3)
