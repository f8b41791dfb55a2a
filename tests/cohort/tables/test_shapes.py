import numpy as np
import pandas as pd
import pytest
from synthetic_tables import REGIONS, assert_index_equals, build_study, get_error, get_values, read_index, save_table

STUDY = build_study()
SCAN_FIELDS = ["subject", "visit", "date", "age", "sex"]
LONG = STUDY.melt(SCAN_FIELDS, var_name="region")


def pivot_visits(table, header):
    pivoted = table.pivot(index=["subject", "sex"], columns="visit")
    return pivoted.set_axis([header.format(*pair) for pair in pivoted], axis=1).reset_index()


@pytest.mark.parametrize("names", [("region", "value"), ("ROI", "Volume (mm3)"), ("StructName", "Volume_mm3")])
def test_read_volumes_long_table_returns_index(tmp_path, names):
    table = LONG.rename(columns=dict(zip(("region", "value"), names, strict=True))).assign(nvoxels=range(36))
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table.sample(frac=1, random_state=0))), STUDY)


def test_read_volumes_long_table_with_declared_columns_returns_index(tmp_path):
    path = save_table(tmp_path / "t.csv", LONG.rename(columns={"region": "Ort", "value": "Wert"}))
    assert_index_equals(read_index(path, columns={"region": "Ort", "value": "Wert"}), STUDY)


def test_read_volumes_long_table_with_hemispheres_and_measures_selects_volumes(tmp_path):
    sides = pd.concat([LONG.assign(hemi="lh"), LONG.assign(hemi="rh", value=LONG["value"] + 1)])
    sizes = STUDY[SCAN_FIELDS].assign(region="eTIV", value=1.5e6)
    both = pd.concat([pd.concat([sides, sizes]).assign(measure="volume"), sides.assign(measure="thickness", value=2.5)])
    scan_index = read_index(save_table(tmp_path / "t.csv", both))
    np.testing.assert_allclose(get_values(scan_index), np.hstack([STUDY[REGIONS], STUDY[REGIONS] + 1]))
    assert set(scan_index.scans["head_size"]) == {1.5e6}
    thickness = read_index(tmp_path / "t.csv", measure="thickness").volumes["custom"]
    assert thickness.measure == "thickness" and set(thickness.values.to_numpy().ravel()) == {2.5}
    assert "not volumes" in get_error(save_table(tmp_path / "t.csv", sides.assign(measure="area")))


def test_read_volumes_long_table_with_missing_or_conflicting_rows_reports_them(tmp_path):
    assert np.isnan(get_values(read_index(save_table(tmp_path / "t.csv", LONG[1:]))).loc["001_bl_2031-02-03", "A"])
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", LONG), ignore=["b"]), STUDY, ["A", "X1"])
    retyped = LONG.copy()
    retyped.loc[0, ["visit", "sex"]], retyped.loc[1, "region"] = ["BL", "f"], "a"
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", retyped)), STUDY)
    twice = pd.concat([LONG, LONG[:1].assign(value=1234.5)])
    assert "another value for the same scan on line 38" in get_error(save_table(tmp_path / "t.csv", twice))
    dirty = LONG.astype(str)
    dirty.loc[20, "value"] = "big"
    assert "line 22 ('big')" in get_error(save_table(tmp_path / "t.csv", dirty))


@pytest.mark.parametrize("header", ["{0}_{1}", "{1}_{0}", "{0}.{1}", "{0} ({1})", "{1} {0}"])
@pytest.mark.parametrize("labels", [("bl", "m06"), ("baseline", "follow-up"), ("T1", "T2"), ("ses-01", "ses-02")])
def test_read_volumes_wide_table_returns_index(tmp_path, header, labels):
    table = STUDY.assign(visit=labels * 6)
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", pivot_visits(table, header))), table)


def test_read_volumes_wide_table_with_numbered_visits_returns_index(tmp_path):
    table = STUDY.assign(visit=["1", "2"] * 6)
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", pivot_visits(table, "{0}_{1}"))), table)


def test_read_volumes_two_row_header_returns_index(tmp_path):
    rows = (
        pivot_visits(STUDY[["subject", "sex", "visit", *REGIONS]], "{1}_{0}")
        .sort_index(axis=1)
        .to_csv(index=False, header=False)
    )
    path = save_table(tmp_path / "t.csv", "bl,,,m06,,,,\nA,B,X1,A,B,X1,sex,subject\n" + rows)
    assert_index_equals(read_index(path), STUDY.drop(columns=["date", "age"]))


def test_read_volumes_wide_table_with_dropout_omits_visit(tmp_path):
    table = STUDY[:-1].drop(columns=["date", "age"])
    scan_index = read_index(
        save_table(
            tmp_path / "t.csv", pivot_visits(table, "{0}_{1}").assign(date="2031-02-03", burden=np.arange(6) / 7)
        )
    )
    assert_index_equals(scan_index, table)
    assert scan_index.scans["days"].isna().all()


def test_read_volumes_row_per_region_and_column_per_visit_returns_index(tmp_path):
    table = LONG.pivot(index=["subject", "region"], columns="visit", values="value").reset_index()
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), STUDY.drop(columns=["date", "age", "sex"]))


@pytest.mark.parametrize("time", [["visit"], ["date"]])
def test_read_volumes_numbered_parcels_are_not_visits(tmp_path, time):
    names = ["Vis_1", "Vis_2", "Post_1", "Post_2"]
    table = build_study(regions=names)[["subject", *time, *names]]
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), table, names)


def test_read_volumes_file_per_visit_returns_index(tmp_path):
    for visit, rows in STUDY.drop(columns="date").groupby("visit"):
        save_table(tmp_path / f"volumes_{visit}.csv", rows.drop(columns="visit"))
    assert_index_equals(read_index(tmp_path), STUDY.drop(columns="date"))


def test_read_volumes_several_files_are_joined(tmp_path):
    save_table(tmp_path / "north.csv", STUDY[:6].drop(columns="X1"))
    save_table(tmp_path / "south.xlsx", STUDY[6:].drop(columns="X1").rename(columns={"B": "b"}))
    save_table(tmp_path / "third.tsv", STUDY[["subject", "visit", "X1"]][::-1])
    save_table(tmp_path / "README.txt", "Made up.")
    save_table(tmp_path / "subjects.csv", "subject,MMSE\n001,29\n002,24\n")
    assert_index_equals(read_index(tmp_path), STUDY)
    save_table(tmp_path / "old.csv", STUDY.assign(X1=STUDY["X1"] + 9))
    assert "give different values of 'X1'" in get_error(tmp_path)


def test_read_volumes_unlabelled_columns_are_baseline(tmp_path):
    table = STUDY.assign(visit=["baseline", "fu"] * 6)
    pivoted = pivot_visits(table, "{0}_{1}").rename(columns=lambda name: name.removesuffix("_baseline"))
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", pivoted)), table)


@pytest.mark.parametrize(("names", "row"), [("L_1 L_2 R_1 R_2", "x{}"), ("Vis_1 Vis_2 Med_1 Med_2", "x{}_ses-01")])
def test_read_volumes_numbered_parcels_without_time_are_not_visits(tmp_path, names, row):
    table = build_study(4, names.split())[names.split()].assign(subject=[row.format(index) for index in range(8)])
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), table, names.split())


def test_read_volumes_long_table_over_limit_raises(tmp_path):
    rows = "".join(f"s{row // 2},bl,r{row},1.5\n" for row in range(5002))
    assert "5,002 regions for 2,501 scans" in get_error(
        save_table(tmp_path / "t.csv", "subject,visit,region,volume\n" + rows)
    )
