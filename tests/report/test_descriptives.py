from dataclasses import replace

import numpy as np
import pytest

from atrophygraph import report
from atrophygraph.core.cohort import LongitudinalCohort, PairedCohort


def test_compute_regional_change_irregular_visits_gives_percent_per_year():
    years = np.array([[0, 0.5, 3], [0, 2, np.nan], [0, 1, 2], [0, 1, 4]])
    rates = np.array([-1, -1, -3, -5])
    volumes = (1 + rates[:, None] / 100 * np.nan_to_num(years))[..., None] * [10, 200]
    volumes[2, 1, 1] = np.nan
    cohort = replace(LongitudinalCohort.from_arrays(volumes, years), subject_ids=np.array([0, 0, 1, 2]))
    change = report.compute_regional_change(cohort)
    assert change.unit == "% per year" and change.table["mean"].tolist() == pytest.approx([-3, -3])
    assert change.table["ci_high"][0] == pytest.approx(-3 + 1.96 * 2 / np.sqrt(3))


def test_compute_regional_change_undated_z_scores_gives_sd_per_visit():
    baseline = np.array([[-1.0], [0], [1]])
    change = report.compute_regional_change(PairedCohort.from_arrays(baseline, baseline - 0.5))
    assert change.unit == "SD per visit" and change.table["mean"][0] == pytest.approx(-0.5)


def test_profile_pairs_outlier_is_the_most_unusual():
    rng = np.random.default_rng(0)
    baseline = rng.normal(10, 1, (200, 30))
    followup = baseline + rng.normal(0, 0.1, baseline.shape)
    followup[7, 3] += 3
    profiles = report.profile_pairs(PairedCohort.from_arrays(baseline, followup))
    assert profiles["unusual"].idxmax() == 7 and profiles["region"][7] == "3"
    assert profiles["unusual"].median() == pytest.approx(1, abs=0.1)
