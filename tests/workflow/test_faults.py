"""Kills, failures, foreign files and invalid input, on one small table. Each test copies a finished run."""

import os
import resource
import shutil
import signal
import subprocess

import pytest
from runs import MINIMAL_SETTINGS, build_run_command, count_jobs, read_tables, run_snakemake, run_workflow
from volume_tables import write_table

from atrophygraph.core.provenance import get_bundled_path

STUDY = MINIMAL_SETTINGS | {"input": {"path": "volumes.csv"}}
CHANGED_STUDY = STUDY | {"discovery": {"methods": ["proxy"], "fdr": 0.01}}
EDGES = "results/aal90/proxy/edges.tsv"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    write_table(directory / "volumes.csv")
    run_workflow(directory, STUDY, EDGES)
    return directory


@pytest.fixture
def directory(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "copy")


def write_user_files(directory, *names):
    files = [directory / "out" / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("the user's own")
    return files


def test_run_killed_is_resumed_without_touching_user_files(directory, reference):
    user_files = write_user_files(directory, "results/aal90/figures/figure1.ai", "results/other/proxy/edges.tsv")
    command = build_run_command(directory, STUDY, EDGES, "--forcerun", "discover")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert any("rule export:" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGSTOP)
        try:
            rejection = run_workflow(directory, STUDY, succeeds=False)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert "another run is using this directory" in rejection
    run_workflow(directory, STUDY, EDGES)
    assert read_tables(reference).items() <= read_tables(directory).items()
    assert [file.read_text() for file in user_files] == ["the user's own"] * 2


def test_run_full_disk_reports_error_and_keeps_tables(directory, reference):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    write_table(directory / "volumes.csv", seed=1)
    assert "File too large" in run_workflow(directory, STUDY, EDGES, succeeds=False, preexec_fn=limit_file_size)
    assert read_tables(directory) == read_tables(reference)


def test_run_late_failure_restores_results_and_private_tables(directory, reference):
    write_table(directory / "volumes.csv", seed=1, n=300)
    oversized = STUDY | {"figures": {"width_mm": 1000, "dpi": 1200}}
    assert "still holds those" in run_workflow(
        directory, oversized, "results/aal90/figures/figure7.png", succeeds=False
    )
    assert read_tables(directory) == read_tables(reference)
    planned = count_jobs(run_workflow(directory, STUDY, EDGES, "-n"))
    assert planned.keys() == {"scan_table", "volume_table", "pairing_tables", "export"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discovery": {"methods": ["proxi"]}}, "Did you mean 'proxy'"),
        ({"figures": {"font": "Ariel"}}, "not installed"),
        ({"input": {"path": "out/private/aal90/volumes.tsv"}}, "is the input"),
        ({"input": {}}, "the demo would replace them"),
    ],
)
def test_run_invalid_study_starts_no_job(directory, reference, change, message):
    output = run_workflow(directory, STUDY | change, succeeds=False)
    assert message in output
    assert not count_jobs(output)
    assert read_tables(directory) == read_tables(reference)


def test_run_benchmark_target_without_input_is_planned_beside_study(directory):
    assert count_jobs(run_workflow(directory, {}, "-n", "benchmark")).keys() == {"benchmark_seeds", "benchmark"}


def test_snakemake_foreign_private_directory_is_rejected_unchanged(reference, tmp_path):
    (file,) = write_user_files(tmp_path, "private/scans.tsv")
    output = run_snakemake("-d", tmp_path / "out", "--configfile", reference / "study.yaml", succeeds=False)
    assert "scans.tsv would be overwritten" in output
    assert list(file.parent.iterdir()) == [file]
    assert file.read_text() == "the user's own"


def test_run_changed_setting_is_noticed_with_mtime_profile(directory):
    (directory / "profile").mkdir()
    (directory / "profile/config.yaml").write_text("rerun-triggers: mtime\n")
    planned = count_jobs(run_workflow(directory, CHANGED_STUDY, EDGES, "-n", "--profile", directory / "profile"))
    assert planned.keys() == {"discover", "evidence", "export"}


def test_run_changed_setting_is_noticed_without_snakemake_metadata(directory):
    shutil.rmtree(directory / "out/.snakemake")
    assert count_jobs(run_workflow(directory, CHANGED_STUDY, EDGES, "-n"))["discover"]


def test_snakemake_module_with_prefix_gives_same_tables(reference, tmp_path):
    study = STUDY | {"input": {"path": str(reference / "volumes.csv")}}
    (tmp_path / "Snakefile").write_text(
        f"module atrophy:\n    snakefile: {str(get_bundled_path('Snakefile'))!r}\n    config: {study}\n"
        "    prefix: 'out'\nuse rule * from atrophy as atrophy_*\nonsuccess:\n    print('their handler')\n"
    )
    assert "their handler" in run_snakemake(f"out/{EDGES}", snakefile="Snakefile", cwd=tmp_path)
    assert read_tables(tmp_path) == read_tables(reference)
    assert "edges.tsv" in (tmp_path / "out/results/.atrophygraph-manifest").read_text()


def test_snakemake_lint_finds_nothing(tmp_path):
    assert "good condition" in run_snakemake("--lint", "-d", tmp_path, "--config", "demo={people: 20}")
