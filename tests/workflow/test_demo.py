"""One demo through plain `snakemake`, planted against the paper's order. CI runs the default one from the wheel."""

import pandas as pd
import pytest
import yaml
from runs import MINIMAL_SETTINGS, count_jobs, find_leaks, run_snakemake
from volume_tables import read_edges

from atrophygraph.core.provenance import get_bundled_path
from atrophygraph.io.files import read_json

ORDER = ["Hippocampus", "Amygdala", "Temporal", "Cingulum", "Insula", "Frontal", "Parietal", "Occipital"]


def run_demo(directory):
    return run_snakemake("-d", directory / "out", "--configfile", directory / "demo.yaml")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    (directory / "demo.yaml").write_text(yaml.safe_dump(MINIMAL_SETTINGS | {"demo": {"reverse": True, "seed": 10_001}}))
    return directory


@pytest.fixture(scope="module", autouse=True)
def output(directory):
    return run_demo(directory)


def test_demo_default_method_recovers_true_graph(directory, output):
    true_edges = {tuple(edge) for edge in read_json(directory / "out/private/demo/planted.json")["edges"]}
    edges = read_edges(directory / "out/results/aal90/proxy/edges.tsv")
    assert 2 * len(edges & true_edges) / (len(edges) + len(true_edges)) >= 0.85
    assert f"proxy recovered {len(edges & true_edges)} of the {len(true_edges)} planted edges" in output


def test_demo_reversed_spread_gives_edges_against_reference_order(directory):
    edges = pd.read_csv(directory / "out/results/aal90/proxy/edges.tsv", sep="\t")
    groups = pd.read_csv(get_bundled_path("atlases/aal90/regions.tsv"), sep="\t").set_index("name")["meta_region"]
    ranks = groups.map({name: rank for rank, name in enumerate(ORDER)})
    rank_steps = (edges["target"].map(ranks) - edges["source"].map(ranks)).dropna()
    assert (rank_steps[rank_steps != 0] > 0).mean() < 0.1


def test_demo_every_scan_is_used_or_has_reason(directory):
    private = directory / "out/private"
    visits, excluded = (pd.read_csv(private / f"aal90/{name}.tsv", sep="\t") for name in ("visits", "excluded"))
    scans = [*visits["scan"], *excluded["scan"]]
    assert len(scans) == len(set(scans)) == len(list(private.rglob("mwp1*")))
    assert excluded["reason"].notna().all()


def test_demo_results_are_labelled_synthetic_without_identifiers(directory):
    for name in ("aal90/figures/figure1.svg", "aal90/figures/figure7.svg", "report.html"):
        assert "synthetic" in (directory / "out/results" / name).read_text().lower()
    assert find_leaks(directory, "_S_9001", "I9000001", f"{directory.name}/out") == []


def test_demo_second_run_starts_no_job(directory, output):
    assert count_jobs(output)["extract"] >= 4
    assert not count_jobs(run_demo(directory))
