"""Select the visits, and write the subject-level tables. The tables have their own jobs, so restoring them is cheap."""

import logging
from pathlib import Path

import pandas as pd

from atrophygraph.core.scans import Measurements
from atrophygraph.core.settings import Config
from atrophygraph.io.files import read_pickle, write_pickle, write_tsv
lazy from atrophygraph import pipeline
lazy from atrophygraph.preprocessing import VisitPlan

PAIRING_TABLES = ("pairs.tsv", "visits.tsv", "excluded.tsv")

logger = logging.getLogger(__name__)


def prepare_study(measurements: Path, study_file: Path, config: Config) -> None:
    write_pickle(study_file, pipeline.prepare_study(read_pickle(measurements), config))


def write_scan_table(index: Path, table_file: Path) -> None:
    write_tsv(table_file, read_pickle(index).scans, digits=10)


def write_volume_table(measurements: Path, table_file: Path) -> None:
    """Write one row per scan, in a form that is valid input for another run."""
    loaded: Measurements = read_pickle(measurements)
    scans = loaded.cohort.scans.drop(columns=["path", "white_matter_path"])
    if loaded.checks is not None:
        checks = loaded.checks.reindex(scans["scan"]).set_axis(scans.index)
        is_usable = scans["reason"] == ""
        scans["reason"] = scans["reason"].mask(is_usable, checks["reason"].fillna("Not measured"))
        scans["exclusion_code"] = scans["exclusion_code"].mask(is_usable, checks["exclusion_code"].fillna(""))
        scans = scans.assign(gray_matter=checks["total"], precision_percent=checks["precision_percent"])
    if loaded.cohort.head_size_removed:  # a run that starts from this table must not correct for it twice
        scans = scans.drop(columns=["head_size", "white_matter"])
    scans = scans.drop(columns=loaded.volumes.values.columns, errors="ignore")  # an extra node is in both
    known_columns = scans.loc[:, (scans.notna() & (scans != "")).any()]
    values = loaded.volumes.values.reindex(scans["scan"]).reset_index(drop=True)
    write_tsv(table_file, pd.concat([known_columns, values], axis=1), digits=12)


def write_pairing_tables(study: Path, directory: Path) -> None:
    loaded = read_pickle(study)
    write_visit_plan(loaded.pairing, directory)
    logger.info("%s", loaded.describe())


def write_visit_plan(plan: VisitPlan, directory: Path) -> None:
    """Write PAIRING_TABLES."""
    for name, table in zip(PAIRING_TABLES, (plan.pairs, plan.visits, plan.excluded), strict=True):
        write_tsv(directory / name, table, digits=10)
