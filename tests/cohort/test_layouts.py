import os
import random

import pandas as pd
import pytest
from synthetic_scans import (
    format_date,
    get_error_message,
    get_exclusion_titles,
    index_input,
    list_pair_values,
    plan_scans,
    write_files,
)

SUBJECTS = ["p01", "p02", "p03"]


def format_names(*patterns, visits=("bl", "m06")):
    return [
        pattern.format(subject=subject, visit=visit) for pattern in patterns for subject in SUBJECTS for visit in visits
    ]


def assert_paired(cohort, visits=("bl", "m06"), subjects=SUBJECTS):
    assert plan_scans(cohort).pairs["subject"].tolist() == subjects
    assert list_pair_values(cohort, "visit") == [visits] * len(subjects)


@pytest.mark.parametrize(
    ("prefixes", "kind"),
    [
        (["", "c1", "c2", "rc1", "wc1", "mwc1", "mwc2", "smwc1", "u_rc1", "y_", "m"], "mwc1"),
        (["c1", "smwc1"], "smwc1"),
        (["", "mri/p0", "mri/p1", "mri/wp1", "mri/mwp1", "mri/mwp2", "mri/wm", "mri/s6mwp1"], "mwp1"),
        (["m0wp1"], "m0wp1"),
        (["", "r", "mri/mwp1r", "mri/mwp2r", "mri/mwp1avg_"], "mwp1r"),
        (["mwmwp1r", "mwmwp2r", "s6mwmwp1r"], "mwmwp1r"),
        (["s6mwmwp1r"], "s6mwmwp1r"),
    ],
)
def test_find_scans_spm_and_cat12_selects_modulated_maps(tmp_path, prefixes, kind):
    names = [f"{prefix}{name}.nii" for prefix in prefixes for name in format_names("{subject}_{visit}")]
    cohort = index_input(write_files(tmp_path, names))
    assert cohort.kind == kind
    assert_paired(cohort)
    assert all(path.rpartition("/")[2].startswith(kind + "p0") for path in cohort.scans["path"])
    assert cohort.head_size_removed == (kind == "m0wp1")
    assert any("smoothed" in note for note in cohort.notes) == kind.startswith("s")
    assert (cohort.scans["white_matter_path"] != "").all() == any(("wc2" in p or "wp2" in p) for p in prefixes)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("c1sub-{subject}_ses-{visit}_T1w.nii", "own space"),
        ("rc1sub-{subject}_ses-{visit}_T1w.nii", "own space"),
        ("p1sub-{subject}_ses-{visit}_T1w.nii", "own space"),
        ("wc1{subject}_{visit}.nii", "unmodulated"),
        ("wp1{subject}_{visit}.nii", "unmodulated"),
        ("mwc2{subject}_{visit}.nii", "white-matter"),
        ("{subject}_{visit}_struc_GM_to_template_GM.nii.gz", "unmodulated"),
        ("stats/GM_mod_merg.nii.gz", "fslsplit"),
        ("sub-{subject}_ses-{visit}_space-MNI152NLin2009cAsym_label-GM_probseg.nii.gz", "unmodulated"),
        ("sub-{subject}_ses-{visit}_label-GM_probseg.nii.gz", "own space"),
        ("download.zip", "Unpack"),
        ("notes.pdf", "holds no"),
    ],
)
def test_find_scans_only_unusable_images_raises(tmp_path, pattern, words):
    message = get_error_message(index_input, write_files(tmp_path, format_names(pattern)))
    assert words in message and str(tmp_path) in message


def test_find_scans_unmodulated_maps_are_only_density(tmp_path):
    cohort = index_input(write_files(tmp_path, format_names("wc1{subject}_{visit}.nii")), kind="density")
    assert_paired(cohort)
    assert cohort.head_size_removed and "density, not volume" in cohort.notes[0]
    assert "by their names the images are: wc1" in get_error_message(index_input, tmp_path, kind="modulated")


@pytest.mark.parametrize("kinds", [("mwc1", "mwp1"), ("mwp1", "m0wp1"), ("mwp1r", "mwmwp1r"), ("mwp1", "mwp1r")])
def test_find_scans_mixed_kinds_require_kind_setting(tmp_path, kinds):
    write_files(tmp_path, [f"{kind}{name}.nii" for kind in kinds for name in format_names("{subject}_{visit}")])
    assert all(f"{kind} (6)" in get_error_message(index_input, tmp_path) for kind in kinds)
    for kind in kinds:
        assert index_input(tmp_path, kind=kind).kind == kind
        assert_paired(index_input(tmp_path, kind=kind))


def test_find_scans_id_starting_with_r_is_not_realigned(tmp_path):
    subjects = ["ann", "joe", "kim", "rob"]
    assert_paired(
        index_input(write_files(tmp_path, [f"mwp1{a}_{b}.nii" for a in subjects for b in ("bl", "m06")])),
        subjects=subjects,
    )


def test_find_scans_fsl_vbm_selects_modulated_maps(tmp_path):
    endings = ["", "_brain", "_GM", "_GM_to_T", "_GM_to_template_GM", "_GM_to_template_GM_mod", "_JAC_nl"]
    names = format_names(
        "{subject}_{visit}.nii.gz", *(f"struc/{{subject}}_{{visit}}_struc{ending}.nii.gz" for ending in endings)
    )
    cohort = index_input(write_files(tmp_path, [*names, "struc/template_GM.nii.gz", "stats/GM_mod_merg_s3.nii.gz"]))
    assert_paired(cohort)
    assert cohort.head_size_removed and cohort.scans["path"].str.endswith("_mod.nii.gz").all()


def format_caps_paths(directory, *endings):
    start = "subjects/sub-ADNI999S{0}/ses-{1}/t1/spm/{2}/sub-ADNI999S{0}_ses-{1}_T1w_segm-{3}_probability.nii.gz"
    visits = [(rid, visit) for rid in (9001, 90012) for visit in ("M000", "M006", "M012")]
    return [start.format(*visit, directory, ending) for visit in visits for ending in endings]


def test_find_scans_clinica_selects_one_group(tmp_path):
    gray, white = (f"{tissue}matter_space-Ixi549Space_modulated-on" for tissue in ("gray", "white"))
    write_files(
        tmp_path, format_caps_paths("dartel/group-A", gray, white, f"{gray}_fwhm-8mm", gray.replace("-on", "-off"))
    )
    write_files(
        tmp_path,
        [*format_caps_paths("segmentation/native_space", "graymatter"), "groups/group-A/t1/group-A_template.nii.gz"],
    )
    cohort = index_input(tmp_path)
    assert_paired(cohort, ("ses-M000", "ses-M006"), ["999_S_9001", "999_S_90012"])
    assert cohort.scans["path"].str.endswith(f"{gray}_probability.nii.gz").all()
    assert cohort.scans["white_matter_path"].str.contains(white).all()
    assert plan_scans(cohort).summary["time_from"] == "visit labels"

    write_files(
        tmp_path,
        [*format_caps_paths("dartel/group-B", gray), *format_caps_paths("segmentation/normalized_space", gray)],
    )
    assert "clinica_group-B (6)" in get_error_message(index_input, tmp_path)
    assert index_input(tmp_path, kind="group-B").scans["path"].str.contains("group-B").all()
    assert index_input(tmp_path, kind="clinica").scans["path"].str.contains("normalized_space").all()


def test_find_scans_oasis2_pairs_by_delay_column(tmp_path):
    days = {"OAS2_9001": [0, 400, 900], "OAS2_9002": [0, 1500, 1910], "OAS2_9003": [0, 420]}
    rows = [
        (subject, f"{subject}_MR{index}", index, day) for subject in days for index, day in enumerate(days[subject], 1)
    ]
    table = pd.DataFrame(rows, columns=["Subject ID", "MRI ID", "Visit", "MR Delay"]).assign(**{"M/F": "M"})
    table.to_excel(tmp_path / "demographics.xlsx", index=False)
    names = [f"{scan}/RAW/mpr-{n}.nifti.{half}" for scan in table["MRI ID"] for n in "123" for half in ("img", "hdr")]
    cohort = index_input(write_files(tmp_path / "OAS2_RAW_PART1", names), metadata=tmp_path / "demographics.xlsx")
    assert (cohort.kind, len(cohort.scans)) == ("t1", 24)
    assert list_pair_values(cohort, "days") == [(0, 400), (1500, 1910), (0, 420)]
    assert "do not say which two to pair" in get_error_message(
        plan_scans, index_input(tmp_path / "OAS2_RAW_PART1"), pairs="first"
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "{subject}_MR_{visit}/anat2/NIFTI/sub-{subject}_ses-{visit}_run-01_T1w.nii.gz",
        "{subject}_MR_{visit}/anat2/sub-{subject}_sess-{visit}_T1w.nii.gz",
        "sub-{subject}/ses-{visit}/anat/mri/mwp1sub-{subject}_ses-{visit}_T1w.nii",
        "mwc1{subject}_MR_{visit}.nii",
    ],
)
def test_find_scans_oasis3_pairs_by_day_count(tmp_path, pattern):
    names = [
        pattern.format(subject=subject, visit=visit)
        for subject in ("OAS39001", "OAS39002")
        for visit in ("d0900", "d1300")
    ]
    pairs = plan_scans(
        index_input(write_files(tmp_path, [*names, pattern.format(subject="OAS39001", visit="d3000")]))
    ).pairs
    assert pairs[["subject", "interval_days"]].to_numpy().tolist() == [["OAS39001", 400], ["OAS39002", 400]]


@pytest.mark.parametrize("visits", [("bl", "m06"), ("pre", "post"), ("t1", "t2"), ("T1", "T2"), ("V2", "V10")])
@pytest.mark.parametrize(
    "pattern",
    [
        "mwp1{subject}_{visit}",
        "mwp1{subject}-{visit}_T1w",
        "mwp1{subject}_{visit}_T1",
        "{subject}/{visit}/mri/mwp1T1",
        "{visit}/mwp1{subject}",
        "{subject}_{visit}/mwc1anat",
    ],
)
def test_find_scans_generic_names_give_subject_and_visit(tmp_path, pattern, visits):
    assert_paired(index_input(write_files(tmp_path, format_names(pattern + ".nii", visits=visits))), visits)


@pytest.mark.parametrize(
    "pattern", ["all/{subject}/mwp1{subject}_{visit}", "all/{subject}/mwp1{visit}", "{subject}/{visit}/3/mwp1T1"]
)
def test_find_scans_numeric_id_is_not_a_visit(tmp_path, pattern):
    names = [pattern.format(subject=subject, visit=visit) + ".nii" for subject in "12" for visit in ("bl", "m06")]
    assert_paired(index_input(write_files(tmp_path, names)), subjects=["1", "2"])


def test_find_scans_uninformative_names_use_metadata(tmp_path):
    write_files(tmp_path / "maps", [f"mwp1x{number}.nii" for number in range(4)])
    assert "do not say whose scans" in get_error_message(index_input, tmp_path / "maps")
    rows = [f"x{number},{'AB'[number % 2]},{format_date(183 * (number < 2))}" for number in range(4)]
    write_files(tmp_path, "key.csv", "\n".join(["scan,subject,date", *rows]))
    cohort = index_input(tmp_path / "maps", metadata=tmp_path / "key.csv")
    assert list_pair_values(cohort, "scan") == [("mwp1x2", "mwp1x0"), ("mwp1x3", "mwp1x1")]
    assert "no row matches" in get_error_message(
        index_input, write_files(tmp_path / "b", "mwp1y.nii"), metadata=tmp_path / "key.csv"
    )


def test_find_scans_identical_file_names_match_metadata_by_path(tmp_path):
    names = format_names("maps/{subject}/{visit}/mwp1T1.nii", visits=("spring", "autumn"))
    rows = [f"{name},{SUBJECTS[index // 2]},{format_date(index % 2 * 183)}" for index, name in enumerate(names)]
    write_files(write_files(tmp_path, names), "key.csv", "\n".join(["path,subject,date", *rows]))
    assert_paired(index_input(tmp_path / "maps", metadata=tmp_path / "key.csv"), ("", ""))


def test_find_scans_incomplete_analyze_pair_is_excluded(tmp_path):
    write_files(tmp_path, format_names("mwc1{subject}_{visit}.img", "mwc1{subject}_{visit}.hdr"))
    assert len(index_input(tmp_path).scans) == 6
    (tmp_path / "mwc1p01_bl.hdr").unlink()
    (tmp_path / "mwc1p04_bl.nii").symlink_to("nowhere")
    result = get_exclusion_titles(plan_scans(index_input(tmp_path)))
    assert result["mwc1p01_bl"] == result["mwc1p04_bl"] == "Unreadable image"


def test_find_scans_links_and_earlier_results_add_no_scan(tmp_path):
    root = write_files(tmp_path / "data", format_names("{subject}/mwp1{subject}_{visit}.nii")[:4])
    write_files(tmp_path / "elsewhere", format_names("mwp1{subject}_{visit}.nii")[4:])
    write_files(
        root, ["._mwp1p09_bl.nii", "__MACOSX/mwp1p09_bl.nii", "out/private/mwp1p09_bl.nii", "out/results/a.tsv"]
    )
    for name, target in {"up": "..", "again": "p01", "far": "../elsewhere", "loop": "loop", "self": "."}.items():
        (root / name).symlink_to(target)
    cohort = index_input(root)
    assert len(cohort.scans) == 6 and "again" not in "".join(cohort.scans["path"])
    assert_paired(cohort)


def test_find_scans_shuffled_files_give_the_same_scans(tmp_path, monkeypatch):
    write_files(
        tmp_path,
        format_names("{subject}/{visit}/mwp1T1.nii", "{subject}/{visit}/mwp1T1.nii.gz", "{subject}/{visit}/mwp2T1.nii"),
    )
    expected, scandir = index_input(tmp_path).scans, os.scandir

    class Shuffled(list):
        def __enter__(self):
            return random.Random(0).sample(self, len(self))

        def __exit__(self, *error):
            pass

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: Shuffled(scandir(path)))
        pd.testing.assert_frame_equal(index_input(tmp_path).scans, expected)


def write_sheet(root, rows, header="subject,date,path"):
    return write_files(root, "sheet.csv", "\n".join([header, *rows])) / "sheet.csv"


def test_find_scans_sheet_lists_every_row(tmp_path):
    write_files(tmp_path, [f"é a/{number}.nii" for number in range(5)])
    rows = [f"00{number // 2},{format_date(183 * (1 - number % 2))},é a/{number}.nii" for number in range(6)]
    cohort = index_input(write_sheet(tmp_path, [*rows, rows[0], f"009,{format_date(0)},"]))
    assert plan_scans(cohort).pairs["subject"].tolist() == ["000", "001"]
    assert list_pair_values(cohort, "date") == [(format_date(0), format_date(183))] * 2
    assert set(get_exclusion_titles(plan_scans(cohort)).values()) == {
        "Duplicate",
        "Unreadable image",
        "No file",
        "No usable other visit",
    }
    pd.testing.assert_frame_equal(
        index_input(write_sheet(tmp_path, [f"009,{format_date(0)},", *rows[::-1], rows[0]])).scans, cohort.scans
    )
    assert index_input(tmp_path / "sheet.csv", kind="t1").kind == "t1"


def test_find_scans_sheet_without_ids_parses_names(tmp_path):
    names = format_names("mwc1{subject}_{visit}.nii")
    cohort = index_input(
        write_sheet(
            write_files(tmp_path, [*names, *format_names("mwc2{subject}_{visit}.nii")]),
            [f"{n},AD" for n in names],
            "path,dx",
        )
    )
    assert_paired(cohort)
    assert cohort.scans["white_matter_path"].str.contains("mwc2").all()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ("mwp1a.nii mwp1a.nii", "lines 2, 3 give one file"),
        ("mwp1a.nii wp1b.nii", "unmodulated"),
        ("c.nii d.nii", "none"),
    ],
)
def test_find_scans_invalid_sheet_raises(tmp_path, files, words):
    rows = [f"A,{format_date(183 * index)},{name}" for index, name in enumerate(files.split())]
    assert words in get_error_message(index_input, write_sheet(write_files(tmp_path, ["mwp1a.nii", "wp1b.nii"]), rows))
