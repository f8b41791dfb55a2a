"""Per-series polynomials and scan cleaning, against numpy's fits and known artifacts."""

from dataclasses import replace

import numpy as np
import pytest

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import InputError
from atrophygraph.stats.imputation import impute_pairs
from atrophygraph.stats.trajectories import fit_trajectories


def draw_volumes(subject_count=300):
    """Return volumes that lose 1% a year with a scan error of 1%, and their irregular times."""
    rng = np.random.default_rng(0)
    years = np.arange(5) + rng.uniform(0, 0.4, (subject_count, 5)) * (np.arange(5) > 0)
    percent = rng.normal(0, 9, (subject_count, 1, 12)) - years[..., None] + rng.normal(size=(subject_count, 5, 12))
    return 5 * np.exp(percent / 100), years


def test_fit_trajectories_irregular_dates_match_polyfit():
    volumes, years = draw_volumes()
    years[0, 2], volumes[1, 3, 0] = np.nan, np.nan
    trajectories = fit_trajectories(LongitudinalCohort.from_arrays(volumes, years))
    for subject in range(3):
        is_measured = np.isfinite(years[subject] + volumes[subject, :, 0])
        points = years[subject, is_measured], 100 * np.log(volumes[subject, is_measured, 0])
        assert trajectories.slope[subject, 0] == pytest.approx(np.polyfit(*points, 1)[0])
    assert trajectories.fit_curvature()[0][2, 0] == pytest.approx(2 * np.polyfit(*points, 2)[0])
    np.testing.assert_allclose(trajectories.error_covariance, np.eye(12), atol=0.15)


def test_fit_trajectories_two_visits_give_difference_without_error_estimate():
    volumes, years = draw_volumes()
    trajectories = fit_trajectories(LongitudinalCohort.from_arrays(volumes[:, :2], years[:, :2]))
    np.testing.assert_allclose(trajectories.slope, 100 * np.log(volumes[:, 1] / volumes[:, 0]) / years[:, 1:2])
    assert trajectories.error_covariance is None


@pytest.mark.parametrize("visit", range(5))
def test_fit_trajectories_failed_scan_excludes_that_visit_only(visit):
    volumes, years = draw_volumes()
    volumes[7, visit] *= 0.8
    trajectories = fit_trajectories(LongitudinalCohort.from_arrays(volumes, years))
    assert trajectories.scans.failed_scan_count == 1
    assert trajectories.cohort.visit_counts[7] == 4
    assert trajectories.slope[7].mean() == pytest.approx(-1, abs=0.5)


@pytest.mark.parametrize("changed_count", [2, 100, 300])
def test_fit_trajectories_scanner_change_adds_no_atrophy(changed_count):
    volumes, years = draw_volumes()
    is_changed = (np.arange(300) < changed_count)[:, None] & (np.arange(5) >= 3)
    volumes[is_changed] *= 0.92
    cohort = LongitudinalCohort.from_arrays(volumes, years)
    cohort = replace(cohort, scanner_changes=np.where(is_changed.ravel(), "A to B", "").astype(object))
    assert fit_trajectories(cohort).slope[:changed_count].mean() == pytest.approx(-1, abs=0.25)


def test_fit_trajectories_signed_values_keep_their_unit():
    volumes, years = draw_volumes()
    trajectories = fit_trajectories(LongitudinalCohort.from_arrays(np.log(volumes / 5), years))
    assert not trajectories.scans.is_percent.any()
    assert trajectories.slope.mean() == pytest.approx(-0.01, rel=0.05)


def test_fit_trajectories_single_date_raises_input_error():
    volumes, years = draw_volumes()
    with pytest.raises(InputError, match="different dates"):
        fit_trajectories(LongitudinalCohort.from_arrays(volumes, 0 * years))


def test_impute_pairs_missing_cell_uses_other_visit_and_mean_change():
    pairs = impute_pairs(np.array([[1, 3, np.nan, 8, np.nan]]).T, np.array([[0, 2, 5, np.nan, np.nan]]).T)
    assert [values[:, 0].tolist() for values in pairs] == [[1, 3, 6, 8, 4.5], [0, 2, 5, 7, 3.5]]


def test_fit_trajectories_missing_cells_leave_error_covariance_unbiased():
    volumes, years = draw_volumes(3000)
    rng = np.random.default_rng(1)
    volumes *= np.exp(rng.normal(size=(*years.shape, 1)) / 100)  # an error of 1% that all regions share
    volumes[rng.random(volumes.shape) < 0.1] = np.nan
    error = fit_trajectories(LongitudinalCohort.from_arrays(volumes, years)).error_covariance
    assert error.diagonal().mean() == pytest.approx(2, rel=0.05)
    assert error[np.triu_indices(12, 1)].mean() == pytest.approx(1, rel=0.1)


def test_fit_trajectories_two_close_values_are_not_extrapolated():
    volumes, years = draw_volumes()
    years[0, 1], volumes[0, 2:, 0] = 0.01, np.nan
    trajectories = fit_trajectories(LongitudinalCohort.from_arrays(volumes, years))
    assert np.argwhere(trajectories.missing_mask).tolist() == [[0, 0]]
    assert trajectories.slope[0, 0] == pytest.approx(-1, abs=0.1)


def test_fit_trajectories_shared_rate_does_not_flatten_weights():
    rng = np.random.default_rng(0)
    years = np.tile([0.0, 1.0], (2000, 1))
    years[1000:, 1] = 3
    rates = 2 * rng.normal(size=(2000, 1, 1)) + 0.5 * rng.normal(size=(2000, 1, 60))
    percent = rng.normal(0, 9, (2000, 1, 60)) + rates * years[..., None] + rng.normal(size=(2000, 2, 60))
    weights = fit_trajectories(LongitudinalCohort.from_arrays(np.exp(percent / 100), years)).weights
    expected_ratio = (0.5**2 + 2 / 1**2) / (0.5**2 + 2 / 3**2)  # of the unique variances of the slopes
    assert np.median(weights[1000:]) / np.median(weights[:1000]) == pytest.approx(expected_ratio, rel=0.2)
