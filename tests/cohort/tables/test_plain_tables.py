"""The tables that a newcomer types, from the file to its pairs."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import save_table
from volume_tables import REGIONS, simulate_visits

from atrophygraph import InputError, pair

SUBJECT_COUNT = 30
IDS = [f"p{number:02}" for number in range(SUBJECT_COUNT)]
BASELINE, FOLLOWUP = simulate_visits(n=SUBJECT_COUNT)
RNG = np.random.default_rng(0)


def build_table(names=REGIONS, seed=0, **columns):
    """One row per scan, follow-ups first. Each of `columns` gives its values at the two visits."""
    rows = [
        pd.DataFrame({"subject": IDS, **{name: values[index] for name, values in columns.items()}}).join(volumes)
        for index, volumes in enumerate(simulate_visits(names, SUBJECT_COUNT, seed))
    ]
    return pd.concat(rows[::-1], ignore_index=True)


def assert_paired(path, names=REGIONS):
    study = pair(path)
    assert sorted(study.baseline) == sorted(names)
    for result, expected in zip((study.baseline, study.followup), simulate_visits(names, SUBJECT_COUNT), strict=True):
        np.testing.assert_allclose(np.sort(result[names], axis=0), np.sort(expected, axis=0))
    return study


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("t", (0, 1)),
        ("scan", (1, 2)),
        ("phase", ("pre", "post")),
        ("visit", ("start", "end")),
        ("visit", (2029, 2031)),
        ("time", (0, 0.5)),
        ("time", ("2031-02-03", "2031-08-05")),
        ("date", ("2031-12", "2032-06")),
        ("date", ("Dec 2031", "June 2032")),
    ],
)
def test_pair_any_visit_column_orders_visits(tmp_path, header, labels):
    assert_paired(save_table(tmp_path / "t.csv", build_table(**{header: labels})))


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("month", RNG.integers(1, 13, (2, SUBJECT_COUNT))),
        ("year", (2031, np.resize([2031, 2032], SUBJECT_COUNT))),
        ("years", [RNG.integers(8, 20, SUBJECT_COUNT)] * 2),
        ("days", (180, 180)),
    ],
)
def test_pair_unrelated_time_column_is_ignored(tmp_path, header, values):
    assert_paired(save_table(tmp_path / "t.csv", build_table(visit=(1, 2), **{header: values})))


def test_pair_calendar_months_only_raises(tmp_path):
    with pytest.raises(InputError, match="no dates"):
        pair(save_table(tmp_path / "t.csv", build_table(month=RNG.integers(1, 13, (2, SUBJECT_COUNT)))))


def test_pair_named_subjects_and_top_coded_ages_are_read(tmp_path):
    ages = np.resize(["71", "90+", ">89"], SUBJECT_COUNT)
    study = assert_paired(
        save_table(tmp_path / "t.csv", build_table(visit=(1, 2), age=(ages, ages)).rename(columns={"subject": "Name"}))
    )
    assert study.covariates["age"].tolist() == [71, 90, 90] * 10


def test_pair_wide_table_without_ids_pairs_rows(tmp_path):
    wide = FOLLOWUP.add_suffix("_fu").join(BASELINE.add_suffix("_bl")).assign(phase=np.arange(SUBJECT_COUNT) % 2 + 1)
    assert_paired(save_table(tmp_path / "t.csv", wide))
    assert_paired(save_table(tmp_path / "t.csv", wide.assign(subject=IDS)))


def test_pair_wide_metadata_dates_numbered_visits(tmp_path):
    dates = pd.DataFrame({"subject": IDS, "date_1": "2031-01-01", "date_2": "2031-07-01"})
    study = pair(
        save_table(tmp_path / "t.csv", build_table(t=(1, 2))),
        input={"metadata": [save_table(tmp_path / "m.csv", dates)]},
    )
    assert study.covariates["interval_days"].tolist() == [181] * SUBJECT_COUNT


def test_pair_worksheet_per_visit_pairs_rows(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FOLLOWUP[REGIONS[::-1]].assign(subject=IDS).to_excel(book, sheet_name="Follow-up", index=False)
        BASELINE.assign(subject=IDS).to_excel(book, sheet_name="Baseline", index=False)
    assert_paired(tmp_path / "t.xlsx")


def test_pair_row_per_hemisphere_keeps_hemispheres(tmp_path):
    left, right = (build_table(visit=(1, 2), hemi=(side, side), seed=seed) for seed, side in enumerate(["lh", "rh"]))
    both = pd.concat([right, left]).rename(columns=lambda name: name.removesuffix("_L"))
    study = pair(save_table(tmp_path / "t.csv", both))
    assert study.baseline.shape == (SUBJECT_COUNT, 12)
    np.testing.assert_allclose(study.baseline.filter(regex="^lh_Hippo|Hippo.*_L"), BASELINE[["Hippocampus_L"]])


def test_pair_row_per_measure_keeps_volumes(tmp_path):
    rows = [build_table(visit=(1, 2), measure=[kind] * 2, seed=seed) for seed, kind in enumerate(["volume", "area"])]
    assert_paired(save_table(tmp_path / "t.csv", pd.concat(rows[::-1])))


@pytest.mark.parametrize("header", ["site", "tissue"])
def test_pair_repeats_of_other_brains_raises(tmp_path, header):
    rows = [build_table(visit=(1, 2), seed=seed, **{header: [kind] * 2}) for seed, kind in enumerate("AB")]
    with pytest.raises(InputError, match=f"60 rows repeat a subject and visit.*differ in '{header}'"):
        pair(save_table(tmp_path / "t.csv", pd.concat(rows)))


def test_pair_true_repeats_are_accepted(tmp_path):
    once = build_table(visit=(1, 2))
    again = once.assign(**{name: once[name] + RNG.normal(0, 0.1, len(once)) for name in REGIONS})
    assert len(pair(save_table(tmp_path / "t.csv", pd.concat([once, again]))).baseline) == SUBJECT_COUNT


@pytest.mark.parametrize("further", ["Entorhinal_L", "Basal forebrain"])
def test_pair_regions_beyond_atlas_are_kept(tmp_path, further):
    names = [*REGIONS, *(name.replace("_L", "_R") for name in REGIONS), further]
    others = {name: RNG.normal(9, 1, (2, SUBJECT_COUNT)) for name in ("Hippocampus", "mystery")}
    assert_paired(save_table(tmp_path / "t.csv", build_table(names, visit=(1, 2), **others)), names)


def test_pair_derived_columns_are_not_nodes(tmp_path):
    names = ["Hippocampus_vol", "Entorhinal", "Fusiform", "MidTemp", "X_z_L"]
    others = {
        name: RNG.normal(9, 1, (2, SUBJECT_COUNT)) for name in ("Hippocampus_FA", "Entorhinal_bl", "Fusiform.norm")
    }
    assert_paired(save_table(tmp_path / "t.csv", build_table(names, visit=(1, 2), **others)), names)
