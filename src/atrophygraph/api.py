"""The public functions. They convert their arguments and call the pipeline."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from atrophygraph import pipeline
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.settings import Config
from atrophygraph.dataframes import build_paired_cohort, get_attached_regions
from atrophygraph.result import Result
lazy from atrophygraph.discovery import time_series


def discover_cohort(
    table: str | Path | pd.DataFrame,
    *,
    method: str | None = None,
    evidence: bool | dict[str, Any] = False,
    **settings: Any,
) -> Result:
    """Find which regions drive change in which others, from every visit of a cohort.

    Parameters
    ----------
    table : path or DataFrame
        One row per scan, with its subject, its date or visit, and a column per region. A DataFrame is read by the
        same rules as a file.
    method : str, optional
        By default the first of the setting `discovery.methods`.
    evidence : bool or dict
        Also resample and run the controls. A dict changes the `evidence` settings.
    **settings
        Sections of the study file, as in `covariates=["APOE4"]` or `pairing={"keep": {"diagnosis": ["MCI"]}}`.
    """
    if method:
        settings["discovery"] = {**settings.get("discovery", {}), "methods": [method]}
    study, config = _load_study(table, {**settings, "evidence": _get_evidence_settings(evidence)})
    return pipeline.analyze_study(study, config, evidence=isinstance(evidence, dict) or bool(evidence))


def discover(
    baseline: pd.DataFrame | np.ndarray,
    followup: pd.DataFrame | np.ndarray,
    k: int | None = None,
    method: str = "proxy",
    *,
    covariates: pd.DataFrame | None = None,
    people: Iterable[object] | None = None,
    evidence: bool | dict[str, Any] = False,
    seed: int = 0,
    **settings: Any,
) -> Result:
    """Find which regions drive change in which others, from two visits.

    Parameters
    ----------
    baseline, followup : DataFrame or array of shape (subjects, regions)
        A missing value is NaN. DataFrames are aligned by column name, and by index where both have the same labels.
    k : int, optional
        Causal steps between the visits: 2 has one hidden step. Unknown if left out.
    method : str
    covariates : DataFrame, optional
        One row per subject. Every column is adjusted for: numbers as continuous, anything else as categorical.
        Columns of `baseline` named like `age`, `sex`, `site`, `diagnosis`, `head_size`, `scanner_change` or
        `interval_days` count as covariates too.
    people : iterable, optional
        Each row's subject, where some subjects have several rows.
    evidence : bool or dict
        Also resample and run the controls. A dict changes the `evidence` settings.
    seed : int
    **settings
        Further `discovery` settings, such as `fdr=0.01`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> before = rng.normal(size=(500, 4))
    >>> after = before + 0.1 * rng.normal(size=(500, 4))
    >>> after[:, 2] += 0.1 * before[:, 0]
    >>> list(discover(before, after).graph.edges)
    [(0, 2)]
    """
    discovery = {**settings, "k": k, "methods": [method]}
    config = load_config(seed=seed, discovery=discovery, evidence=_get_evidence_settings(evidence))
    cohort, attributes = build_paired_cohort(baseline, followup, covariates, people)
    regions = get_attached_regions(baseline, cohort.regions)
    return pipeline.analyze_cohort(
        cohort.to_longitudinal(), regions, attributes, config, evidence=isinstance(evidence, dict) or bool(evidence)
    )


def discover_series(
    series: pd.DataFrame | np.ndarray, k: int | None = None, method: str = "proxy", *, seed: int = 0, **settings: Any
) -> Result:
    """Find the causal graph of one evenly spaced time series, with times as rows and variables as columns.

    `method` is `aggregated`, `hidden-var`, `pnl` or any method for paired visits. The rest is as for `discover`.
    """
    config = load_config(seed=seed, discovery={**settings, "k": k})
    return Result.from_graph(
        time_series.discover_series(series, method, settings=config.discovery, seed=seed), seed=seed
    )


def extract(
    maps: str | Path | Iterable[str | Path],
    atlas: str | Path = "aal90",
    *,
    kind: str | None = None,
    space: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Measure modulated gray-matter maps: one row per map, indexed by its path, and mL per region.

    Every map that cannot be measured is named in one InputError. `kind` and `space` are the `input` settings of those
    names, and further keywords are the `extraction` settings.
    """
    paths = [str(path) for path in ([maps] if isinstance(maps, str | Path) else maps)]
    return pipeline.extract_volumes(
        paths, atlas, load_config(input={"kind": kind, "space": space}, extraction=settings)
    )


def pair(table: str | Path | pd.DataFrame, **settings: Any) -> pipeline.Study:
    """Read a table of regional volumes and choose each subject's baseline and follow-up.

    Keywords are sections of the study file, as in `pairing={"interval_days": 365}`.

    Returns
    -------
    Study
        With `baseline`, `followup`, `covariates` and `people` as `discover` takes them, and `pairing.excluded`.
    """
    return _load_study(table, {**settings, "pairing": {"pairs": "first", **(settings.get("pairing") or {})}})[0]


def _get_evidence_settings(evidence: bool | dict[str, Any]) -> dict[str, Any]:
    return evidence if isinstance(evidence, dict) else {}


def _load_study(table: str | Path | pd.DataFrame, settings: dict[str, Any]) -> tuple[pipeline.Study, Config]:
    def configure(**input_settings: Any) -> Config:
        return load_config(**{**settings, "input": {**(settings.get("input") or {}), **input_settings}})

    if not isinstance(table, pd.DataFrame):
        config = configure(path=table)
        return pipeline.load_table_study(config), config
    with TemporaryDirectory() as directory:  # readable by this user only
        path = Path(directory, "DataFrame.tsv")
        has_labels = any(table.index.names) or table.index.dtype.kind not in "iu"
        table.to_csv(path, sep="\t", index=has_labels)
        try:
            study = pipeline.load_table_study(configure(path=path, decimal="."))
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the DataFrame")) from None
    return study, configure(path=None)
