"""Score methods on the benchmark's simulations and on the paper's."""

from pathlib import Path

import pandas as pd

from atrophygraph import report
from atrophygraph.core.settings import Config
from atrophygraph.io.files import read_pickle, write_pickle, write_tsv
lazy from atrophygraph.benchmark import compare, paper
lazy from atrophygraph.benchmark.paper_plan import SIZES
lazy from atrophygraph.benchmark.scenarios import select_scenarios
lazy from atrophygraph.report.paper import FIGURES


def score_benchmark_seeds(first_seed: int, last_seed: int, scores_file: Path) -> None:
    """Run the default method on every simulated scenario."""
    scenarios = select_scenarios([], real_scans=False)
    write_pickle(scores_file, compare.run_scenarios(scenarios, ["proxy"], range(first_seed, last_seed + 1)))


def tabulate_benchmark(scores: list[Path], table_file: Path) -> None:
    write_tsv(table_file, compare.summarize_scores(pd.concat(map(read_pickle, scores))), digits=4)


def score_paper_method(method: str, size: str, scores_file: Path) -> None:
    """Run one method in every setting of the paper's simulation."""
    write_pickle(scores_file, paper.score_method(method, SIZES[size]))


def draw_paper_figures(scores: list[Path], table_file: Path, config: Config) -> None:
    """Write the table of mean scores and, beside it, Figures 5, 6 and 9."""
    table = paper.summarize_scores(pd.concat(map(read_pickle, scores)))
    write_tsv(table_file, table, digits=4)
    for name, draw in FIGURES.items():
        report.save_figure(draw(table, config.figures), table_file.with_name(name), config.figures)
