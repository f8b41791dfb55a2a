import json

import numpy as np
import pytest
from synthetic_scans import build_scans, get_error_message, get_exclusion_titles, list_pairs, plan_scans


def test_plan_visits_interval_window_explains_every_other_scan():
    days = {"A": [0, 0, 122, 400], "B": [0, 244], "C": [0, 245], "D": [0], "E": [0, 0], "F": [0, np.nan]}
    result = plan_scans(build_scans(*((subject, day) for subject in days for day in days[subject])), interval_days=183)
    assert list_pairs(result) == [("s0", "s2"), ("s4", "s5")]
    assert get_exclusion_titles(result) == {
        "s1": "Repeat scan",
        "s3": "Further visit",
        **dict.fromkeys(["s6", "s7"], "Interval out of range"),
        **dict.fromkeys(["s8", "s9", "s10"], "Only one visit"),
        "s11": "No usable other visit",
        "s12": "No date",
    }
    assert result.summary["interval_days"]["median"] == 183


@pytest.mark.parametrize(("later", "pairs"), [("m06", 4), ("m24", 5), ("post", 5)])
def test_plan_visits_two_labels_applies_their_nominal_interval(later, pairs):
    days = zip("ABCDE", (170, 183, 190, 200, 400), strict=True)
    rows = [row for subject, day in days for row in ((subject, 0, "bl"), (subject, day, later))]
    assert len(plan_scans(build_scans(*rows, columns="subject days visit")).pairs) == pairs
    assert len(plan_scans(build_scans(*rows, columns="subject days visit"), visits=["bl", later]).pairs) == 5


def test_plan_visits_yearly_cohort_infers_its_interval():
    result = plan_scans(
        build_scans(
            *((subject, day + 5 * index * (day > 0)) for index, subject in enumerate("ABCDE") for day in (0, 355))
        )
    )
    assert len(result.pairs) == 5 and result.summary["target_days"] == 365


def test_plan_visits_consecutive_pairs_never_overlap():
    scans = build_scans(*(("A", day) for day in (0, 180, 180, 370, 900, 1080)))
    assert list_pairs(plan_scans(scans, pairs="consecutive")) == [("s0", "s1"), ("s1", "s3"), ("s4", "s5")]
    labelled = build_scans(("A", "ses-10"), ("A", "ses-1"), ("A", "ses-2"), columns="subject visit")
    assert list_pairs(plan_scans(labelled, pairs="consecutive")) == [("s1", "s2"), ("s2", "s0")]


def test_plan_visits_mixed_protocols_chooses_per_pair():
    rows = [("A", 0, 1.5, ""), ("A", 20, 3, ""), ("A", 190, 2.89, ""), ("B", 0, 1.5, ""), ("B", 183, 3, "")]
    rows += [("C", 0, 3, "5.1"), ("C", 183, 3, "6.0")]
    result = plan_scans(build_scans(*rows, columns="subject days field_strength version"))
    assert list_pairs(result) == [("s1", "s2")]
    assert result.summary["excluded"] == {"Mixed field strengths": 2, "Mixed software versions": 2, "Repeat scan": 1}


@pytest.mark.parametrize(("phase", "tesla"), [("ADNI1", 1.5), ("ADNI2", 3)])
def test_plan_visits_two_field_strengths_prefers_the_phases_own(phase, tesla):
    rows = [("A", 0, 3), ("A", 9, 1.5), ("A", 183, 3), ("A", 190, 1.5), ("B", 0, 3)]
    scans = build_scans(*rows, columns="subject days field_strength").assign(phase=phase)
    assert plan_scans(scans).pairs["field_strength"].tolist() == [tesla]


def test_plan_visits_per_phase_pairs_within_each_phase():
    rows = [("A", 0, "ADNI1"), ("A", 183, "ADNI1"), ("A", 366, "ADNIGO"), ("A", 900, "ADNI2"), ("A", 1080, "ADNI 2")]
    assert list_pairs(plan_scans(build_scans(*rows, columns="subject days phase"), pairs="per-phase")) == [
        ("s0", "s1"),
        ("s3", "s4"),
    ]


CLINIC = build_scans(
    *[("A", 0, "MCI", "F"), ("A", 183, "AD", "F"), ("B", 0, "CN", "M"), ("B", 183, "MCI", "M")],
    *[("C", 0, "AD", "M"), ("C", 183, "AD", "")],
    columns="subject days diagnosis sex",
)


@pytest.mark.parametrize(
    ("keep", "subjects"),
    [
        ({"diagnosis": "mci"}, "A"),
        ({"DX": ["AD", "MCI"]}, "AC"),
        ({"sex": "male"}, "BC"),
        ({"subject": ["B", "Z"]}, "B"),
    ],
)
def test_plan_visits_keep_filter_applies_at_baseline(keep, subjects):
    assert "".join(plan_scans(CLINIC, keep=keep).pairs["subject"]) == subjects
    result = plan_scans(CLINIC, keep=keep, pairs="first")
    assert "".join(result.pairs["subject"]) == subjects
    assert set(get_exclusion_titles(result).values()) == {"Not selected"}


def test_plan_visits_misspelled_filter_is_rejected():
    assert "MIC, which no scan has. Its values are AD, CN, MCI" in get_error_message(
        plan_scans, CLINIC, keep={"dx": ["AD", "MIC"]}
    )
    assert "Did you mean 'diagnosis'" in get_error_message(plan_scans, CLINIC, keep={"diagnoses": "AD"})


@pytest.mark.parametrize(
    ("rows", "words"),
    [([("A", 0), ("B", 9)], "nobody has two"), ([("A", 5), ("A", 5)], "none of the 2"), ([("A", 0)] * 501, "limit")],
)
def test_plan_visits_no_possible_pair_is_rejected(rows, words):
    assert words in get_error_message(plan_scans, build_scans(*rows))


def test_plan_visits_summary_holds_no_subject_id():
    rows = [("MARKER1", 0, "MARKERa"), ("MARKER1", 183, "MARKERb"), ("MARKER2", 0, "MARKERa")]
    scans = build_scans(*rows, columns="subject days visit")
    assert "MARKER" not in json.dumps(plan_scans(scans.assign(scan="MARKER" + scans["scan"])).summary)
