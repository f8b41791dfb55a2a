from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.atlas.name_matching import DESIKAN_CORTEX
from atrophygraph.benchmark.simulate import simulate_trajectories
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.evidence import replicate_edges

SETTINGS = load_config().discovery
SIMULATION = simulate_trajectories(
    np.random.default_rng(0), regions=30, edges=10, effect=0.5, onset="staggered", named=True
)
TRUTH = sorted(SIMULATION.truth)


def replicate(rows):
    edges = pd.DataFrame(rows, columns=["source", "target", "kind", "effect"])
    return replicate_edges(edges, SIMULATION.cohort, SETTINGS)


def test_replicate_edges_true_edges_replicate_and_their_reverses_do_not():
    table = replicate([(*edge, "directed", 0.1) for edge in [*TRUTH, *(edge[::-1] for edge in TRUTH)]]).edges
    assert table["replicated"][:10].mean() >= 0.9 and table["replicated"][10:].sum() <= 1
    assert table["effect_percent_per_year"][:10].mean() == pytest.approx(0.5, abs=0.1)


def test_replicate_edges_untestable_or_opposite_edges_have_status():
    source, target = TRUTH[0]
    rows = [(source.lower(), target, "directed", -0.1), (*TRUTH[1], "undirected", 0.1), ("Pons", target, "directed", 1)]
    result = replicate(rows)
    assert result.edges["status"].tolist() == ["opposite sign", "not oriented", "region not measured"]
    assert not result.edges["replicated"].any() and result.summary.startswith("0 of 1 tested edge ")


def test_replicate_edges_empty_graph_empty_table():
    table = replicate([]).edges
    assert table.empty and {"source", "target", "replicated"} <= set(table)


def test_replicate_edges_other_atlas_raises():
    with pytest.raises(InputError, match="saved graph's atlas"):
        replicate([("Pons", "Medulla", "directed", 0.1)])


def test_replicate_edges_two_spellings_of_desikan_names_match():
    names = [f"lh_{stem}_volume" for stem in list(DESIKAN_CORTEX)[:29]]
    cohort = replace(SIMULATION.cohort, regions=(*names, "Left-Thalamus-Proper"))
    rows = [("L_cuneus_gmvol", "Lthal", "directed"), ("Rthal", "L_cuneus_gmvol", "directed")]
    result = replicate_edges(pd.DataFrame(rows, columns=["source", "target", "kind"]), cohort, SETTINGS)
    assert (result.edges["status"] == "region not measured").tolist() == [False, True]
    assert "The cohort lacks Rthal." in result.summary
