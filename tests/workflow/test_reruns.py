"""One small download, changed step by step. The tests share its directory, and each leaves the run finished."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from runs import MINIMAL_SETTINGS, copy_package, count_jobs, find_leaks, run_workflow

from atrophygraph.benchmark.simulate.demo.download import write_download
from atrophygraph.core.config import load_config

INPUT = "l'étude {ZQ7XK} $HOME"
STUDY = MINIMAL_SETTINGS | {"input": {"path": INPUT}}
FIGURE = "results/aal90/figures/figure1.svg"


def read_private_table(directory, name):
    return pd.read_csv(directory / f"out/private/{name}.tsv", sep="\t")


def list_mtimes(directory):
    return {file: file.stat().st_mtime_ns for file in (directory, *directory.rglob("*"))}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rerun é 'x'")
    write_download(directory / INPUT, load_config(demo={"people": 24}).demo)
    before = list_mtimes(directory / INPUT)
    run_workflow(directory, STUDY, FIGURE, "results/report.html")
    assert list_mtimes(directory / INPUT) == before
    return directory


def test_run_results_hold_no_subject_date_or_path(directory):
    scan = read_private_table(directory, "scans").iloc[0]
    assert find_leaks(directory, scan["subject"], scan["date"], "ZQ7XK", str(directory.parent)) == []


@pytest.mark.parametrize(
    ("change", "first_rerun", "last_kept"),
    [
        ({"figures": {"formats": ["svg"], "width_mm": 89}}, "draw", "export"),
        ({"aggregation": {"reference_order": ["Frontal", "Amygdala"]}}, "export", "evidence"),
        ({"pairing": {"pairs": "first"}}, "pair", "volumes"),
    ],
)
def test_run_changed_setting_reruns_only_dependent_jobs(directory, change, first_rerun, last_kept):
    planned = count_jobs(run_workflow(directory, STUDY | change, "-n", FIGURE))
    assert planned[first_rerun]
    assert not planned[last_kept]


def test_run_moved_package_reruns_only_jobs_with_changed_code(directory, tmp_path):
    copy, environment = copy_package(tmp_path)
    for name, text in (("extraction/maps.py", "# a comment\n"), ("discovery/proxy/__init__.py", "CHANGED = True\n")):
        with (copy / name).open("a") as source:
            source.write(text)
    planned = count_jobs(run_workflow(directory, STUDY, "-n", FIGURE, env=environment))
    assert planned.keys() == {"discover", "evidence", "export", "draw"}


def test_run_replaced_removed_and_truncated_scans_rerun_their_shard(directory):
    scans, before = read_private_table(directory, "scans"), read_private_table(directory, "aal90/volumes")
    subject = scans["subject"].value_counts().index[0]
    replaced, removed, truncated = scans.index[scans["subject"] == subject][:3]
    shutil.copyfile(scans["path"].iloc[-1], scans["path"][replaced])
    os.utime(scans["path"][replaced], (0, 0))
    Path(scans["path"][removed]).unlink()
    os.truncate(scans["path"][truncated], 2000)
    assert count_jobs(run_workflow(directory, STUDY, "results/aal90/proxy/edges.tsv"))["extract"] == 1
    hippocampus = read_private_table(directory, "aal90/volumes").set_index("scan")["Hippocampus_L"]
    assert hippocampus[scans["scan"][replaced]] == before["Hippocampus_L"].iloc[-1]
    assert scans["scan"][removed] not in set(read_private_table(directory, "aal90/visits")["scan"])
    assert (
        read_private_table(directory, "aal90/excluded").set_index("scan")["code"][scans["scan"][truncated]]
        == "unreadable"
    )


def test_run_added_atlas_keeps_jobs_of_first(directory):
    study = STUDY | {"atlases": ["aal90", "schaefer100"]}
    started = count_jobs(run_workflow(directory, study, "results/atlas_agreement.tsv"))
    assert (started["extract"], started["discover"]) == (4, 1)
    agreement = pd.read_csv(directory / "out/results/atlas_agreement.tsv", sep="\t")
    assert agreement[["first", "second"]].to_numpy().tolist() == [["aal90", "schaefer100"]]
