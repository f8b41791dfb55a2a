import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_scans import build_scans, get_error_message, get_exclusion_titles, list_pairs, plan_scans, select_scans

from atrophygraph.core.config import load_config

DAYS = (0, 183, 365, 730, 1095)
SUBJECT_COUNT, REGION_COUNT = 30, 20
SCANS = build_scans(*((f"p{index:02}", day) for index in range(SUBJECT_COUNT) for day in DAYS))


def simulate_volumes():
    """Return a row per scan of SCANS, with a loss of 1% a year."""
    rng = np.random.default_rng(0)
    levels = np.repeat(rng.normal(0, 0.1, (SUBJECT_COUNT, REGION_COUNT)), len(DAYS), axis=0)
    return 5 * np.exp(levels - 0.01 * SCANS[["days"]].to_numpy() / 365 + rng.normal(0, 0.01, levels.shape))


def list_series(result):
    return result.visits.groupby("series")["scan"].agg(list).tolist()


def test_plan_visits_irregular_dates_uses_every_visit():
    days = {"A": [0, 2, 190, 500, 1400], "B": [0, 900], "C": [0, 170], "D": [0]}
    result = plan_scans(build_scans(*((subject, day) for subject in days for day in days[subject])))
    assert list_series(result) == [["s0", "s2", "s3", "s4"], ["s5", "s6"], ["s7", "s8"]]
    assert result.visits["days"].tolist() == [0, 190, 500, 1400, 0, 900, 0, 170]
    assert list_pairs(result) == [("s0", "s2"), ("s7", "s8")]
    assert result.excluded["code"].tolist() == ["repeat_scan", "single_visit"]


@pytest.mark.parametrize(
    ("pairing", "expected"),
    [
        ({}, "all"),
        ({"interval_days": 365}, "first"),
        ({"tolerance_days": 30}, "first"),
        ({"visits": ["bl", "m06"]}, "first"),
        ({"pairs": "all", "interval_days": 365}, "all"),
    ],
)
def test_load_config_setting_that_describes_a_pair_keeps_its_meaning(pairing, expected):
    assert load_config(pairing=pairing).pairing.pairs == expected


def test_plan_visits_discarded_visits_states_the_cost():
    expected = np.sqrt(np.var(DAYS) * len(DAYS) / (183**2 / 2))
    assert any(f"{expected:.1f} times" in note for note in plan_scans(SCANS, pairs="first").summary["notes"])
    assert not any("leave visits out" in note for note in plan_scans(SCANS).summary["notes"])


def test_plan_visits_changed_field_strength_splits_the_series():
    rows = [("A", day, tesla) for day, tesla in ((0, 1.5), (183, np.nan), (365, 3), (730, 2.89), (1095, 7))]
    rows += [("B", day, tesla) for day, tesla in ((0, 1.5), (5, 3), (183, 1.5), (190, 3), (365, 1.5))]
    result = plan_scans(build_scans(*rows, columns="subject days field_strength"))
    assert list_series(result) == [["s0", "s1"], ["s2", "s3"], ["s5", "s7", "s9"]]
    assert get_exclusion_titles(result) == {"s4": "Mixed field strengths", "s6": "Repeat scan", "s8": "Repeat scan"}


def test_plan_visits_changed_scanner_labels_the_later_scans():
    scans = build_scans(*zip("AAAA", DAYS, ["", "GE", "Siemens", "GE"], strict=False), columns="subject days scanner")
    assert plan_scans(scans).visits["scanner_change"].tolist() == ["", "", "ge to siemens", ""]


def test_plan_visits_repeats_prefers_the_sequence_of_the_other_visits():
    rows = [("A", 0, "MPRAGE"), ("A", 0, "MPRAGE GRAPPA"), ("A", 183, "MPRAGE GRAPPA"), ("A", 365, "MPRAGE GRAPPA")]
    assert list_series(plan_scans(build_scans(*rows, columns="subject days sequence"))) == [["s1", "s2", "s3"]]


def test_plan_visits_mistyped_year_costs_that_visit_only():
    scans = SCANS.assign(visit=["bl", "m06", "m12", "m24", "m36"] * SUBJECT_COUNT)
    scans.loc[1, "days"] += 730
    assert get_exclusion_titles(plan_scans(scans)) == {"s1": "Visits out of order"}


def test_plan_visits_one_label_for_several_visits_uses_them_all():
    assert plan_scans(SCANS.assign(visit=(["baseline"] + ["followup"] * 4) * SUBJECT_COUNT)).excluded.empty


def test_select_visits_ordinal_labels_gives_an_undated_cohort():
    scans = SCANS.assign(days=np.nan, visit=[f"ses-{number}" for number in (1, 2, 3, 4, 10)] * SUBJECT_COUNT)
    cohort = select_scans(scans, simulate_volumes()).cohort
    assert not cohort.is_dated
    np.testing.assert_array_equal(cohort.years, np.tile(np.arange(5), SUBJECT_COUNT))


@pytest.mark.parametrize("row", [0, 2, 4])
@pytest.mark.parametrize("factor", [0.4, 0.75, np.nan])
def test_select_visits_failed_scan_costs_that_visit_only(row, factor):
    volumes = simulate_volumes()
    volumes[row] *= factor
    result = select_scans(SCANS.sample(frac=1, random_state=0), pd.DataFrame(volumes, index=SCANS["scan"]))
    assert list(get_exclusion_titles(result)) == [f"s{row}"]
    cohort = result.cohort
    np.testing.assert_array_equal(cohort.volumes, np.delete(volumes, row, axis=0))
    np.testing.assert_array_equal(cohort.days[:4], np.delete(DAYS, row) - np.delete(DAYS, row)[0])
    assert result.visits["scan"].to_numpy()[cohort.pair_rows].tolist() == list(map(list, list_pairs(result)))


def test_plan_visits_range_counts_at_baseline():
    centiloids = {"A": ["5", "25", "10"], "B": ["20", "", ""], "C": ["19,5", "n/a", "3"]}
    rows = [
        (subject, day, value) for subject in centiloids for day, value in zip(DAYS, centiloids[subject], strict=False)
    ]
    scans = build_scans(*rows, columns="subject days Centiloid")
    assert list_series(plan_scans(scans, keep={"centiloid": {"min": 20}})) == [["s1", "s2"], ["s3", "s4", "s5"]]
    assert list_series(plan_scans(scans, keep={"centiloid": {"min": 6, "max": 19.5}})) == [["s6", "s7", "s8"]]
    assert "run from 3 to 25" in get_error_message(plan_scans, scans, keep={"centiloid": {"min": 99}})
    assert "not numbers" in get_error_message(plan_scans, scans, keep={"subject": {"min": 1}})
    assert "min may not exceed max" in get_error_message(plan_scans, scans, keep={"centiloid": {"min": 2, "max": 1}})
    assert "keys min and max" in get_error_message(plan_scans, scans, keep={"centiloid": {"minimum": 2}})


def test_plan_visits_diagnosis_includes_its_subtypes():
    diagnoses = np.repeat(["CN", "EMCI", "LMCI", "MCI", "AD"], len(SCANS) // 5)
    assert (
        plan_scans(SCANS.assign(diagnosis=diagnoses), keep={"diagnosis": ["AD", "MCI"]}).summary["subjects_used"] == 24
    )


def test_select_visits_requested_covariates_become_numbers_or_labels():
    education = np.where(SCANS["days"] == 183, (8 + SCANS.index // 5).astype(str), "")
    scans = SCANS.assign(Education=education, APOE=np.repeat(["e3/e3", "e3/e4", "NA"], 50), unused="1")
    covariates = select_scans(scans, simulate_volumes(), covariates=["education", "APOE"]).cohort.covariates
    assert covariates.to_dict("list") == {
        "Education": list(range(8, 38)),
        "APOE": ["e3/e3"] * 10 + ["e3/e4"] * 10 + [""] * 10,
    }
    assert "Did you mean 'Education'" in get_error_message(
        select_scans, scans, simulate_volumes(), covariates=["Educaton"]
    )
    scans.loc[1, "Education"] = ">20"
    assert "also '>20'" in get_error_message(select_scans, scans, simulate_volumes(), covariates=["education"])


@pytest.mark.parametrize(
    ("mask", "columns", "expected"),
    [
        (SCANS.index < 75, slice(None), "site 'south' are 3.3"),
        (SCANS.index < 75, slice(3, 4), "values of 3 are in two units"),
        (SCANS["days"] == 730, slice(None), "visit 'm24'"),
        (SCANS.index // 5 % 2 == 0, slice(None), "those of the scans"),
    ],
)
def test_select_visits_two_units_names_the_groups(mask, columns, expected):
    scans = SCANS.assign(site=np.repeat(["north", "south"], 75), visit=["bl", "m06", "m12", "m24", "m36"] * 30)
    volumes = simulate_volumes()
    volumes[np.asarray(mask), columns] /= 3.375
    assert expected in get_error_message(select_scans, scans, volumes)


def test_select_visits_followup_in_a_similar_unit_names_the_visit():
    volumes = simulate_volumes()
    volumes[SCANS["days"] >= 183] /= 1.25
    assert "at visit number 2 are 0.79" in get_error_message(select_scans, SCANS, volumes)
    volumes[SCANS["days"] >= 183] /= 2
    assert "those of visit 'number 1' are 2.5" in get_error_message(select_scans, SCANS, volumes)


def test_select_visits_thickness_and_extra_nodes_are_not_divided_by_head_size():
    volumes, scans = simulate_volumes(), SCANS.assign(white_matter=100.0)
    thickness = select_scans(scans, volumes, measure="thickness", pairing={"head_size": "tissue"})
    np.testing.assert_array_equal(thickness.cohort.volumes, volumes)
    scores = np.random.default_rng(0).normal(size=(len(scans), 1))
    regions = {"is_extra_node": [False] * REGION_COUNT + [True]}
    divided = select_scans(scans, np.hstack([volumes, scores]), regions=regions, pairing={"head_size": "tissue"})
    expected = np.hstack([volumes / (volumes.sum(axis=1, keepdims=True) + 100), scores])
    np.testing.assert_allclose(divided.cohort.volumes, expected)


SCAN = st.tuples(
    st.sampled_from("AB"),
    st.sampled_from([0, 0, 20, 183, 183, 190, 365, np.nan]),
    st.sampled_from(["", "", "", "bl", "m06"]),
    st.sampled_from([1.5, 3, 3, np.nan]),
    st.sampled_from(["", "MPRAGE", "MPRAGE Repeat", "MPR; N3"]),
)
VALID_SCANS = [(subject, day, "", 3, "") for subject in "CDEFGHIJKL" for day in (0, 183)]


@settings(max_examples=30)
@given(
    st.lists(SCAN, min_size=4, max_size=10), st.sampled_from(["all", "first", "consecutive", "per-phase"]), st.randoms()
)
def test_plan_visits_any_cohort_gives_forward_series_in_any_row_order(rows, mode, random):
    rows = [*rows, *VALID_SCANS]
    scans = build_scans(*rows, columns="subject days visit field_strength sequence")
    result = plan_scans(scans, pairs=mode)
    shuffled = plan_scans(scans.iloc[random.sample(range(len(rows)), len(rows))], pairs=mode)
    for name in ("visits", "pairs", "excluded"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(shuffled, name))
    assert set(result.pairs["subject"]) >= set("CDEFGHIJKL")
    for series in list_series(result):
        subjects, days, labels, teslas, _ = zip(*(rows[int(scan[1:])] for scan in series), strict=True)
        assert len(set(subjects)) == 1 and (np.diff(days) > 0).all() and not {1.5, 3} <= set(teslas)
        assert ("m06", "bl") not in itertools.pairwise(labels)


def test_plan_visits_ages_in_months_as_the_only_time_is_rejected():
    assert "not in years" in get_error_message(plan_scans, SCANS.assign(days=np.nan, age=840.5 + SCANS["days"] / 30))


def test_select_visits_two_field_strengths_become_a_covariate():
    scans = SCANS.assign(field_strength=np.where(SCANS["days"] < 365, 1.494, 2.89))
    assert select_scans(scans, simulate_volumes()).cohort.covariates["field_strength"].tolist() == ["1.5 T", "3 T"] * 30
