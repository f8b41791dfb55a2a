import pandas as pd
import pytest
from synthetic_scans import (
    AdniScan,
    build_adni_scans,
    format_date,
    get_error_message,
    get_exclusion_titles,
    index_input,
    list_pair_values,
    plan_scans,
    write_collection,
    write_files,
)

SCANS = build_adni_scans()
EXPECTED_PAIRS = [("1002", "1001"), ("1012", "1011"), ("1022", "1021")]
LAYOUTS = {
    "image folders": lambda scan: scan.path(),
    "series folders": lambda scan: f"{scan.get_directory('S7')}/mwc1{scan.name}.nii.gz",
    "CAT12": lambda scan: f"{scan.get_directory()}/mri/mwp1{scan.name}.nii",
    "longitudinal": lambda scan: f"{scan.get_directory()}/mri/mwmwp1r{scan.name}.nii",
    "raw": lambda scan: scan.path(""),
    "DICOM": lambda scan: f"{scan.get_directory('S7')}/{scan.name}.dcm",
    "flat": lambda scan: f"mwp1{scan.name}.nii",
    "image IDs alone": lambda scan: f"mwc1I{scan.image}.nii",
    "in the first visit's directory": lambda scan: (
        f"{scan._replace(day=0, image=1).get_directory()}/mri/mwp1r{scan.name}.nii"
    ),
    "flat, short": lambda scan: f"mwc1{scan.subject}_I{scan.image}.nii",
}


def write_download(root, scans=SCANS, layout="image folders"):
    write_collection(write_files(root, map(LAYOUTS[layout], scans)) / "study_2_13_2039.csv", scans)
    return root


def pair_image_ids(root, **pairing):
    return list_pair_values(index_input(root), "image_id", **pairing)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_find_scans_any_layout_gives_the_same_pairs(tmp_path, layout):
    cohort = index_input(write_download(tmp_path / "Zoë's data", layout=layout))
    assert list_pair_values(cohort, "image_id") == EXPECTED_PAIRS
    assert (cohort.kind == "t1") == (layout in ("raw", "DICOM"))
    described = plan_scans(cohort).pairs[["interval_days", "age", "sex", "diagnosis", "site"]].drop_duplicates()
    assert described.to_numpy().tolist() == [[183, 70, "F", "MCI", "999"]]


def test_find_scans_without_collection_dates_only_by_directory(tmp_path):
    assert pair_image_ids(write_files(tmp_path / "tree", [scan.path() for scan in SCANS])) == EXPECTED_PAIRS
    flat = index_input(write_files(tmp_path / "flat", map(LAYOUTS["flat"], SCANS)))
    assert set(flat.scans["date"]) == {""}
    assert "collection CSV" in get_error_message(plan_scans, flat)


@pytest.mark.parametrize(
    "options",
    [
        {"prefix": ""},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"date_format": "{0:%d/%m/%Y}"},
        {"date_format": "{0:%Y-%m-%d}", "sep": ";"},
    ],
)
def test_find_scans_collection_variants_give_the_same_dates(tmp_path, options):
    table = write_collection(tmp_path / "list.csv", SCANS[::-1], **options)
    scans = index_input(write_files(tmp_path / "maps", map(LAYOUTS["flat"], SCANS)), metadata=table).scans
    assert dict(zip(scans["image_id"], scans["date"], strict=True)) == {str(s.image): format_date(s.day) for s in SCANS}


@pytest.mark.parametrize(("wrong", "word"), [({"day": 5}, "date"), ({"subject": "999_S_9077"}, "subject")])
def test_find_scans_conflicting_collection_raises(tmp_path, wrong, word):
    write_collection(write_download(tmp_path) / "study_2_13_2039.csv", [SCANS[0]._replace(**wrong), *SCANS[1:]])
    message = get_error_message(index_input, tmp_path)
    assert "study_2_13_2039.csv" in message and f"1 of the scans, the {word} differs" in message and "I1002" in message


def test_find_scans_incomplete_download_counts_missing_images(tmp_path):
    (write_download(tmp_path) / SCANS[0].path()).unlink()
    cohort = index_input(tmp_path)
    assert "The input lacks 1 of the images that it lists." in cohort.notes
    assert list(get_exclusion_titles(plan_scans(cohort)).values()) == ["Only one visit"]


def test_find_scans_rid_in_metadata_matches_its_ptid(tmp_path):
    subjects = ["999_S_0042", "999_S_9001", "999_S_90012"]
    scans = [scan._replace(subject=subjects[index // 2]) for index, scan in enumerate(SCANS)]
    write_files(tmp_path, "dx.csv", "RID,DX\n90012,AD\n42,CN\n9001,MCI\n")
    pairs = plan_scans(
        index_input(write_files(tmp_path, [scan.path() for scan in scans]), metadata=tmp_path / "dx.csv")
    ).pairs
    assert dict(zip(pairs["subject"], pairs["diagnosis"], strict=True)) == dict(
        zip(subjects, ["CN", "MCI", "AD"], strict=True)
    )


@pytest.mark.parametrize("layout", ["flat", "image folders"])
def test_find_scans_adnimerge_adds_covariates_and_keeps_dates(tmp_path, layout):
    rows = [
        f"{scan.subject},ADNI1,{scan.visit.replace('sc', 'bl')},{format_date(scan.day + 20)},"
        f"{scan.image},1500000,1.5 Tesla"
        for scan in SCANS
    ]
    write_files(tmp_path, "ADNIMERGE.csv", "\n".join(["PTID,COLPROT,VISCODE,EXAMDATE,IMAGEUID,ICV,FLDSTRENG", *rows]))
    scans = index_input(write_download(tmp_path / "maps", layout=layout), metadata=tmp_path / "ADNIMERGE.csv").scans
    assert sorted(scans["date"]) == sorted(format_date(scan.day) for scan in SCANS)
    assert set(scans["head_size"]) == {1_500_000} and set(scans["field_strength"]) == {1.5}


@pytest.mark.parametrize(
    "codes",
    [
        ("scmri", "m03", "m06"),
        ("v02", "v04", "v05"),
        ("4_sc", "nv", "uns1"),
        ("ADNI2 Screening MRI-New Pt", "ADNI2 Month 3 MRI-New Pt", "ADNI2 Month 6-New Pt"),
        ("y2", "f", "4_init"),
        ("m60", "", "init"),
    ],
)
def test_find_scans_any_visit_codes_pairs_by_date(tmp_path, codes):
    scans = [AdniScan("999_S_9001", 3 - index, 90 * index, code) for index, code in enumerate(codes)]
    assert pair_image_ids(write_download(tmp_path, scans), interval_days=183) == [("3", "1")]


@pytest.mark.parametrize(
    ("first", "second", "chosen"),
    [
        (["MPRAGE Repeat", "MPRAGE"], ["MPRAGE", "MPRAGE Repeat"], ("MPRAGE", "MPRAGE")),
        (["MPRAGE GRAPPA2", "MPRAGE"], ["MPRAGE GRAPPA2", "MPRAGE"], ("MPRAGE", "MPRAGE")),
        (["MPRAGE", "MPRAGE GRAPPA2"], ["MPRAGE GRAPPA2"], ("MPRAGE GRAPPA2", "MPRAGE GRAPPA2")),
        (["MPR; GradWarp", "MPR; GradWarp; N3; Scaled"], ["MPR-R; GradWarp"], ("MPR; GradWarp", "MPR-R; GradWarp")),
        (["MPR; N3; Scaled_2", "MPR; N3; Scaled", "MPR; N3"],) * 2 + (("MPR; N3; Scaled",) * 2,),
    ],
)
def test_find_scans_repeat_scans_pair_the_same_sequence(tmp_path, first, second, chosen):
    scans = [AdniScan("999_S_9001", 10 + index, 0, "sc", text) for index, text in enumerate(first)]
    scans += [AdniScan("999_S_9001", 20 + index, 183, "m06", text) for index, text in enumerate(second)]
    cohort = index_input(write_download(tmp_path, scans))
    assert list_pair_values(cohort, "sequence") == [chosen]
    assert set(get_exclusion_titles(plan_scans(cohort)).values()) == {"Repeat scan"}


def test_find_scans_other_series_are_excluded(tmp_path):
    names = ["3 Plane Localizer", "Sagittal 3D FLAIR", "HighResHippocampus", "B1-Calibration Body", "Double_TSE"]
    others = [AdniScan("999_S_9001", index, 0, description=name) for index, name in enumerate(names, 1)]
    cohort = index_input(write_download(tmp_path, [*others, *SCANS], "DICOM"))
    assert list_pair_values(cohort, "image_id") == EXPECTED_PAIRS
    assert plan_scans(cohort).summary["excluded"] == {"Not a T1 series": 4, "Localizer": 1}


TWO_MAGNETS = {
    AdniScan("999_S_9001", 1, 0, "sc"): 1.5,
    AdniScan("999_S_9001", 2, 20, "bl"): 3.0,
    AdniScan("999_S_9001", 3, 183, "m06"): 3.0,
    AdniScan("999_S_9001", 4, 195, "m06"): 1.5,
    AdniScan("999_S_9002", 5, 0, "sc"): 1.5,
    AdniScan("999_S_9002", 6, 183, "m06"): 3.0,
}


def test_find_scans_xml_metadata_separates_field_strengths(tmp_path):
    write_download(tmp_path, TWO_MAGNETS)
    assert any(
        "Field strength is unknown in 2 of 2" in note for note in plan_scans(index_input(tmp_path)).summary["notes"]
    )
    for scan, tesla in TWO_MAGNETS.items():
        text = f'<idaxs><protocolTerm><protocol term="Field Strength">{tesla}</protocol></protocolTerm></idaxs>'
        write_files(tmp_path, f"ADNI/ADNI_{scan.subject}_MPRAGE_S7{scan.image}_I{scan.image}.xml", text)
    assert pair_image_ids(tmp_path) in ([("1", "4")], [("2", "3")])
    assert plan_scans(index_input(tmp_path)).summary["excluded"]["Mixed field strengths"] == 2


def test_find_scans_visit_row_gives_field_strength_only_to_its_date(tmp_path):
    rows = [(s.subject, s.visit, format_date(s.day), tesla) for s, tesla in TWO_MAGNETS.items() if tesla == 1.5]
    pd.DataFrame(rows, columns=["PTID", "VISCODE", "EXAMDATE", "FIELD_STRENGTH"]).to_csv(tmp_path / "1.5T.csv")
    scans = index_input(write_download(tmp_path / "maps", TWO_MAGNETS), metadata=tmp_path / "1.5T.csv").scans
    assert set(scans["image_id"][scans["field_strength"] == 1.5]) == {"1", "4", "5"}


def test_find_scans_reenrolled_subject_gives_one_pair_per_phase_with_preset(tmp_path):
    visits = [(0, "sc"), (183, "m06"), (365, "m12"), (1500, "v02"), (1683, "v05"), (3000, "init"), (3365, "y1")]
    write_download(tmp_path, [AdniScan("999_S_9001", index, *visit) for index, visit in enumerate(visits, 1)])
    assert pair_image_ids(tmp_path) == [("1", "2")]
    assert pair_image_ids(tmp_path, preset="adni-paper") == [("1", "2"), ("4", "5")]


def test_find_scans_duplicates_count_once_unless_contents_differ(tmp_path):
    write_files(write_download(tmp_path), [f"A copies/mwp1{scan.name}.nii" for scan in SCANS])
    (tmp_path / "study_2_13_2039.csv").unlink()
    assert pair_image_ids(tmp_path) == EXPECTED_PAIRS
    assert plan_scans(index_input(tmp_path)).summary["excluded"] == {"Duplicate": 6}
    write_files(tmp_path, f"A copies/mwp1{SCANS[0].name}.nii", "other voxels")
    assert "different files claim to be the same scan" in get_error_message(index_input, tmp_path)


def test_find_scans_unsegmented_scan_is_excluded(tmp_path):
    write_files(
        write_download(tmp_path), [scan.path(prefix) for scan in SCANS for prefix in ("", "mwp2", "y_", "p0", "wm")]
    )
    for prefix in ("mwp1", "mwp2"):
        (tmp_path / SCANS[1].path(prefix)).unlink()
    cohort = index_input(tmp_path)
    assert plan_scans(cohort).summary["excluded"] == {"No mwp1 map": 1, "No usable other visit": 1}
    usable = cohort.scans[cohort.scans["reason"] == ""]
    assert usable["white_matter_path"].tolist() == usable["path"].str.replace("mwp1", "mwp2").tolist()


def test_find_scans_file_in_another_subjects_directory_raises(tmp_path):
    write_files(tmp_path, [f"{SCANS[0].get_directory()}/mwp1{scan.name}.nii" for scan in SCANS])
    assert get_error_message(index_input, tmp_path).count("names two subjects") == 4
