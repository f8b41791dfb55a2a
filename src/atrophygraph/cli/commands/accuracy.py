"""`benchmark` and `power`."""

from pathlib import Path
from typing import Any

lazy import numpy as np

from atrophygraph.cli.commands import guard_table_file, load_config_with_flags, write_table
from atrophygraph.core.errors import InputError
lazy from atrophygraph import pipeline
lazy from atrophygraph.api import pair
lazy from atrophygraph.benchmark.compare import run_scenarios, summarize_scores
lazy from atrophygraph.benchmark.scenarios import FIRST_SEED, select_scenarios
lazy from atrophygraph.core.cohort import PairedCohort
lazy from atrophygraph.discovery.registry import MIN_SUBJECTS, get_method
lazy from atrophygraph.evidence import compute_power_table
lazy from atrophygraph.io.legacy_outputs import has_header

FIRST_CORTICAL_LABEL = 1000  # in FreeSurfer's numbering
MIN_CORTICAL_REGIONS = 10


def run_benchmark(
    scenarios: list[str],
    methods: list[str] | None,
    seed_count: int | None,
    first_seed: int | None,
    qtim: Path | None,
    output_file: Path | None,
) -> None:
    """Write one row for each scenario and method."""
    scenarios = select_scenarios(scenarios, real_scans=qtim is not None)
    methods = list(dict.fromkeys(methods or ["proxy"]))
    for method in methods:
        get_method(method)
    seed_count = load_config_with_flags(None, benchmark={"seeds": seed_count}).benchmark.seeds
    first_seed = FIRST_SEED if first_seed is None else first_seed
    if first_seed < 0:
        raise InputError(f"--first-seed is {first_seed}. Give a seed of 0 or more.")
    output = guard_table_file(
        output_file, "benchmark", filter(None, [qtim]), lambda path: has_header(path, "benchmark")
    )
    seeds = range(first_seed, first_seed + seed_count)
    runs = run_scenarios(scenarios, methods, seeds, _read_cortical_pairs(qtim) if qtim else None)
    write_table(summarize_scores(runs), output, digits=4)


def print_power(pilot: Path | None, study_file: Path | None, **design: Any) -> None:
    """Print one row for each subject count and effect."""
    study = pipeline.load_table_study(load_config_with_flags(study_file, input={"path": pilot})) if pilot else None
    write_table(compute_power_table(**design, pilot=study.cohort if study else None), None, digits=6)


def _read_cortical_pairs(table: Path) -> PairedCohort:
    """Read the cortical volumes of the subjects who have them all, at both visits."""
    study = pair(table)
    is_cortical = study.regions["label"].to_numpy() >= FIRST_CORTICAL_LABEL
    baseline, followup = (visit.to_numpy()[:, is_cortical] for visit in (study.baseline, study.followup))
    is_complete = np.isfinite(baseline + followup).all(axis=1)
    if is_cortical.sum() < MIN_CORTICAL_REGIONS or is_complete.sum() < MIN_SUBJECTS:
        raise InputError(
            f"{table}: has {is_cortical.sum()} Desikan cortical regions, complete in {is_complete.sum()} subjects. "
            f"Give --qtim volumes of at least {MIN_CORTICAL_REGIONS} such regions and {MIN_SUBJECTS} subjects."
        )
    return PairedCohort.from_arrays(baseline[is_complete], followup[is_complete])
