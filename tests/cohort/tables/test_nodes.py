"""Which columns become nodes, and of which measure."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import (
    CORTEX,
    build_settings,
    find_index,
    get_error,
    get_notes,
    get_values,
    read_index,
    save_table,
    simulate_series,
)

from atrophygraph.cohort.tables import column_pruning, read_volumes

NUMBERED = [f"ROI{number}" for number in range(8)]
ANATOMICAL = ["lHip", "rHip", "lAmy", "rAmy", "lEnt", "rEnt"]
THICKNESS = [f"{side}_{name}_thickness" for side in ("lh", "rh") for name in CORTEX]


def read_with_scan_columns(path, *names, **overrides):
    return read_volumes([path], build_settings(**overrides).model_copy(update={"scan_columns": names}))


@pytest.mark.parametrize(
    ("regions", "other", "factor", "cause"),
    [
        (NUMBERED, "Wortliste", 1, "name"),
        (NUMBERED, "Liste2", 1, "name"),
        ([f"vol_{letter}" for letter in "abcdef"], "Wortliste", 1, "name"),
        (ANATOMICAL, "Wortliste", 1, "name"),
        (list("ABCDEF"), "G", 1 / 400, "scale"),
        (NUMBERED, "ROI8", 400, "scale"),
    ],
)
def test_read_volumes_column_of_another_kind_asks_for_regions(tmp_path, regions, other, factor, cause):
    table = simulate_series([*regions, other])
    path = save_table(tmp_path / "t.csv", table.assign(**{other: table[other] * factor}))
    message = get_error(path)
    assert f"'{other}': unlike the others" in message and f"in {cause}" in message and "input.regions" in message
    assert list(get_values(read_index(path, regions=regions))) == regions
    assert list(get_values(read_index(path, regions=["*"]))) == [*regions, other]


def test_read_volumes_regions_override_guesses_but_not_anatomy(tmp_path):
    path = save_table(tmp_path / "t.csv", simulate_series(["vol_memory", "vol_b", "vol_ventricles", "vol_b %", "x"]))
    assert list(get_values(read_index(path, regions=["vol_*"]))) == ["vol_memory", "vol_b"]
    assert "input.extra_nodes" in get_error(path, regions=["vol_*", "vol_ventricles"])
    assert "'roi*', which matches no region" in get_error(path, regions=["roi*"])


def test_read_volumes_sums_of_other_columns_are_totals(tmp_path):
    table = simulate_series(NUMBERED)
    sums = {"ROI20": table[NUMBERED[:2]].sum(axis=1), "ROI21": table[NUMBERED].sum(axis=1)}
    scan_index = read_index(save_table(tmp_path / "t.csv", table.assign(**sums).round()))
    assert list(get_values(scan_index)) == NUMBERED
    assert "Not nodes (totals): 'ROI20', 'ROI21'" in get_notes(scan_index)


def test_read_volumes_whole_structure_beside_its_parts_is_a_total(tmp_path):
    regions = ["left_CA1", "left_subiculum", "left_Whole_amygdala", "Insula_L", "Insula_R"]
    table = simulate_series([*regions, "left_Whole_hippocampus", "Insula total"])
    assert list(get_values(read_index(save_table(tmp_path / "t.csv", table)))) == regions


def test_read_volumes_requested_columns_are_text_and_not_nodes(tmp_path):
    table = simulate_series([*NUMBERED, "burden", "Ventricles", "ICV"]).assign(q=np.resize([-4, 29, 24, 20], 80))
    path = save_table(tmp_path / "t.csv", table, sep=";", decimal=",")
    scan_index = read_with_scan_columns(path, "Burden", "ventricles", "ICV", "q", ignore=["q*"])
    assert list(get_values(scan_index)) == NUMBERED
    np.testing.assert_array_equal(
        scan_index.scans[["burden", "Ventricles"]].astype(float), table[["burden", "Ventricles"]]
    )
    np.testing.assert_array_equal(scan_index.scans["head_size"], table["ICV"])
    assert scan_index.scans["q"][:2].tolist() == ["", "29"]


def test_find_scans_extra_nodes_come_from_table_or_metadata(tmp_path):
    table = simulate_series(ANATOMICAL).assign(MMSE=np.resize([30, 0, -1, 24], 80))
    metadata = table[["subject", "visit"]].assign(centiloid=np.linspace(-10, 90, 80))
    path, metadata_path = save_table(tmp_path / "t.csv", table), save_table(tmp_path / "m.csv", metadata[::-1])
    volumes = find_index(path, metadata=[metadata_path], extra_nodes=["mmse", "centiloid"]).volumes["custom"]
    assert volumes.regions["name"][volumes.regions["is_extra_node"]].tolist() == ["MMSE", "centiloid"]
    np.testing.assert_array_equal(volumes.values["MMSE"][:4], [30, 0, np.nan, 24])
    np.testing.assert_allclose(volumes.values["centiloid"], metadata["centiloid"])
    assert "input.extra_nodes names 'MoCA'" in get_error(path, reader=find_index, extra_nodes=["MoCA"])


def build_thickness(names):
    table = simulate_series(names, 10)
    table[names] = (2.5 * table[names] / table[names].mean()).round(4)
    return table


def test_read_volumes_only_thickness_needs_no_setting(tmp_path):
    table = build_thickness([*THICKNESS, "lh_MeanThickness_thickness"]).assign(BrainSegVolNotVent=1.1e6, eTIV=1.5e6)
    volumes = read_index(save_table(tmp_path / "t.csv", table)).volumes["desikan"]
    assert volumes.measure == "thickness"
    np.testing.assert_array_equal(volumes.values[THICKNESS], table[THICKNESS])
    assert volumes.values.shape[1] == 68
    assert "another measure" in get_error(tmp_path / "t.csv", measure="volume")


def test_read_volumes_thickness_beside_volume_selects_one(tmp_path):
    subcortex = ["Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala"]
    save_table(tmp_path / "aparc.csv", build_thickness(THICKNESS))
    save_table(tmp_path / "aseg.csv", simulate_series(subcortex, 10))
    assert sorted(get_values(read_index(tmp_path))) == sorted(subcortex)
    assert sorted(get_values(read_index(tmp_path, measure="thickness"))) == sorted(THICKNESS)
    assert "not cortical thickness" in get_error(tmp_path / "aseg.csv", measure="thickness")


def test_read_volumes_unlabelled_thickness_is_declared_or_rejected(tmp_path):
    table = build_thickness(["lh_insula", "rh_insula", "lh_entorhinal"])
    scan_index = read_index(save_table(tmp_path / "t.csv", table), measure="thickness")
    stored = pd.concat([scan_index.scans, get_values(scan_index).reset_index(drop=True)], axis=1)
    assert read_index(save_table(tmp_path / "volumes.tsv", stored)).volumes["desikan"].measure == "thickness"
    mixed = table.join(simulate_series(["Left-Hippocampus"], 10).iloc[:, 2])
    assert "could be thickness" in get_error(save_table(tmp_path / "t.csv", mixed))


@pytest.mark.parametrize("is_wide", [False, True])
def test_read_volumes_pruned_columns_give_same_index(tmp_path, monkeypatch, is_wide):
    volumes = [name.replace("thickness", "volume") for name in THICKNESS]
    table = simulate_series(["lab1", *THICKNESS[:4], *volumes, "ICV", "lab2", "CSF", "lab3"], 30)
    table = table.assign(MMSE=np.arange(60) % 30, QC=["Pass"] * 59 + ["Fail"], lab4=0.5)
    if is_wide:
        table = table.pivot(index="subject", columns="visit")
        table = table.set_axis(table.columns.map("_".join), axis=1).reset_index()
    path = save_table(tmp_path / "t.csv", table)
    expected = read_with_scan_columns(path, "lab2")
    monkeypatch.setattr(column_pruning, "MIN_PRUNED_BYTES", 0)
    monkeypatch.setattr(column_pruning, "PREVIEW_ROWS", 12)
    assert {"lab1", "CSF", THICKNESS[0]} <= column_pruning.select_file_columns(path, build_settings(), None)[1].keys()
    pruned = read_with_scan_columns(path, "lab2")
    pd.testing.assert_frame_equal(pruned.scans, expected.scans)
    pd.testing.assert_frame_equal(get_values(pruned), get_values(expected))
    assert "fewer fields" in get_error(save_table(path, path.read_text().rpartition(",")[0]))
    assert "more fields" in get_error(save_table(path, path.read_text() + ",1,2"))


def test_read_volumes_bare_cortical_names_in_thickness_range_returns_thickness(tmp_path):
    names = [f"{side}_{name}" for side in ("lh", "rh") for name in CORTEX]
    table = build_thickness(names)
    path = save_table(tmp_path / "t.csv", table)
    assert read_index(path).volumes["desikan"].measure == "thickness"
    assert read_index(path, measure="volume").volumes["desikan"].measure == "volume"
    stated = save_table(tmp_path / "ml.csv", table.rename(columns={name: f"{name} (mL)" for name in names}))
    assert read_index(stated).volumes["desikan"].measure == "volume"
    mixed = table.assign(**{"Left-Thalamus": table["lh_insula"] * 3})
    assert "could be thickness" in get_error(save_table(path, mixed))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["lh_entorhinal", "lh_fusiform", "lh_middletemporal"], "thickness"),
        (["lh_entorhinal", "lh_parahippocampal", "lh_temporalpole"], "volume"),
        (["Left-Hippocampus", "lh_fusiform", "lh_middletemporal"], "volume"),
    ],
)
def test_read_volumes_few_bare_names_infers_thickness_from_large_structures(tmp_path, names, expected):
    assert read_index(save_table(tmp_path / "t.csv", build_thickness(names))).volumes["desikan"].measure == expected


def test_read_volumes_unknown_cat12_hemisphere_pair_is_kept(tmp_path):
    names = [f"{side}{name}" for name in ("Hip", "Amy", "Ent", "PCu", "p24ab") for side in "lr"]
    assert list(get_values(read_index(save_table(tmp_path / "t.csv", simulate_series(names))))) == names


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["left_Basal-nucleus", "left_Cortical-nucleus", "left_Br35", "left_Meninges", "Hemisphere_L"],
            ["Amygdala", "Amygdala", "Hippocampus"],
        ),
        (["lCinGy", "lTemGy", "lHip", "lCST", "lCin+Hip", "lPNS"], ["Cingulum", "Temporal", "Hippocampus"]),
    ],
)
def test_read_volumes_subfield_and_tract_names_groups_gray_matter_only(tmp_path, names, expected):
    regions = read_index(save_table(tmp_path / "t.csv", simulate_series(names))).volumes["custom"].regions
    assert (regions["name"].tolist(), regions["meta_region"].tolist()) == (names[:3], expected)


def test_read_volumes_listed_atlas_with_ventricle_keeps_every_region(tmp_path):
    names = ["Left Amygdala", "Right Amygdala", "3rd Ventricle"]
    save_table(tmp_path / "atlas/regions.tsv", pd.DataFrame({"label": [1, 2, 3], "name": names}))
    path = save_table(tmp_path / "t.csv", simulate_series([*names, "4th Ventricle"]))
    assert list(get_values(read_index(path, atlases=[tmp_path / "atlas"]))) == names
    assert list(get_values(read_index(path))) == names[:2]
