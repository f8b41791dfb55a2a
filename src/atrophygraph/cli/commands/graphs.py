"""`discover`, `discover-series` and `replicate`."""

import logging
from pathlib import Path
from typing import Any

lazy import pandas as pd

from atrophygraph.cli.commands import load_config_with_flags, write_table
from atrophygraph.core.errors import InputError
lazy from atrophygraph import api, evidence, pipeline
lazy from atrophygraph.cohort.tables import read_table
lazy from atrophygraph.core.settings import Config
lazy from atrophygraph.discovery.registry import get_method
lazy from atrophygraph.discovery.time_series.table import has_time_of_day
lazy from atrophygraph.io.files import unescape_cell
lazy from atrophygraph.io.output_guards import guard_graph_files, guard_pairing_files
lazy from atrophygraph.orchestration.paths import list_input_paths
lazy from atrophygraph.orchestration.tasks.tables import PAIRING_TABLES, write_visit_plan
lazy from atrophygraph.result import ONSET_ORDER_FILE, Result, list_result_files

REPLICATION_FILE = "replication.tsv"

logger = logging.getLogger(__name__)


def discover_table(
    output_directory: Path,
    private_directory: Path | None,
    with_evidence: bool,
    method: str | None,
    k: int | None,
    seed: int | None,
    **table_options: Any,
) -> None:
    config = _load_table_config(**table_options, discovery={"methods": method, "k": k}, seed=seed)
    get_method(config.discovery.methods[0])
    inputs = list_input_paths(config)
    evidence_tables = evidence.list_evidence_tables(config.evidence) if with_evidence else ()
    guard_graph_files(output_directory, [*list_result_files(evidence_tables), ONSET_ORDER_FILE], inputs)
    private = private_directory and guard_pairing_files(private_directory, PAIRING_TABLES, inputs, output_directory)
    study = pipeline.load_table_study(config)
    logger.info("%s", study.describe())
    result = pipeline.analyze_study(study, config, evidence=with_evidence)
    if private:
        with private.record_writes() as manifest:
            write_visit_plan(study.pairing, manifest.directory)
    _save_result(result, output_directory)


def discover_series(
    table: Path, output_directory: Path, study_file: Path | None, method: str | None, k: int | None, seed: int | None
) -> None:
    config = load_config_with_flags(study_file, discovery={"methods": method, "k": k}, seed=seed)
    guard_graph_files(output_directory, list_result_files(()), [table])
    series = _read_series(table, config)
    options = config.discovery.model_dump(exclude={"methods"})
    with pipeline.prefix_errors(table):
        result = api.discover_series(series, method=config.discovery.methods[0], seed=config.seed, **options)
    _save_result(result, output_directory)


def replicate_graph(result_directory: Path, output_directory: Path, **table_options: Any) -> None:
    config, edges_file = _load_table_config(**table_options), result_directory / "edges.tsv"
    edges = _read_edges(edges_file)
    inputs = [edges_file, *list_input_paths(config)]
    output = guard_graph_files(output_directory, [REPLICATION_FILE], inputs, writer="replication")
    study = pipeline.load_table_study(config)
    logger.info("%s", study.describe())
    with pipeline.prefix_errors(config.input.path):
        replication = evidence.replicate_edges(edges, study.cohort, config.discovery)
    write_table(replication.edges, output, digits=6)
    print(f"{replication.summary} See {output_directory / REPLICATION_FILE}")


def _read_edges(path: Path) -> pd.DataFrame:
    hint = "Give the directory of one method's results, such as results/aal90/proxy or the --out of `discover`."
    try:
        edges = pd.read_csv(path, sep="\t", converters=dict.fromkeys(("source", "target"), unescape_cell))
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a table of edges ({error}). {hint}") from None
    if not {"source", "target"} <= set(edges):
        raise InputError(f"{path}: has no columns `source` and `target`. {hint}")
    return edges if "kind" in edges else edges.assign(kind="directed")


def _load_table_config(
    table: Path,
    study_file: Path | None,
    metadata: list[Path] | None,
    atlas: str | None,
    visits: list[str] | None,
    ignore: list[str] | None,
    **flags: Any,
) -> Config:
    source = {"path": table, "metadata": metadata, "ignore": ignore}
    return load_config_with_flags(study_file, input=source, atlases=atlas, pairing={"visits": visits}, **flags)


def _read_series(path: Path, config: Config) -> pd.DataFrame:
    table = read_table(path, config.input)
    date_column = table.roles.get("date")
    text_columns = [name for name in table.headers if name == date_column or not table.is_numeric(name)]
    series = table.parse_numbers([name for name in table.headers if name not in text_columns])
    for name in text_columns:  # `parse_dates` parses days, but not clock times or months, which stay text
        is_day = name == date_column and not has_time_of_day(table.get_text(name))
        series[name] = (table.parse_dates(name) if is_day else pd.Series(table.get_text(name), series.index)).replace(
            "", None
        )
    return series


def _save_result(result: Result, output_directory: Path) -> None:
    result.save(output_directory)
    for note in result.details.get("notes", ()):
        logger.info("- %s", note)
    print(f"{result!r}. See {output_directory / 'edges.tsv'}")
