import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from atrophygraph.core.cohort import LongitudinalCohort, PairedCohort
from atrophygraph.stats.design_matrix import build_design_matrix

YEARS = np.array([[0, 1, 2], [0, np.nan, np.nan], [np.nan, 1, 3], [0, 0.5, 1]])
VOLUMES = np.arange(12.0).reshape(4, 3, 1)  # 3 x subject + visit
COHORT = LongitudinalCohort.from_arrays(VOLUMES, YEARS, pd.DataFrame({"age": [60.0, 61, 62, 63]}))


def test_from_arrays_missed_visits_drops_them_and_single_visits():
    assert COHORT.volumes.ravel().tolist() == [0, 1, 2, 7, 8, 9, 10, 11]
    assert COHORT.years.tolist() == [0, 1, 2, 0, 2, 0, 0.5, 1]
    assert COHORT.covariates["age"].tolist() == [60, 62, 63]


@given(st.lists(st.integers(0, 2), min_size=1))
def test_select_series_any_indices_commutes_with_the_pair_view(indices):
    actual, expected = COHORT.select_series(np.array(indices)).to_pairs(), COHORT.to_pairs().take(np.array(indices))
    np.testing.assert_array_equal([actual.baseline, actual.followup], [expected.baseline, expected.followup])
    pd.testing.assert_frame_equal(actual.covariates, expected.covariates)


def test_select_scans_broken_pair_keeps_the_series():
    cohort = COHORT.select_scans(COHORT.volumes.ravel() != 1)
    assert cohort.series_count == 3 and cohort.to_pairs().baseline.ravel().tolist() == [7, 9]


def test_to_longitudinal_pairs_round_trips():
    covariates = pd.DataFrame({"interval_days": [180.0, 200], "sex": ["F", "M"], "scanner_change": ["", "a to b"]})
    pairs = PairedCohort.from_arrays(np.eye(2), 2 * np.eye(2), covariates).to_longitudinal().to_pairs()
    np.testing.assert_array_equal([pairs.baseline, pairs.followup], [np.eye(2), 2 * np.eye(2)])
    assert pairs.covariates.to_dict("list") == covariates.to_dict("list")


def test_build_design_matrix_any_columns_matches_least_squares():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"APOE4": rng.integers(3, size=80), "cohort": rng.choice(list("abc"), 80)})
    values, design = rng.normal(size=(80, 2)), pd.get_dummies(covariates).to_numpy(float)
    expected = values - design @ np.linalg.lstsq(design, values)[0]
    np.testing.assert_allclose(build_design_matrix(covariates).residualize(values), expected, atol=1e-10)
