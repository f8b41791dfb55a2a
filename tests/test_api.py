import doctest

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from volume_tables import REGIONS, TRUE_EDGES, get_true_edges, read_edges, simulate_visits, write_table

import atrophygraph
from atrophygraph import InputError, api, discover


def test_discover_dataframes_or_arrays_gives_named_or_numbered_nodes():
    baseline, followup = simulate_visits()
    named, numbered = (
        discover(baseline, followup).graph,
        discover(baseline.to_numpy(), followup.to_numpy().tolist()).graph,
    )
    assert isinstance(named, nx.DiGraph)
    assert (list(named), set(named.edges)) == (REGIONS, get_true_edges())
    assert (list(numbered), set(numbered.edges)) == (list(range(6)), set(TRUE_EDGES))


def test_discover_invalid_values_leaves_the_arguments_unchanged():
    baseline, followup = (frame.to_numpy(copy=True) for frame in simulate_visits())
    baseline[0, 0], followup[1] = np.nan, followup[1] / 2
    before = baseline.copy(), followup.copy()
    discover(baseline, followup)
    np.testing.assert_array_equal([baseline, followup], before)


def test_discover_shuffled_labels_aligns_rows_and_columns():
    baseline, followup = (frame.rename(index="p{}".format) for frame in simulate_visits())
    assert (
        discover(baseline, followup.sample(frac=1, random_state=0)[REGIONS[::-1]]).directed_edges() == get_true_edges()
    )


def test_discover_id_column_aligns_rows():
    attributes = {"PTID": [f"p{number}" for number in range(400)], "Age": np.linspace(60, 90, 400)}
    baseline, followup = (frame.assign(**attributes) for frame in simulate_visits())
    graph = discover(baseline, followup.sample(frac=1, random_state=0).reset_index(drop=True)).graph
    assert (list(graph), set(graph.edges)) == (REGIONS, get_true_edges())


def test_discover_score_columns_are_no_nodes():
    names = ["TP", "SUB", "C", "D", "E"]
    baseline, followup = (frame.assign(MMSE=np.arange(400) % 30) for frame in simulate_visits(names))
    with pytest.warns(UserWarning, match="Not nodes.*MMSE"):
        graph = discover(baseline, followup).graph
    assert (list(graph), set(graph.edges)) == (names, get_true_edges(names))


def test_discover_unrelated_indexes_aligns_by_position():
    long = pd.concat(simulate_visits()).sort_index(kind="stable").reset_index(drop=True)
    assert discover(long[::2], long[1::2]).directed_edges() == get_true_edges()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda frame: frame[:-1], "400 rows and followup has 399"),
        (lambda frame: frame.rename(columns={"Insula_L": "Insula"}), "columns Insula_L, Insula"),
        (lambda frame: frame.assign(Insula_L="large"), "text in the columns Insula_L"),
        (lambda frame: frame["Insula_L"].to_numpy(), "one row per subject"),
        (lambda frame: frame.rename(columns={"Insula_L": "Amygdala_L"}), "repeats the columns Amygdala_L"),
    ],
)
def test_discover_mismatched_visits_are_rejected(corrupt, message):
    baseline, followup = simulate_visits()
    with pytest.raises(InputError, match=message):
        discover(baseline, corrupt(followup))


def test_discover_misaligned_rows_are_rejected():
    baseline, followup = simulate_visits()
    with pytest.raises(InputError, match="same subject at both visits"):
        discover(baseline, followup.sample(frac=1, random_state=0).reset_index(drop=True))


@pytest.mark.parametrize("convert", [np.asarray, lambda counts: np.array(["e3/e3", "e3/e4", "e4/e4"])[counts]])
def test_discover_any_covariate_is_adjusted_for(convert):
    baseline, followup = simulate_visits(n=2000)
    allele_counts = np.random.default_rng(1).integers(3, size=2000)
    baseline["Occipital_Mid_L"] -= 0.2 * allele_counts
    followup["Occipital_Mid_L"] -= 0.2 * allele_counts
    followup["Insula_L"] -= 0.06 * allele_counts
    result = discover(baseline, followup, covariates=pd.DataFrame({"APOE4": convert(allele_counts)}))
    assert result.directed_edges() == get_true_edges() and "APOE4" in result.details["covariates"]


def test_discover_cohort_dataframe_matches_its_file(tmp_path):
    path = write_table(tmp_path / "volumes.csv")
    table = pd.read_csv(path, parse_dates=["date"]).assign(education=np.arange(800) % 20)
    expected = atrophygraph.discover_cohort(path)
    assert expected.directed_edges() == get_true_edges()
    pd.testing.assert_frame_equal(atrophygraph.discover_cohort(table.drop(columns="education")).edges, expected.edges)
    result = atrophygraph.discover_cohort(table.set_index(["subject", "date"]), covariates=["education"])
    assert result.directed_edges() == get_true_edges() and "education" in result.details["covariates"]
    with pytest.raises(InputError, match=r"^the DataFrame"):
        atrophygraph.discover_cohort(table[:400])


def test_discover_after_pair_keeps_a_custom_atlas(tmp_path):
    names = [f"parcel_{letter}" for letter in "abcdef"]
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/atlas.yaml").write_text("format: 1\ntitle: Mine\n")
    groups = ["Hippocampus", "Amygdala", "Temporal", "Insula", "Frontal", "Occipital"]
    regions = pd.DataFrame({"label": range(1, 7), "name": names, "meta_region": groups})
    regions.to_csv(tmp_path / "mine/regions.tsv", sep="\t", index=False)
    study = atrophygraph.pair(write_table(tmp_path / "volumes.csv", names), atlases=[tmp_path / "mine"])
    result = discover(study.baseline[names[::-1]], study.followup)
    assert result.meta.directed_edges() == get_true_edges(groups)


def test_discover_misspelled_names_get_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean 'discovery\.alpha'"):
        discover(*simulate_visits(), alpah=0.01)
    with pytest.raises(InputError, match="Did you mean 'dynotears'"):
        discover(*simulate_visits(), method="dynotear")


def test_discover_evidence_runs_on_request_only():
    assert discover(*simulate_visits()).evidence is None
    result = discover(*simulate_visits(), evidence={"resamples": 10, "swaps": 2, "plantings": 0})
    assert result.edges["stability"].tolist() == [1, 1, 1]


def test_pair_output_passes_to_discover_and_save(tmp_path):
    study = atrophygraph.pair(write_table(tmp_path / "volumes.csv"))
    result = discover(study.baseline, study.followup, covariates=study.covariates, people=study.people)
    result.save(tmp_path / "out")
    assert read_edges(tmp_path / "out/edges.tsv") == get_true_edges()
    assert read_edges(tmp_path / "out/meta_edges.tsv") == {
        ("Hippocampus", "Amygdala"),
        ("Amygdala", "Temporal"),
        ("Insula", "Frontal"),
    }


def test_save_foreign_files_are_preserved(tmp_path):
    (tmp_path / "evidence").mkdir()
    for name in ("README.txt", "evidence/mine.tsv", "evidence/stability.tsv"):
        (tmp_path / name).write_text("earlier")
    discover(*simulate_visits()).save(tmp_path)
    inclusion_mask = {file.name for file in tmp_path.rglob("*.*") if file.read_text() == "earlier"}
    assert inclusion_mask == {"README.txt", "mine.tsv", "stability.tsv"}


def test_repr_html_markup_in_names_stays_text():
    result = discover(*simulate_visits(["<b>", "=1+1", "a_b & 5%", "$x", "e", "f"]))
    html = result._repr_html_()
    assert "<td>&lt;b&gt;</td>" in html and "<img" in html and "mathjax_ignore" in html
    assert "3 edges among 6 regions" in repr(result)
    assert result.plot(width_mm=89).get_figwidth() == pytest.approx(89 / 25.4)


def test_api_doctests_pass():
    assert doctest.testmod(api) == (0, 5)


def test_discover_cohort_column_as_node_and_covariate_is_rejected(tmp_path):
    with pytest.raises(InputError, match="both name mmse"):
        atrophygraph.discover_cohort(tmp_path / "volumes.csv", covariates=["mmse"], input={"extra_nodes": ["MMSE"]})
