import json

import pytest
from synthetic_scans import get_error_message, index_input, write_files

from atrophygraph.cohort import infer_map_space

SESSIONS = [(subject, session) for subject in ("sub-01", "sub-02") for session in ("ses-01", "ses-02")]


def write_bids(root, *endings, directory=""):
    write_files(root, "dataset_description.json", "{}")
    names = [f"{directory}{sub}/{ses}/anat/{sub}_{ses}_{end}.nii.gz" for sub, ses in SESSIONS for end in endings]
    return write_files(root, names)


def write_sessions(root, column, *values):
    rows = f"session_id\t{column}\nses-01\t{values[0]}\nses-02\t{values[1]}\n"
    return write_files(write_bids(root, "T1w"), [f"{subject}/{subject}_sessions.tsv" for subject, _ in SESSIONS], rows)


def get_values(root, column, **settings):
    scans = index_input(root, **settings).scans
    return scans[column][scans["exclusion_code"] == ""].tolist()


@pytest.mark.parametrize(("unit", "per_year"), [("month", 12), ("Weeks", 365.25 / 7), ("day", 365.25), ("(years)", 1)])
@pytest.mark.parametrize(
    "sidecars", [["sessions.json"], ["sub-01/sub-01_sessions.json", "sub-02/sub-02_sessions.json"]]
)
def test_find_scans_age_units_in_sidecar_gives_years(tmp_path, unit, per_year, sidecars):
    write_files(
        write_sessions(tmp_path, "age", 70 * per_year, 70.5 * per_year), sidecars, json.dumps({"age": {"Units": unit}})
    )
    assert get_values(tmp_path, "age") == pytest.approx([70, 70.5] * 2)


@pytest.mark.parametrize(("description", "per_year"), [("Age in months", 12), ("Age in years (months as decimals)", 1)])
def test_find_scans_age_unit_in_description_gives_years(tmp_path, description, per_year):
    sidecar = json.dumps({"age": {"Description": description}})
    write_files(write_sessions(tmp_path, "age", 2 * per_year, 2.5 * per_year), "sessions.json", sidecar)
    assert get_values(tmp_path, "age") == pytest.approx([2, 2.5] * 2)


def test_find_scans_unknown_age_unit_names_the_sidecar(tmp_path):
    write_files(write_sessions(tmp_path, "age", 7, 8), "sessions.json", '{"age": {"Units": "decade"}}')
    assert "sessions.json: the Units of age" in get_error_message(index_input, tmp_path)


def test_find_scans_age_at_session_overrides_the_participants_age(tmp_path):
    write_files(
        write_sessions(tmp_path, "age_at_session", 70.2, 70.7), "participants.tsv", "participant_id\tage\nsub-01\t69"
    )
    assert get_values(tmp_path, "age") == [70.2, 70.7] * 2


@pytest.mark.parametrize("header", ["age\tage_ses02", "age_ses-01\tage_ses-02", "age\tage_session2", "age\tage_v2"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_find_scans_age_column_per_session_gives_each_scan_its_age(tmp_path, header, is_declared):
    rows = f"participant_id\tsex\t{header}\nsub-01\tF\t840\t846\nsub-02\tM\t720\t732\n"
    write_files(write_bids(tmp_path, "T1w"), "participants.tsv", rows)
    write_files(tmp_path, "participants.json", json.dumps({name: {"Units": "month"} for name in header.split()}))
    scans = index_input(tmp_path, metadata=[tmp_path / "participants.tsv"] * is_declared).scans
    assert scans["age"].tolist() == [70, 70.5, 60, 61] and "".join(scans["sex"]) == "FFMM"


def test_find_scans_unmatched_ages_are_not_reported_as_taken(tmp_path):
    rows = "subject,visit,age,sex\nsub-01,x,70,F\nsub-01,y,71,F\n"
    index = index_input(
        write_bids(tmp_path / "bids", "T1w"), metadata=write_files(tmp_path, "ages.csv", rows) / "ages.csv"
    )
    assert index.scans["age"].isna().all()
    assert "age match no scan" in " ".join(index.notes) and "as age" not in " ".join(index.notes)


def test_find_scans_covariate_columns_keep_their_headers(tmp_path):
    write_files(
        write_sessions(tmp_path, "MMSE_total", 29, 27),
        "participants.tsv",
        "participant_id\tAPOE4\nsub-01\t2\nsub-02\t0",
    )
    assert get_values(tmp_path, "MMSE_total") == ["29", "27"] * 2
    assert get_values(tmp_path, "APOE4") == ["2", "2", "0", "0"]


@pytest.mark.parametrize(
    ("directory", "ending"),
    [("", "acq-x_T1w"), ("derivatives/vbm/", "acq-x_space-MNI_label-GM_mod")],
)
def test_find_scans_inherited_sidecars_give_the_most_specific_value(tmp_path, directory, ending):
    write_bids(tmp_path, ending, directory=directory)
    for path, content in {
        "T1w.json": {"MagneticFieldStrength": 7, "ManufacturersModelName": "Trio"},
        "acq-x_T1w.json": {"MagneticFieldStrength": 15000},
        "acq-y_T1w.json": {"MagneticFieldStrength": 9.4},
        "sub-01/ses-01/anat/sub-01_ses-01_acq-x_T1w.json": {"EchoTime": 0.003},
        "sub-01/ses-02/sub-01_ses-02_T1w.json": {"MagneticFieldStrength": 4},
        "sub-02/sub-02_T1w.json": {"MagneticFieldStrength": 3},
        "sub-02/ses-02/anat/sub-02_ses-02_acq-x_T1w.json": {"MagneticFieldStrength": 1},
    }.items():
        write_files(tmp_path, path, json.dumps(content))
    assert get_values(tmp_path, "field_strength") == [1.5, 4, 3, 1]
    assert get_values(tmp_path, "scanner") == ["Trio"] * 4


def test_find_scans_mri_field_gives_each_file_its_field_strength(tmp_path):
    write_bids(tmp_path, "run-1_T1w", "run-2_T1w")
    for sub, ses in SESSIONS:
        rows = f"anat/{sub}_{ses}_run-1_T1w.nii.gz\tn/a\t1.5\nanat/{sub}_{ses}_run-2_T1w.nii.gz\tn/a\t3.0\n"
        write_files(tmp_path, f"{sub}/{ses}/{sub}_{ses}_scans.tsv", f"filename\tscan_id\tmri_field\n{rows}")
    assert get_values(tmp_path, "field_strength") == [1.5, 3] * 4


def test_find_scans_other_contrasts_are_excluded(tmp_path):
    others = ["mod-T1w_defacemask", "acq-T1w_flip-1_mt-off_MTS", "acq-mprage_T1map", "inv-1_MP2RAGE", "acq-T1w_custom"]
    write_bids(tmp_path, "rec-defaced_T1w", *others)
    prefixes = ["dv_", "j_", "jd_", "v_", "avg_", "wmavg_", "wdv_"]
    write_files(tmp_path, [f"{prefix}{sub}_{ses}_T1w.nii" for prefix in prefixes for sub, ses in SESSIONS])
    assert get_values(tmp_path, "scan") == [f"{sub}_{ses}_rec-defaced_T1w" for sub, ses in SESSIONS]
    assert set(index_input(tmp_path).scans["exclusion_code"]) == {"", "other_kind"}


@pytest.mark.parametrize("ending", ["UNIT1", "mp2rage_UNI"])
def test_find_scans_mp2rage_is_rejected_unless_declared_t1(tmp_path, ending):
    write_bids(tmp_path, ending, "inv-2_MP2RAGE")
    assert "MP2RAGE scan" in get_error_message(index_input, tmp_path)
    assert get_values(tmp_path, "scan", kind="t1") == [f"{sub}_{ses}_{ending}" for sub, ses in SESSIONS]


def test_find_scans_subject_averages_are_no_visits(tmp_path):
    write_files(tmp_path, [f"mwp1{name}.nii" for name in ("a_bl", "a_m06", "avg_a_bl", "ravg_a_bl", "a_avg")])
    assert index_input(tmp_path).scans["scan"].tolist() == ["mwp1a_bl", "mwp1a_m06"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mwp1a_bl", "MNI152NLin2009cAsym"),
        ("mwc1a_bl", "MNI152NLin6Asym"),
        ("sub-a_ses-1_space-MNI152NLin2009cAsym_label-GM_probseg", "MNI152NLin2009cAsym"),
        ("sub-a_ses-1_space-MNIColin27_label-GM_mod", "MNIColin27"),
        ("sub-a_ses-1_space-Study_label-GM_mod", "MNI152NLin6Asym"),
    ],
)
def test_find_scans_space_follows_the_name_unless_set(tmp_path, name, expected):
    write_files(tmp_path, f"{name}.nii")
    assert index_input(tmp_path, kind="modulated").space == infer_map_space([f"{name}.nii"]) == expected
    assert index_input(tmp_path, kind="modulated", space="MNIColin27").space == "MNIColin27"
