"""Validate a study in seconds, for `check` and before every run. A table goes through all of pairing and validation."""

from dataclasses import dataclass, field, replace

import pandas as pd

from atrophygraph import pipeline, report
from atrophygraph.aggregation import resolve_reference_order
from atrophygraph.atlas.loader import Atlas, load_atlas
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.meta_graph import get_region_groups
from atrophygraph.core.scans import Measurements, ScanIndex
from atrophygraph.core.settings import Config
from atrophygraph.discovery.registry import get_method, validate_feasibility
from atrophygraph.orchestration import paths
from atrophygraph.preprocessing import VisitPlan, plan_visits, validate_scan_index
lazy from atrophygraph import evidence, segmentation


@dataclass
class Preflight:
    """The outcome of `run_preflight`. Mappings are keyed by atlas name.

    Attributes
    ----------
    regions : mapping
        The region tables.
    atlases, visit_plan
        For images: the atlases in the maps' space, and the visits that will be used if every scan passes its checks.
    measurements, studies
        For tables. An atlas whose pairing failed has no study.
    notes : list of str
        What discovery's validation noticed.
    errors : mapping
        Why an atlas will fail.
    """

    regions: dict[str, pd.DataFrame] = field(default_factory=dict)
    atlases: list[Atlas] = field(default_factory=list)
    visit_plan: VisitPlan | None = None
    measurements: dict[str, Measurements] = field(default_factory=dict)
    studies: dict[str, pipeline.Study] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: dict[str, InputError] = field(default_factory=dict)

    def raise_errors(self) -> None:
        """Raise one InputError for all of `errors`, if there are any."""
        if self.errors:
            raise InputError(self.format_errors())

    def format_errors(self) -> str:
        """Return one message for all of `errors`."""
        messages = list(dict.fromkeys(map(str, self.errors.values())))
        if len(messages) == 1 and len(self.errors) == len(self.regions):
            return messages[0]
        return "\n".join(f"atlas {atlas}: {error}" for atlas, error in self.errors.items())


def run_preflight(config: Config, index: ScanIndex) -> Preflight:
    """Check the settings against the input, without opening an image.

    A fault of the settings or of the whole input raises InputError. One that concerns an atlas's data is recorded.
    """
    outcome = Preflight()
    with pipeline.prefix_errors(config.input.path):
        validate_scan_index(index, config.pairing, config.quality)
        if index.kind != "table":
            outcome.visit_plan = plan_visits(index.scans, config.pairing, config.covariates)
    if index.kind == "table":
        scan_list = replace(index, volumes={})
        outcome.measurements = {name: Measurements(scan_list, volumes) for name, volumes in index.volumes.items()}
        outcome.regions = {name: volumes.regions for name, volumes in index.volumes.items()}
    else:
        outcome.atlases = load_image_atlases(config, index.space)
        outcome.regions = {atlas.name: atlas.regions for atlas in outcome.atlases}
    if index.kind == "t1":
        _validate_t1_scans(index)
    for name, regions in outcome.regions.items():
        validate_settings(config, name, regions)
        try:
            with pipeline.prefix_errors(config.input.path):
                _validate_atlas_data(config, name, outcome)
        except InputError as error:
            outcome.errors[name] = error
    return outcome


def load_image_atlases(config: Config, space: str | None) -> list[Atlas]:
    """Return the atlases that measure maps in `space`."""
    atlases = pipeline.load_atlases(config.atlases) or [load_atlas("aal90")]
    for atlas in atlases:
        if atlas.image is None:
            raise InputError(
                f"the atlas {atlas.name} has no label image, so it serves tables of volumes only. "
                "For images, set `atlases` to one that has an image, such as aal90."
            )
    return [atlas.select_space(space) for atlas in atlases]


def validate_settings(config: Config, atlas_name: str, regions: pd.DataFrame) -> None:
    """Raise InputError for an atlas name, method, grouping, reference order or figure style that cannot be used."""
    if atlas_name.casefold() in paths.RESERVED_ATLAS_NAMES or {"{", "}"} & set(atlas_name):
        raise InputError(f"an atlas cannot be called {atlas_name!r}, since that is a reserved path. Rename it.")
    for method in config.discovery.methods:
        get_method(method)
    groups = get_region_groups(regions["name"], regions, config.aggregation.grouping)
    resolve_reference_order(config.aggregation.reference_order, set(groups.values()))
    if (config.figures.font, config.figures.palette) != ("Arial", "wong"):  # the defaults need no import of Matplotlib
        report.validate_figure_settings(config.figures, groups.values())


def _validate_t1_scans(index: ScanIndex) -> None:
    segmentation.validate_dependencies()
    scan_counts = index.scans["subject"][index.scans["reason"] == ""].value_counts()
    if subjects := scan_counts.index[scan_counts > segmentation.MAX_SCAN_COUNT].tolist():
        raise InputError(
            f"subject {format_list(subjects)} has more than {segmentation.MAX_SCAN_COUNT} T1 scans, the limit for one "
            "segmentation. Check the subject IDs, or list fewer scans."
        )


def _validate_atlas_data(config: Config, name: str, outcome: Preflight) -> None:
    if (visits := outcome.visit_plan) is None:
        study = outcome.studies[name] = pipeline.prepare_study(outcome.measurements[name], config)
        visits = study.pairing
        for method in config.discovery.methods:
            outcome.notes += pipeline.validate_study(study, method, config)
    else:
        for method in config.discovery.methods:
            subject_count = visits.summary["subjects_used" if get_method(method).uses_all_visits else "people_paired"]
            validate_feasibility(method, subject_count, len(outcome.regions[name]), config.discovery)
    if config.evidence.connectome:
        evidence.read_connectome(config.evidence.connectome, outcome.regions[name])
    if config.evidence.compare or config.evidence.groups:
        evidence.select_groups(visits.attributes, pd.factorize(visits.attributes["subject"])[0], config.evidence)
