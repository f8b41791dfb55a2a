import numpy as np
import pandas as pd
import pytest
from synthetic_tables import (
    REGIONS,
    assert_index_equals,
    build_study,
    get_error,
    get_notes,
    get_values,
    read_index,
    save_table,
    simulate_volumes,
)

from atrophygraph.atlas.loader import list_builtin_atlases, load_atlas
from atrophygraph.cohort.inference import node_selection
from atrophygraph.cohort.inference.header_kinds import classify_header, infer_measures
from atrophygraph.io.files import write_tsv

STUDY = build_study()
AAL = load_atlas("aal90").regions["name"].tolist()
NO_REGIONS = (
    "MMSE MMSE_total MoCA CDRSB ADAS13 RAVLT_immediate FAQ APOE4 apoe_e4 PTEDUCAT Education years_of_education BMI "
    "ABETA pTau181 AV45 family_id RID LONIUID PACC TotalGrayVol WholeBrain BrainSegVolNotVent lhCortexVol Ventricles "
    "Left-Lateral-Ventricle Left-Inf-Lat-Vent 3rd-Ventricle CSF WMH WM-hypointensities CC_Anterior nWBV ASF ICV eTIV "
    "lhCerebralWhiteMatterVol Left-Cerebellum-White-Matter SurfaceHoles euler_number interval_days age_squared GM "
    "Braak NACCMMSE HbA1c BPF hippocampal_asymmetry scan_order"
)


def test_read_volumes_qtim_returns_desikan_regions(real_data):
    path = real_data / "qtim" / "volumes.tsv"
    scan_index, expected = read_index(path), pd.read_csv(path, sep="\t")
    values = scan_index.volumes["desikan"].values
    assert values.shape == (260, 82)
    np.testing.assert_array_equal(values, expected[values.columns])
    np.testing.assert_allclose(scan_index.scans["head_size"], expected["EstimatedTotalIntraCranialVol"])


def test_read_volumes_scores_and_totals_are_not_nodes(tmp_path):
    others = simulate_volumes(12, NO_REGIONS.split(), seed=1)
    table = pd.concat([STUDY, others], axis=1).assign(xyz=np.arange(12) % 3, qrs=np.repeat(np.arange(6) / 7, 2))
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    assert_index_equals(scan_index, STUDY)
    for name in table:
        assert repr(name) in get_notes(scan_index)
    assert scan_index.scans["xyz"].tolist() == list("012012012012")


def test_classify_header_builtin_regions_returns_none():
    for atlas in list_builtin_atlases():
        names = load_atlas(atlas).regions["name"].tolist()
        assert [name for name in names if classify_header(name)] + list(infer_measures(names)) == []


@pytest.mark.parametrize(
    "names",
    [
        ["<b>", "=1+1", "a_b & 5%", "B", "-x", "@y", "'q", "海马"],
        list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
        ["1", "2", "3"],
        ["r0", "r1", "r2"],
        ["CA1", "SUB", "TP", "Braak I", "hand knob", "Left Area Id7", "Amygdala_centromedial_group_L"],
        ["ROI_1", "ROI_2", "Region 3"],
        ["Left Entorhinal Area", "Ventral Striatum", "Total hippocampus", "pACC", "Caudate", "MidTemp", "Temporal GM"],
    ],
)
def test_read_volumes_any_region_names_are_nodes(tmp_path, names):
    table = build_study(regions=names)
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    assert_index_equals(scan_index, table, names)
    assert scan_index.volumes["custom"].regions["name"].tolist() == names


def test_read_volumes_sub_and_tp_follow_their_cells(tmp_path):
    table = build_study(regions=["SUB", "TP", "CA1"]).drop(columns="visit")
    assert_index_equals(
        read_index(save_table(tmp_path / "t.csv", table.rename(columns={"subject": "ID"}))), table, ["SUB", "TP", "CA1"]
    )
    table = STUDY.assign(visit=["1", "2"] * 6)
    assert_index_equals(
        read_index(save_table(tmp_path / "t.csv", table.rename(columns={"subject": "sub", "visit": "tp"}))), table
    )


def test_read_volumes_columns_and_ignore_are_applied(tmp_path):
    path = save_table(
        tmp_path / "t.csv", STUDY.rename(columns={"subject": "Code", "age": "Jahre"}).assign(q1=0.5, q2=1.5)
    )
    overrides = {"subject": "code", "age": "Jahre"}
    assert_index_equals(read_index(path, columns=overrides, ignore=["q*"]), STUDY)
    assert "Did you mean 'subject'" in get_error(path, columns={"subjct": "Code"})
    assert "Did you mean 'jahre'" in get_error(path, columns={**overrides, "age": "Jahr"})


def test_read_volumes_atlas_match_uses_atlas_order(tmp_path):
    table = build_study(regions=AAL[::-1])
    path = save_table(tmp_path / "t.csv", table.assign(mystery=np.arange(12) / 7))
    scan_index = read_index(path)
    assert_index_equals(scan_index, table, AAL)
    assert list(scan_index.volumes["aal90"].values) == AAL
    assert "Not nodes (not in the atlas): 'mystery'" in get_notes(scan_index)
    assert "Set `atlases: [aal90]`" in get_error(path, atlases=["schaefer100"])
    assert "remove `atlases`" in get_error(save_table(path, STUDY), atlases=["aal90"])


def test_read_volumes_region_of_text_raises(tmp_path):
    table = build_study(regions=AAL).assign(Insula_L="pending")
    assert "'Insula_L', line 2 ('pending')" in get_error(save_table(tmp_path / "t.csv", table))


def test_read_volumes_missing_codes_become_nan(tmp_path):
    table = STUDY.copy()
    table.loc[:4, "A"], table.loc[0, "age"] = [-1, -4, 0, -999, -12.5], -4
    expected = table.copy()
    expected.loc[:4, "A"] = np.nan
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    assert_index_equals(scan_index, expected.drop(columns="age"))
    assert np.isnan(scan_index.scans["age"][0])
    assert "taken as missing: 5" in get_notes(scan_index)


@pytest.mark.parametrize(("mean", "decimals"), [(0, 1), (0, 6), (2.5, 4), (-3, 2)])
def test_read_volumes_standardised_values_keep_negatives(tmp_path, mean, decimals):
    table = build_study(200)
    table[REGIONS] = np.random.default_rng(0).normal(mean, 1, (400, 3)).round(decimals)
    table.loc[0, REGIONS] = [0, -1, -4]
    table.loc[1, "A"] = -999
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    table.loc[1, "A"] = np.nan
    assert_index_equals(scan_index, table)


@pytest.mark.parametrize("draw", ["uniform", "lognormal", "exponential"])
def test_read_volumes_skewed_values_are_accepted(tmp_path, draw):
    names = [f"X{number}" for number in range(50)]
    table = build_study(50, names)
    table[names] = getattr(np.random.default_rng(0), draw)(size=(100, 50))
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), table, names)


@pytest.mark.parametrize(
    ("rows", "columns", "factor"),
    [
        (slice(1, None, 2), REGIONS, 1000),
        (slice(3, 3), REGIONS, 1000),
        (slice(1, None, 2), ["B"], 1000),
        (slice(1, None, 2), REGIONS, 3.375),
        (slice(0, 3), ["ICV"], 1000),
    ],
)
def test_read_volumes_mixed_units_raise(tmp_path, rows, columns, factor):
    table = STUDY.assign(ICV=1.5e6 + np.arange(12.0))
    table.loc[rows, columns] /= factor
    assert "one unit" in get_error(save_table(tmp_path / "t.csv", table))


def test_read_volumes_mixed_units_between_visits_or_files_raise(tmp_path):
    table = STUDY.copy()
    table.loc[::2, REGIONS] = (table.loc[::2, REGIONS] - 4000) / 400
    assert "one unit" in get_error(save_table(tmp_path / "t.csv", table))
    table = STUDY.copy()
    table.loc[8:, REGIONS] /= 1000
    assert "one unit" in get_error(save_table(tmp_path / "a.csv", table[:8]), save_table(tmp_path / "b.csv", table[8:]))


def test_read_volumes_stated_units_are_converted(tmp_path):
    table = STUDY.assign(A=STUDY["A"] / 1000, WM=450_000.0, TotalGrayVol=600_000.0)
    scan_index = read_index(
        save_table(tmp_path / "t.csv", table.rename(columns={"A": "A (mL)", "B": "B (mm3)", "X1": "X1 (mm3)"}))
    )
    np.testing.assert_allclose(get_values(scan_index), STUDY[REGIONS] / 1000)
    assert (scan_index.scans["white_matter"][0], scan_index.scans["gray_matter"][0]) == (450, "600")


def test_read_volumes_repeats_in_any_order_keep_ids(tmp_path):
    table = pd.concat([STUDY, STUDY[:1].assign(A=4321.0), STUDY[2:3]])
    one, other = (read_index(save_table(tmp_path / "t.csv", rows)) for rows in (table, table.iloc[::-1, ::-1]))
    pd.testing.assert_frame_equal(one.scans, other.scans)
    pd.testing.assert_frame_equal(get_values(one), get_values(other)[REGIONS])
    assert one.scans["scan"].is_unique and len(one.scans) == 14
    assert one.scans.loc[one.scans["reason"] != "", "scan"].tolist() == ["002_bl_2031-02-14#2"]


@pytest.mark.parametrize("names", [AAL, ["=1+1", "<b>", "-x"]], ids=["aal90", "custom"])
@pytest.mark.parametrize("has_codes", [True, False], ids=["current", "0.1.0"])
def test_read_volumes_stored_table_round_trips(tmp_path, names, has_codes):
    table = build_study(regions=names).assign(
        ICV=1.5e6, WM=4.5e5, site="=x", DX="AD", scanner="Trio", field_strength=3, sequence="MPRAGE", version="7.10"
    )
    table = table.assign(phase="ADNI1", image_id=range(70, 82), MMSE=range(18, 30), remarks="@home", GM=6e5)
    first = read_index(save_table(tmp_path / "t.csv", table))
    scans, values = first.scans.copy(), get_values(first).copy()
    scans.loc[3, ["subject", "reason"]], values.iloc[3] = ["", "Unreadable: cut short"], np.nan
    scans.loc[4, "reason"], values.iloc[4] = "Implausible total: too small", values.iloc[4] / 1000
    scans.loc[3:4, "exclusion_code"] = ["unreadable", "implausible_total"] if has_codes else "excluded_in_input"
    absent = ["path", "white_matter_path", *([] if has_codes else ["exclusion_code"])]
    written = pd.concat([scans.drop(columns=absent), values.reset_index(drop=True)], axis=1)
    write_tsv(tmp_path / "volumes.tsv", written)
    second = read_index(tmp_path / "volumes.tsv")
    scans.loc[3:4, "reason"] = "Marked in the table: " + scans["reason"]
    pd.testing.assert_frame_equal(second.scans, scans, check_like=True)
    pd.testing.assert_frame_equal(get_values(second), values)


def test_read_volumes_user_reason_column_excludes_nothing(tmp_path):
    assert set(read_index(save_table(tmp_path / "t.csv", STUDY.assign(reason="routine"))).scans["reason"]) == {""}


def test_read_volumes_notes_hold_no_id_date_or_path(tmp_path):
    table = STUDY.assign(subject="MARKER" + STUDY["subject"])
    notes = get_notes(read_index(save_table(tmp_path / "MARKER.csv", table.melt(list(STUDY)[:5]))))
    assert "MARKER" not in notes and "2031" not in notes


def test_read_volumes_region_count_out_of_range_raises(tmp_path, monkeypatch):
    assert "two or more columns" in get_error(save_table(tmp_path / "t.csv", STUDY.drop(columns=["A", "B"])))
    monkeypatch.setattr(node_selection, "MAX_REGIONS", 2)
    assert "the limit is 2" in get_error(save_table(tmp_path / "t.csv", STUDY))
    table = build_study(regions=[*AAL, *REGIONS])  # columns beside an atlas's regions do not count
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), table, AAL)
