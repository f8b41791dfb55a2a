import subprocess
import sys

import numpy as np
import pytest
from figure_checks import assert_journal_format, draw_figure, get_texts
from graph_builders import (
    SPECIAL_NAMES,
    add_random_effects,
    build_change,
    build_graph,
    build_random_graph,
    build_results,
)

from atrophygraph import report
from atrophygraph.atlas.loader import build_ungrouped_regions, load_atlas
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import EDGE_KINDS


def test_import_registry_loads_no_plotting_library():
    code = "import sys; from atrophygraph.report import FIGURES; len(FIGURES); print(*sys.modules)"
    assert not {"matplotlib", "pandas"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


@pytest.mark.parametrize("name", report.list_default_figures(has_comparison=True))
def test_write_figure_empty_graph_writes_the_listed_files(name, tmp_path):
    regions = load_atlas("desikan").regions[:20]
    results = build_results(build_graph(regions["name"], []), regions, synthetic=True)
    report.write_figure(name, [results], tmp_path, load_config(figures={"formats": ["svg"]}).figures)
    assert {path.name for path in tmp_path.iterdir()} == set(report.list_figure_files(name, ["svg"]))
    for path in tmp_path.iterdir():
        content = path.read_text(encoding="utf-8").lower()
        assert "no edges found" in content and "synthetic data" in content


def test_draw_figure_unknown_kind_suggests_one():
    with pytest.raises(InputError, match="Did you mean 'matrix'"):
        draw_figure("matrx")


@pytest.mark.parametrize("kind", ["connectogram", "matrix", "surface", "glass"])
@pytest.mark.parametrize(
    ("atlas_name", "region_count", "edge_count", "width"),
    [("desikan", 14, 8, 183), ("desikan", 82, 40, 89), ("schaefer400", 400, 50, 183), (None, 12, 8, 89)],
)
def test_draw_figure_any_atlas_fits_a_journal(kind, atlas_name, region_count, edge_count, width):
    regions = load_atlas(atlas_name).regions[:region_count] if atlas_name else build_ungrouped_regions(SPECIAL_NAMES)
    graph = add_random_effects(build_random_graph(regions["name"], edge_count, kinds=EDGE_KINDS))
    change = build_change(regions["name"], np.linspace(-3, 0.5, region_count))
    figure = draw_figure(kind, build_results(graph, regions, change=change, fails_control=True), width=width)
    assert_journal_format(figure, width)
    assert "No better than its negative control" in get_texts(figure) and "negative control" in figure.caption
    assert "% a year per 10% deficit" in " ".join(get_texts(figure))
