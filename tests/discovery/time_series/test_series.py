import json

import numpy as np
import pandas as pd
import pytest
from processes import CHAIN, get_edge_kinds, simulate_series

import atrophygraph
from atrophygraph.core.errors import InputError

STRICT = {"alpha": 0.001}
# The example of Geiger et al. (2015): the third variable is hidden.
CONFOUNDED = np.array([[0.9, 0, 0.5], [0.1, 0.1, 0.8], [0, 0, 0.9]]).T


def discover_series(series, method, k=None, **settings):
    return atrophygraph.discover_series(series, k, method, **settings)


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(simulate_series(CHAIN, np.random.default_rng(0).laplace(size=(2100, 3))), columns=list("abc"))


@pytest.mark.parametrize("method", ["proxy", "proxy-published", "granger", "temporal-pc", "ng-em", "dynotears"])
def test_discover_series_paired_method_recovers_chain(table, method):
    assert discover_series(table, method, k=1, **STRICT).directed_edges() == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("k", [2, 3])
def test_aggregated_block_averages_recovers_matrix(k):
    rng = np.random.default_rng(k)
    units = np.array([1, 50, 0.1])
    averages = simulate_series(CHAIN, rng.laplace(size=(100 + 4000 * k, 3))).reshape(-1, k, 3).mean(axis=1)
    graph = discover_series(averages * units, "aggregated", k, **STRICT)
    np.testing.assert_allclose(graph.details["matrix"] * units[:, None] / units, CHAIN, atol=0.06)
    assert graph.directed_edges() == {(0, 1), (1, 2)}
    assert discover_series(averages, "granger", **STRICT).directed_edges() > graph.directed_edges()
    scale = averages.std(axis=0)
    np.testing.assert_allclose(graph.edges["effect"], [0.5, -0.5] * scale[:2] / scale[1:], atol=0.06)
    json.dumps(graph.details, allow_nan=False)


def test_aggregated_unknown_block_length_estimates_it():
    noise = np.random.default_rng(1).laplace(size=(16_100, 2))
    graph = discover_series(simulate_series(CHAIN[:2, :2], noise).reshape(-1, 2, 2).mean(axis=1), "aggregated")
    assert graph.details["k"] == 2
    np.testing.assert_allclose(graph.details["matrix"], CHAIN[:2, :2], atol=0.05)


def test_hidden_var_confounder_recovers_observed_block():
    observed = simulate_series(CONFOUNDED, np.random.default_rng(2).normal(size=(50_000, 3)))[:, :2]
    naive = discover_series(observed, "granger").details["matrix"]
    np.testing.assert_allclose(np.transpose(naive), [[0.89, 0.35], [0.08, 0.65]], atol=0.02)
    graph = discover_series(observed, "hidden-var", **STRICT)
    assert min(np.abs(block - CONFOUNDED[:2, :2]).max() for block in graph.details["candidates"]) < 0.03
    assert graph.directed_edges() == {(0, 1)}
    assert graph.details["hidden"] == 1


def test_hidden_var_no_confounder_adds_no_component(table):
    graph = discover_series(table, "hidden-var", **STRICT)
    assert graph.details["hidden"] == 0
    assert graph.directed_edges() == {("a", "b"), ("b", "c")}


def test_aggregated_seasonal_series_notes_misfit():
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(2000, 2)) + np.sin(np.arange(2000)[:, None] * [0.9, 0.4]) * 2
    assert "does not describe" in " ".join(discover_series(rows, "aggregated", 2).details["notes"])


@pytest.mark.parametrize(
    "times",
    [
        np.arange(2000) * 0.72,
        pd.date_range("1850-01-01", periods=2000, freq="MS"),
        pd.date_range("2001-01-01", periods=2000).strftime("%Y-%m-%d"),
    ],
)
def test_parse_series_time_column_orders_rows(table, times):
    expected = discover_series(table, "granger")
    for dated in (table.assign(Time=times)[::-1], table.assign(time=times).set_index("time").sample(frac=1)):
        graph = discover_series(dated, "granger")
        assert graph.regions == ("a", "b", "c")
        pd.testing.assert_frame_equal(graph.edges, expected.edges)


@pytest.mark.parametrize(
    "extra",
    [
        {"Unnamed: 0": range(2000)},
        {"t": np.arange(2000) / 3},
        {"frame": range(1, 2001), "Time (s)": np.arange(2000) * 0.72},
        {"participant_id": "sub-01", "remarks": ["", "moved"] * 1000},
    ],
)
def test_parse_series_label_columns_are_dropped(table, extra):
    graph = discover_series(table.assign(**extra), "granger")
    assert graph.regions == ("a", "b", "c")
    np.testing.assert_allclose(graph.details["matrix"], discover_series(table, "granger").details["matrix"])


def test_parse_series_iso_dates_under_any_header_order_rows(table):
    dated = table.assign(when=pd.date_range("1950-01-01", periods=len(table)).strftime("%Y-%m-%d"))
    actual, expected = (atrophygraph.discover_series(rows, method="granger") for rows in (dated[::-1], table))
    assert actual.directed_edges() == expected.directed_edges() != set()


def test_discover_series_second_lag_adds_note(table):
    def is_noted(series):
        return "two steps back" in " ".join(discover_series(series, "granger").details["notes"])

    assert not is_noted(table)
    assert is_noted(table.assign(c=table["c"] + table["a"].shift(2)))


def test_to_pairs_skipped_time_is_not_bridged(table):
    kept = np.arange(2000) % 5 != 2
    skipped = discover_series(table.assign(time=range(2000))[kept], "granger")
    baseline = np.flatnonzero(kept[:-1] & kept[1:])
    before, after = (table.to_numpy()[rows] for rows in (baseline, baseline + 1))
    expected = np.linalg.lstsq(np.column_stack([before, np.ones(len(baseline))]), after)[0][:3]
    np.testing.assert_allclose(skipped.details["matrix"], expected)


@pytest.mark.parametrize(
    ("change", "method", "message"),
    [
        (lambda table: table[:2], "hidden-var", "For two visits"),
        (lambda table: table["a"], "proxy", "times by variables"),
        (lambda table: table.assign(c="3 kg"), "proxy", "text or infinite values in c"),
        (lambda table: table.assign(c=1.0), "aggregated", "one value throughout in c"),
        (lambda table: table.assign(row=range(2000, 0, -1)), "granger", "row only rises or only falls"),
        (lambda table: table.assign(Subject=np.arange(2000) // 2), "aggregated", "1000 subjects.*use discover"),
        (lambda table: table.set_axis(["0.31", "-1.2", "7"], axis=1), "granger", "first row holds values"),
        (lambda table: table.assign(time=np.arange(2000) // 2), "granger", "times repeat"),
        (lambda table: table.assign(time=np.arange(2000) ** 1.5), "granger", "not evenly spaced"),
        (lambda table: table.assign(c=table["a"] + table["b"]), "aggregated", "a sum"),
        (lambda table: table[:100], "aggregated", "at least 210 runs"),
        (lambda table: np.tile(table, 3), "hidden-var", "at most 8 variables"),
        (lambda table: table, "pnl", "one pair"),
        (lambda table: table, "hiden-var", "Did you mean 'hidden-var'"),
    ],
)
def test_discover_series_invalid_input_raises(table, change, method, message):
    with pytest.raises(InputError, match=message):
        discover_series(change(table), method)


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda x, noise: np.tanh((x + x**3 / 3 + noise) / 3),
        lambda x, noise: np.exp((x**2 + noise) / 3),
        lambda x, noise: np.cbrt(np.sin(2 * x) + x + 3 + noise / 2),
    ],
)
def test_pnl_either_column_order_finds_cause(mechanism):
    rng = np.random.default_rng(4)
    pair = pd.DataFrame({"cause": rng.normal(size=800)})
    pair["effect"] = mechanism(pair["cause"], rng.uniform(-1, 1, 800))
    for columns in (pair, pair[["effect", "cause"]], pair.sort_values("effect")):
        assert get_edge_kinds(discover_series(columns, "pnl")) == {("cause", "effect"): "directed"}


@pytest.mark.parametrize("seed", range(3))
def test_pnl_linear_gaussian_pair_is_undecided(seed):
    noise = np.random.default_rng(seed).normal(size=(600, 2))
    assert get_edge_kinds(discover_series(noise @ [[1, 0.8], [0, 1]], "pnl")) == {(0, 1): "undirected"}
    assert discover_series(noise, "pnl", **STRICT).edges.empty


def test_pnl_evenly_spaced_cause_is_found():
    cause = np.linspace(-2, 2, 500)
    effect = np.tanh(cause**2 / 2 + np.random.default_rng(5).uniform(-0.5, 0.5, 500))
    assert get_edge_kinds(discover_series(np.column_stack([effect, cause]), "pnl")) == {(1, 0): "directed"}


def test_discover_series_positive_white_noise_is_not_rejected_as_misaligned():
    assert discover_series(100 + np.random.default_rng(0).normal(size=(500, 6)), "granger", **STRICT).edges.empty
