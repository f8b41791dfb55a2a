import numpy as np
import pandas as pd
import pytest
from synthetic_scans import build_scans, get_error_message, get_exclusion_titles, index_input, list_pairs, select_scans
from synthetic_tables import build_study, save_table

from atrophygraph.core.config import load_config
from atrophygraph.core.scans import ScanIndex
from atrophygraph.pipeline import load_table_study
from atrophygraph.preprocessing import validate_scan_index

SUBJECT_COUNT, REGIONS = 60, 40
SCANS = build_scans(*((f"p{subject:02}", day) for subject in range(SUBJECT_COUNT) for day in (0, 183)))


def volumes(seed=0, noise=0.01):
    """Rows as in SCANS. Heads and regions each differ by 10% between people, who lose 1% between the visits."""
    rng = np.random.default_rng(seed)
    levels = np.linspace(2, 20, REGIONS) * np.exp(
        rng.normal(0, 0.1, (SUBJECT_COUNT, 1)) + rng.normal(0, 0.1, (SUBJECT_COUNT, REGIONS))
    )
    values = np.repeat(levels, 2, axis=0) * np.exp(rng.normal(0, noise, (2 * SUBJECT_COUNT, REGIONS)))
    values[1::2] *= 0.99
    return values


def checks(values, **changed):
    columns = {"total": values.sum(axis=1) / 0.8, "maximum": 1.5, "overlap": 0.8, "reason": ""}
    return pd.DataFrame(columns | changed, index=SCANS["scan"])


def test_select_visits_shuffled_rows_reach_the_cohort_unchanged():
    values = pd.DataFrame(volumes(), index=SCANS["scan"])
    values.iloc[0, 3] = np.nan
    cohort = select_scans(SCANS.sample(frac=1, random_state=0), values.sample(frac=1, random_state=1)).cohort.to_pairs()
    np.testing.assert_array_equal(cohort.baseline, values[::2])
    np.testing.assert_array_equal(cohort.followup, values[1::2])


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_select_visits_severe_disease_passes(seed, noise):
    values = volumes(seed, noise)
    values[:2] = np.median(values, axis=0) * 0.7  # a small head, late in the disease
    values[:2, :8] *= 0.5
    values[1] *= np.r_[[0.85] * 8, [0.95] * (REGIONS - 8)]
    values[3, :2] *= 0.5  # a stroke
    values[5, : REGIONS // 2] *= 0.93
    assert select_scans(SCANS, values).summary["failed"] == 0


@pytest.mark.parametrize(
    ("regions", "factor", "cause"),
    [
        (slice(None), 0.4, "Implausible total"),
        (slice(None), 0.8, "Implausible change"),
        (slice(None), 1.2, "Implausible change"),
        (slice(6), 0.2, "Implausible change"),
        (slice(None), np.nan, "No measurements"),
    ],
)
def test_select_visits_failed_segmentation_falls_back_to_its_repeat(regions, factor, cause):
    values = volumes()
    repeats = values[:2].copy()
    values[1, regions] *= factor
    result = select_scans(SCANS, values)
    assert get_exclusion_titles(result)["s1"] == cause and len(result.pairs) == SUBJECT_COUNT - 1
    again = pd.concat([SCANS, SCANS[:2].assign(scan=["t0", "t1"])])
    result = select_scans(again, np.r_[values, repeats])
    assert list_pairs(result)[0] == ("s0", "t1") and get_exclusion_titles(result) == {"s1": cause, "t0": "Repeat scan"}


def test_select_visits_no_shared_region_excludes_the_pair():
    values = volumes()
    values[0, :10] = values[1, 10:] = values[2, :30] = np.nan
    assert get_exclusion_titles(select_scans(SCANS, values)) == dict.fromkeys(
        ["s0", "s1"], "No region measured at both visits"
    )


def test_select_visits_copied_or_mislabeled_scan_is_excluded():
    values = volumes()
    values[1] = values[0]
    values[3] = values[5] * values[3].sum() / values[5].sum()
    result = select_scans(SCANS, values)
    actual = get_exclusion_titles(result)
    assert result.summary["failed"] == result.failed.sum() == 4
    assert (actual["s1"], actual["s3"], len(actual)) == ("Identical visits", "Implausible change", 4)


def test_select_visits_failed_map_checks_exclude_the_scan():
    values = volumes()
    actual = checks(values)
    actual.loc["s0", "overlap"], actual.loc["s2", "reason"] = 0.5, "Unreadable image: truncated"
    result = select_scans(SCANS, values, checks=actual)
    assert (get_exclusion_titles(result)["s0"], get_exclusion_titles(result)["s2"]) == (
        "Poor overlap with the atlas",
        "Unreadable image",
    )
    assert result.summary["failed"] == 2 and result.excluded["scan"][result.failed].tolist() == ["s0", "s2"]


def test_select_visits_many_failures_lists_them_all():
    values = volumes()
    values[:26:2] *= 0.3
    values[31] *= 0.8
    message = get_error_message(select_scans, SCANS, values)
    assert all(f"  s{row}: Implausible total" in message for row in range(0, 26, 2))
    assert "s30 and s31: Implausible change" in message
    assert len(select_scans(SCANS, values, quality={"max_failed_share": 0.2}).pairs) == SUBJECT_COUNT - 14


def test_select_visits_unmodulated_maps_are_rejected_unless_declared():
    values = volumes()
    assert "look unmodulated" in get_error_message(select_scans, SCANS, values, checks=checks(values, maximum=1.0))
    maxima = np.r_[1.005, 1.3, np.ones(len(SCANS) - 2)]
    assert "look unmodulated" in get_error_message(select_scans, SCANS, values, checks=checks(values, maximum=maxima))
    assert (
        get_exclusion_titles(select_scans(SCANS, values, checks=checks(values, maximum=np.r_[1, maxima[1:] + 1])))["s0"]
        == "Unmodulated map"
    )
    assert (
        len(select_scans(SCANS, values, checks=checks(values, maximum=1.0), input={"kind": "modulated"}).pairs)
        == SUBJECT_COUNT
    )


def test_select_visits_standardized_or_fast_data_pass():
    values = np.random.default_rng(0).normal(size=(2 * SUBJECT_COUNT, REGIONS))
    assert len(select_scans(SCANS, values).pairs) == len(select_scans(SCANS, np.exp(values)).pairs) == SUBJECT_COUNT


def test_select_visits_growing_brains_adds_a_note():
    values = volumes()
    assert not any("swapped" in note for note in select_scans(SCANS, values).summary["notes"])
    swapped = SCANS.assign(days=183 - SCANS["days"])
    assert any("swapped" in note for note in select_scans(swapped, values).summary["notes"])


def test_select_visits_real_rescans_pass(real_data):
    cohort = index_input(real_data / "qtim" / "volumes.tsv")
    result = select_scans(cohort.scans, cohort.volumes["desikan"].values)
    assert result.summary["failed"] == 0 and set(result.pairs["baseline_visit"]) == {"ses-01"}


def test_select_visits_head_size_is_corrected_once():
    values, white = volumes(), np.linspace(400, 500, 2 * SUBJECT_COUNT)
    scans, tissue = SCANS.assign(white_matter=white), {"head_size": "tissue"}
    divided = select_scans(scans, values, pairing=tissue, checks=checks(values))
    np.testing.assert_allclose(
        divided.cohort.to_pairs().followup, (values / (values.sum(axis=1) / 0.8 + white)[:, None])[1::2]
    )
    assert divided.summary["head_size"] == "tissue" and "head_size" not in divided.cohort.to_pairs().covariates

    covariate = select_scans(scans.assign(head_size=3 * white), values).cohort.to_pairs()
    np.testing.assert_allclose(covariate.covariates["head_size"], 3 * white.reshape(-1, 2).mean(axis=1))
    removed = select_scans(scans, values, pairing=tissue, head_size_removed=True).cohort.to_pairs()
    assert "head_size" not in removed.covariates
    assert (covariate.baseline == values[::2]).all() and (removed.baseline == values[::2]).all()


def test_select_visits_adni_paper_preset_divides_by_tissue(tmp_path):
    table = build_study().assign(white_matter=np.linspace(9000, 11000, 12))
    table.loc[11, "date"] = "2033-01-01"
    config = load_config(preset="adni-paper", input={"path": save_table(tmp_path / "volumes.csv", table)})
    regions = table[["A", "B", "X1"]]
    expected = regions.div(regions.sum(axis=1) + table["white_matter"], axis=0)
    np.testing.assert_allclose(load_table_study(config).followup, expected[1:10:2])


def test_select_visits_certain_failure_is_raised_before_reading_images():
    config = load_config(preset="adni-paper")
    settings = config.pairing, config.quality
    assert "mwc2*" in get_error_message(validate_scan_index, ScanIndex(SCANS, "mwp1"), *settings)
    validate_scan_index(ScanIndex(SCANS, "t1"), *settings)
    validate_scan_index(ScanIndex(SCANS.assign(white_matter_path="mwp2.nii"), "mwp1"), *settings)
    scans = SCANS.assign(
        reason=["Unreadable image: missing"] * 13 + [""] * 107, exclusion_code=["unreadable"] * 13 + [""] * 107
    )
    assert "13 of 120" in get_error_message(validate_scan_index, ScanIndex(scans, "t1"), *settings)


def test_select_visits_tissue_correction_needs_white_matter_in_the_same_unit():
    tissue = {"head_size": "tissue"}
    assert "mwc2*" in get_error_message(select_scans, SCANS, volumes(), pairing=tissue)
    assert "different units" in get_error_message(
        select_scans, SCANS.assign(white_matter=450_000.0), volumes(), pairing=tissue
    )
    scans = SCANS.assign(white_matter=[np.nan] + [450.0] * (2 * SUBJECT_COUNT - 1))
    assert get_exclusion_titles(select_scans(scans, volumes(), pairing=tissue))["s0"] == "No white-matter volume"
