import json
from pathlib import Path

import pytest

from atrophygraph.core.errors import InputError
from atrophygraph.io.files import write_text
from atrophygraph.orchestration import output_manifest
from atrophygraph.orchestration.output_manifest import RunOutputs, journal_writes, read_restore_token

PROXY = ["results/a/proxy/edges.tsv", "results/report.html", "private/a/pairs.tsv"]
OTHER_METHOD = "results/a/dynotears/edges.tsv"
USER_FILES = ["results/a/figures/figure1.ai", "results/project/proxy/edges.tsv", "private/notes.txt"]


def write_files(names, text):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def read_files(directory="."):
    files = (path for path in Path(directory).rglob("[!.]*.*") if "earlier" not in path.relative_to(directory).parts)
    return {str(path.relative_to(directory)): path.read_text() for path in files}


def start_run(names, text):
    outputs = RunOutputs()
    outputs.begin(names, [])
    with journal_writes():
        for name in names:
            write_text(Path(name), text)
    return outputs


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def before():
    """The files after a finished run of two methods."""
    write_files(USER_FILES, "user")
    names = [*PROXY, OTHER_METHOD]
    assert start_run(names, "old").commit("study", names, is_complete=True) is None
    return read_files()


@pytest.mark.parametrize(("study", "is_complete"), [("study", True), ("another", True), ("another", False)])
def test_commit_stale_files_are_archived_and_user_files_stay(before, study, is_complete):
    archive = start_run(PROXY, "new").commit(study, PROXY, is_complete=is_complete)
    assert read_files() == dict.fromkeys(PROXY, "new") | dict.fromkeys(USER_FILES, "user")
    assert read_files(archive) == {name.removeprefix("results/"): "old" for name in [*PROXY, OTHER_METHOD]}


@pytest.mark.parametrize(("study", "names"), [("study", PROXY), ("another", ["results/benchmark/accuracy.tsv"])])
def test_commit_partial_run_keeps_other_files(before, study, names):
    assert start_run(names, "old").commit(study, names, is_complete=False) is None
    assert before.items() <= read_files().items()
    assert not Path("private/earlier/last").exists()


def test_restore_after_kill_returns_last_complete_files(before):
    start_run([*PROXY, "results/b/proxy/edges.tsv"], "killed")
    start_run(["private/b/pairs.tsv"], "partial").commit("study", ["private/b/pairs.tsv"], is_complete=False)
    assert start_run(PROXY, "failed").restore()
    assert read_files() == before
    assert read_restore_token()
    assert not Path("results/b").exists()


@pytest.mark.parametrize("name", [PROXY[0], PROXY[2], "results/a/figures/figure1.svg"])
@pytest.mark.parametrize("has_locks", [True, False])
def test_begin_user_file_at_name_reserved_by_killed_run_raises(before, name, has_locks):
    RunOutputs().begin([*PROXY, name], [])
    write_files([name], "edited after the kill")
    if has_locks:
        RunOutputs().recover_from_kill()
    with pytest.raises(InputError, match="would be overwritten"):
        start_run([name], "new")
    start_run([other for other in PROXY if other != name], "new").restore()
    assert read_files()[name] == "edited after the kill"


@pytest.mark.parametrize(("study", "names"), [("study", PROXY), ("another", [*PROXY, OTHER_METHOD])])
def test_commit_killed_before_archiving_is_completed_by_next_run(before, monkeypatch, study, names):
    def interrupt_archiving():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(output_manifest, "_archive_backup", interrupt_archiving)
        start_run(names, "new").commit(study, names, is_complete=True)
    RunOutputs().recover_from_kill()
    assert not Path("results/report.html").exists()  # so Snakemake has a job, and calls the handlers
    archive = start_run(["results/report.html"], "new").commit(study, names, is_complete=True)
    assert read_files(archive) == {name.removeprefix("results/"): "old" for name in [*PROXY, OTHER_METHOD]}


def test_begin_edited_output_raises_and_edited_stale_file_stays(before):
    write_files([OTHER_METHOD], "edited")
    with pytest.raises(InputError, match="changed after"):
        start_run([OTHER_METHOD], "new")
    start_run(PROXY, "new").commit("another", PROXY, is_complete=True)
    assert read_files()[OTHER_METHOD] == "edited"


@pytest.mark.parametrize("source", ["private/a/pairs.tsv", "results/a/dynotears"])
def test_begin_input_among_replaceable_files_raises(before, source):
    with pytest.raises(InputError, match="never written to"):
        RunOutputs().begin(["private/b/pairs.tsv"], [Path(source).absolute()])
    assert read_files() == before


@pytest.mark.parametrize("name", ["private/.gitignore", "private/logs/report.log", "private/earlier/last/notes.txt"])
def test_begin_foreign_private_file_raises(name):
    write_files([name], "user")
    with pytest.raises(InputError, match="did not come from"):
        start_run(["private/logs/report.log"], "new")
    assert [path for path in Path().rglob("*") if path.is_file()] == [Path(name)]


def test_begin_rebuilt_directory_loses_only_recorded_files():
    start_run(["private/t1/a/mwp1old.nii.gz", "private/t1/ab/mwp1old.nii.gz"], "old").record_outputs()
    write_files(["private/t1/a/mask.nii.gz"], "user")
    RunOutputs().begin([], [], ["private/t1/a"])
    assert read_files().keys() == {"private/t1/a/mask.nii.gz", "private/t1/ab/mwp1old.nii.gz"}


def test_begin_legacy_output_adopts_only_its_files():
    settings = {"figures": {"formats": ["pdf"]}, "evidence": {"compare": None}}
    provenance = dict.fromkeys(("format", "synthetic", "input_kind", "seed", "versions"))
    provenance |= {"atlases": {"a": None}, "settings": settings}
    details = dict.fromkeys(("summary", "synthetic", "details", "meta_graph", "evidence")) | {"method": "proxy"}
    legacy = {
        "results/provenance.json": json.dumps(provenance),
        "results/a/proxy/details.json": json.dumps(details),
        "private/a/pairs.tsv": "subject\tbaseline\tfollowup\tinterval_days\n",
        "private/a/excluded.tsv": "scan\tsubject\treason\n",
        **dict.fromkeys(["results/report.html", "results/a/proxy/edges.tsv", "results/a/figures/figure1.pdf"], "old"),
    }
    user_files = [*USER_FILES, "results/a/figures/figure1.tiff", "results/a/proxy/evidence/stability.tsv"]
    for name, text in (legacy | {"private/.gitignore": "*\n", "private/work/cohort.pkl": ""}).items():
        write_files([name], text)
    write_files(user_files, "user")
    archive = start_run(PROXY, "new").commit("study", PROXY, is_complete=True)
    assert read_files().keys() == {*PROXY, *user_files, "private/work/cohort.pkl"}
    assert read_files(archive) == {name.removeprefix("results/"): text for name, text in legacy.items()}
