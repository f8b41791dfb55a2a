"""Tables as MUSE, volBrain, SynthSeg, UK Biobank and ABCD write them, and other tools' variants."""

import re

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import CORTEX, find_index, get_error, get_values, read_index, save_table, simulate_series


def get_groups(scan_index):
    (volumes,) = scan_index.volumes.values()
    return dict(zip(volumes.regions["name"], volumes.regions["meta_region"], strict=True))


@pytest.mark.parametrize("template", ["{}", "MUSE_Volume_{}", "H_MUSE_Volume_{}", "Muse Volume {}"])
def test_read_volumes_muse_codes_give_gray_matter_nodes(tmp_path, template):
    gray = [31, 32, 47, 48, *range(100, 110), *range(112, 126)]
    table = simulate_series([template.format(code) for code in (4, 35, 51, 81, *gray, 301, 601, 701, 702)])
    if template.startswith("H_"):
        table = table.join(table.iloc[:, 2:].rename(columns=lambda name: name[2:]) + 1)
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    np.testing.assert_array_equal(get_values(scan_index), table[[template.format(code) for code in gray]])
    assert list(get_groups(scan_index).values())[:4] == ["Amygdala"] * 2 + ["Hippocampus"] * 2
    np.testing.assert_array_equal(scan_index.scans["head_size"], table[template.format(702)])


def test_read_volumes_volbrain_report_keeps_lateral_structures(tmp_path):
    cortex = ["Sup. frontal gyrus", "Entorhinal area", "Anterior insula"]
    structures = ["Hippocampus", "Amygdala", *cortex]
    totals = [
        "Cerebrum",
        "Cerebrum GM",
        "Cerebrum WM",
        "Cerebellum",
        "Frontal",
        "Limbic",
        "Insular",
        "Lateral ventricle",
    ]
    sided = [f"{name} {side}" for name in structures + totals for side in ("total", "right", "left")]
    tissues = ["White Matter (WM)", "Grey Matter (GM)", "Cortical Grey Matter", "Brain (WM+GM)", "Brainstem"]
    tissues += ["Cerebro Spinal Fluid (CSF)", "Normal Appearing White Matter", "Intracranial Cavity (IC)"]
    headers = [f"{name} volume {unit}" for name in tissues + sided for unit in ("cm3", "%")]
    headers += [f"{name} {measure} asymmetry" for name in structures for measure in ("volume", "thickness")]
    thickness = [f"{name} {side} thickness mm" for name in cortex for side in ("right", "left")]
    thickness_totals = ["Frontal left thickness mm", "Entorhinal area total thickness mm"]
    normalized = [name.replace("mm", "norm.") for name in thickness]
    table = simulate_series([*headers, *thickness, *thickness_totals, *normalized, "Scale factor", "SNR", "mSNR"])
    table.iloc[:, 2:] = (table.iloc[:, 2:] / 2000).round(4)
    path = save_table(tmp_path / "t.csv", table, sep=";")
    scan_index = read_index(path)
    assert list(get_groups(scan_index)) == [
        f"{name} {side} volume" for name in structures for side in ("right", "left")
    ]
    assert list(get_groups(scan_index).values())[::2] == ["Hippocampus", "Amygdala", "Frontal", "Hippocampus", "Insula"]
    np.testing.assert_array_equal(scan_index.scans["head_size"], table["Intracranial Cavity (IC) volume cm3"])
    assert list(get_values(read_index(path, measure="thickness"))) == thickness


def test_read_volumes_synthseg_qc_scores_are_not_nodes(tmp_path):
    regions = ["left thalamus", "right thalamus", "left hippocampus", "right hippocampus"]
    others = ["total intracranial", "left cerebral cortex", "left ventral DC", "brain-stem", "3rd ventricle"]
    save_table(tmp_path / "volumes.csv", simulate_series(regions + others))
    save_table(tmp_path / "qc.csv", simulate_series(["general csf", "cerebellum", "thalamus", "putamen+pallidum"]))
    assert sorted(name.lower() for name in get_values(read_index(tmp_path))) == sorted(regions)


def build_biobank(fields, template):
    table = simulate_series(fields).assign(visit=[2, 3] * 40)
    wide = table.pivot(index="subject", columns="visit").rename_axis("eid")
    return table, wide.set_axis([template.format(*column) for column in wide], axis=1).reset_index()


@pytest.mark.parametrize("template", ["p{}_i{}", "{}-{}.0", "f.{}.{}.0", "n_{}_{}_0"])
def test_read_volumes_biobank_field_ids_take_titles(tmp_path, template):
    table, wide = build_biobank([25000, 25010, 25019, 25020, 25021, 25056], template)
    dates = {
        template.format(53, instance): date
        for instance, date in enumerate(["2008-01-02", "", "2016-03-04", "2019-05-06"])
    }
    scan_index = read_index(save_table(tmp_path / "t.csv", wide.assign(**dates, **{template.format(31, 0): 1})))
    assert get_groups(scan_index) == {
        "Volume of hippocampus (left)": "Hippocampus",
        "Volume of hippocampus (right)": "Hippocampus",
        "Volume of amygdala (left)": "Amygdala",
    }
    np.testing.assert_array_equal(get_values(scan_index), table[[25019, 25020, 25021]])
    assert scan_index.scans["date"].tolist() == ["2016-03-04", "2019-05-06"] * 40
    assert set(scan_index.scans["sex"]) == {"1"}
    products = scan_index.scans["head_size"] * table[25000]
    np.testing.assert_allclose(products, products[0], rtol=0.01)


@pytest.mark.parametrize("retype", [str, str.upper, lambda name: re.sub(r"\W", ".", name)])
def test_read_volumes_biobank_titles_in_any_form_give_same_nodes(tmp_path, retype):
    titles = ["Volume of hippocampus (left)", "Volume of amygdala (right)"]
    table, wide = build_biobank([*titles, "Mean FA in cingulum hippocampus on FA skeleton (left)"], "{} | Instance {}")
    values = get_values(read_index(save_table(tmp_path / "t.csv", wide.rename(columns=retype))))
    assert values.to_dict("list") == table[titles].to_dict("list")


def test_read_volumes_abcd_text_in_first_row_raises(tmp_path):
    table = simulate_series(["smri_vol_scs_hpuslh", "smri_vol_scs_hpusrh"]).astype(str)
    table.iloc[0, 2] = "about 4000"
    assert "not a number" in get_error(save_table(tmp_path / "t.csv", table))


def test_read_volumes_biobank_overlapping_segmentations_selects_one(tmp_path):
    _, wide = build_biobank([25019, 25020, *range(25782, 25921)], "p{}_i{}")
    path = save_table(tmp_path / "t.csv", wide)
    values = get_values(read_index(path))
    assert values.shape[1] == 138  # all but the brainstem
    # Field IDs from UK Biobank's showcase.
    expected = {25822: "Angular Gyrus (left)", 25887: "Hippocampus (right)", 25919: "X Cerebellum (vermis)"}
    for field, name in expected.items():
        np.testing.assert_array_equal(values[f"Volume of grey matter in {name}"][::2], wide[f"p{field}_i2"])
    assert get_values(read_index(path, regions=["Volume of hippo*"])).shape[1] == 2


def test_read_volumes_biobank_unknown_fields_need_regions(tmp_path):
    path = save_table(tmp_path / "t.csv", build_biobank([26721, 26722, 26755], "p{}_i{}")[1])
    assert "no known field" in get_error(path)
    assert list(get_values(read_index(path, regions=["p2672*"]))) == ["p26721", "p26722"]


@pytest.mark.parametrize(
    ("regions", "others", "events"),
    [
        (
            ["smri_vol_scs_hpuslh", "smri_vol_scs_aar", "smri_vol_cdk_insularh"],
            ["smri_vol_scs_intracranialv", "smri_area_cdk_pclh", "smri_sulc_cdk_pclh", "smri_vol_cdk_totallh"],
            ["baseline_year_1_arm_1", "2_year_follow_up_y_arm_1"],
        ),
        (
            [
                "mr_y_smri__vol__aseg__hc__lh_sum",
                "mr_y_smri__vol__aseg__ab__rh_sum",
                "mr_y_smri__vol__dsk__ins__rh_sum",
            ],
            ["mr_y_smri__vol__aseg__icv_sum", "mr_y_smri__vol__dsk__lh_sum", "mr_y_smri__thk__dsk__er__lh_mean"],
            ["ses-00A", "ses-02A"],
        ),
    ],
)
def test_find_scans_abcd_table_selects_volumes_and_times_events(tmp_path, regions, others, events):
    table = simulate_series(regions + others).assign(visit=events * 40)
    descriptions = pd.DataFrame([[f"Description of {name}" for name in table]], columns=table.columns)
    scan_index = find_index(save_table(tmp_path / "t.txt", pd.concat([descriptions, table])))
    assert get_groups(scan_index) == dict(zip(regions, ["Hippocampus", "Other", "Insula"], strict=True))
    assert scan_index.scans.groupby("subject")["days"].agg(np.ptp).unique().tolist() == [730.5]
    assert set(scan_index.scans["head_size"]) == set(table[others[0]])


@pytest.mark.parametrize(
    ("corner", "template"),
    [
        ("Measure:volume", "{0}_V{1}_MR.long.{0}_V1_V2"),
        ("Measure:volume", "sub-{0}_ses-0{1}.long.sub-{0}_template"),
        ("Measure.volume", "sub-{0}_ses-0{1}"),
    ],
)
def test_find_scans_freesurfer_ids_give_visits_and_join_metadata(tmp_path, corner, template):
    table = simulate_series(["Left.Hippocampus", "Right.Hippocampus"])
    metadata = save_table(tmp_path / "m.csv", table[["subject"]][::2].assign(sex="F"))
    ids = [template.format(subject, visit[1]) for subject, visit in table[["subject", "visit"]].to_numpy()]
    path = save_table(tmp_path / "t.tsv", table.iloc[:, 2:].set_axis(ids), index=True, index_label=corner)
    scans = find_index(path, metadata=[metadata]).scans
    assert (scans["subject"].nunique(), scans["visit"].nunique(), set(scans["sex"])) == (40, 2, {"F"})


@pytest.mark.parametrize("name", ["study_hammers_Vwm.csv", "Vcsf.csv", "ROI_lpba40_Vcsf_final.xlsx"])
def test_read_volumes_cat12_other_tissue_raises(tmp_path, name):
    assert "_Vgm.csv" in get_error(save_table(tmp_path / name, simulate_series(["lHip", "rHip"], 3)))


def test_read_volumes_cat12_thickness_export_drops_averages(tmp_path):
    table = pd.DataFrame({"names": ["avg_s1_bl", "rs1_bl", "rs1_m06"], "linsula": [3.05, 3.1, 3], "rinsula": 2.95})
    volumes = read_index(save_table(tmp_path / "ROI_aparc_DK40_thickness.csv", table)).volumes["desikan"]
    assert (volumes.measure, volumes.values.iloc[:, 0].tolist()) == ("thickness", [3.1, 3])


def test_read_volumes_cat12_surface_xml_returns_thickness(tmp_path):
    for scan, values in (("s1_bl", "3.1;2.9"), ("s1_m06", "3.05;2.85")):
        body = f"<names><item>linsula</item><item>rinsula</item></names><data><thickness>[{values}]</thickness></data>"
        save_table(tmp_path / f"catROIs_{scan}.xml", f"<S><aparc_DK40>{body}</aparc_DK40></S>")
    volumes = find_index(tmp_path).volumes["desikan"]
    assert (volumes.measure, volumes.values.to_numpy().tolist()) == ("thickness", [[3.1, 2.9], [3.05, 2.85]])


def test_read_volumes_abcd_retyped_headers_are_restored(tmp_path):
    table = simulate_series(["Smri Vol Scs Hpuslh", "Smri Vol Scs Hpusrh", "Smri Area Cdk Pclh"])
    values = get_values(read_index(save_table(tmp_path / "t.csv", table)))
    assert list(values) == ["smri_vol_scs_hpuslh", "smri_vol_scs_hpusrh"]


def test_read_volumes_volbrain_version_1_returns_lateral_structures(tmp_path):
    nodes = ["Cerebelum L GM", "Cerebelum R GM", "Hippocampus Left", "Hippocampus Right"]
    totals = ["Tissue GM", "Tissue IC", "Cerebrum L GM", "Cerebelum T GM", "Cerebelum Left", "Hippocampus Total"]
    table = simulate_series([*(f"{name} cm3" for name in (*nodes, *totals)), "Cerebelum Assymetry"])
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    assert list(get_values(scan_index)) == nodes
    assert scan_index.headers["head_size"] == "Tissue IC cm3"


def test_read_volumes_muse_codes_with_r_prefix_drops_non_gray_codes(tmp_path):
    codes = [47, 48, *range(132, 158)]
    table = simulate_series([f"R{code}" for code in (4, 51, 81, *codes, 701)])
    assert list(get_values(read_index(save_table(tmp_path / "t.csv", table)))) == [f"MUSE_Volume_{n}" for n in codes]


def test_read_volumes_uk_biobank_overlapping_freesurfer_atlases_selects_desikan(tmp_path):
    titles = [f"Volume of {name} (left hemisphere)" for name in (*CORTEX, "Thalamus-Proper", "G-cuneus", "CA1-body")]
    table = simulate_series([f"{title} | Instance {instance}" for title in titles for instance in (2, 3)], 40, 1)
    path = save_table(tmp_path / "t.csv", table.drop(columns="visit"))
    assert list(get_values(read_index(path))) == titles[:-2]


def test_read_volumes_ukbtools_headers_returns_titled_fields(tmp_path):
    table = simulate_series([f"volume_of_x_f{field}_{index}_0" for field in (25019, 25020) for index in (2, 3)], 40, 1)
    values = get_values(read_index(save_table(tmp_path / "t.csv", table.drop(columns="visit"))))
    assert list(values) == ["Volume of hippocampus (left)", "Volume of hippocampus (right)"]
