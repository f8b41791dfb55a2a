from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from figure_checks import (
    assert_circles_disjoint,
    assert_journal_format,
    compute_clearances,
    draw_figure,
    get_circles,
    get_collections,
    get_texts,
    sample_shafts,
)
from graph_builders import (
    SPECIAL_NAMES,
    build_graph,
    build_grouped_regions,
    build_onset_order,
    build_random_graph,
    build_results,
)
from matplotlib.colors import to_hex

from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.core.meta_graph import PAPER_GROUPS
from atrophygraph.report.figures.arrows import RED

REGIONS = build_grouped_regions(PAPER_GROUPS, each=3)
REVERSED_CHAIN = build_graph(REGIONS["name"], [(f"{a}0", f"{b}0") for a, b in pairwise(PAPER_GROUPS[::-1])])


@pytest.mark.parametrize(
    ("groups", "panel_count", "edge_count", "width"),
    [
        (PAPER_GROUPS, 2, 250, 183),
        (PAPER_GROUPS, 2, 40, 89),
        (PAPER_GROUPS, 1, 20, 183),
        (PAPER_GROUPS, 3, 20, 183),
        (PAPER_GROUPS, 10, 20, 183),
        (PAPER_GROUPS, 4, 20, 89),
        (PAPER_GROUPS[:2], 2, 20, 120),
        (SPECIAL_NAMES, 2, 40, 183),
        ([f"A long name of network {number}" for number in range(24)], 2, 60, 183),
    ],
)
def test_draw_meta_graphs_panels_share_positions_without_overlap(groups, panel_count, edge_count, width):
    regions, onset_order = build_grouped_regions(groups, each=3), build_onset_order(groups)
    graphs = [replace(build_random_graph(regions["name"], edge_count, i), method=f"m{i}") for i in range(panel_count)]
    results = [build_results(graph, regions, synthetic=True, onset_order=onset_order) for graph in graphs]
    figure = draw_figure("meta", *results, width=width)
    assert_journal_format(figure, width)
    centers, radii = get_circles(figure, "group")
    assert_circles_disjoint(centers, radii)
    rings = centers.reshape(panel_count, len(groups), 2)
    assert np.allclose(rings - rings[:, :1], rings[0] - rings[0, 0])
    panels = zip(results, rings, get_collections(figure, "edges"), get_collections(figure, "heads"), strict=True)
    for each, ring, lines, heads in panels:
        drawn = set()
        for line, head in zip(sample_shafts(lines), heads.get_paths(), strict=True):
            assert compute_clearances(line, centers, radii).min() > 0
            nearest = [compute_clearances(end[:1], ring, 0).argmin() for end in (line, head.vertices)]
            drawn.add(tuple(each.meta.groups[index] for index in nearest))
        assert drawn == each.meta.directed_edges()


def test_draw_meta_graphs_arrow_against_the_order_is_red_and_dashed():
    edges = [("Hippocampus0", "Frontal0"), ("Hippocampus1", "Frontal0"), ("Frontal0", "Hippocampus0")]
    (lines,) = get_collections(
        draw_figure("meta", build_results(build_graph(REGIONS["name"], edges), REGIONS)), "edges"
    )
    assert [to_hex(color) == RED.lower() for color in lines.get_edgecolor()[1::2]] == [False, True]
    assert [dashes is not None for _, dashes in lines.get_linestyle()[1::2]] == [False, True]
    two_edge_width, one_edge_width = lines.get_linewidth()[1::2]
    assert two_edge_width > 1.5 * one_edge_width
    forward, backward = sample_shafts(lines)
    assert np.linalg.norm(forward[:, None] - backward, axis=2).min() > 1


def test_draw_meta_graphs_claims_are_in_the_caption_only():
    results = build_results(REVERSED_CHAIN, REGIONS)
    figure = draw_figure("meta", results)
    for expected in ("one way: holds", "Sources: Occipital", "order: does not hold", results.meta.order_text):
        assert expected in figure.caption and expected not in " ".join(get_texts(figure))
    assert "Synthetic" not in figure.caption + " ".join(get_texts(figure))


def test_draw_meta_graphs_failed_control_marks_only_its_panel():
    failed = build_results(replace(REVERSED_CHAIN, method="dynotears"), REGIONS, fails_control=True)
    figure = draw_figure("meta", build_results(REVERSED_CHAIN, REGIONS), failed)
    (warning,) = [text for text in figure.main_axes.texts if "negative control" in text.get_text()]
    assert warning.get_position()[0] > 183 / 2
    _, first, second = figure.caption.split("\n\n")
    assert ": holds" in first and ": holds" not in second and "no better than its negative control" in second


def test_draw_meta_graphs_onset_marks_are_proportional_to_the_lead():
    onset_order = build_onset_order(PAPER_GROUPS)
    onset_order.loc[7, ["lead_years", "ci_low", "ci_high"]] = np.nan
    figure = draw_figure("meta", build_results(build_graph(REGIONS["name"], []), REGIONS, onset_order=onset_order))
    marks = [patch for patch in figure.main_axes.patches if patch.get_gid() is None]
    assert np.corrcoef([mark.center[0] for mark in marks], onset_order["lead_years"][:7])[0, 1] == pytest.approx(1)
    assert [to_hex(mark.get_facecolor()) == "#ffffff" for mark in marks] == [False] * 3 + [True] * 2 + [False] * 2
    assert "not estimable" in get_texts(figure) and "(b) Onset order" in figure.caption


@pytest.mark.parametrize(
    ("edges", "expected"), [([], "No edges found"), ([("Insula0", "Insula1")], "No edges between groups")]
)
def test_draw_meta_graphs_without_meta_edges_says_so(edges, expected):
    assert expected in get_texts(draw_figure("meta", build_results(build_graph(REGIONS["name"], edges), REGIONS)))


def test_draw_meta_graphs_without_meta_regions_draws_the_regions():
    regions = build_ungrouped_regions("abc")
    graphs = build_graph("abc", ["ab"], effect=0.5), build_graph("abc", ["bc", "ca"], "dynotears", weight=-2.0)
    figure = draw_figure("meta", *(build_results(graph, regions) for graph in graphs))
    assert_journal_format(figure, 183)
    assert [len(lines.get_paths()) for lines in get_collections(figure, "edges")] == [1, 2]
    assert "no grouping" in figure.caption and "Width" not in figure.caption  # the effects have different units
