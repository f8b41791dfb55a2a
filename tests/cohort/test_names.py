import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_scans import build_adni_scans, get_error_message, index_input, plan_scans, write_collection, write_files
from synthetic_tables import REGIONS, build_study, save_table

from atrophygraph.cohort import find_scans, render_study_file, validate_map_names
from atrophygraph.cohort.images.directory import build_scan_names
from atrophygraph.cohort.readers.registry import classify_image, parse_path
from atrophygraph.cohort.subject_ids import match_subject_ids
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError

PIECES = "mwp1 mwc2 wc1 s6 r _ _ - . / / sub- ses- 01 p7 bl m06 T1 t1 d0400 999_S_9001 ADNI_ _MR_ _I12 OAS39001"
PIECES += " _GM é ' \u0663 2031-02-03 2031-13-45 _mod label-GM space-MNI segm-graymatter _T1w acq-x mri"
NAMES = st.lists(st.sampled_from([*PIECES.split(), " "]), min_size=1, max_size=9).map("".join)


@settings(max_examples=400)
@given(NAMES | st.text(max_size=30))
def test_parse_path_any_name_rejects_only_conflicting_ids(name):
    try:
        identity = parse_path(name.split("/")[:-1], classify_image(f"{name}.nii")[1])
    except InputError:
        assert max(name.count(token) for token in ("sub-", "ses-", "_S_")) > 1
    else:
        assert identity.date[:4] in name


@settings(max_examples=25)
@given(
    st.sets(st.from_regex(r"[A-Z]{2}[0-9]{2,4}", fullmatch=True).map("X{}".format), min_size=1, max_size=3),
    st.sampled_from(["mwp1{0}_{1}.nii", "{0}/{1}/mwc1T1.nii.gz", "{1}/mwp1{0}.nii", "{0}/{1}/MPRAGE/1.dcm"]),
    st.lists(NAMES, max_size=3),
)
def test_find_scans_with_unrelated_files_pairs_every_subject(tmp_path_factory, subjects, pattern, unrelated):
    root = tmp_path_factory.mktemp("fuzz")
    write_files(root, [pattern.format(subject, visit) for subject in subjects for visit in ("bl", "m06")])
    write_files(root, [f"x{name.replace('..', '')}.pdf" for name in unrelated])
    assert plan_scans(index_input(root)).pairs["subject"].tolist() == sorted(subjects)


@given(st.lists(st.text("ab/_#2", min_size=1, max_size=5), min_size=1, max_size=8))
def test_build_scan_names_any_paths_are_unique(paths):
    assert len(set(build_scan_names(paths))) == len(paths)


def test_match_subject_ids_other_spellings_match_only_if_unique():
    ours = ["sub-01", "007", "999_S_0042", "p_03", "08", "8"]
    expected = {"01": "sub-01", "7": "007", "sub-ADNI999S0042": "999_S_0042", "P03": "p_03", "8": "8"}
    assert match_subject_ids([*expected, "008"], ours) == expected
    assert match_subject_ids(["998_S_0042"], ours) == {}


def test_validate_map_names_several_invalid_lists_all():
    validate_map_names(["mwp1a.nii", "anything.nii"])
    message = get_error_message(validate_map_names, ["wc1a.nii", "mwp1a.nii", "sub-01_T1w.nii"])
    assert "wc1a.nii" in message and "Segment it first" in message and "mwp1a" not in message


@pytest.mark.parametrize(
    "pattern", ["sub-{}_ses-{}", "{}_{}", "mwp1sub-{}_ses-{}_T1w"], ids=["BIDS", "plain", "file name"]
)
def test_find_scans_scan_ids_in_table_give_subject_and_visit(tmp_path, pattern):
    table = build_study()
    table["subject"] = [pattern.format(*row) for row in zip(table["subject"], table["visit"], strict=True)]
    pairs = plan_scans(index_input(save_table(tmp_path / "volumes.csv", table.drop(columns=["visit", "date"])))).pairs
    assert len(pairs) == 6 and pairs["baseline_visit"].str.endswith("bl").all()


@pytest.mark.parametrize("start", ["/data/", "./"])
@pytest.mark.parametrize("column", ["scan", "path"])
def test_find_scans_table_of_files_joins_metadata_by_path(tmp_path, start, column):
    table = build_study()
    names = [f"x{row}/mwp1T1.nii" for row in table.index]
    volumes = save_table(tmp_path / "volumes.csv", table[REGIONS].assign(scan=[start + name for name in names]))
    key = table[["subject", "date"]].assign(**{column: [f"/data/{name}" for name in names]})
    pairs = plan_scans(index_input(volumes, metadata=save_table(tmp_path / "key.csv", key[::-1]))).pairs
    assert pairs["baseline"].tolist() == [start + name for name in names[::2]]


def test_find_scans_table_of_adni_files_dates_by_directory(tmp_path):
    table = build_study(3)[REGIONS].assign(scan=[scan.path() for scan in build_adni_scans()])
    assert (
        plan_scans(index_input(save_table(tmp_path / "volumes.csv", table))).pairs["interval_days"].tolist()
        == [183] * 3
    )


def test_find_scans_partial_dates_use_day_counts(tmp_path):
    table = build_study()
    table.loc[table["visit"] == "m06", "date"] = ""
    days = save_table(tmp_path / "days.csv", table[["subject", "visit"]].assign(days=[0, 180] * 6))
    assert set(
        plan_scans(index_input(save_table(tmp_path / "volumes.csv", table), metadata=days)).pairs["interval_days"]
    ) == {180}


def test_render_study_file_adjacent_collection_becomes_metadata(tmp_path):
    root = write_files(tmp_path / 'Zoë\'s "data": #1', [scan.path() for scan in build_adni_scans()])
    write_collection(root / "mine.csv", build_adni_scans())
    text = render_study_file(root / "ADNI", tmp_path / "study.yaml")
    assert "Found 6 scans of 3 subjects" in text and '# visits: ["sc", "m06"]' in text
    config = load_config(write_files(tmp_path, "study.yaml", text) / "study.yaml")
    assert set(find_scans(config.input).scans["diagnosis"]) == {"MCI"}


def test_render_study_file_unreadable_input_reports_the_error(tmp_path):
    text = render_study_file(write_files(tmp_path / "maps", ["mwp1a_bl.nii", "mwc1a_bl.nii"]), tmp_path / "study.yaml")
    assert "To resolve first" in text and "input.kind" in text
    assert load_config(write_files(tmp_path, "study.yaml", text) / "study.yaml").input.path == tmp_path / "maps"
