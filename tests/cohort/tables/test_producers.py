"""Tables as FreeSurfer, ADNI, CAT12 and Clinica write them."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import CORTEX, get_error, get_notes, get_values, read_index, save_table, simulate_volumes

from atrophygraph.atlas.loader import load_atlas

IDS = [f"s{subject}_{visit}" for subject in range(1, 4) for visit in ("bl", "m06")]
SUBCORTICAL_NAMES = ["Thalamus-Proper", "Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area"]
SUBCORTEX = [f"{side}-{name}" for side in ("Left", "Right") for name in SUBCORTICAL_NAMES]
OTHER_STRUCTURES = [
    "Left-Lateral-Ventricle",
    "Left-Cerebellum-Cortex",
    "Brain-Stem",
    "Left-VentralDC",
    "CSF",
    "CC_Central",
]


def build_aparc(side, measure="volume", ids=IDS):
    table = simulate_volumes(
        len(ids), [f"{side}_{name}_{measure}" for name in CORTEX], seed=len(side + measure) + ord(side[0])
    )
    table.insert(0, f"{side}.aparc.{measure}", ids)
    return table.assign(BrainSegVolNotVent=1.1e6, eTIV=1.5e6)


def build_aseg(ids=IDS):
    table = simulate_volumes(len(ids), [*OTHER_STRUCTURES, *SUBCORTEX])
    table.insert(0, "Measure:volume", ids)
    return table.assign(TotalGrayVol=6e5, CerebralWhiteMatterVol=4.5e5, EstimatedTotalIntraCranialVol=1.5e6)


@pytest.mark.parametrize("transposed", [False, True])
def test_read_volumes_freesurfer_tables_join_by_id(tmp_path, transposed):
    tables = {
        "lh": build_aparc("lh"),
        "rh": build_aparc("rh")[::-1],
        "aseg": build_aseg(),
        "thick": build_aparc("lh", "thickness"),
    }
    tables["lh"].loc[0, "lh_insula_volume"] = 0.0
    for name, table in tables.items():
        save_table(tmp_path / f"{name}.txt", table.T if transposed else table, index=transposed, header=not transposed)
    scan_index = read_index(tmp_path)
    values = scan_index.volumes["desikan"].values
    expected = pd.concat([tables[name].set_index(tables[name].columns[0]) for name in ("lh", "rh", "aseg")], axis=1)
    assert values.shape == (6, 82)
    np.testing.assert_array_equal(values, expected[values.columns].replace(0, np.nan))
    assert scan_index.scans["scan"].tolist() == scan_index.scans["subject"].tolist() == IDS
    assert scan_index.scans.loc[0, ["head_size", "white_matter", "gray_matter"]].tolist() == [1.5e6, 4.5e5, "600000"]


@pytest.mark.parametrize("measure", ["area", "thicknessstd", "meancurv"])
def test_read_volumes_freesurfer_area_or_curvature_raises(tmp_path, measure):
    table = build_aparc("lh", measure)
    assert "--meas volume" in get_error(save_table(tmp_path / "t.tsv", table))
    assert "--meas volume" in get_error(
        save_table(tmp_path / "t.tsv", table.rename(columns={table.columns[0]: "subject"}))
    )


def test_read_volumes_several_measures_selects_volume(tmp_path):
    table = pd.concat([build_aparc("lh", measure).iloc[:, 1:-2] for measure in ("area", "volume", "thickness")], axis=1)
    values = get_values(read_index(save_table(tmp_path / "t.csv", table.assign(subject=IDS))))
    assert list(values) == [f"lh_{name}_volume" for name in CORTEX]


def test_read_volumes_thalamus_aliases_give_one_node(tmp_path):
    table = build_aseg()
    save_table(tmp_path / "old.tsv", table[:4])
    save_table(tmp_path / "recent.tsv", table[4:].rename(columns=lambda name: name.removesuffix("-Proper")))
    np.testing.assert_array_equal(get_values(read_index(tmp_path))[SUBCORTEX], table[SUBCORTEX])


@pytest.mark.parametrize("base", ["{}", "{}_base", "base_{}"])
def test_read_volumes_longitudinal_base_is_subject(tmp_path, base):
    ids = [f"{name}.long.{base.format(name[:2])}" for name in IDS]
    scans = read_index(save_table(tmp_path / "a.tsv", build_aseg(ids))).scans
    assert scans.loc[1, ["scan", "subject", "visit"]].tolist() == ["s1_m06", base.format("s1"), "m06"]
    assert "longitudinal stream" in get_error(tmp_path / "a.tsv", save_table(tmp_path / "b.tsv", build_aparc("lh")))
    assert "line 7 ('s3_m06'): a cross-sectional row" in get_error(
        save_table(tmp_path / "a.tsv", build_aseg([*ids[:5], IDS[5]]))
    )


CODES = {
    "ST29SV": "Subcortical Volume (aseg.stats) of LeftHippocampus",
    "ST88SV": "Volume (WM Parcellation) of RightHippocampus",
    "ST24CV": "Cortical Volume (aparc.stats) of LeftEntorhinal",
    "ST129CV": "Volume (Cortical Parcellation) of LeftInsula",
    "ST11SV": "Subcortical Volume (aseg.stats) of LeftAccumbensArea",
    "ST37SV": "Subcortical Volume (aseg.stats) of LeftLateralVentricle",
    "ST10CV": "Cortical Volume (aparc.stats) of Icv",
    "ST24TA": "Thickness Average (aparc.stats) of LeftEntorhinal",
    "ST24SA": "Surface Area (aparc.stats) of LeftEntorhinal",
}


@pytest.fixture
def dictionary(tmp_path):
    entries = pd.DataFrame({"PHASE": "ADNI1", "FLDNAME": list(CODES), "TBLNAME": "UCSFFSX7", "TEXT": CODES.values()})
    return save_table(tmp_path / "DATADIC.csv", entries)


def build_ucsf(**columns):
    scan_fields = {
        "PHASE": "ADNI2",
        "RID": np.repeat([9001, 9002, 90012], 2),
        "VISCODE": ["v02", "v05"] * 3,
        "VISCODE2": ["scmri", "m06"] * 3,
        "IMAGEUID": range(9000011, 9000017),
        "FIELD_STRENGTH": "1.5T",
        "EXAMDATE": ["2031-02-03", "2031-08-05"] * 3,
        "RUNDATE": "2035-01-01",
        "STATUS": "complete",
        "FSVER": "7.4.1",
        "OVERALLQC": "",
    }
    return pd.concat([pd.DataFrame(scan_fields | columns), simulate_volumes(6, CODES)], axis=1)


def test_read_volumes_ucsf_codes_take_dictionary_names(tmp_path, dictionary):
    table = build_ucsf()
    table.loc[:1, "ST29SV"] = [-1, -4]
    scan_index = read_index(save_table(tmp_path / "UCSFFSX7_01Jan2035.csv", table), dictionary=dictionary)
    values = scan_index.volumes["desikan"].values
    assert set(values) == {"LeftHippocampus", "RightHippocampus", "LeftEntorhinal", "LeftInsula", "LeftAccumbensarea"}
    np.testing.assert_array_equal(values["LeftHippocampus"], table["ST29SV"].where(table["ST29SV"] > 0))
    np.testing.assert_array_equal(scan_index.scans["head_size"], table["ST10CV"])
    roles = ["scan", "subject", "visit", "date", "field_strength", "version", "phase", "reason"]
    assert scan_index.scans.loc[0, roles].tolist() == [
        "I9000011",
        "9001",
        "scmri",
        "2031-02-03",
        1.5,
        "7.4.1",
        "ADNI2",
        "",
    ]


def test_read_volumes_ucsf_unnamed_code_raises(tmp_path, dictionary):
    assert "set input.dictionary" in get_error(save_table(tmp_path / "t.csv", build_ucsf()))
    path = save_table(tmp_path / "t.csv", build_ucsf().assign(ST999SV=1.5))
    assert "no single name for ST999SV" in get_error(path, dictionary=dictionary)
    assert "FLDNAME" in get_error(path, dictionary=path)


def test_read_volumes_ucsf_ratings_exclude_scans_and_regions(tmp_path, dictionary):
    overall = ["Pass", "Fail", "", "Partial", "Hippocampus Only", "Partial"]
    table = build_ucsf(OVERALLQC=overall, TEMPQC=["Pass", "", "", "Fail", "", ""], LHIPQC=[""] * 5 + ["Fail"])
    scan_index = read_index(save_table(tmp_path / "t.csv", table), dictionary=dictionary)
    assert [bool(reason) for reason in scan_index.scans["reason"]] == [False, True, False, False, False, False]
    blanked = [set(row.index[row.isna()]) for _, row in get_values(scan_index).iterrows()]
    beyond_hippocampus = {"LeftEntorhinal", "LeftInsula", "LeftAccumbensarea"}
    assert blanked[2:] == [set(), {"LeftEntorhinal"}, beyond_hippocampus, {"LeftHippocampus"}]
    assert "1 passed, 3 passed in part, 1 failed, 1 not rated" in get_notes(scan_index)
    assert "not a quality rating" in get_error(
        save_table(tmp_path / "t.csv", build_ucsf(OVERALLQC="2")), dictionary=dictionary
    )


def test_read_volumes_ucsf_reruns_keep_latest(tmp_path, dictionary):
    table = pd.concat([build_ucsf(), build_ucsf(RUNDATE="2036-01-01")[:1].assign(ST29SV=4321.5)])
    scan_index = read_index(save_table(tmp_path / "t.csv", table), dictionary=dictionary)
    usable = get_values(scan_index)[(scan_index.scans["reason"] == "").to_numpy()]
    assert len(usable) == 6 and usable.loc["I9000011", "LeftHippocampus"] == 4321.5


CAT_NAMES = ["Left Hippocampus", "Left Basal Forebrain", "Left Entorhinal Area", "Left Inf Lat Vent"]
CAT_VALUES = simulate_volumes(6, CAT_NAMES) / 1000


def write_cat12(directory):
    for name, (_, row) in zip(IDS, CAT_VALUES.iterrows(), strict=True):
        names = "".join(f"<item>{region}</item>" for region in CAT_NAMES)
        body = f"<names>{names}</names><data><Vgm>[{';'.join(map(str, row))}]</Vgm><Vwm>[1;1;1;1]</Vwm></data>"
        atlases = f"<cobra>{body.replace('Left', 'Other')}</cobra><neuromorphometrics>{body}</neuromorphometrics>"
        save_table(directory / "label" / f"catROI_{name}.xml", f"<S>{atlases}</S>")
        measures = "<vol_abs_CGW>[300 650 450 0 0]</vol_abs_CGW><vol_TIV>1400</vol_TIV>"
        save_table(directory / "report" / f"cat_{name}.xml", f"<S><subjectmeasures>{measures}</subjectmeasures></S>")


def test_read_volumes_cat12_xml_returns_volumes_and_totals(tmp_path):
    write_cat12(tmp_path)
    save_table(tmp_path / "label" / "catROI_avg_s1_bl.xml", (tmp_path / "label" / "catROI_s1_bl.xml").read_text())
    assert "cobra, neuromorphometrics. Set input.sheet" in get_error(tmp_path, sheet="hammers")
    scan_index = read_index(tmp_path)
    np.testing.assert_allclose(get_values(scan_index), CAT_VALUES[CAT_NAMES[:3]])
    scan_fields = scan_index.scans.loc[0, ["scan", "head_size", "white_matter", "gray_matter"]]
    assert scan_fields.tolist() == ["s1_bl", 1400, 450, "650"]
    assert "in mL" in get_notes(scan_index)


def test_read_volumes_cat12_damaged_files_names_all(tmp_path):
    write_cat12(tmp_path)
    first, second = (tmp_path / "label" / f"catROI_{name}.xml" for name in IDS[:2])
    save_table(first, first.read_text()[:-9])
    save_table(second, second.read_text().replace("<Vgm>[", "<Vgm>[1;"))
    message = get_error(tmp_path, sheet="cobra")
    assert f"{first}: is not valid XML" in message and f"{second}: cobra has 4 distinct names for 5" in message


def test_read_volumes_cat12_csv_selects_gray_matter(tmp_path):
    table = CAT_VALUES.assign(names=[f"C:\\study\\label\\catROI_{name}" for name in IDS])
    save_table(tmp_path / "ROI_neuromorphometrics_Vgm.csv", table)
    white = save_table(tmp_path / "ROI_neuromorphometrics_Vwm.csv", table.assign(**dict.fromkeys(CAT_NAMES, 1.5)))
    scan_index = read_index(tmp_path)
    assert scan_index.scans["scan"].tolist() == IDS
    np.testing.assert_allclose(get_values(scan_index), CAT_VALUES[CAT_NAMES[:3]])
    assert "_Vgm.csv" in get_error(white)


def test_read_volumes_clinica_statistics_returns_means(tmp_path):
    names = load_atlas("aal2").regions["name"].tolist()
    means = simulate_volumes(2, names) / 10_000
    for session, (_, row) in zip(("M000", "M006"), means.iterrows(), strict=True):
        directory = tmp_path / f"subjects/sub-ADNI999S9001/ses-{session}/t1/spm/dartel/group-all/atlas_statistics"
        for atlas in ("AAL2", "Hammers"):
            name = f"sub-ADNI999S9001_ses-{session}_T1w_space-{atlas}_map-graymatter_statistics.tsv"
            table = pd.DataFrame({"label_name": ["Background", *names], "mean_scalar": [0.01, *row]})
            save_table(directory / name, table, index=True)
    scan_index = read_index(tmp_path, atlases=["aal2"])
    np.testing.assert_allclose(scan_index.volumes["aal2"].values, means)
    assert scan_index.scans["scan"][1] == "sub-ADNI999S9001_ses-M006_T1w"
    assert "not volumes" in get_notes(scan_index)
    assert "AAL2, Hammers. Set input.sheet" in get_error(tmp_path)
    assert "Set `atlases: [aal2]`" in get_error(tmp_path, atlases=["aal90"], sheet="AAL2")


def test_read_volumes_oasis3_table_applies_ratings(tmp_path):
    sessions = [f"OAS3900{subject}_MR_d{day:04d}" for subject in (1, 2, 3) for day in (0, 400)]
    scan_fields = {"FS_FSDATA ID": [name.replace("MR", "Freesurfer53") for name in sessions], "Session": sessions}
    scan_fields |= {"Subject": [name[:8] for name in sessions], "IntraCranialVol": 1.5e6}
    scan_fields |= {"FS QC Status": ["Passed", "Passed with edits", "Quarantined"] * 2}
    table = simulate_volumes(6, [f"{name}_volume" for name in SUBCORTEX]).assign(**scan_fields)
    scan_index = read_index(save_table(tmp_path / "t.csv", table))
    assert scan_index.volumes["desikan"].values.shape == (6, 14)
    assert scan_index.scans.loc[1, ["scan", "subject"]].tolist() == ["OAS39001_Freesurfer53_d0400", "OAS39001"]
    assert [bool(reason) for reason in scan_index.scans["reason"]] == [False, False, True] * 2


def test_read_volumes_ucsf_thickness_takes_dictionary_names(tmp_path):
    entries = {"ST24TA": "LeftEntorhinal", "ST83TA": "RightEntorhinal"}
    texts = [f"Thickness Average (aparc.stats) of {name}" for name in entries.values()]
    dictionary = save_table(tmp_path / "DATADIC.csv", pd.DataFrame({"FLDNAME": list(entries), "TEXT": texts}))
    path = save_table(tmp_path / "t.csv", build_ucsf().assign(ST24TA=3.25, ST83TA=3.5))
    volumes = read_index(path, dictionary=dictionary, measure="thickness").volumes["desikan"]
    assert volumes.values.iloc[0].to_dict() == {"LeftEntorhinal_thickness": 3.25, "RightEntorhinal_thickness": 3.5}
