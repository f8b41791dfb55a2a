import numpy as np
import pytest
from figure_checks import (
    assert_circles_disjoint,
    assert_journal_format,
    compute_clearances,
    draw_figure,
    get_circles,
    get_collections,
    get_patches,
    get_texts,
    sample_shafts,
)
from graph_builders import SPECIAL_NAMES, add_random_effects, build_graph, build_random_graph, build_results
from matplotlib.colors import to_hex
from matplotlib.path import Path
from nilearn.datasets import load_mni152_brain_mask

from atrophygraph.atlas.loader import build_ungrouped_regions, load_atlas
from atrophygraph.core.config import load_config
from atrophygraph.core.graphs import EDGE_KINDS
from atrophygraph.report.figures.brain_outline import BrainOutline
from atrophygraph.report.figures.palette import compute_luma, get_group_colors
from atrophygraph.report.figures.region_graph import MAX_ROUTED_EDGES, compute_region_layout
from atrophygraph.report.nodes import get_edge_indices

SETTINGS = load_config().figures
AAL = load_atlas("aal90").regions
WITHOUT_COORDINATES = {
    "few": build_ungrouped_regions(SPECIAL_NAMES),
    "many": build_ungrouped_regions(f"gray matter volume {n}" for n in range(70)),
}


def draw_aal(edges, kind="regions", width=183, **columns):
    return draw_figure(kind, build_results(build_graph(AAL["name"], edges, **columns), AAL), width=width)


@pytest.mark.parametrize(
    ("atlas", "edge_count", "width"),
    [
        ("aal90", 40, 183),
        ("aal90", 15, 89),
        ("aal116", 60, 183),
        ("schaefer400", 20, 183),
        ("schaefer400", 8, 89),
        ("few", 20, 89),
        ("many", 20, 183),
    ],
)
def test_draw_region_graph_arrows_run_from_source_to_target_without_overlap(atlas, edge_count, width):
    regions = WITHOUT_COORDINATES[atlas] if atlas in WITHOUT_COORDINATES else load_atlas(atlas).regions
    graph = add_random_effects(build_random_graph(regions["name"], edge_count, seed=7))
    figure = draw_figure("regions", build_results(graph, regions, synthetic=True), width=width)
    assert_journal_format(figure, width)
    centers, radii = get_circles(figure, "region")
    assert len(radii) == len(regions)
    assert_circles_disjoint(centers, radii)
    is_labeled = np.array([patch.get_zorder() > 2 for patch in get_patches(figure, "region")])
    assert is_labeled.all() or atlas == "schaefer400" or width == 89
    lines, heads = sample_shafts(*get_collections(figure, "edges")), get_collections(figure, "heads")[0].get_paths()
    for (source, target), line, head in zip(get_edge_indices(graph), lines, heads, strict=True):
        assert 0 < compute_clearances(line[:1], centers, radii)[source] < 0.3
        assert 0 < compute_clearances(head.vertices[:1], centers, radii)[target] < 0.3
        assert np.linalg.norm(head.vertices[0] - head.vertices[1]) > 0.9
        assert compute_clearances(line, centers[is_labeled], radii[is_labeled]).min() > 0


def test_draw_region_graph_dense_schaefer400_labels_the_most_stable_edges():
    regions = load_atlas("schaefer400").regions
    graph = add_random_effects(build_random_graph(regions["name"], 150))
    figure = draw_figure("regions", build_results(graph, regions), width=120)
    labels = set(get_texts(figure)) & set(regions["abbreviation"])
    strongest = graph.edges.nlargest(8, "stability")[["source", "target"]].to_numpy().ravel()
    assert set(regions.set_index("name")["abbreviation"][strongest]) <= labels and len(labels) <= 80
    (routed,), (hairlines,) = get_collections(figure, "edges"), get_collections(figure, "background")
    assert len(routed.get_paths()) / 2 + len(hairlines.get_paths()) == 150


@pytest.mark.parametrize("width", [89, 183])
def test_draw_region_graph_aal90_has_every_abbreviation_and_its_key(width):
    figure = draw_aal([], width=width)
    assert set(AAL["abbreviation"]) <= set(get_texts(figure))
    for text in (" ".join(get_texts(figure)), figure.caption.replace("\N{NO-BREAK SPACE}", " ")):
        assert all(entry in text for entry in ("H, Hippocampus;", "FSO, Frontal Sup Orb;", "final L or R"))
    assert "no edges found" in get_texts(figure)[0] and "Synthetic data" not in get_texts(figure)


def test_draw_region_graph_width_follows_effect_and_gray_follows_stability():
    edges = [("Insula_L", "Insula_R"), ("Amygdala_L", "Cuneus_R"), ("Cuneus_L", "Angular_R")]
    figure = draw_aal(edges, effect=9.0, effect_percent_per_year=[0.2, 0.4, 0.3], stability=[0.9, 0.6, 0.3])
    (lines,) = get_collections(figure, "edges")
    widths = np.array(lines.get_linewidth()[1::2])
    assert widths / widths[0] == pytest.approx([1, 2, 1.5])
    assert (np.diff([compute_luma(color) for color in lines.get_edgecolor()[1::2]]) > 0.2).all()
    assert {"Stability:", "Effect (% a year per 10% deficit of the source):", "0.2", "0.4"} <= set(get_texts(figure))


def test_compute_region_layout_keeps_anatomy_with_the_front_at_the_left():
    layout = compute_region_layout(build_results(build_graph(AAL["name"], []), AAL), SETTINGS)
    nodes = layout.nodes
    assert nodes["left"].corr(nodes["y"]) < -0.97 and nodes["top"].corr(nodes["z"]) < -0.95
    assert Path(layout.brain.outline).contains_points(nodes[["left", "top"]]).all()


def test_draw_region_graph_fills_follow_the_grouping():
    figure = draw_figure("regions", build_results(build_graph(AAL["name"], []), AAL, grouping="lobe"))
    fills = [to_hex(patch.get_facecolor()) for patch in get_patches(figure, "region")]
    colors = get_group_colors(AAL["lobe"], SETTINGS)
    assert fills == AAL["lobe"].map(colors).tolist() and colors["Other"] == "#ffffff"


@pytest.mark.parametrize("pair", [("Hippocampus_L", "Hippocampus_R"), ("Amygdala_L", "Precuneus_R")])
def test_draw_region_graph_reciprocal_arrows_are_separated(pair):
    forward, backward = sample_shafts(*get_collections(draw_aal([pair, pair[::-1]]), "edges"))
    assert np.median(np.linalg.norm(forward[:, None] - backward, axis=2).min(axis=1)) > 0.7


def test_draw_region_graph_unoriented_ends_get_rings_and_a_legend():
    figure = draw_aal([(AAL["name"][i], AAL["name"][i + 40], kind) for i, kind in enumerate(EDGE_KINDS)])
    is_ring = [to_hex(fill) == "#ffffff" for fill in get_collections(figure, "heads")[0].get_facecolor()]
    assert is_ring == [False, True, False, True, True, False, False]  # -->, o->, o-o, <->
    assert {"Direction unknown", "Latent confounder"} <= set(get_texts(figure))
    assert "Negative effect" not in get_texts(figure)


def test_draw_region_graph_negative_effect_is_dotted():
    figure = draw_aal([("Insula_L", "Insula_R"), ("Amygdala_L", "Cuneus_R")], effect=[0.1, -0.1])
    styles = get_collections(figure, "edges")[0].get_linestyle()[1::2]
    assert [dashes is not None for _, dashes in styles] == [False, True] and "Negative effect" in get_texts(figure)


def test_compute_region_layout_without_coordinates_puts_connected_regions_together():
    regions = WITHOUT_COORDINATES["many"]
    graph = build_graph(regions["name"], [(regions["name"][i], regions["name"][69 - i]) for i in range(20)])
    positions = compute_region_layout(build_results(graph, regions), SETTINGS).nodes[["left", "top"]].to_numpy()
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    assert distances[*get_edge_indices(graph).T].max() < 1.5 * np.median(np.sort(distances)[:, 1])


def test_draw_region_graph_above_the_routing_limit_keeps_every_arrow():
    figure = draw_figure("regions", build_results(build_random_graph(AAL["name"], MAX_ROUTED_EDGES + 1), AAL))
    assert len(get_collections(figure, "edges")[0].get_paths()) == MAX_ROUTED_EDGES + 1


@pytest.mark.parametrize("kind", ["regions", "glass"])
def test_draw_figure_few_missing_coordinates_are_counted(kind):
    regions = AAL.assign(y=AAL["y"].mask(AAL.index < 3))
    figure = draw_figure(kind, build_results(build_graph(AAL["name"], [AAL["name"][2:4]]), regions))
    assert_journal_format(figure, 183)
    assert "3 regions without coordinates" in " ".join(get_texts(figure))


def test_draw_region_graph_generated_labels_have_a_key():
    regions = WITHOUT_COORDINATES["many"]
    text = " ".join(get_texts(draw_figure("regions", build_results(build_graph(regions["name"], []), regions))))
    assert all(name in text for name in regions["name"])


def test_brain_outline_matches_the_template():
    mask = load_mni152_brain_mask(resolution=1)
    projection = np.asarray(mask.dataobj).any(axis=0)
    points = np.indices(projection.shape).reshape(2, -1).T + mask.affine[1:3, 3]
    brain = BrainOutline.fit(183, 150, margin=3)
    inside = Path(brain.outline).contains_points(brain.project(points))
    assert (inside & projection.ravel()).sum() / (inside | projection.ravel()).sum() > 0.95


def test_draw_glass_brain_is_oriented_and_labels_connected_regions():
    figure = draw_aal([("Frontal_Mid_L", "Occipital_Mid_R")], "glass")
    centers = get_circles(figure, "region")[0].reshape(3, 2, 2)
    sagittal, coronal, axial = np.diff(centers, axis=1)[:, 0]
    assert sagittal[0] > 0 and coronal[0] > 0 and axial[0] > 0 and axial[1] > 0
    labels = {text.get_text(): text.get_position() for text in figure.main_axes.texts}
    assert set(labels) & set(AAL["abbreviation"]) == {"FML", "OMR"}
    assert np.linalg.norm([labels["FML"], labels["OMR"]] - centers[2], axis=1).max() < 6
