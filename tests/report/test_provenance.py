import pytest

from atrophygraph.core.config import load_config
from atrophygraph.core.provenance import get_library_versions
from atrophygraph.report.provenance import build_provenance, redact_notes, redact_settings


def test_redact_settings_withholds_whatever_could_identify_a_subject():
    keep = {"PTID": ["MARKER"], "RID": {"min": 7, "max": 7}, "Diagnosis": ["AD"], "amyloid": {"min": 20}}
    config = load_config(
        input={"path": "MARKER.csv", "metadata": ["MARKER.tsv"], "ignore": ["MARKER"], "sheet": "MARKER"}
        | {"columns": {"subject": "/MARKER/a.txt", "age": "MARKER 19 Jul 2031"}},
        atlases=["MARKER"],
        covariates=["MARKER 2031-07-19"],
        pairing={"keep": keep, "visits": ["ses-MARKER", "m06"]},
        evidence={"connectome": "MARKER.csv"},
    )
    settings = redact_settings(config)
    assert "MARKER" not in str(settings)
    expected = {"PTID": "withheld", "RID": "withheld", "Diagnosis": ["AD"], "amyloid": {"min": 20, "max": None}}
    assert settings["pairing"]["keep"] == expected


@pytest.mark.parametrize("header", ["QC 2031-07-19", "qc_19.07.31", "x_20310719", "C:\\a\\b", "/a/b", "redo P001's"])
def test_redact_notes_header_with_date_path_or_id_is_withheld(header):
    note = "The table's other columns: {}, 'M/F', 'ST103CV'."
    assert redact_notes([note.format(repr(header))], ["P001", "103"]) == [note.format("withheld")]


def test_build_provenance_has_versions_seed_and_settings():
    settings = redact_settings(load_config(seed=7, evidence={"resamples": 12}))
    record = build_provenance(settings, [("table", None)], kind="table", synthetic=False)
    assert get_library_versions().items() <= record["versions"].items() and record["seed"] == 7
    assert record["settings"]["evidence"]["resamples"] == 12 and list(record["atlases"]) == ["table"]
