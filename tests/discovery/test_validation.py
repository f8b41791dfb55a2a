import numpy as np
import pandas as pd
import pytest

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.validation import validate_cohort


def simulate_visits(subject_count=120, regions=8, seed=0):
    rng = np.random.default_rng(seed)
    baseline = 10 + 2 * rng.normal(size=(subject_count, 1)) + rng.normal(size=(subject_count, regions))
    return np.stack([baseline, baseline + 0.05 * rng.normal(size=baseline.shape)])


def validate_visits(values):
    subject_count, regions = values[0].shape
    names = tuple(f"r{i}" for i in range(regions))
    return validate_cohort(
        PairedCohort(
            *values, names, np.arange(subject_count), pd.DataFrame(index=range(subject_count))
        ).to_longitudinal()
    )


def mask_randomly(values, fraction):
    return np.where(np.random.default_rng(1).random(values.shape) < fraction, np.nan, values)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("missing_fraction", [0, 0.02])
def test_validate_cohort_any_unit_passes(unit, missing_fraction):
    assert validate_visits(mask_randomly(simulate_visits(), missing_fraction) * unit) == []


@pytest.mark.parametrize("subject_count", range(85, 106))
def test_validate_cohort_barely_more_subjects_than_regions_passes(subject_count):
    assert len(validate_visits(simulate_visits(subject_count, 90, seed=subject_count))) == (subject_count <= 90)


def test_validate_cohort_few_subjects_adds_a_note():
    assert "30 series of visits for 50 regions" in validate_visits(simulate_visits(30, 50))[0]


@pytest.mark.parametrize("visit", [0, 1])
@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        (slice(None), 0.1, "same .* value for r3,"),
        (slice(None), 0.0, "same .* value for r3,"),
        (slice(1), np.inf, "infinite values in r3,"),
        (slice(None), np.nan, "no subject has values at two visits for r3"),
        (slice(70), np.nan, "empty cells in r3: as few as 50 of 120"),
    ],
)
def test_validate_cohort_unusable_region_is_named(visit, cells, value, message):
    values = simulate_visits()
    values[visit, cells, 3] = value
    with pytest.raises(InputError, match=message):
        validate_visits(values)


def test_validate_cohort_many_missing_values_adds_a_note():
    values = simulate_visits()
    values[0, :30, 3] = np.nan
    assert "25% of series lack two values for r3" in validate_visits(values)[0]


@pytest.mark.parametrize(("subject_count", "regions"), [(120, 8), (30, 50)])
@pytest.mark.parametrize("missing_fraction", [0, 0.03])
def test_validate_cohort_duplicate_in_any_unit_is_named(subject_count, regions, missing_fraction):
    values = simulate_visits(subject_count, regions)
    values[..., 5] = 1000 * values[..., 2]
    with pytest.raises(InputError, match="duplicate regions: r2, r5 hold"):
        validate_visits(mask_randomly(values, missing_fraction))


@pytest.mark.parametrize("decimals", [2, 15])
@pytest.mark.parametrize("missing_fraction", [0, 0.03])
def test_validate_cohort_total_is_named_with_its_parts(decimals, missing_fraction):
    values = simulate_visits()
    values[..., 6] = values[..., 1] + values[..., 4]
    with pytest.raises(InputError, match=r"sum of the others: r1, r4, r6\."):
        validate_visits(mask_randomly(values.round(decimals), missing_fraction))


@pytest.mark.parametrize(("subject_count", "regions", "missing_fraction"), [(120, 8, 0), (558, 90, 0.02), (60, 90, 0)])
def test_validate_cohort_fractions_of_the_sum_are_rejected(subject_count, regions, missing_fraction):
    values = simulate_visits(subject_count, regions)
    with pytest.raises(InputError, match="own sum"):
        validate_visits(mask_randomly(values / values.sum(axis=2, keepdims=True), missing_fraction))


@pytest.mark.parametrize("missing_fraction", [0, 0.03])
def test_validate_cohort_copied_followup_is_rejected(missing_fraction):
    values = simulate_visits()
    values[1, :, 2] = 0.99 * values[0, :, 2]
    with pytest.raises(InputError, match=r"copy of the baseline.* for r2\."):
        validate_visits(mask_randomly(values, missing_fraction))


@pytest.mark.parametrize("missing_fraction", [0, 0.03])
@pytest.mark.parametrize("cycle", [[2, 5], [1, 2, 6]])
def test_validate_cohort_permuted_columns_are_rejected(cycle, missing_fraction):
    values = simulate_visits()
    values[1][:, cycle] = values[1][:, np.roll(cycle, 1)]
    with pytest.raises(InputError, match=f"columns {', '.join(f'r{i}' for i in cycle)} seem to be exchanged"):
        validate_visits(mask_randomly(values, missing_fraction))


def test_validate_cohort_strong_edge_passes():
    values = simulate_visits()
    values[1, :, 2] = 0.9 * values[0, :, 5] + 0.1 * values[1, :, 2]
    assert validate_visits(values) == []


def test_validate_cohort_misaligned_rows_are_rejected():
    values = simulate_visits(1000)
    values[1] = np.roll(values[1], 1, axis=0)
    with pytest.raises(InputError, match="the same subject at both visits"):
        validate_visits(values + 10)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_validate_cohort_extreme_magnitudes_are_rejected(unit):
    with pytest.raises(InputError, match="too large or too small"):
        validate_visits(simulate_visits() * unit)


def simulate_homologues(seed, subject_count=400, tail_df=30):
    """Return two visits of 8 regions, in which neighbors are homologues with correlated sizes and errors."""
    rng = np.random.default_rng(seed)

    def draw_correlated(draw):
        return 0.7 * draw((subject_count, 8)) + 0.7 * np.repeat(draw((subject_count, 4)), 2, axis=1)

    levels = 0.09 * draw_correlated(rng.standard_normal) + np.arange(8) * 0.03
    return np.exp([levels + 0.015 * draw_correlated(lambda size: rng.standard_t(tail_df, size)) for _ in range(2)])


@pytest.mark.parametrize("exchanged_count", [30, 100, 200])
@pytest.mark.parametrize("seed", range(3))
def test_validate_cohort_hemispheres_exchanged_at_one_site_names_regions_and_site(seed, exchanged_count):
    baseline, followup = simulate_homologues(seed)
    followup[:exchanged_count, [2, 3]] = followup[:exchanged_count, [3, 2]]
    sites = pd.DataFrame({"site": np.where(np.arange(400) < exchanged_count, "north", "south")})
    with pytest.raises(InputError, match=r"^2 and 3 seem to be exchanged.*at site north"):
        validate_cohort(PairedCohort.from_arrays(baseline, followup, sites).to_longitudinal())


@pytest.mark.parametrize("seed", range(10))
def test_validate_cohort_boundary_errors_are_no_exchange(seed):
    values = simulate_homologues(seed, 2000, tail_df=3)
    shifts = np.exp(np.random.default_rng(seed).normal(0, 0.1, 200))
    values[1, :200, 2] *= shifts
    values[1, :200, 3] /= shifts
    assert validate_visits(values) == []
