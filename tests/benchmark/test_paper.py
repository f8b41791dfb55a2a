from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from figure_checks import assert_journal_format, get_texts

from atrophygraph.benchmark import paper
from atrophygraph.benchmark.paper_plan import SIZES, Setting, Size
from atrophygraph.benchmark.paper_tuning import GRIDS, extract_claimed_edges, find_edges, tune_options
from atrophygraph.benchmark.score import score_edges
from atrophygraph.benchmark.simulate import simulate_paper
from atrophygraph.core.config import load_config
from atrophygraph.discovery.registry import METHODS
from atrophygraph.report.paper import FIGURES

SMALL = Size(4, 2, 5, (600, 1200), (2, 3), (5, 8), (0.1, 0.3), 8)
SETTINGS = load_config(discovery={"k": 2}).discovery


@pytest.fixture(scope="module")
def scores():
    """Real scores of two quick methods. The others get Granger's, so that every line is drawn."""
    granger, published = (paper.score_method(method, SMALL) for method in ("granger", "proxy-published"))
    others = [granger.assign(method=method) for method in METHODS if method != "proxy-published"]
    return paper.summarize_scores(pd.concat([published, *others]))


def test_grids_cover_every_baseline():
    assert set(METHODS) - set(GRIDS) == {"proxy", "proxy-published"}


def test_score_setting_tunes_on_other_seeds(monkeypatch):
    seeds, simulate = [], paper._simulate_setting
    monkeypatch.setattr(paper, "_simulate_setting", lambda seed, setting: seeds.append(seed) or simulate(seed, setting))
    runs = paper.score_setting("granger", Setting(n=100), replace(SIZES["full"], seeds=2))
    assert runs["seed"].tolist() == seeds[-2:] == [10_000, 10_001]
    assert max(seeds[:-2]) < 1000


@pytest.mark.parametrize(("method", "option"), [("granger", "alpha"), ("ng-em", "threshold")])
def test_tune_options_filters_match_separate_runs(method, option):
    simulation = simulate_paper(np.random.default_rng(3), n=300)
    f1 = {
        value: score_edges(
            extract_claimed_edges(find_edges(method, simulation.cohort, SETTINGS, {option: value})), simulation.truth
        ).f1
        for value in GRIDS[method].filters[option]
    }
    assert len(set(f1.values())) > 1
    assert f1[tune_options(method, [simulation], SETTINGS)[option]] == max(f1.values())


def test_extract_claimed_edges_handles_each_kind():
    kinds = ["directed", "partial", "undirected", "bidirected"]
    edges = pd.DataFrame({"source": [0, 2, 4, 6], "target": [1, 3, 5, 7], "kind": kinds})
    assert extract_claimed_edges(edges) == {(0, 1), (2, 3), (4, 5), (5, 4)}


def test_summarize_scores_crashes_count_only_in_strict_score(monkeypatch):
    truth = paper._simulate_setting(10_000, Setting())
    right = pd.DataFrame(sorted(truth.truth), columns=["source", "target"]).assign(kind="directed")
    answers = [right, right[:0], None, right]

    def answer(*_):
        if (edges := answers.pop(0)) is None:
            raise np.linalg.LinAlgError
        return edges

    monkeypatch.setattr(paper, "_simulate_setting", lambda *_: truth)
    monkeypatch.setattr(paper, "find_edges", answer)
    table = paper.summarize_scores(paper.score_setting("proxy", Setting(), SMALL).assign(sweep="k")).set_index(
        "scoring"
    )
    assert table.loc["strict", ["runs", "crashes", "f1"]].tolist() == [4, 1, 0.5]
    assert table.loc["authors", ["runs", "crashes", "f1"]].tolist() == [2, 0, 1]


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize("width", [183, 89])
def test_figures_fit_journal_width_with_synthetic_label(scores, name, width):
    figure = FIGURES[name](scores, load_config(figures={"width_mm": width}).figures)
    assert_journal_format(figure, width)
    assert "Synthetic data" in get_texts(figure)


@pytest.mark.parametrize(("name", "sweep"), [("figure5", "k"), ("figure9", "variables")])
def test_figures_draw_each_method_at_its_score(scores, name, sweep):
    lines = {line.get_gid(): line for line in FIGURES[name](scores, load_config().figures).main_axes.lines}
    rows = scores.query("sweep == @sweep and scoring == 'strict' and stage == 'summary graph'")
    heights = np.concatenate(
        [lines[f"scores-{sweep}-strict-f1-{simulation}"].get_ydata() for simulation in rows["method"].unique()]
    )
    assert len(heights) == 2 * len(METHODS)
    assert np.corrcoef(heights, rows["f1"])[0, 1] == pytest.approx(-1)
