"""Recognize the output of release 0.1.0, which has no manifest. The names here are frozen: they describe that release.

Each `list_*` function returns the names of existing files, relative to the directory that holds them.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from atrophygraph.io.files import read_json

_GRAPH_FILES = (
    *("edges.tsv", "meta_edges.tsv", "severity_edges.tsv", "nodes.tsv", "adjacency.tsv", "edges.tex", "details.json"),
    *("graph.graphml", "graph.gexf", "graph.dot", "cytoscape.json", "brainnet.node", "brainnet.edge"),
    "conventions.txt",
)
_DETAILS_KEYS = {"method", "summary", "synthetic", "details", "meta_graph", "evidence"}
_PROVENANCE_KEYS = {"format", "synthetic", "input_kind", "seed", "versions", "atlases", "settings"}
_TABLES_BY_EVIDENCE_KEY = {
    "adjustments": ("adjustments",),
    "stability": ("stability", "meta_stability", "group_stability"),
    "negative_control": ("negative_control", "negative_control_edges"),
    "positive_control": ("positive_control", "people_needed"),
    "comparison": ("group_edges", "group_differences"),
}
_HEADER_PREFIXES = {
    "scans": "scan\tsubject\tvisit\tdate\tdays\tpath\twhite_matter_path\t",
    "pairs": "subject\tbaseline\tfollowup\tinterval_days",
    "excluded": "scan\tsubject\treason\n",
    "benchmark": "scenario\tmethod\tmeasure\tvalue\tse\ttarget\tmet\tprecision\trecall\tfalse_edges\tseeds\tcrashes\n",
}
_FIGURE_FORMATS = ("pdf", "svg", "png", "tiff")
_PAPER_FIGURES = ("figure10", "figure11", "figure12")
_STUDY_FIGURES = ("figure1", "figure7", "glass_brain")
_INTERMEDIATE_PATTERNS = (
    *("work/cohort.pkl", "work/study.txt", "work/shards/*/*.pkl", "work/benchmark/*.pkl", "work/paper/*.pkl"),
    *(f"work/atlases/*/{name}.pkl" for name in ("measured", "paired", "*/graph", "*/evidence", "*/result")),
    *(f"logs/{name}.log" for name in ("find_scans", "write_demo", "report", "score_demo", "compare_atlases")),
    *(f"logs/*/{name}.log" for name in ("volumes", "pair", "groups", *_STUDY_FIGURES, *_PAPER_FIGURES)),
    *(f"logs/*/*/{name}.log" for name in ("discover", "evidence", "export")),
    *(f"logs/{name}/*.log" for name in ("segment", "extract/*", "benchmark", "paper")),
)


def list_graph_files(directory: Path) -> list[str]:
    """List what `discover`, `discover-series` or `Result.save` wrote, as its details.json tells."""
    details = _read_mapping(directory / "details.json")
    if details.keys() != _DETAILS_KEYS:
        return []
    evidence = details["evidence"] or {}
    tables = [table for key, tables in _TABLES_BY_EVIDENCE_KEY.items() if evidence.get(key) for table in tables]
    return _filter_existing(directory, [*_GRAPH_FILES, *(f"evidence/{table}.tsv" for table in tables)])


def list_pairing_files(directory: Path) -> list[str]:
    """List what `discover --private` wrote: always both tables."""
    is_recognized = all(has_header(directory / f"{name}.tsv", name) for name in ("pairs", "excluded"))
    return ["pairs.tsv", "excluded.tsv"] if is_recognized else []


def list_segmentation_files(directory: Path) -> list[str]:
    """List what `segment` wrote, as each subject's report `qc_<name>.json` tells."""
    names = []
    for path in directory.glob("qc_*.json"):
        if (report := _read_mapping(path)).keys() == {"mode", "visits"}:
            names += [f"mwp{tissue}{visit['name']}.nii.gz" for visit in report["visits"] for tissue in (1, 2)]
            names += [path.name, path.with_suffix(".png").name]
    return _filter_existing(directory, names)


def is_extraction_table(path: Path, region_names: Iterable[str]) -> bool:
    """Return whether `path` has the columns that `extract` wrote for an atlas with these regions."""
    first, *others = _read_header(path).removesuffix("\n").split("\t")
    return first == "scan" and bool(others) and set(others) <= set(region_names)


def has_header(path: Path, table: str) -> bool:
    """Return whether `path` starts with the columns of the named table."""
    return _read_header(path).startswith(_HEADER_PREFIXES[table])


def list_results_files(results: Path, private: Path) -> list[str]:
    """List what the workflow wrote in `results`. Its provenance.json tells which figure formats were drawn."""
    provenance = _read_mapping(results / "provenance.json")
    is_complete = provenance.keys() == _PROVENANCE_KEYS and "covariates" not in provenance["settings"]  # added in 0.2.0
    formats = provenance["settings"]["figures"]["formats"] if is_complete else _FIGURE_FORMATS
    names = [
        f"{directory.relative_to(results)}/{name}"
        for directory in results.glob("*/*/")
        if _read_mapping(directory / "details.json").get("method") == directory.name
        for name in list_graph_files(directory)
    ]
    figures = list(_list_logged_figures(private))
    if is_complete:
        names += ["provenance.json", "report.html"]
        names += ["atlas_agreement.tsv"] if len(provenance["atlases"]) > 1 else []
        names += ["demo_recovery.tsv"] if "demo" in provenance["settings"] else []
        figures += _list_recorded_figures(provenance)
    if has_header(results / "benchmark/accuracy.tsv", "benchmark"):
        names.append("benchmark/accuracy.tsv")
    if (private / "logs/paper/figures.log").is_file():
        names.append("paper/scores.tsv")
        figures += [f"paper/figure{number}" for number in (5, 6, 9)]
    return _filter_existing(results, [*names, *(f"{stem}.{suffix}" for stem in figures for suffix in formats)])


def list_private_files(private: Path) -> list[str]:
    """List what the workflow wrote in `private`."""
    has_work = any((private / name).exists() for name in ("work/cohort.pkl", "logs/benchmark", "logs/paper"))
    if _read_header(private / ".gitignore") != "*\n" or not (has_work or has_header(private / "scans.tsv", "scans")):
        return []
    names = [".gitignore", "scans.tsv", "quality.html", "demo/planted.json"]
    names += [str(path.relative_to(private)) for pattern in _INTERMEDIATE_PATTERNS for path in private.glob(pattern)]
    names += [f"demo/download/{name}" for name in _read_mapping(private / "demo/planted.json").get("stamps", ())]
    for directory in private.glob("*/"):
        if list_pairing_files(directory) or (private / "logs" / directory.name / "volumes.log").is_file():
            names += [f"{directory.name}/{table}.tsv" for table in ("volumes", "pairs", "excluded")]
    for directory in private.glob("t1/*/"):
        names += [f"t1/{directory.name}/{name}" for name in (*list_segmentation_files(directory), "result.json")]
    return _filter_existing(private, names)


def _list_recorded_figures(provenance: dict[str, Any]) -> list[str]:
    figures = [*_STUDY_FIGURES, *(["groups"] if provenance["settings"]["evidence"]["compare"] else [])]
    return [f"{atlas}/figures/{figure}" for atlas in provenance["atlases"] for figure in figures]


def _list_logged_figures(private: Path) -> Iterator[str]:
    for figure in (*_STUDY_FIGURES, *_PAPER_FIGURES, "groups"):
        for log in private.glob(f"logs/*/{figure}.log"):
            yield f"{log.parent.name}/figures/{figure}"


def _filter_existing(directory: Path, names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if (directory / name).is_file()]


def _read_header(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file.readline(1_000_000).decode(errors="replace")


def _read_mapping(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(content := read_json(path), dict):
            return content
    return {}
