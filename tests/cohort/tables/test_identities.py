"""Each ID belongs to one subject, and none becomes a node."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from synthetic_tables import (
    find_index,
    get_error,
    get_notes,
    get_values,
    read_index,
    read_rows,
    save_table,
    simulate_series,
)

NUMBERED = [f"ROI{number}" for number in range(8)]


def index_by_scan(table):
    return table.set_index(table["subject"] + "_" + table["visit"]).drop(columns=["subject", "visit"])


@pytest.mark.parametrize(
    ("regions", "corner"),
    [
        (["Insula_L", "Insula_R", "Amygdala_L"], ""),
        (["lHip", "rHip", "lAmy", "lEnt"], "subject"),
        (NUMBERED, "ID"),
        (list("ABCDEF"), "Structure"),
        (list("ABCDEF"), ""),
        (list("123456"), ""),
    ],
)
def test_find_scans_transposed_table_keeps_ids_out_of_nodes(tmp_path, regions, corner):
    table = index_by_scan(simulate_series(regions, 12))
    scan_index = find_index(save_table(tmp_path / "t.csv", table.T, index=True, index_label=corner))
    np.testing.assert_array_equal(get_values(scan_index)[regions], table)
    assert scan_index.scans["subject"].nunique() == 12
    assert "QX" not in get_notes(scan_index)


def test_read_volumes_ids_under_a_label_header_are_not_regions(tmp_path):
    table = index_by_scan(simulate_series(list("ABCDEF"), 12))
    path = save_table(tmp_path / "t.csv", table, index=True, index_label="Label")
    assert "input.columns" in get_error(path)


def test_find_scans_undecidable_orientation_raises(tmp_path):
    table = index_by_scan(simulate_series(list("ABCDEF"), 12))
    path = save_table(tmp_path / "t.csv", (table / table.mean()).T, index=True)
    assert "could be the regions" in get_error(path)


def test_find_scans_wide_table_with_unnamed_index_is_not_transposed(tmp_path):
    table = simulate_series(list("ABCDEF"), 12)
    wide = table.pivot(index="subject", columns="visit").rename_axis(None)
    wide.columns = wide.columns.map("_".join)
    np.testing.assert_array_equal(
        get_values(find_index(save_table(tmp_path / "t.csv", wide, index=True))), table.iloc[:, 2:]
    )


@pytest.mark.parametrize("header", ["QX101", "sub-0042", "999_S_9001"])
def test_read_volumes_column_named_as_subject_raises(tmp_path, header):
    assert "must not become a node" in get_error(save_table(tmp_path / "t.csv", simulate_series(["A", "B", header])))


def build_two_sites(shared_count):
    sites = [simulate_series(NUMBERED, count, seed=seed) for seed, count in enumerate((100, shared_count))]
    dates = [np.resize([f"{year}-01-15", f"{year}-07-15"], len(table)) for year, table in enumerate(sites, 2030)]
    return pd.concat(sites).drop(columns="visit").assign(date=np.concatenate(dates))


@pytest.mark.parametrize("shared_count", [100, 15])
def test_find_scans_ids_shared_between_sites_raises(tmp_path, shared_count):
    table = build_two_sites(shared_count)
    assert "two series of scans" in get_error(save_table(tmp_path / "t.csv", table), reader=find_index)
    table["site"] = np.where(table["date"] < "2031", "north", "south")
    assert "differ in 'site'" in get_error(save_table(tmp_path / "t.csv", table), reader=find_index)


def test_find_scans_scanner_change_or_fast_series_is_accepted(tmp_path):
    table = simulate_series(NUMBERED, 100, visit_count=4)
    table.loc[table["visit"] > "v2", NUMBERED] *= np.linspace(0.75, 1.25, len(NUMBERED))
    assert find_index(save_table(tmp_path / "t.csv", table)).scans["subject"].nunique() == 100
    table = simulate_series(NUMBERED[:6], 100, visit_count=8)
    for persistence in (0, 0.8, 0.9):
        states = lfilter([1], [1, -persistence], np.random.default_rng(0).normal(size=(100, 28, 6)), axis=1)
        table[NUMBERED[:6]] = states[:, 20:].reshape(-1, 6)
        assert find_index(save_table(tmp_path / "t.csv", table)).scans["subject"].nunique() == 100


@pytest.mark.parametrize(
    ("header", "cell"),
    [("age_months", "846"), ("Age (months)", "846"), ("interview_age", "846"), ("age", "846 months"), ("age", "70.5")],
)
def test_read_scan_rows_age_in_any_unit_returns_years(tmp_path, header, cell):
    assert read_rows(save_table(tmp_path / "t.csv", f"id,{header}\na,{cell}\n"))["age"].item() == pytest.approx(70.5)


def test_read_scan_rows_age_beside_numbered_sessions_is_the_previous_session(tmp_path):
    rows = read_rows(save_table(tmp_path / "t.csv", "id,age,age_ses02,age_ses03\na,70,71,72\n"))
    assert dict(zip(rows["visit"], rows["age"], strict=True)) == {"ses01": 70, "ses02": 71, "ses03": 72}


@pytest.mark.parametrize("regions", [["Hippocampus_L", "Insula_L", "Amygdala_R"], ["Nord", "Ost", "West"]])
def test_read_volumes_regions_under_subject_header_is_rejected(tmp_path, regions):
    rows = simulate_series(regions).melt(["subject", "visit"], var_name="ID")
    table = rows.pivot_table(index=["ID", "visit"], columns="subject", values="value").reset_index()
    assert "an ID must not become a node" in get_error(save_table(tmp_path / "t.csv", table))


def test_find_scans_file_per_scan_with_visit_in_ids_returns_subjects(tmp_path):
    table = simulate_series(["left hippocampus", "right hippocampus"], 3)
    scans = table.assign(subject=table["subject"] + "_" + table["visit"]).drop(columns="visit")
    for index, name in enumerate(scans["subject"]):
        save_table(tmp_path / f"{name}_vol.csv", scans.iloc[[index]])
    assert find_index(tmp_path).scans[["subject", "visit"]].to_numpy().tolist() == table.iloc[:, :2].to_numpy().tolist()


@pytest.mark.parametrize(("header", "units_per_year"), [("age (d)", 365.25), ("age_mo", 12), ("AgeWks", 365.25 / 7)])
def test_read_volumes_abbreviated_age_unit_returns_years(tmp_path, header, units_per_year):
    table = simulate_series(["A", "B"], 2).assign(**{header: 70.5 * units_per_year})
    assert read_index(save_table(tmp_path / "t.csv", table)).scans["age"].tolist() == pytest.approx([70.5] * 4)


def test_read_volumes_empty_subject_column_names_the_column(tmp_path):
    table = simulate_series(["A", "B"], 3).assign(subject="")
    assert "column 'subject' is empty" in get_error(save_table(tmp_path / "t.csv", table))
