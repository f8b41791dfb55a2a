from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.benchmark.simulate import simulate_cohort
from atrophygraph.core.cohort import LongitudinalCohort, PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.outliers import clean_cohort
from atrophygraph.discovery.runner import run_method

SETTINGS = load_config().discovery
COHORT = simulate_cohort(np.random.default_rng(0), n=600, regions=12, edges=8, effect=(0.2, 0.3)).cohort
BASELINE, FOLLOWUP = COHORT.baseline, COHORT.followup
OTHER_SUBJECTS = np.random.default_rng(1).normal(size=(700, 12))


def append_rows(baseline, followup):
    return PairedCohort.from_arrays(np.vstack([BASELINE, baseline]), np.vstack([FOLLOWUP, followup]))


@pytest.mark.parametrize("method", ["proxy", "proxy-published"])
@pytest.mark.parametrize(
    ("baseline", "followup", "note"),
    [
        (
            np.tile(BASELINE[:200], (3, 1)),
            np.tile(FOLLOWUP[:200], (3, 1)),
            "1,200 of 2,400 scans, in which every value",
        ),
        (OTHER_SUBJECTS, OTHER_SUBJECTS, "700 of 2,600 scans, in which the follow-up is a copy"),
        (OTHER_SUBJECTS, OTHER_SUBJECTS * np.nan, "1,400 of 2,600 scans, in which no region"),
        (np.full((3, 12), -9999), OTHER_SUBJECTS[:3], "Took 36 of the values"),
        (1e4 + OTHER_SUBJECTS[:1], 1e4 + OTHER_SUBJECTS[1:2], "Took 24 of the values"),
    ],
    ids=["repeated", "carried forward", "dropped out", "placeholder", "wrong unit"],
)
def test_clean_cohort_invalid_rows_leave_the_graph_unchanged(method, baseline, followup, note):
    expected, actual = (run_method(method, one, SETTINGS) for one in (COHORT, append_rows(baseline, followup)))
    assert len(expected.edges) > 0
    pd.testing.assert_frame_equal(actual.edges, expected.edges)
    assert note in actual.details["notes"][0]


def test_clean_cohort_duplicates_with_missing_values_are_found():
    incomplete = replace(COHORT, baseline=np.where(OTHER_SUBJECTS[:600] > 1.5, np.nan, BASELINE))
    assert clean_cohort(incomplete.take(np.r_[:600, :50]).to_longitudinal())[1].tolist() == [True] * 600 + [False] * 50


@pytest.mark.parametrize(
    "draw",
    [lambda rng, size: rng.integers(3, size=size).astype(float), lambda rng, size: rng.lognormal(size=size)],
    ids=["coarse", "skewed"],
)
def test_clean_cohort_coarse_or_skewed_data_lose_nothing(draw):
    _, inclusion_mask, notes = clean_cohort(
        PairedCohort.from_arrays(*draw(np.random.default_rng(0), (2, 1000, 3))).to_longitudinal()
    )
    assert inclusion_mask.all() and not notes


def test_clean_cohort_too_few_left_reports_what_was_removed():
    with pytest.raises(InputError, match=r"too few .*: 5 .*Left out 190 of 200 scans"):
        run_method(
            "proxy", PairedCohort.from_arrays(np.tile(BASELINE[:5], (20, 1)), np.tile(FOLLOWUP[:5], (20, 1))), SETTINGS
        )


def test_clean_cohort_identical_visits_are_left_to_validation():
    with pytest.raises(InputError, match=r"^the follow-up is a copy"):
        run_method("proxy", replace(COHORT, followup=BASELINE), SETTINGS)


def test_clean_cohort_carried_forward_visit_costs_that_visit_only():
    volumes = np.random.default_rng(0).normal(size=(50, 3, 4))
    volumes[0, 2], volumes[1, 1] = volumes[0, 1], np.nan
    cohort, inclusion_mask, _ = clean_cohort(LongitudinalCohort.from_arrays(volumes, np.tile([0.0, 1, 2], (50, 1))))
    assert inclusion_mask.all() and cohort.years[:7].tolist() == [0, 1, 0, 2, 0, 1, 2]
