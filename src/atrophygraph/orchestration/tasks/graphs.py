"""Discover, test, export and compare graphs."""

from itertools import combinations
from pathlib import Path

import pandas as pd

from atrophygraph import pipeline
from atrophygraph.core.progress import Progress
from atrophygraph.core.settings import Config
from atrophygraph.io.files import read_json, read_pickle, write_pickle, write_tsv
lazy from atrophygraph.aggregation import compare_meta_graphs
lazy from atrophygraph.benchmark.score import score_edges


def discover_graph(study: Path, graph_file: Path, config: Config) -> None:
    """Run the one method that `config` names."""
    (method,) = config.discovery.methods
    write_pickle(graph_file, pipeline.discover_graph(read_pickle(study).cohort, method, config))


def compute_evidence(study: Path, graph: Path, evidence_file: Path, label: str, threads: int, config: Config) -> None:
    """Resample, run the controls and compare groups. `label` starts each line of progress."""
    evidence = pipeline.compute_study_evidence(
        read_pickle(study), read_pickle(graph), config, progress=Progress(label), workers=threads
    )
    write_pickle(evidence_file, evidence)


def export_result(study: Path, graph: Path, evidence: Path, directory: Path, result_file: Path, config: Config) -> None:
    """Aggregate one graph, and write it to `directory` in every format."""
    loaded: pipeline.Study = read_pickle(study)
    result = pipeline.build_result(loaded.cohort, loaded.regions, read_pickle(graph), read_pickle(evidence), config)
    result.write_files(directory)
    write_pickle(result_file, result)


def write_onset_order(result: Path, table_file: Path) -> None:
    write_tsv(table_file, read_pickle(result).onset_order.groups)


def compare_atlases(results: list[Path], agreement_file: Path) -> None:
    """Tabulate the agreement of each two atlases' meta-region graphs. `results` lie in <atlas>/<method>/."""
    metas: dict[str, dict] = {}
    for path in results:
        metas.setdefault(path.parent.name, {})[path.parent.parent.name] = read_pickle(path).meta
    rows = []
    for method, by_atlas in metas.items():
        for first, second in combinations(by_atlas, 2):
            agreement = compare_meta_graphs(by_atlas[first], by_atlas[second])
            row = {"method": method, "first": first, "second": second}
            for name in ("groups", "both", "only_first", "only_second", "opposed"):
                row[name] = len(getattr(agreement, name))
            shared_sources = ", ".join(agreement.sources)
            rows.append(
                row | {"jaccard": agreement.jaccard, "order_tau": agreement.tau, "shared_sources": shared_sources}
            )
    write_tsv(agreement_file, pd.DataFrame(rows), digits=3)


def score_demo(record: Path, graphs: list[Path], recovery_file: Path) -> None:
    """Tabulate how much of the demo's true graph each method recovered."""
    true_edges = {tuple(edge) for edge in read_json(record)["edges"]}
    rows = []
    for graph in map(read_pickle, graphs):
        edges = graph.directed_edges()
        counts = {"planted": len(true_edges), "recovered": len(edges & true_edges), "false": len(edges - true_edges)}
        rows.append({"data": "synthetic", "method": graph.method, **counts, **score_edges(edges, true_edges)._asdict()})
    write_tsv(recovery_file, pd.DataFrame(rows), digits=3)
