"""Score a method on the paper's simulation, for its Figures 5, 6 and 9."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph.benchmark.paper_plan import FIRST_SEED, MAG, PROXY_DECIDED, SUMMARY, Setting, Size
from atrophygraph.benchmark.paper_tuning import GRIDS, Options, extract_claimed_edges, find_edges, tune_options
from atrophygraph.benchmark.score import Edge, Score, score_edges
from atrophygraph.benchmark.simulate import Simulation, simulate_paper
from atrophygraph.core.config import load_config
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.published.algorithm import fit_published
from atrophygraph.discovery.published.oracle import Oracle


def score_method(method: str, size: Size) -> pd.DataFrame:
    """Return one row for each sweep, setting, seed and stage. Sweeps that share a setting share its runs."""
    sweeps = size.list_sweeps()
    settings = dict.fromkeys(setting for sweep in sweeps.values() for setting in sweep)
    runs = {setting: score_setting(method, setting, size) for setting in settings}
    return pd.concat([runs[setting].assign(sweep=name) for name, sweep in sweeps.items() for setting in sweep])


def score_setting(method: str, setting: Setting, size: Size) -> pd.DataFrame:
    """Tune a method for one setting and score it on other seeds. Every method is told the true k."""
    settings = load_config(discovery={"k": setting.k}).discovery
    graph_count = max(1, size.tuning_variables // setting.variables)
    if method in GRIDS and not GRIDS[method].refits:  # one run tries every value, so more graphs cost little
        graph_count *= 4
    options = tune_options(method, [_simulate_setting(seed, setting) for seed in range(graph_count)], settings)
    rows, is_small = [], setting.variables == Setting().variables
    for seed in range(FIRST_SEED, FIRST_SEED + (size.large_seeds if options and not is_small else size.seeds)):
        simulation = _simulate_setting(seed, setting)
        rows.append({"seed": seed, **_score_summary_graph(method, simulation, settings, options)})
        if method == "proxy-published" and is_small:
            rows += [{"seed": seed, **row} for row in _score_stages(simulation, settings, setting.k)]
    options_label = ", ".join(f"{name} {value:g}" for name, value in options.items())
    return pd.DataFrame(rows).assign(method=method, options=options_label, **setting._asdict())


def summarize_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Average the runs of each setting in two ways, with standard errors.

    The scoring `strict` counts every run, and a crash scores 0. The scoring `authors` leaves out the runs in which
    a method crashes or finds nothing, and the graphs without edges.
    """
    scored = pd.concat([runs.assign(scoring="strict"), runs[runs["answered"]].assign(scoring="authors")])
    groups = scored.groupby(["sweep", *Setting._fields, "method", "stage", "scoring", "options"], sort=False)
    measures = groups[list(Score._fields)]
    counts = groups["crashed"].agg(runs="size", crashes="sum")
    return counts.join([measures.mean(), measures.sem().add_suffix("_se")]).reset_index()


def _simulate_setting(seed: int, setting: Setting) -> Simulation:
    return simulate_paper(np.random.default_rng(seed), *setting)


def _build_row(stage: str, edges: Set[Edge], truth: Set[Edge]) -> dict[str, Any]:
    return {"stage": stage, "crashed": False, "answered": bool(edges and truth), **score_edges(edges, truth)._asdict()}


def _score_summary_graph(
    method: str, simulation: Simulation, settings: DiscoverySettings, options: Options
) -> dict[str, Any]:
    try:
        return _build_row(
            SUMMARY, extract_claimed_edges(find_edges(method, simulation.cohort, settings, options)), simulation.truth
        )
    except ArithmeticError, ValueError:  # an InputError or a numerical failure is a result
        return {"stage": SUMMARY, "crashed": True, "answered": False, **Score(0, 0, 0)._asdict()}


def _score_stages(simulation: Simulation, settings: DiscoverySettings, k: int) -> Iterator[dict[str, Any]]:
    """Score the MAG against the true one, and the edges that the proxy test kept against the true ones that it saw."""
    run = fit_published(simulation.cohort, settings)
    regions = simulation.cohort.regions
    truth = np.array([[(source, target) in simulation.truth for target in regions] for source in regions])
    yield _build_row(MAG, run.mag.list_adjacencies(), Oracle(truth, k).build_mag().list_adjacencies())
    if tested := set(run.search.decisions):
        yield _build_row(PROXY_DECIDED, {edge for edge in tested if run.search.edges[edge]}, tested & simulation.truth)
