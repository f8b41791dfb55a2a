import networkx as nx
import pandas as pd
import pytest
from runs import MINIMAL_SETTINGS, copy_package, find_leaks, read_tables, run_workflow
from volume_tables import MARKER_DATE, MARKER_ID, REGIONS, get_true_edges, read_edges, write_table

from atrophygraph.discovery.registry import METHODS

UNUSUAL_NAMES = ["<b>", "=1+1", "a_b & 5%", "x:y", "$z$", 'say "a"']
STUDY = MINIMAL_SETTINGS | {
    "input": {"path": "ZQ7XK-input/unusual.csv", "regions": ["*"]},
    "evidence": {"resamples": 20, "swaps": 5, "plantings": 1},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unusual")
    write_table(directory / STUDY["input"]["path"], UNUSUAL_NAMES)
    run_workflow(directory, STUDY)
    return directory


def test_run_real_healthy_cohort_gives_figures_without_edges(tmp_path, real_data):
    study = MINIMAL_SETTINGS | {"input": {"path": str(real_data / "qtim/volumes.tsv")}, "figures": {"formats": ["pdf"]}}
    figures = [f"results/desikan/figures/{name}.pdf" for name in ("figure1", "figure7")]
    run_workflow(tmp_path, study, *figures)
    graph = nx.read_graphml(tmp_path / "out/results/desikan/proxy/graph.graphml")
    assert (len(graph), len(graph.edges)) == (82, 0)
    assert all((tmp_path / "out" / figure).read_bytes().startswith(b"%PDF") for figure in figures)


def test_run_table_without_atlas_keeps_region_names(directory):
    (graph,) = directory.glob("out/results/*/proxy/graph.graphml")
    assert set(nx.read_graphml(graph).edges) == get_true_edges(UNUSUAL_NAMES)
    assert ("<b>", "'=1+1") in read_edges(graph.with_name("edges.tsv"))


def test_run_results_hold_no_marker(directory):
    assert find_leaks(directory, MARKER_ID, MARKER_DATE, "unusual.csv", str(directory)) == []


def test_run_writes_only_declared_results(directory):
    results = directory / "out/results"
    manifest = (results / ".atrophygraph-manifest").read_text()
    assert all(f'"{file.relative_to(results)}"' in manifest for file in results.rglob("[!.]*.*"))


def test_run_cluster_executor_gives_same_tables(directory, tmp_path):
    write_table(tmp_path / STUDY["input"]["path"], UNUSUAL_NAMES)
    submit = tmp_path / "submit"
    submit.write_text('#!/bin/sh\n"$1" >>cluster.log 2>&1 </dev/null &\necho $!\n')
    submit.chmod(0o755)
    (edges,) = directory.glob("out/results/*/proxy/edges.tsv")
    cluster = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", submit, "--jobs", 2]
    target = edges.relative_to(directory / "out")
    output = run_workflow(tmp_path, STUDY, target, *cluster, "--seconds-between-status-checks", 1, cores=1)
    assert "Submitted job" in output
    assert read_tables(tmp_path).items() <= read_tables(directory).items()


def test_run_paper_target_scores_every_method_and_draws_every_figure(directory):
    run_workflow(directory, STUDY, "paper")
    results = directory / "out/results"
    assert set(pd.read_csv(results / "paper/scores.tsv", sep="\t")["method"]) == set(METHODS)
    assert all("Synthetic" in (results / f"paper/figure{number}.svg").read_text() for number in (5, 6, 9))
    assert len(list(results.glob("*/figures/figure1[012].svg"))) == 3


def test_run_one_failing_atlas_keeps_results_of_other(tmp_path):
    table = pd.read_csv(write_table(tmp_path / "volumes.csv"))
    table.assign(Hippocampus_R=table["Hippocampus_L"]).to_csv(tmp_path / "volumes.csv", index=False)
    for name, regions in (("valid", REGIONS), ("collinear", [*REGIONS, "Hippocampus_R"])):
        (tmp_path / name).mkdir()
        lookup = pd.DataFrame({"label": range(1, len(regions) + 1), "name": regions})
        lookup.to_csv(tmp_path / name / "regions.tsv", sep="\t", index=False)
    study = MINIMAL_SETTINGS | {"input": {"path": "volumes.csv"}, "atlases": ["valid", "collinear"]}
    assert "No complete results for collinear" in run_workflow(tmp_path, study, "results/report.html", succeeds=False)
    assert read_edges(tmp_path / "out/results/valid/proxy/edges.tsv") == get_true_edges()
    assert "Hippocampus_L" in (tmp_path / "out/results/report.html").read_text()


def test_run_benchmark_target_tabulates_every_seed(tmp_path):
    copy, environment = copy_package(tmp_path)
    with (copy / "benchmark/scenarios.py").open("a") as source:  # all scenarios take minutes for each seed
        source.write('SCENARIOS = {"cohort": SCENARIOS["cohort"]}\n')
    run_workflow(tmp_path, {"benchmark": {"seeds": 6}}, "benchmark", env=environment)
    table = pd.read_csv(tmp_path / "out/results/benchmark/accuracy.tsv", sep="\t").set_index("scenario")
    assert (set(table["seeds"]), set(table["crashes"])) == ({6}, {0})
    assert table["value"]["cohort"] > 0.85
