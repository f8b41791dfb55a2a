import pytest
from synthetic_scans import build_scans, get_error_message, get_exclusion_titles, list_pairs, plan_scans


def visits(labels, column=None, values=(), subject_count=8):
    rows = [(f"p{subject}", label) for subject in range(subject_count) for label in labels]
    scans = build_scans(*rows, columns="subject visit")
    return scans.assign(**{column: [float(value) for value in values] * subject_count}) if column else scans


def get_pair_labels(result):
    return set(zip(result.pairs["baseline_visit"], result.pairs["followup_visit"], strict=True))


@pytest.mark.parametrize("labels", [("pre", "post"), ("sc", "m06"), ("9", "10"), ("test", "retest")])
def test_plan_visits_ordered_labels_need_no_setting(labels):
    assert get_pair_labels(plan_scans(visits(labels[::-1]))) == {labels}


@pytest.mark.parametrize(("column", "values"), [("days", (183, 0)), ("age", (71, 70))])
def test_plan_visits_unordered_labels_follow_dates_or_ages(column, values):
    assert "do not say which comes first" in get_error_message(plan_scans, visits("AB"))
    assert get_pair_labels(plan_scans(visits("AB", column, values))) == {("B", "A")}
    assert "disagree about which visit came first" in get_error_message(
        plan_scans, visits("AB", column, values), visits=["A", "B"]
    )


@pytest.mark.parametrize("labels", [("bl", "m06"), ("pre", "post")])
@pytest.mark.parametrize("settings", [{}, {"interval_days": 183}])
@pytest.mark.parametrize(("column", "values"), [("days", (183, 0)), ("age", (70.7, 70.2))])
def test_plan_visits_dates_against_labels_is_rejected(labels, settings, column, values):
    assert "for 8 subjects" in get_error_message(plan_scans, visits(labels, column, values), **settings)


@pytest.mark.parametrize("labels", [("bl", "m06"), ("pre", "post")])
def test_plan_visits_reversed_visits_setting_is_rejected(labels):
    assert "names the baseline first" in get_error_message(plan_scans, visits(labels), visits=labels[::-1])
    assert "one visit twice" in get_error_message(plan_scans, visits(labels), visits=[labels[0]] * 2)


@pytest.mark.parametrize("labels", [("bl", "m06"), ("ses-1", "ses-2")])
@pytest.mark.parametrize("settings", [{}, {"interval_days": 183}])
def test_plan_visits_mistyped_year_excludes_that_subject(labels, settings):
    scans = visits(labels, "days", (0, 183))
    scans.loc[0, "days"] += 365
    result = plan_scans(scans, **settings)
    assert get_exclusion_titles(result) == dict.fromkeys(["s0", "s1"], "Visits out of order")


def test_plan_visits_decreasing_age_excludes_that_subject():
    scans = visits(("ses-1", "ses-2"), "age", (70, 71), subject_count=20)
    scans.loc[0, "age"] = 72
    assert get_exclusion_titles(plan_scans(scans)) == dict.fromkeys(["s0", "s1"], "Visits out of order")


def test_plan_visits_unordered_session_numbers_follow_the_dates():
    scans = visits(("ses-1", "ses-2"), "days", (0, 183), subject_count=8)
    scans.loc[:7, "days"] = [183.0, 0.0] * 4
    result = plan_scans(scans)
    assert list_pairs(result)[3:5] == [("s7", "s6"), ("s8", "s9")]
    assert any("run against" in note for note in result.summary["notes"])
