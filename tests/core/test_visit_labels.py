import pytest
from hypothesis import given
from hypothesis import strategies as st

from atrophygraph.core.visit_labels import (
    get_nominal_days,
    is_ordinal_label,
    normalize_visit_label,
    parse_visit_label,
    sort_visit_labels,
)


@pytest.mark.parametrize(
    "labels",
    [
        "sc|scmri|bl|m03|m06|m12|m120",
        "v02|v04|v05|v11",
        "init|y1|y2",
        "4_sc|4_m12",
        "pre|post",
        "before|after",
        "test|retest",
        "Baseline|12 Months|2 years",
        "baseline|FU1|FU2|FU10",
        "ses-2|ses-10",
        "ses-M000|ses-M006",
        "ses-d0090|ses-d1000",
        "T0|T1",
        "I|II|III",
        "1st|2nd",
        "initial|follow-up|final",
        "0|0.5|10",
        "1999|2001",
        "MR1|MR2",
        "-1|0|1",
        "Day -30|Day 0|Day 7",
        "ADNI Screening|ADNI1/GO Month 6",
        "ADNI2 Screening MRI-New Pt|ADNI2 Month 6-New Pt|ADNI2 Year 1 Visit",
        "baseline_arm_1|6_months_arm_1|12_months_arm_1",
        "baseline|followup_6m|12 month follow-up",
    ],
)
def test_sort_visit_labels_known_labels_sorts_in_time(labels):
    ordered = labels.split("|")
    assert sort_visit_labels(ordered[::-1]) == sort_visit_labels(sorted(ordered)) == ordered


@pytest.mark.parametrize(
    "labels",
    [
        "A|B",
        "bl|nv",
        "01082031|05022031",
        "end|m06",
        "bl|2",
        "fu|m06",
        "m48|init",
        "m12|y2",
        "y2|4_init",
        "m06|v06",
        "day-7|day0",
        "ADNI3 Initial Visit-Cont Pt|ADNI2 Year 4 Visit",
    ],
)
def test_sort_visit_labels_ambiguous_order_returns_none(labels):
    assert sort_visit_labels(labels.split("|")) is None


def test_normalize_visit_label_aliases_share_a_key():
    assert len({normalize_visit_label(label) for label in ("m06", "M6", "Month 6", "ses-M006", "6 months", "6mo")}) == 1
    assert normalize_visit_label("bl") == normalize_visit_label("ses-M000") != normalize_visit_label("4_bl")


def test_get_nominal_days_two_clocks_returns_nothing():
    assert get_nominal_days(["bl", "m12", "uns1"]) == {"bl": 0, "m12": 365.25}
    assert get_nominal_days(["bl", "m12", "init", "y1"]) == {}


@given(st.lists(st.text("bdlmsvy4_- .0126\u0663\xb2\u2212", max_size=8) | st.text(max_size=8), max_size=4, unique=True))
def test_sort_visit_labels_any_labels_ignores_input_order(labels):
    ordered = sort_visit_labels(labels)
    assert ordered == sort_visit_labels(labels[::-1])
    assert ordered is None or (
        sorted(ordered) == sorted(labels)
        and all(parse_visit_label(label) or is_ordinal_label(label) for label in labels)
    )
