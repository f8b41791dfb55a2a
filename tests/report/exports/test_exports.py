import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graph_builders import SPECIAL_NAMES, build_graph, build_meta_graph, build_random_graph
from pypdf import PdfReader

from atrophygraph.atlas.loader import build_ungrouped_regions, load_atlas
from atrophygraph.core.graphs import EDGE_KINDS
from atrophygraph.io.files import unescape_cell
from atrophygraph.report.exports import EXPORT_FILES, write_exports

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
AAL = load_atlas("aal90").regions
SYMMETRIC = ("undirected", "bidirected")
# From the GEXF 1.2 grammar, per element: required attributes, optional attributes, and the sequence of children.
GEXF_SCHEMA = {
    "gexf": ("version", "variant", "(meta )?graph "),
    "meta": ("", "lastmodifieddate", "((creator|keywords|description) )*"),
    "creator": ("", "", ""),
    "description": ("", "", ""),
    "graph": ("", "defaultedgetype idtype mode", "(attributes )*nodes edges "),
    "attributes": ("class", "mode", "(attribute )*"),
    "attribute": ("id title type", "", ""),
    "nodes": ("", "count", "(node )*"),
    "edges": ("", "count", "(edge )*"),
    "node": ("id", "label", "(attvalues )?"),
    "edge": ("id source target", "type label weight", "(attvalues )?"),
    "attvalues": ("", "", "(attvalue )*"),
    "attvalue": ("for value", "", ""),
}


def build_special_case():
    names = SPECIAL_NAMES
    graph = build_graph(names, [(names[i], names[i + 1], EDGE_KINDS[i % 4]) for i in range(len(names) - 2)])
    rows = np.arange(len(graph.edges))
    evidence = {
        "weight": rows - 4.5,
        "z": np.where(rows == 1, np.inf, np.where(rows == 2, np.nan, 2.0)),
        "tested": rows % 2 == 0,
        "rule": [None if row == 3 else "=a & b" for row in rows],
        "stability": rows / 10,
    }
    regions = build_ungrouped_regions(names).assign(meta_region=["=A", "<B>"] * (len(names) // 2))
    return replace(graph, edges=graph.edges.assign(**evidence)), regions


CASES = {
    "special": build_special_case,
    "empty": lambda: (build_graph(AAL["name"], []), AAL),
    "long": lambda: (build_random_graph(AAL["name"], 150), AAL),
    "numbered": lambda: (build_graph(range(4), [(2, 0), (0, 2), (0, 1)]), build_ungrouped_regions(range(4))),
}


def export_graph(directory, graph, regions, **options):
    write_exports(directory, graph, build_meta_graph(graph, regions), regions, **options)
    return directory


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    graph, regions = CASES[request.param]()
    edges = {(str(a), str(b), kind) for a, b, kind in graph.edges.iloc[:, :3].itertuples(index=False)}
    return export_graph(tmp_path_factory.mktemp("exports"), graph, regions), list(map(str, graph.regions)), edges


def read_tsv(path):
    return (
        pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False).map(unescape_cell).rename(columns=unescape_cell)
    )


def run_graphviz(path, output):
    process = subprocess.run(["dot", f"-T{output}", path], capture_output=True, check=True)
    assert not process.stderr
    return process.stdout


def compile_latex(directory, name):
    options = ["-halt-on-error", "-interaction=batchmode", "-no-shell-escape"]
    subprocess.run(["pdflatex", *options, f"{name}.tex"], cwd=directory, capture_output=True, check=True)
    assert "Overfull" not in (directory / f"{name}.log").read_text(errors="replace")
    return [page.extract_text() for page in PdfReader(directory / f"{name}.pdf").pages]


def test_write_exports_writes_the_listed_files(case):
    assert sorted(path.name for path in case[0].iterdir()) == sorted(EXPORT_FILES)


def test_tsv_lists_hold_every_edge_and_node(case):
    directory, nodes, edges = case
    assert set(read_tsv(directory / "edges.tsv")[["source", "target", "kind"]].itertuples(index=False)) == edges
    assert read_tsv(directory / "nodes.tsv")["name"].tolist() == nodes


def test_graphml_symmetric_edges_run_both_ways(case):
    directory, nodes, edges = case
    graph = nx.read_graphml(directory / "graph.graphml")
    assert graph.is_directed() and list(graph) == nodes
    assert set(graph.edges(data="kind")) == edges | {(b, a, kind) for a, b, kind in edges if kind in SYMMETRIC}


def test_cytoscape_json_holds_the_same_graph(case):
    directory, nodes, edges = case
    graph = nx.cytoscape_graph(json.loads((directory / "cytoscape.json").read_bytes()))
    assert list(graph) == nodes and set(graph.edges(data="kind")) == edges
    assert all(data["directed"] == (data["kind"] not in SYMMETRIC) for *_, data in graph.edges(data=True))


def test_gexf_symmetric_edges_are_undirected(case):
    directory, nodes, edges = case
    root = ElementTree.parse(directory / "graph.gexf")
    assert [node.get("id") for node in root.iterfind(".//{*}node")] == nodes
    written = {(edge.get("source"), edge.get("target"), edge.get("type")) for edge in root.iterfind(".//{*}edge")}
    assert written == {(a, b, "undirected" if kind in SYMMETRIC else "directed") for a, b, kind in edges}


def test_gexf_follows_its_schema(case):
    root = ElementTree.parse(case[0] / "graph.gexf").getroot()
    for element in root.iter():
        required, optional, children = GEXF_SCHEMA[element.tag.removeprefix("{http://www.gexf.net/1.2draft}")]
        assert set(required.split()) <= set(element.attrib) <= {*required.split(), *optional.split()}
        assert re.fullmatch(children, "".join(f"{child.tag.partition('}')[2]} " for child in element))
    types = {attribute.get("id"): attribute.get("type") for attribute in root.iterfind(".//{*}attribute")}
    patterns = {"boolean": "true|false", "long": r"-?\d+", "double": r"-?([\d.]+(e[-+]\d+)?|Infinity)", "string": ".*"}
    for attvalue in root.iterfind(".//{*}attvalue"):
        assert re.fullmatch(patterns[types[attvalue.get("for")]], attvalue.get("value"))


@pytest.mark.parametrize("synthetic", [True, False])
def test_gexf_and_graphml_keep_the_synthetic_label(tmp_path, synthetic):
    export_graph(tmp_path, build_graph("ab", ["ab"]), build_ungrouped_regions("ab"), synthetic=synthetic)
    assert ("Synthetic data" in ElementTree.parse(tmp_path / "graph.gexf").findtext(".//{*}description")) == synthetic
    assert nx.read_gexf(tmp_path / "graph.gexf").nodes["a"].get("synthetic", False) == synthetic
    assert nx.read_graphml(tmp_path / "graph.graphml").graph["synthetic"] == synthetic


def test_adjacency_and_brainnet_matrices_are_transposes(case):
    directory, nodes, edges = case
    expected = pd.DataFrame(0.0, index=nodes, columns=nodes)
    for source, target, kind in edges:
        expected.loc[source, target] = {"directed": 1, "partial": 0.5, "undirected": 0.25, "bidirected": 0.1}[kind]
        if kind in ("undirected", "bidirected"):
            expected.loc[target, source] = expected.loc[source, target]
    assert read_tsv(directory / "adjacency.tsv").set_index("source").astype(float).to_dict() == expected.to_dict()
    np.testing.assert_array_equal(np.loadtxt(directory / "brainnet.edge"), expected.T)


def test_brainnet_nodes_have_six_fields(case):
    directory, nodes, _ = case
    rows = [line.split() for line in (directory / "brainnet.node").read_text(encoding="utf-8").splitlines()]
    assert [unescape_cell(label) for *_, label in rows] == [re.sub("[ #]", "_", name) for name in nodes]
    numbers = np.array([row[:-1] for row in rows], dtype=float)
    assert numbers.shape == (len(nodes), 5) and np.isfinite(numbers).all()
    if len(nodes) == len(AAL):
        np.testing.assert_allclose(numbers[:, :3], AAL[["x", "y", "z"]], atol=0.01)


@needs_dot
def test_dot_holds_the_same_graph(case):
    directory, nodes, edges = case
    content = json.loads(run_graphviz(directory / "graph.dot", "dot_json"))
    assert [node["name"] for node in content["objects"]] == nodes
    assert {(nodes[e["tail"]], nodes[e["head"]], e["kind"]) for e in content.get("edges", [])} == edges
    assert all((edge.get("dir") == "both") == (edge["kind"] != "directed") for edge in content.get("edges", []))


@needs_dot
def test_dot_special_names_render_verbatim(tmp_path):
    names = [*SPECIAL_NAMES, "ends\\", 'odd\\"one']
    export_graph(tmp_path, build_graph(names, [names[-2:]]), build_ungrouped_regions(names))
    drawing = ElementTree.fromstring(run_graphviz(tmp_path / "graph.dot", "svg"))
    assert sorted(text.text for text in drawing.iterfind(".//{*}text")) == sorted(names)


@needs_latex
def test_latex_standalone_compiles_with_every_edge(case, tmp_path):
    directory, _, edges = case
    shutil.copy(directory / "edges.tex", tmp_path)
    pages = compile_latex(tmp_path, "edges")
    assert (len(pages) > 1) == (len(edges) > 100)
    assert ("No edges were found" in pages[0]) == (not edges)
    text = re.sub(r"[\s_]", "", "".join(pages))  # LaTeX draws an underscore as a rule
    for source, target, kind in edges:
        if kind == "directed" and re.fullmatch(r"\w+", source + target, re.ASCII):
            assert f"{source}→{target}".replace("_", "") in text


@needs_latex
def test_latex_inside_manuscript_compiles(tmp_path):
    names = [*SPECIAL_NAMES, "Aβ", "海马"]
    export_graph(tmp_path, build_graph(names, pairwise(names)), build_ungrouped_regions(names), synthetic=True)
    manuscript = r"\documentclass{article}\usepackage{longtable}\begin{document}\input{edges}After.\end{document}"
    (tmp_path / "paper.tex").write_text(manuscript)
    text = "".join(compile_latex(tmp_path, "paper")).replace(" ", "")
    for expected in ("<b>", "=1+1", "b&5%", "\\Nslash", "[x]", "U+6D77", "Syntheticdata", "After."):
        assert expected in text


@needs_latex
def test_latex_undecided_edges_are_marked_and_aligned_in_one_run(tmp_path):
    graph = build_graph(AAL["name"], [("Frontal_Sup_Medial_L", "Insula_L"), ("Insula_L", "Cuneus_R")])
    graph = replace(graph, edges=graph.edges.assign(status=["direct", "undecided"]))
    (text,) = compile_latex(export_graph(tmp_path, graph, AAL), "edges")
    assert ["†" in line for line in text.splitlines() if "Insula" in line] == [False, True]
    positions = {}
    PdfReader(tmp_path / "edges.pdf").pages[0].extract_text(
        visitor_text=lambda text, _, matrix, *rest: positions.setdefault(text.strip()[:6], matrix[4])
    )
    assert positions["Source"] == pytest.approx(positions["Fronta"], abs=0.5)


@needs_latex
def test_latex_effect_has_its_unit(tmp_path):
    graph = build_graph("ab", ["ab"], effect=0.875, effect_percent_per_year=0.25)
    (text,) = compile_latex(export_graph(tmp_path, graph, build_ungrouped_regions("ab")), "edges")
    assert "0.250" in text and "0.875" not in text and "%ayearper10%" in re.sub(r"\s", "", text)


def test_write_exports_keeps_evidence_and_omits_missing_values(tmp_path):
    graph, regions = build_special_case()
    meta = build_meta_graph(graph, regions)
    write_exports(tmp_path, graph, replace(meta, edges=meta.edges.assign(stability=0.75)), regions)
    attributes = nx.read_graphml(tmp_path / "graph.graphml").edges[SPECIAL_NAMES[2:4]]
    assert attributes == {"kind": "undirected", "weight": -2.5, "tested": True, "rule": "=a & b", "stability": 0.2}
    edge = ElementTree.parse(tmp_path / "graph.gexf").find(".//{*}edge[@id='2']")
    values = [attvalue.get("value") for attvalue in edge.iterfind(".//{*}attvalue")]
    assert values == ["undirected", "-2.5", "true", "=a & b", "0.2"]
    first = read_tsv(tmp_path / "meta_edges.tsv").set_index(["source", "target", "kind"]).loc["=A", "<B>", "directed"]
    assert first["stability"] == "0.75"
    assert first["region_edges"] == '$x$ -> say "hi"; <b> -> =1+1; it\'s #1 -> [x]~^'


def test_tsv_cells_are_not_formulas(tmp_path):
    for path in export_graph(tmp_path, *build_special_case()).glob("*.tsv"):
        cells = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False).to_numpy().ravel()
        assert not [cell for cell in cells if cell.startswith("=")]


def test_write_exports_severity_edges_are_not_in_the_graph(tmp_path):
    graph = replace(build_graph("abc", ["ab"]), severity_edges=build_graph("abc", ["bc"]).edges)
    export_graph(tmp_path, graph, build_ungrouped_regions("abc"))
    assert read_tsv(tmp_path / "severity_edges.tsv").to_numpy().tolist() == [["b", "c", "directed"]]
    assert list(nx.read_graphml(tmp_path / "graph.graphml").edges) == [("a", "b")]


def test_write_exports_writes_no_date_or_path(case):
    for path in case[0].iterdir():
        assert not re.search(rf"\d{{4}}-\d\d-\d\d|{re.escape(str(case[0]))}", path.read_text(encoding="utf-8"))


@needs_latex
def test_latex_long_names_fit_with_stability(tmp_path):
    names = ["Left Juxtapositional Lobule Cortex (formerly Supplementary Motor Cortex)", "[x]_" * 70]
    graph = build_graph(names, [names])
    export_graph(tmp_path, replace(graph, edges=graph.edges.assign(stability=0.75)), build_ungrouped_regions(names))
    assert "0.75" in compile_latex(tmp_path, "edges")[0]
    assert "Overfull" not in (tmp_path / "edges.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("module", "heavy_modules"), [("names", {"numpy", "pandas"}), ("exports", {"matplotlib", "networkx"})]
)
def test_import_loads_no_heavy_module(module, heavy_modules):
    code = f"import sys, atrophygraph.report.{module}; print(*sys.modules)"
    assert not heavy_modules & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
