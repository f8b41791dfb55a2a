"""`init` and `check`."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from atrophygraph.core.errors import InputError
lazy from atrophygraph import pipeline
lazy from atrophygraph.cohort import render_study_file
lazy from atrophygraph.core.cohort import DAYS_PER_YEAR, LongitudinalCohort
lazy from atrophygraph.core.config import load_config
lazy from atrophygraph.core.scans import ScanIndex
lazy from atrophygraph.core.settings import Config
lazy from atrophygraph.evidence import describe_detectable_effect
lazy from atrophygraph.io.delimited import TEXT_SUFFIXES
lazy from atrophygraph.io.files import write_text
lazy from atrophygraph.io.manifest import validate_outside_inputs
lazy from atrophygraph.io.workbook import WORKBOOK_SUFFIXES
lazy from atrophygraph.orchestration.preflight import run_preflight
lazy from atrophygraph.preprocessing import VisitPlan, format_summary, plan_visits


def init_study(input_path: Path, output_file: Path) -> None:
    if os.path.lexists(output_file):
        raise InputError(f"{output_file}: exists already, and may hold your edits. Name another file with --out.")
    validate_outside_inputs([output_file], [input_path])
    write_text(output_file, render_study_file(input_path, output_file.absolute()))
    print(f"Wrote {output_file}. Read it, then run: atrophygraph check {shlex.quote(str(output_file))}")


def check_study(path: Path | None, study_file: Path | None) -> None:
    is_input = path is not None and (path.is_dir() or path.suffix.lower() in (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES))
    config = load_config(input={"path": path}) if is_input else load_config(path or study_file or Path("study.yaml"))
    index = pipeline.index_scans(config)
    try:
        outcome = run_preflight(config, index)
    except InputError:
        _print_scans(config, index, None)
        raise
    study = next(iter(outcome.studies.values()), None)
    visits = study.pairing if study else outcome.visit_plan
    _print_scans(config, index, visits)
    if visits and visits.visits["days"].gt(0).any():
        region_count = len(study.regions if study else next(iter(outcome.regions.values())))
        print(f"- {_describe_power(config, index, visits, region_count, study.cohort if study else None)}")
    for note in dict.fromkeys(outcome.notes):
        print(f"- {note}")
    for name, regions in outcome.regions.items():
        print(f"- Atlas {name}: {len(regions)} regions.")
    outcome.raise_errors()


def _describe_power(
    config: Config, index: ScanIndex, visits: VisitPlan, region_count: int, cohort: LongitudinalCohort | None
) -> str:
    """State the smallest detectable effect and, if the pairing settings discard visits, that with all of them."""
    available = None
    if config.pairing.pairs != "all":
        defaults = load_config().pairing.model_copy(update={"keep": config.pairing.keep})
        with suppress(InputError):
            available = _list_visit_years(plan_visits(index.scans, defaults))
    years = _list_visit_years(visits)
    return describe_detectable_effect(years, region_count=region_count, pilot=cohort, available_visit_years=available)


def _list_visit_years(plan: VisitPlan) -> list[list[float]]:
    visits = plan.visits.dropna(subset="days")
    return (visits["days"] / DAYS_PER_YEAR).groupby(visits["series"]).agg(list).tolist()


def _print_scans(config: Config, index: ScanIndex, visits: VisitPlan | None) -> None:
    """Print what was found, even where the study cannot run."""
    if visits is None:
        with suppress(InputError):
            visits = plan_visits(index.scans, config.pairing)
    if visits:
        print(format_summary(index, visits.summary, visits.excluded), end="")
    else:
        print(f"Found     {len(index.scans)} scans of {index.scans['subject'].replace('', None).nunique()} subjects")
        print(*(f"- {note}" for note in index.notes), sep="\n")
