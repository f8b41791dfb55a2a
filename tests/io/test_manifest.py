"""Every command that writes files changes only those that it wrote. The workflow's cases are in tests/workflow."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from brain_maps import build_brain_map, save_image
from volume_tables import simulate_visits, write_table

import atrophygraph
from atrophygraph.cli import main
from atrophygraph.io import legacy_outputs
from atrophygraph.io.manifest import MANIFEST_NAME, Manifest, OutputFiles

LEGACY_DETAILS = dict.fromkeys(("method", "summary", "synthetic", "details", "meta_graph", "evidence"))


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_file(name, text="the user's own"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def assert_rejected(command, message, capsys):
    before = read_tree()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert read_tree() == before


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(Path("table.csv"), n=60)


@pytest.fixture(scope="module")
def result():
    return atrophygraph.discover(*simulate_visits(n=60))


@pytest.mark.parametrize(
    ("foreign_file", "command"),
    [
        ("out/nodes.tsv", "discover table.csv --out out"),
        ("out/details.json", "discover table.csv --out out"),
        ("out/evidence/stability.tsv", "discover table.csv --out out --evidence"),
        ("ids/excluded.tsv", "discover table.csv --out out --private ids"),
        ("out/edges.tsv", "discover-series table.csv --out out"),
        ("mwp1a.nii.gz", "extract --out mwp1a.nii.gz mwp1b.nii.gz"),
        ("out/mwp2t1.nii.gz", "segment t1.nii.gz --out out"),
        ("scores.tsv", "benchmark --seeds 1 --out scores.tsv"),
    ],
)
def test_main_foreign_output_file_is_rejected_unchanged(foreign_file, command, capsys):
    write_file(foreign_file)
    assert_rejected(command, "did not come from this command", capsys)


def test_atlas_add_nonempty_directory_is_rejected_unchanged(capsys):
    write_file("atlas/regions.tsv")
    assert_rejected("atlas add labels.nii.gz table.csv --out atlas", "exists already", capsys)


def test_discover_own_output_as_input_is_rejected_unchanged(capsys):
    assert main(["discover", "table.csv", "--out", "out", "--private", "ids"]) == 0
    Path("link.tsv").symlink_to("ids/pairs.tsv")
    assert_rejected("discover ids/pairs.tsv --out out --private ids", "is the input", capsys)
    assert_rejected("discover table.csv --metadata link.tsv --out out --private ids", "is the input", capsys)
    assert_rejected("discover-series out/adjacency.tsv --out out", "is the input", capsys)


def test_discover_identifiers_among_shareable_files_are_rejected_unchanged(capsys):
    assert_rejected("discover table.csv --out out --private out", "no subject ID", capsys)
    assert_rejected("discover table.csv --out out --private other/../out/ids", "no subject ID", capsys)
    assert main(["discover", "table.csv", "--out", "out", "--private", "ids"]) == 0
    assert_rejected("discover table.csv --out other --private out/ids", "no subject ID", capsys)
    assert_rejected("discover table.csv --out ids", "lists subject IDs", capsys)


def test_extract_own_output_is_replaced_until_edited(capsys):
    save_image(Path("mwp1a.nii.gz"), *(np.asarray(part, "f4") for part in build_brain_map()))
    command = "extract mwp1a.nii.gz --out volumes.tsv"
    assert main(command.split()) == main(command.split()) == 0
    Path(MANIFEST_NAME).unlink()  # as release 0.1.0 left it
    assert main(command.split()) == 0
    write_file("volumes.tsv", Path("volumes.tsv").read_text() + "a row of the user's\n")
    assert_rejected(command, "changed after atrophygraph wrote it", capsys)


def test_save_edited_file_raises_before_writing(result):
    result.save("out")
    write_file("out/edges.tex", "edited for the paper")
    before = read_tree()
    with pytest.raises(atrophygraph.InputError, match=r"edges\.tex changed"):
        result.save("out")
    assert read_tree() == before


def test_save_over_legacy_output_removes_only_its_evidence_tables(result):
    write_file("out/details.json", json.dumps(LEGACY_DETAILS | {"evidence": {"adjustments": {"edges": []}}}))
    for name in ("nodes.tsv", "evidence/adjustments.tsv", "evidence/stability.tsv", "notes.txt"):
        write_file(f"out/{name}", "earlier")
    result.save("out")
    assert {path.name for path, content in read_tree().items() if content == b"earlier"} == {
        "stability.tsv",
        "notes.txt",
    }


def test_save_moved_directory_is_still_owned(result):
    result.save("out")
    shutil.move("out", "moved")
    expected = read_tree()
    result.save("moved")
    assert read_tree() == expected


def test_output_files_after_killed_write_are_owned_and_partials_removed():
    Manifest(Path("out"), "writer").reserve(["a.tsv", "b.tsv"])
    for name in ("a.tsv", ".partial-123-b.tsv", ".partial-123-other.tsv"):
        write_file(f"out/{name}")
    with OutputFiles(Path("out"), "writer", ["a.tsv", "b.tsv"]).record_writes():
        write_file("out/a.tsv", "new")
    assert list(Manifest(Path("out"), "writer").digests) == ["a.tsv"]
    assert [path.name for path in Path("out").glob(".partial-*")] == [".partial-123-other.tsv"]


def test_output_files_of_another_command_are_foreign():
    with OutputFiles(Path("out"), "segment", ["mwp1a.nii.gz"]).record_writes():
        write_file("out/mwp1a.nii.gz")
    with pytest.raises(atrophygraph.InputError, match="did not come from this command"):
        OutputFiles(Path("out"), "extract", ["mwp1a.nii.gz"])


def test_manifest_concurrent_writers_keep_both_entries():
    first, second = Manifest(Path("out"), "segment"), Manifest(Path("out"), "segment")
    first.reserve(["a"])
    second.reserve(["b"])
    assert list(Manifest(Path("out"), "segment").digests) == ["a", "b"]


def test_list_segmentation_files_returns_only_reported_maps():
    write_file("out/qc_a.json", json.dumps({"mode": "paired", "visits": [{"name": "a"}]}))
    for name in ("mwp1a.nii.gz", "mwp1b.nii.gz", "qc_a.png"):
        write_file(f"out/{name}")
    assert legacy_outputs.list_segmentation_files(Path("out")) == ["mwp1a.nii.gz", "qc_a.json", "qc_a.png"]
