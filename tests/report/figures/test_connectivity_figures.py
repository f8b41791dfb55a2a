"""The connectogram, the effect matrix and the surface maps."""

import numpy as np
import pytest
from figure_checks import draw_figure, get_collections, get_patches, get_texts, sample_shafts
from graph_builders import build_change, build_graph, build_results

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.report.figures.cortex import NO_REGION, assign_vertices, load_hemisphere
from atrophygraph.report.figures.surface import compute_outgoing_influence
from atrophygraph.report.nodes import build_anatomy_table

AAL, DESIKAN = load_atlas("aal90"), load_atlas("desikan")


def get_text_positions(figure, label):
    return np.array([text.get_position() for text in figure.main_axes.texts if text.get_text() == label])


def test_draw_connectogram_arrow_joins_the_labels_of_its_hemispheres():
    graph = build_graph(AAL.regions["name"], [("Hippocampus_L", "Cuneus_R")])
    figure = draw_figure("connectogram", build_results(graph, AAL.regions))
    (line,) = sample_shafts(*get_collections(figure, "edges"), halo=False)
    hippocampi, cunei = (get_text_positions(figure, label)[:2] for label in ("Hippocampus", "Cuneus"))
    assert np.linalg.norm(hippocampi[hippocampi[:, 0].argmin()] - line[0]) < 6
    assert np.linalg.norm(cunei[cunei[:, 0].argmax()] - line[-1]) < 7
    assert hippocampi[:, 0].mean() == pytest.approx(183 / 2, abs=0.3) and np.ptp(hippocampi[:, 1]) < 0.3
    assert get_text_positions(figure, "Frontal Sup")[0, 1] < hippocampi[0, 1] < cunei[0, 1]


def test_draw_effect_matrix_rows_are_sources_and_symmetric_edges_fill_both_cells():
    regions = DESIKAN.regions[:14]
    edges = [("Left-Hippocampus", "Right-Caudate"), ("Left-Putamen", "Left-Amygdala", "undirected")]
    figure = draw_figure("matrix", build_results(build_graph(regions["name"], edges, effect=[0.4, -0.2]), regions))
    labels = [text for text in figure.main_axes.texts if text.get_text()[-2:] in (" L", " R")]
    rows = {text.get_text(): text.get_position()[1] for text in labels if not text.get_rotation()}
    columns = {text.get_text(): text.get_position()[0] for text in labels if text.get_rotation()}
    (cells,) = [each for each in figure.main_axes.collections if each.get_gid() == "cells"]
    is_red = {}
    for path, (red, _, blue, _) in zip(cells.get_paths(), cells.get_facecolor(), strict=True):
        x, y = path.vertices[:4].mean(axis=0)
        source, target = (
            min(rows, key=lambda name: abs(rows[name] - y)),
            min(columns, key=lambda name: abs(columns[name] - x)),
        )
        is_red[source, target] = red > blue
    assert is_red == {
        ("Hippocampus L", "Caudate R"): True,
        ("Putamen L", "Amygdala L"): False,
        ("Amygdala L", "Putamen L"): False,
    }


def test_build_anatomy_table_column_names_give_way_to_the_atlas_names():
    regions = DESIKAN.regions.iloc[[4, 14]].assign(name=["Lhippo", "L_bankssts_gmvol"])
    nodes = build_anatomy_table(build_results(build_graph(regions["name"], []), regions, atlas=DESIKAN))
    assert nodes["short_name"].tolist() == ["Hippocampus L", "bankssts L"]


def test_compute_outgoing_influence_sums_only_directed_effects():
    names = list(AAL.regions["name"][:3])
    edges = [(names[0], names[1]), (names[0], names[2]), (names[1], names[2], "undirected")]
    with_effects, without = build_graph(names, edges, effect=[0.5, -0.25, 9]), build_graph(names, edges)
    assert compute_outgoing_influence(build_results(with_effects, AAL.regions)).tolist() == [0.75, 0, 0]
    assert compute_outgoing_influence(build_results(without, AAL.regions)).tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("regions", "atlas", "source"),
    [
        (AAL.regions.assign(label=range(90, 0, -1)), AAL, "projected"),
        (DESIKAN.regions, DESIKAN, "Desikan"),
        (AAL.regions, None, "approximate"),
    ],
)
def test_assign_vertices_puts_each_cortical_region_at_its_centroid(regions, atlas, source):
    results = build_results(build_graph(regions["name"][::-1], []), regions, atlas=atlas)
    nodes = build_anatomy_table(results)
    vertex_nodes, note = assign_vertices(results, nodes)
    assert source in note
    errors = []
    for side, labels in vertex_nodes.items():
        assigned = nodes.loc[np.unique(labels[labels != NO_REGION])]
        assert set(assigned["hemisphere"]) == {side} and len(assigned) >= 34
        assert not assigned["structure"].isin(["Hippocampus", "Amygdala", "Thalamus", "Putamen"]).any()
        for index, centroid in assigned[["x", "y", "z"]].iterrows():
            errors.append(np.linalg.norm(load_hemisphere(side).midthickness[labels == index].mean(axis=0) - centroid))
    assert np.median(errors) < 6 and max(errors) < 20


def test_draw_surface_maps_colors_only_the_atrophic_regions():
    names = DESIKAN.regions["name"]
    change = build_change(names, -2.0 * names.isin(["ctx-lh-rostralmiddlefrontal", "Right-Hippocampus"]))
    figure = draw_figure("surface", build_results(build_graph(names, []), DESIKAN.regions, change=change))
    views = [image.get_array().astype(int) for image in figure.main_axes.images[:4]]
    red_columns = [np.nonzero(view[..., 0] > view[..., 2] + 60)[1] / view.shape[1] for view in views]
    assert len(red_columns[0]) > 3000 and red_columns[0].mean() < 0.3  # anterior, on the left lateral view
    assert not len(red_columns[2]) and not len(red_columns[3])
    (tile,) = [patch for patch in get_patches(figure, "tile") if patch.get_facecolor()[2] < 0.1]
    label = get_text_positions(figure, "Hippocampus")[0]
    assert 0 < label[0] - tile.get_x() < 4 and "Loss (% per year)" in get_texts(figure)
