import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brain_maps import build_brain_map, save_image
from volume_tables import MARKER_DATE, MARKER_ID, get_true_edges, read_edges, write_table

import atrophygraph
from atrophygraph.cli import main
from atrophygraph.cli.commands.workflow import resolve_slurm_profile
from atrophygraph.core.provenance import get_bundled_path
from atrophygraph.io.files import read_json
from atrophygraph.io.manifest import Manifest
from atrophygraph.io.output_guards import RESULTS_WRITER


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return str(write_table(tmp_path / "l'étude 1" / "volumes.csv"))


def test_help_imports_no_numerical_library():
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import atrophygraph.cli as c; c.main()"
    output = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    assert {"discover", "argparse"} <= set(output.split())
    assert not set(output.split()) & {"numpy", "pandas", "scipy", "matplotlib", "nibabel", "snakemake", "pydantic"}


def test_discover_table_writes_planted_graph_without_identifiers(table, tmp_path):
    assert main(["discover", table, "--out", "out", "-k", "2"]) == 0
    assert read_edges("out/edges.tsv") == get_true_edges()
    for file in (tmp_path / "out").iterdir():
        assert not any(marker in file.read_text() for marker in (MARKER_ID, MARKER_DATE, tmp_path.name))


def test_discover_with_evidence_and_private_writes_stability_and_pairs(table, tmp_path):
    (tmp_path / "quick.yaml").write_text("evidence: {resamples: 10, swaps: 2, plantings: 0}")
    assert main(["discover", table, "--out", "out", "--evidence", "--private", "ids", "--config", "quick.yaml"]) == 0
    assert pd.read_csv("out/edges.tsv", sep="\t")["stability"].tolist() == [1, 1, 1]
    assert len(pd.read_csv("ids/pairs.tsv", sep="\t")) == 400


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--method", "proxi"], "Did you mean 'proxy'"), (["-k", "0"], "k is 0"), (["--atlas", "aal9"], "aal90")],
)
def test_discover_invalid_flag_reports_error_and_keeps_results(table, capsys, flags, message):
    main(["discover", table, "--out", "out"])
    assert main(["discover", table, "--out", "out", *flags]) == 1
    assert message in capsys.readouterr().err
    assert read_edges("out/edges.tsv") == get_true_edges()


@pytest.mark.parametrize(
    "arguments",
    [
        ["discover", "absent", "--out", "out"],
        ["discover-series", "absent", "--out", "out"],
        ["replicate", "absent", "absent", "--out", "out"],
        ["power", "--subjects", "100", "--months", "0", "12", "--pilot", "absent"],
        ["extract", "absent"],
        ["init", "absent"],
        ["check", "absent"],
        ["run", "--config", "absent"],
        ["atlas", "add", "absent", "absent"],
    ],
)
def test_main_missing_file_names_it_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    assert "absent" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_init_writes_study_file_that_check_accepts(table, capsys):
    assert main(["init", table]) == 0
    assert main(["check"]) == 0
    assert "400" in capsys.readouterr().out
    assert main(["init", table]) == 1
    assert "exists already" in capsys.readouterr().err


def test_check_table_argument_prints_counts_and_detectable_effect(table, capsys):
    assert main(["check", table]) == 0
    output = capsys.readouterr().out
    assert "800 scans" in output
    assert "proxy should find" in output


def test_check_four_subjects_lists_scans_then_fails(tmp_path, capsys):
    assert main(["check", str(write_table(tmp_path / "pilot.csv", n=4))]) == 1
    captured = capsys.readouterr()
    assert "8 scans of 4 subjects" in captured.out
    assert "Atlas aal90: 6 regions" in captured.out
    assert "too few" in captured.err


def test_check_and_discover_duplicated_region_give_same_error(table, capsys):
    rows = pd.read_csv(table)
    rows.assign(Hippocampus_R=rows["Hippocampus_L"]).to_csv(table, index=False)
    errors = []
    for arguments in (["check", table], ["discover", table, "--out", "out"]):
        assert main(arguments) == 1
        errors.append(capsys.readouterr().err.splitlines()[-1])
    assert errors[0] == errors[1]


def test_discover_covariate_flag_adjusts_for_column(table):
    rows = pd.read_csv(table)
    rows.assign(exposure=np.tile(np.random.default_rng(1).normal(size=400), 2)).to_csv(table, index=False)
    assert main(["discover", table, "--out", "out", "--covariate", "exposure"]) == 0
    assert "exposure" in read_json(Path("out/details.json"))["details"]["covariates"]
    assert "exposure" not in Path("out/nodes.tsv").read_text()
    assert list(pd.read_csv("out/onset_order.tsv", sep="\t")) == ["group", "lead_years", "ci_low", "ci_high"]


def test_extract_space_flag_selects_label_image(tmp_path, capsys):
    save_image(path := tmp_path / "mwp1a.nii.gz", *(np.asarray(part, "f4") for part in build_brain_map()))
    volumes = []
    for space in ("MNIColin27", "MNI152NLin2009cAsym"):
        assert main(["extract", str(path), "--space", space]) == 0
        volumes.append(pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")["Amygdala_L"][0])
        assert volumes[-1] == pytest.approx(atrophygraph.extract(path, space=space)["Amygdala_L"].iloc[0])
    assert volumes[0] != pytest.approx(volumes[1])


def test_replicate_confirms_true_edges_and_rejects_absent_one(table, tmp_path):
    assert main(["discover", table, "--out", "graph"]) == 0
    edges = pd.read_csv("graph/edges.tsv", sep="\t")
    absent = edges.head(1).assign(source="Insula_L", target="Occipital_Mid_L")
    pd.concat([edges, absent]).to_csv("graph/edges.tsv", sep="\t", index=False)
    other = str(write_table(tmp_path / "other.csv", seed=1))
    assert main(["replicate", "graph", other, "--out", "graph"]) == 0
    replication = pd.read_csv("graph/replication.tsv", sep="\t").set_index(["source", "target"])["replicated"]
    assert replication.to_dict() == dict.fromkeys(get_true_edges(), True) | {("Insula_L", "Occipital_Mid_L"): False}


def test_power_more_subjects_give_higher_recall(capsys):
    assert main(["power", "--subjects", "100", "2000", "--months", "0", "12", "24", "--effect", "0.25"]) == 0
    small, large = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")["recall"]
    assert 0 <= small < large <= 1


def test_discover_visits_and_ignore_flags_select_data(table):
    rows = pd.read_csv(table).rename(columns={"date": "visit"})
    rows.assign(visit=["pear"] * 400 + ["apple"] * 400).to_csv(table, index=False)
    assert main(["discover", table, "--out", "out"]) == 1
    assert main(["discover", table, "--out", "out", "--visits", "pear", "apple", "--ignore", "Insula*"]) == 0
    assert read_edges("out/edges.tsv") == get_true_edges() - {("Insula_L", "Frontal_Sup_L")}


def test_run_output_inside_input_is_rejected(table, tmp_path, capsys):
    (tmp_path / "study.yaml").write_text("input: {path: .}")
    assert main(["run", "--config", "study.yaml", "--out", "results"]) == 1
    assert "never written to" in capsys.readouterr().err


def test_run_output_inside_results_of_another_run_is_rejected(tmp_path, capsys):
    Manifest(tmp_path, RESULTS_WRITER).reserve(["report.html"])
    assert main(["run", "--out", str(tmp_path / "second")]) == 1
    assert "must hold no subject ID" in capsys.readouterr().err
    assert not (tmp_path / "second").exists()


def test_run_configfile_flag_is_rejected(capsys):
    assert main(["run", "--configfile", "study.yaml"]) == 1
    assert "Use --config" in capsys.readouterr().err


def test_resolve_slurm_profile_prefers_user_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    bundled = get_bundled_path("profiles/slurm")
    assert resolve_slurm_profile(["--profile", "slurm", "slurm"]) == ["--profile", str(bundled), "slurm"]
    assert resolve_slurm_profile(["--profile=slurm"]) == [f"--profile={bundled}"]
    (profile := tmp_path / "xdg/snakemake/slurm").mkdir(parents=True)
    (profile / "config.yaml").write_text("executor: slurm\n")
    assert resolve_slurm_profile(["--profile", "slurm"]) == ["--profile", "slurm"]
