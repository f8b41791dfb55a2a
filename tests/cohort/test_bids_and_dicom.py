import json

import pydicom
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

SESSIONS = [(f"sub-0{subject_id}", visit) for subject_id in (1, 2) for visit in ("ses-b", "ses-a")]  # b is the earlier
EXPECTED_PAIRS = [("ses-b", "ses-a")] * 2


def write_bids(root, *endings, directory=""):
    write_files(root, "dataset_description.json", "{}")
    return write_files(root, [f"{directory}{a}/{b}/anat/{a}_{b}_{ending}" for a, b in SESSIONS for ending in endings])


def write_sessions(root, text="session_id\tacq_time\nses-a\t2031-08-15\nses-b\t2031-02-13\n"):
    return write_files(root, [f"{subject}/{subject}_sessions.tsv" for subject, _ in SESSIONS], text)


@pytest.mark.parametrize(
    "text",
    [
        "session_id\tacq_time\nses-a\t2031-08-15T23:15:00\nses-b\t2031-02-13T10:15:00.25+02:00\n",
        "session_id\tacq_time\nses-a\t1905-08-15T10:15:00Z\nses-b\t1905-02-13T10:15:00Z",
        "\ufeffSession_ID\tAcq_Time\r\n\r\nses-a \t2031-08-15\r\nses-b\t2031-02-13\r\n",
        'session_id;acq_time\n"ses-a";15.08.2031\n"ses-b";13.02.2031\n',
        "session_id\tdays\na\t183\nb\t0\n",
    ],
)
def test_find_scans_sessions_table_variants_date_the_scans(tmp_path, text):
    cohort = index_input(write_sessions(write_bids(tmp_path, "T1w.nii.gz"), text))
    assert cohort.kind == "t1" and list_pair_values(cohort, "visit") == EXPECTED_PAIRS
    assert set(plan_scans(cohort).pairs["interval_days"]) == {183}


def test_find_scans_scans_table_gives_the_t1_date(tmp_path):
    write_sessions(write_bids(tmp_path, "T1w.nii.gz"), "session_id\tacq_time\tage\nses-a\tn/a\t70.5\nses-b\tn/a\t70\n")
    for subject, visit in SESSIONS:
        day = 183 * (visit == "ses-a")
        rows = f"filename\tacq_time\npet/x_pet.nii\t{format_date(day - 9)}\n"
        rows += f"anat/{subject}_{visit}_T1w.nii.gz\t{format_date(day)}T10:00:00\n"
        write_files(tmp_path, f"{subject}/{visit}/{subject}_{visit}_scans.tsv", rows)
    assert list_pair_values(index_input(tmp_path), "date") == [(format_date(0), format_date(183))] * 2
    assert list_pair_values(index_input(tmp_path), "age") == [(70, 70.5)] * 2


def test_find_scans_invalid_time_names_its_file(tmp_path):
    write_files(
        write_sessions(write_bids(tmp_path, "T1w.nii.gz")),
        "sub-02/sub-02_sessions.tsv",
        "session_id\tacq_time\nses-a\tsoon\n",
    )
    assert "sub-02_sessions.tsv" in get_error_message(index_input, tmp_path)


def test_find_scans_without_dates_requires_visits_setting(tmp_path):
    cohort = index_input(write_bids(tmp_path, "T1w.nii.gz"))
    assert "Set pairing.visits" in get_error_message(plan_scans, cohort)
    assert list_pair_values(cohort, "visit", visits=["b", "ses-a"]) == EXPECTED_PAIRS


def test_find_scans_derivative_uses_raw_dataset_metadata(tmp_path):
    write_sessions(write_bids(tmp_path, "space-MNI152NLin6Asym_label-GM_probseg.nii.gz", directory="derivatives/vbm/"))
    write_files(tmp_path, "participants.tsv", "participant_id\tsex\tgroup\tarm\nsub-02\tM\tCN\tx\nsub-01\tF\tAD\ty\n")
    for subject, visit in SESSIONS:
        write_files(
            tmp_path, f"{subject}/{visit}/anat/{subject}_{visit}_T1w.json", json.dumps({"MagneticFieldStrength": 3})
        )
    cohort = index_input(tmp_path / "derivatives" / "vbm", kind="modulated")
    assert list_pair_values(cohort, "visit") == EXPECTED_PAIRS and not cohort.head_size_removed
    kept = plan_scans(cohort, keep={"arm": "y"}).pairs[["subject", "sex", "diagnosis", "field_strength"]]
    assert kept.to_numpy().tolist() == [["sub-01", "F", "AD", 3]]


def test_find_scans_with_derivatives_uses_only_raw_t1_scans(tmp_path):
    write_sessions(write_bids(tmp_path, "T1w.nii.gz", "FLAIR.nii.gz", "ce-gad_T1w.nii.gz"))
    write_bids(
        tmp_path, "desc-preproc_T1w.nii.gz", "space-MNI_label-GM_probseg.nii.gz", directory="derivatives/fmriprep/"
    )
    write_files(tmp_path, [f"derivatives/freesurfer/{subject}_{visit}/mri/orig.mgz" for subject, visit in SESSIONS])
    write_files(tmp_path, [f"sourcedata/{subject}/{visit}/t1/1.dcm" for subject, visit in SESSIONS])
    result = plan_scans(index_input(tmp_path))
    assert result.pairs["baseline"].tolist() == ["sub-01_ses-b_T1w", "sub-02_ses-b_T1w"]
    assert result.summary["excluded"] == {"Not a T1 series": 8}


def test_find_scans_two_acquisitions_pair_the_same_one(tmp_path):
    write_files(
        write_sessions(write_bids(tmp_path, "acq-slow_T1w.nii.gz")),
        "sub-01/ses-b/anat/sub-01_ses-b_acq-fast_T1w.nii.gz",
    )
    assert get_exclusion_titles(plan_scans(index_input(tmp_path))) == {"sub-01_ses-b_acq-fast_T1w": "Repeat scan"}


def test_find_scans_sidecars_give_field_strength_and_scanner(tmp_path):
    write_sessions(write_bids(tmp_path, "T1w.nii.gz"))
    made = [(3, "Trio"), (2.89, "Prisma"), (1.5, "Avanto"), (3, "Prisma")]
    for (subject, visit), (tesla, model) in zip(SESSIONS, made, strict=True):
        content = {"MagneticFieldStrength": tesla, "ManufacturersModelName": model}
        write_files(tmp_path, f"{subject}/{visit}/anat/{subject}_{visit}_T1w.json", json.dumps(content))
    result = plan_scans(index_input(tmp_path))
    assert result.pairs["scanner_change"].tolist() == ["trio to prisma"]
    assert result.summary["excluded"] == {"Mixed field strengths": 2}


def write_dicom_series(directory, description, day, subject_id="anon", suffix=".dcm"):
    directory.mkdir(parents=True)
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.MRImageStorage, "1.2.3"
    header.Modality, header.SeriesDescription, header.PatientID = "MR", description, subject_id
    header.StudyDate, header.MagneticFieldStrength = format_date(day).replace("-", ""), 15000
    for number in range(3):
        header.save_as(directory / f"IM{number}{suffix}", implicit_vr=True, enforce_file_format=True)


@pytest.mark.parametrize("suffix", [".dcm", ""])
def test_find_scans_uninformative_dicom_directories_use_headers(tmp_path, suffix):
    for directory, subject_id, day in [("x", "A", 183), ("y", "A", 0), ("z", "B", 0), ("w", "B", 190)]:
        for name, description in [("SEa", "localizer"), ("SEb", "t2_tse_tra"), ("SEc", "t1_mpr_sag")]:
            write_dicom_series(tmp_path / directory / name, description, day, subject_id, suffix)
    cohort = index_input(tmp_path)
    assert list_pair_values(cohort, "scan") == [("y_SEc", "x_SEc"), ("z_SEc", "w_SEc")]
    assert set(cohort.scans["field_strength"]) == {1.5}


@pytest.mark.parametrize("name", ["MPRAGE", "3", "0005_t1_mprage_sag", "DICOM"])
def test_find_scans_anonymised_dicom_pairs_by_directory(tmp_path, name):
    for subject in ("p01", "p02"):
        for visit in ("pre", "post"):
            write_dicom_series(tmp_path / subject / visit / name, "MPRAGE", 0)
    assert list_pair_values(index_input(tmp_path), "visit") == [("pre", "post")] * 2


def test_find_scans_sessions_table_under_a_title_gives_dates(tmp_path):
    write_bids(tmp_path, "T1w.nii.gz")
    write_sessions(tmp_path, "Sessions\n\nsession_id\tacq_time\nses-a\t2031-08-15\nses-b\t2031-02-13\n")
    assert set(index_input(tmp_path).scans["date"]) == {"2031-08-15", "2031-02-13"}
