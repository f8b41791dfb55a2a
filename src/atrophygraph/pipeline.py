"""The only wiring of the stages. The workflow, the command line and the Python API all call these functions."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import Cohort, LongitudinalCohort
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.labels import find_column
from atrophygraph.core.scans import Measurements, ScanIndex
from atrophygraph.core.settings import Config
lazy from atrophygraph import extraction
lazy from atrophygraph.atlas.loader import Atlas, load_atlas
lazy from atrophygraph.cohort import find_scans, infer_map_space, validate_map_names
lazy from atrophygraph.cohort.tables import add_extra_nodes
lazy from atrophygraph.core.progress import Progress
lazy from atrophygraph.dataframes import attach_regions
lazy from atrophygraph.discovery.runner import prepare_cohort, run_method
lazy from atrophygraph.evidence import Evidence, compute_evidence
lazy from atrophygraph.preprocessing import VisitSelection, format_summary, select_visits, validate_modulation
lazy from atrophygraph.result import Result


@dataclass(frozen=True)
class Study:
    """One atlas's selected visits.

    Attributes
    ----------
    regions : DataFrame
        The region table of the measured regions.
    pairing : VisitSelection
        The used `visits`, the `pairs`, the `excluded` scans with their reasons, and a shareable `summary`.
    kind : str
        What the input was: "table", "t1" or the kind of map.
    notes : tuple of str
        How the input was read. They are shareable.
    """

    regions: pd.DataFrame
    pairing: VisitSelection
    kind: str
    notes: tuple[str, ...]

    @property
    def cohort(self) -> LongitudinalCohort:
        """Every selected visit."""
        return self.pairing.cohort

    @property
    def attributes(self) -> pd.DataFrame:
        """Everything that is known of each series of `cohort`."""
        return self.pairing.attributes

    @property
    def baseline(self) -> pd.DataFrame:
        """Pairs by regions."""
        return self._get_visit(0)

    @property
    def followup(self) -> pd.DataFrame:
        """Pairs by regions."""
        return self._get_visit(1)

    @property
    def covariates(self) -> pd.DataFrame:
        """The covariates of each pair."""
        return self.cohort.to_pairs().covariates

    @property
    def people(self) -> np.ndarray:
        """A number for each pair's subject."""
        return self.cohort.to_pairs().subject_ids

    def describe(self) -> str:
        """Say what was found, used and left out. The text names scans, so it is for the terminal only."""
        index = ScanIndex(pd.DataFrame(), self.kind, notes=self.notes)
        return format_summary(index, self.pairing.summary, self.pairing.excluded)

    def _get_visit(self, index: int) -> pd.DataFrame:
        volumes = self.cohort.volumes[self.cohort.pair_rows[:, index]]
        return attach_regions(pd.DataFrame(volumes, columns=list(self.cohort.regions)), self.regions)


@contextmanager
def prefix_errors(path: Path | None) -> Iterator[None]:
    """Name the input `path` in an InputError from a stage that sees only its data."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None


def load_atlases(names: Sequence[str] | None) -> list[Atlas] | None:
    """Load the setting `atlases`, which may be unset."""
    if names is None:
        return None
    atlases = [load_atlas(name) for name in dict.fromkeys(names)]
    if len({atlas.name.casefold() for atlas in atlases}) < len(atlases):
        raise InputError(f"two of the atlases {format_list(names)} have the same name. Rename one directory.")
    return atlases


def index_scans(config: Config) -> ScanIndex:
    """List the scans at `input.path`, with a table's volumes, and with every column that a setting names."""
    if overlap := [name for name in config.covariates if find_column(name, config.input.extra_nodes)]:
        raise InputError(
            f"covariates and input.extra_nodes both name {format_list(overlap)}. A node cannot be adjusted for itself: "
            "keep it in one of the two."
        )
    columns = (*config.covariates, *config.pairing.keep, *filter(None, [config.evidence.compare]))
    return find_scans(config.input.model_copy(update={"scan_columns": columns}), load_atlases(config.atlases))


def extract_volumes(paths: Sequence[str], atlas_name: str | Path, config: Config) -> pd.DataFrame:
    """Measure gray-matter maps, in mL per region. Every map that cannot be measured is named in one InputError."""
    validate_map_names(paths, config.input.kind)
    space = config.input.space or infer_map_space(paths)
    atlas, progress = load_atlas(atlas_name, space), Progress()
    result = extraction.extract_maps(
        paths, [atlas], config.extraction, progress=lambda count: progress("maps", count, len(paths))
    )
    checks = result.checks.set_axis(pd.Index(paths))
    if failures := [f"{path}: {reason}" for path, reason in checks["reason"].items() if reason]:
        raise InputError("\n".join(failures))
    for message in (f"{path}: {warning}" for path, warning in checks["warning"].items() if warning):
        warnings.warn(message, stacklevel=3)
    if config.input.kind is None:
        validate_modulation(checks)
    if atlas.in_mni_space:
        extraction.validate_mean_map(result.map_sum, space)
    volumes = extraction.resolve_missing_regions(result.volumes[atlas.name], atlas, config.extraction).values
    return volumes.set_axis(pd.Index(paths, name="scan"))


def prepare_study(measurements: Measurements, config: Config) -> Study:
    """Check one atlas's measurements and select each subject's visits."""
    index = measurements.cohort
    if index.kind != "table" and config.input.extra_nodes:  # a table's reader has added its own
        measurements = replace(measurements, volumes=add_extra_nodes(measurements.volumes, index.scans, config.input))
    return Study(measurements.volumes.regions, select_visits(measurements, config), index.kind, index.notes)


def load_table_study(config: Config) -> Study:
    """Read the table at `input.path` and select its visits, for one atlas."""
    index = index_scans(config)
    with prefix_errors(config.input.path):
        if index.kind != "table":
            raise InputError(
                "holds images, not regional volumes. "
                "Write a study file for it with `atrophygraph init`, and start `atrophygraph run`."
            )
        if len(index.volumes) > 1:
            raise InputError(f"holds the atlases {format_list(index.volumes)}. Name the one to use.")
        (volumes,) = index.volumes.values()
        return prepare_study(Measurements(index, volumes), config)


def validate_study(study: Study, method: str, config: Config) -> list[str]:
    """Raise whatever `discover_graph` would raise before `method` starts, and return the notes on the data."""
    return prepare_cohort(method, study.cohort, config.discovery)[1]


def discover_graph(cohort: Cohort, method: str, config: Config) -> CausalGraph:
    """Run one method."""
    return run_method(method, cohort, config.discovery, config.seed)


def compute_study_evidence(
    study: Study,
    graph: CausalGraph,
    config: Config,
    *,
    progress: Callable[[str, int, int], None] | None = None,
    workers: int = 1,
) -> Evidence:
    """Resample, run the controls and compare groups."""
    return compute_evidence(
        study.cohort, graph, config, study.regions, columns=study.attributes, progress=progress, workers=workers
    )


def build_result(
    cohort: Cohort, regions: pd.DataFrame | None, graph: CausalGraph, evidence: Evidence | None, config: Config
) -> Result:
    """Join a graph with its region table and evidence. Without `regions`, the names decide the atlas."""
    return Result.from_graph(
        graph,
        evidence,
        cohort=cohort,
        known_regions=regions,
        aggregation=config.aggregation,
        seed=config.seed,
        synthetic=config.input.synthetic,
    )


def analyze_cohort(
    cohort: Cohort, regions: pd.DataFrame | None, attributes: pd.DataFrame, config: Config, *, evidence: bool
) -> Result:
    """Run the first configured method, and its evidence on request. `attributes` has a row per series."""
    graph = discover_graph(cohort, config.discovery.methods[0], config)
    result = build_result(cohort, regions, graph, None, config)
    if not evidence:
        return result
    support = compute_evidence(cohort, graph, config, result.region_table, columns=attributes, progress=Progress())
    return build_result(cohort, result.region_table, graph, support, config)


def analyze_study(study: Study, config: Config, *, evidence: bool) -> Result:
    """Run `analyze_cohort` on a study."""
    with prefix_errors(config.input.path):
        return analyze_cohort(study.cohort, study.regions, study.attributes, config, evidence=evidence)
