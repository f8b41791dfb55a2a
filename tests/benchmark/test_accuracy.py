import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.benchmark import compare
from atrophygraph.benchmark.scenarios import SCENARIOS, select_scenarios
from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_paper
from atrophygraph.cli import main


def run_benchmark_command(capsys, *arguments):
    assert main(["benchmark", *map(str, arguments)]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t").set_index("scenario")


def test_score_edges_reversed_edge_is_false_and_missed():
    assert score_edges({(0, 1), (2, 1)}, {(0, 1), (1, 2), (2, 3)}) == pytest.approx((1 / 2, 1 / 3, 2 / 5))
    assert [score_edges(*pair).f1 for pair in [(set(), set()), (set(), {(0, 1)}), ({(0, 1)}, set())]] == [1, 0, 0]


@pytest.mark.parametrize("k", [1, 3])
def test_simulate_paper_linear_links_give_k_step_slopes(k):
    simulation = simulate_paper(np.random.default_rng(1), 200_000, k, edge_probability=0.5, links=["linear"])
    step = 0.5 * np.eye(5)
    step[tuple(np.transpose(list(simulation.truth)))] = 0.5
    slopes = np.linalg.lstsq(simulation.cohort.baseline, simulation.cohort.followup)[0]
    assert slopes == pytest.approx(np.linalg.matrix_power(step, k), abs=0.04)


def test_simulate_scenario_truth_matches_measure():
    for name in select_scenarios([], real_scans=False):
        scenario = replace(SCENARIOS[name], design={**SCENARIOS[name].design, "n": 30})
        assert bool(compare.simulate_scenario(scenario, 1).truth) == (scenario.measure != "any_edge"), name


def test_run_scenarios_exception_fails_every_measure(monkeypatch):
    def raise_error(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(compare, "run_method", raise_error)
    rows = compare.summarize_scores(compare.run_scenarios(["paper-k2", "paper-no-edges"], ["proxy"], range(2)))
    assert rows[["value", "met", "crashes"]].to_numpy().tolist() == [[0, "no", 2], [1, "no", 2]]


def test_summarize_scores_relative_target_uses_rival():
    scores = [
        ("paper-k2", "proxy", 0.99),
        ("paper-k2-unknown", "proxy", 0.96),
        ("paper-k3-unknown", "proxy", 0.5),
        ("paper-non-monotone", "proxy", 0.8),
        ("paper-non-monotone", "proxy-published", 0.7),
    ]
    runs = pd.DataFrame(scores, columns=["scenario", "method", "f1"])
    rows = compare.summarize_scores(runs.assign(precision=1, recall=1, false_edges=0, crashed=False))
    assert rows["target"].tolist() == pytest.approx([0.982, 0.97, np.nan, 0.7, np.nan], nan_ok=True)
    assert rows["met"].tolist() == ["yes", "no", "", "yes", ""]


def test_benchmark_command_patterns_select_scenarios(capsys):
    rows = run_benchmark_command(capsys, "paper-k[23]", "PAPER-K2", "--seeds", 20)
    assert rows.index.tolist() == ["paper-k2", "paper-k3"]
    assert (rows["seeds"] == 20).all() and (rows["value"] > 0.95).all()


def test_benchmark_command_real_scans_recovers_injected_edges(capsys, real_data):
    rows = run_benchmark_command(capsys, "qtim", "--seeds", 3, "--qtim", real_data / "qtim/volumes.tsv")
    assert rows.loc["qtim", "value"] > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["paper-dens"], "Did you mean 'paper-dense'?"),
        (["qtim"], "--qtim"),
        (["--method", "proxi"], "Did you mean 'proxy'?"),
        (["--seeds", "0"], "seeds"),
        (["--first-seed", "-1"], "0 or more"),
        (["--out", "."], "is a directory"),
    ],
)
def test_benchmark_command_invalid_arguments_are_rejected(capsys, arguments, message):
    assert main(["benchmark", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("recall", "precision", "expected"), [(1, 1, "yes"), (1, 0.9, "no"), (0.9, 1, "no")])
def test_summarize_scores_recall_scenario_requires_both_targets(recall, precision, expected):
    run = {"scenario": "visits", "method": "proxy", "recall": recall, "precision": precision}
    rows = compare.summarize_scores(pd.DataFrame([run]).assign(false_edges=0, crashed=False))
    assert rows["met"].tolist() == [expected]
