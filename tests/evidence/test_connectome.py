import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.evidence import read_connectome
from atrophygraph.evidence.connectome import compare_with_connectome

REGIONS = load_atlas("aal90").regions
NAMES = REGIONS["name"].tolist()
DISTANCE = cdist(*[REGIONS[["x", "y", "z"]]] * 2) + np.diag(np.full(90, np.inf))
SMALL = REGIONS.iloc[:6]
MATRIX = pd.DataFrame(np.outer(np.arange(1, 7), np.arange(1, 7)) / 4 * (1 - np.eye(6)), NAMES[:6], NAMES[:6])


def draw_connectome(rng):
    """Return a connectome that falls with distance and has hubs, the hub scores, and its pair-specific part."""
    hub, specific = rng.normal(size=90), np.triu(rng.normal(size=(90, 90)), 1)
    specific += specific.T
    return pd.DataFrame(np.exp(-DISTANCE / 15 + hub + hub[:, None] + specific), NAMES, NAMES), hub, specific


def run_test(rng, connectome, log_weights):
    weights = np.exp(log_weights) * np.isfinite(DISTANCE)
    adjacency = np.zeros((90, 90), dtype=bool)
    adjacency.flat[rng.choice(weights.size, 40, replace=False, p=weights.ravel() / weights.sum())] = True
    graph = CausalGraph(tuple(NAMES), build_edge_table(tuple(NAMES), adjacency), "proxy")
    return compare_with_connectome(graph, connectome, REGIONS, seed=0)


@pytest.mark.parametrize("hub_preference", [0, 1])
def test_compare_with_connectome_edges_between_neighbors_or_hubs_holds_level(hub_preference):
    rng, results = np.random.default_rng(0), []
    for _ in range(20):
        connectome, hub, _ = draw_connectome(rng)
        results.append(run_test(rng, connectome, -DISTANCE / 6 + hub_preference * (hub + hub[:, None])))
    assert min(result.observed for result in results) > 75  # a null without distance would reject every one
    assert 0.4 < np.mean([result.p_value for result in results]) < 0.8
    assert sum(result.follows for result in results) <= 2


def test_compare_with_connectome_edges_along_connections_follows():
    rng = np.random.default_rng(0)
    connectome, _, specific = draw_connectome(rng)
    result = run_test(rng, connectome, -DISTANCE / 15 + specific)
    assert result.follows and result.p_value < 0.01


def test_compare_with_connectome_empty_graph_not_tested():
    graph = CausalGraph(tuple(NAMES), build_edge_table(tuple(NAMES), np.zeros((90, 90), bool)), "proxy")
    result = compare_with_connectome(graph, MATRIX, REGIONS, seed=0)
    assert (result.pairs, result.p_value, result.follows) == (0, None, False)


@pytest.mark.parametrize(
    "text",
    [
        MATRIX.to_csv(),
        MATRIX.to_csv(index=False),
        MATRIX.to_csv(sep=";", decimal=","),
        MATRIX.to_csv(sep=" ", index_label=False),  # as R writes it
        "Structural connectivity\n\n" + MATRIX.iloc[::-1].to_csv(sep="\t", index_label="region"),
        MATRIX.where(np.triu(np.ones((6, 6), bool), 1)).to_csv(),
        MATRIX.rename(columns=str.lower, index=SMALL.set_index("name")["abbreviation"]).to_csv(),
        MATRIX.reindex(["Brainstem", *NAMES[:6]], columns=["Brainstem", *NAMES[:6]], fill_value=9).to_csv(),
        MATRIX.reindex(["Pons", *NAMES[:6]], columns=["Pons", *NAMES[:6]], fill_value=9).to_csv(index_label=False),
    ],
)
def test_read_connectome_any_layout_same_matrix(tmp_path, text):
    (path := tmp_path / "matrix.csv").write_text(text)
    pd.testing.assert_frame_equal(read_connectome(path, SMALL).loc[NAMES[:6], NAMES[:6]], MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX.to_csv(index=False, header=False), "needs a header row"),
        (MATRIX.iloc[:5].to_csv(), "both a row and a column"),
        (MATRIX.iloc[:5].to_csv(index=False), "6 names, but 5 rows"),
        (MATRIX.iloc[[0, *range(6)]].to_csv(), "more than one row for Precentral_L"),
        (MATRIX.to_csv().replace("0.75", "high"), "line 2: 'high'"),
        (MATRIX.replace(0.75, np.nan).to_csv(), "no value between Precentral_L and Frontal_Sup_L"),
        ((MATRIX * 0).to_csv(), "same value"),
    ],
)
def test_read_connectome_invalid_matrix_raises(tmp_path, text, message):
    (path := tmp_path / "matrix.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_connectome(path, SMALL)


def test_read_connectome_other_spelling_of_desikan_names_matches(tmp_path):
    stems = ["bankssts", "cuneus", "entorhinal", "fusiform", "insula", "lingual"]
    labels, names = [f"ctx-lh-{stem}" for stem in stems], [f"L_{stem}_gmvol" for stem in stems]
    pd.DataFrame(MATRIX.to_numpy(), labels, labels).to_csv(path := tmp_path / "matrix.csv")
    np.testing.assert_array_equal(read_connectome(path, SMALL.assign(name=names)).loc[names, names], MATRIX)
