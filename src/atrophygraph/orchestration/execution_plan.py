"""Everything about one run that follows from its settings and its input."""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from atrophygraph import pipeline
from atrophygraph.atlas.loader import Atlas, list_builtin_atlases, load_atlas
from atrophygraph.core.code_version import compute_code_version
from atrophygraph.core.errors import InputError
from atrophygraph.core.provenance import T1_LIBRARIES, compute_digest, get_file_signature, get_library_versions
from atrophygraph.core.scans import ScanIndex
from atrophygraph.core.settings import Config
from atrophygraph.discovery.registry import validate_feasibility
from atrophygraph.io.files import read_json, write_pickle
from atrophygraph.orchestration import paths, preflight
from atrophygraph.orchestration.sharding import ShardScan, assign_shards, get_atlas_key, list_shard_files
lazy from atrophygraph.benchmark.simulate.demo.roster import COLLECTION, build_roster, resolve_demo_pairing

DEMO_SPACE = "MNI152NLin2009cAsym"
PAIRING_SETTINGS = {"pairing": True, "quality": True, "covariates": True, "input": {"kind", "extra_nodes"}}
NO_EVIDENCE = {"resamples": 0, "swaps": 0, "plantings": 0, "compare": None, "groups": None, "connectome": None}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SubjectJob:
    """The segmentation of one subject. `scans_file` stores `t1_paths`, which are keyed by scan name."""

    t1_paths: dict[str, str]
    scans_file: str
    record: str


@dataclass(frozen=True, kw_only=True)
class ExecutionPlan:
    """The plan of a run. Files are relative to the output directory, and mappings are keyed by atlas unless noted.

    Attributes
    ----------
    config : Config
        With `input.space` resolved. For the demo, its `input` section describes the simulated download.
    input_digest : str
        Covers the scan list and a table's volumes.
    discovery_error : str
        Why no atlas can give a graph, or "". Images can still be segmented and measured, as for a pilot.
    index_file, measurement_files, study_files
        What planning has already computed and stored. Jobs produce the rest.
    atlas_sources : mapping
        The argument of `load_atlas`, or "" for a table's own regions.
    atlas_digests : mapping
        They identify an atlas by its content, so that moving it reruns nothing.
    subject_jobs : mapping
        For T1 scans, keyed by the subject's directory name.
    shards, scan_list_files : mapping
        For images, keyed by shard: its scans, and the file that stores them.
    """

    config: Config
    is_demo: bool = False
    input_digest: str
    discovery_error: str = ""
    scan_count: int
    region_counts: dict[str, int]
    atlas_sources: dict[str, str]
    atlas_digests: dict[str, str]
    index_file: str
    measurement_files: dict[str, str] = field(default_factory=dict)
    study_files: dict[str, str] = field(default_factory=dict)
    subject_jobs: dict[str, SubjectJob] = field(default_factory=dict)
    shards: dict[str, list[ShardScan]] = field(default_factory=dict)
    scan_list_files: dict[str, str] = field(default_factory=dict)
    shard_files: dict[str, list[str]] = field(default_factory=dict)
    demo_files: tuple[str, ...] = ()

    @property
    def atlases(self) -> list[str]:
        return list(self.region_counts)

    @property
    def methods(self) -> list[str]:
        """The configured methods, the paper's first, since Figures 1(a) and 7 show it."""
        return sorted(dict.fromkeys(self.config.discovery.methods), key=lambda name: not name.startswith("proxy"))

    def get_measurement_file(self, atlas: str) -> str:
        return self.measurement_files.get(atlas, paths.MEASUREMENTS.format(atlas=atlas))

    def get_study_file(self, atlas: str) -> str:
        return self.study_files.get(atlas, paths.STUDY.format(atlas=atlas))

    def get_method_config(self, method: str) -> Config:
        """Return the settings with `method` alone. A method that only the paper's figures need gets no evidence."""
        discovery = self.config.discovery.model_copy(update={"methods": (method,)})
        evidence = self.config.evidence.model_copy(update={} if method in self.methods else NO_EVIDENCE)
        return self.config.model_copy(update={"discovery": discovery, "evidence": evidence})

    def list_planned_inputs(self) -> set[str]:
        """Return the files that planning stored for the jobs."""
        mappings = (self.measurement_files, self.study_files, self.scan_list_files)
        scans_files = (job.scans_file for job in self.subject_jobs.values())
        return {self.index_file, *scans_files, *(file for mapping in mappings for file in mapping.values())}

    def compute_study_digest(self) -> str:
        """Hash the cohort and the settings that determine its graphs."""
        ignored = dict.fromkeys(("input", "atlases", "figures", "benchmark"), True)
        settings = self.config.model_dump(exclude={**ignored, "discovery": {"methods"}})
        return compute_digest(self.input_digest, list(self.shards), settings, self.config.input.synthetic)


def dump_settings(config: Config, selection: Mapping[str, Any]) -> str:
    """Return the selected settings as JSON. A job gets only those that it reads, so no other one reruns it."""
    return json.dumps(config.model_dump(mode="json", include=dict(selection)), sort_keys=True)


def compute_task_version(task: str) -> str:
    return compute_code_version(f"orchestration.tasks.{task}")


def resolve_demo_settings(config: Config) -> Config:
    """Give the demo its own default pair for two-visit methods. A real study's settings are returned unchanged."""
    return config if config.input.path else config.model_copy(update={"pairing": resolve_demo_pairing(config.pairing)})


def build_plan(config: Config) -> ExecutionPlan:
    """Index and validate the input, and plan the run in the working directory."""
    if config.input.path is None:
        return _plan_demo(config)
    index = pipeline.index_scans(config)
    checked = preflight.run_preflight(config, index)
    discovery_error = _report_atlas_errors(checked, is_table=index.kind == "table")
    scans_digest = _hash_scans(index)
    volume_digests = {
        name: _hash_tables(each.regions, each.values) + each.measure for name, each in index.volumes.items()
    }
    index_version = compute_code_version("core.scans")
    sources = _get_atlas_sources(config, list(checked.regions))
    plan = ExecutionPlan(
        config=config.model_copy(update={"input": config.input.model_copy(update={"space": index.space})}),
        input_digest=compute_digest(scans_digest, volume_digests),
        discovery_error=discovery_error,
        scan_count=len(index.scans),
        region_counts={name: len(regions) for name, regions in checked.regions.items()},
        atlas_sources=sources,
        atlas_digests={name: source and load_atlas(source, index.space).digest for name, source in sources.items()},
        index_file=_store_input(replace(index, volumes={}), scans_digest, index_version),
    )
    if index.kind == "t1":
        plan = replace(plan, subject_jobs=_plan_segmentation(config, index))
        return _plan_extraction(plan, _list_t1_scans(plan.subject_jobs), checked.atlases)
    if index.kind != "table":
        return _plan_extraction(plan, _list_map_scans(index), checked.atlases)
    measurement_files = {
        name: _store_input(measurements, scans_digest, name, volume_digests[name], index_version)
        for name, measurements in checked.measurements.items()
    }
    study_version = (dump_settings(config, PAIRING_SETTINGS), compute_task_version("prepare_study"))
    study_files = {
        name: _store_input(study, measurement_files[name], study_version) for name, study in checked.studies.items()
    }
    return replace(plan, measurement_files=measurement_files, study_files=study_files)


def _report_atlas_errors(checked: preflight.Preflight, *, is_table: bool) -> str:
    """Warn of the atlases that will fail. If all will, raise InputError for a table, and else return the message."""
    if len(checked.errors) < len(checked.regions):
        for atlas, error in checked.errors.items():
            logger.warning("the atlas %s will fail, and the others will run: %s", atlas, error)
        return ""
    if is_table:
        checked.raise_errors()
    return checked.format_errors()


def _plan_demo(config: Config) -> ExecutionPlan:
    """The demo's files may not exist yet, so a scan's signature only says how it differs from what was written."""
    if config.input.metadata or config.input.dictionary:
        raise InputError("input.path is empty, which would run the demo. Set it to your scans or your table.")
    directory, record = Path(paths.DEMO_DIRECTORY).absolute(), Path(paths.DEMO_RECORD)
    space = config.input.space or DEMO_SPACE
    atlases = preflight.load_image_atlases(config, space)
    for atlas in atlases:
        preflight.validate_settings(config, atlas.name, atlas.regions)
        for method in config.discovery.methods:
            validate_feasibility(method, config.demo.people, len(atlas.regions), config.discovery)

    roster = build_roster(config.demo)
    written = read_json(record)["stamps"] if record.exists() else {}
    signatures = {name: get_file_signature(f"{directory}/{name}") for name in (COLLECTION, *roster["path"])}
    edits = {name: "" if written.get(name, current) == current else current for name, current in signatures.items()}
    version = compute_digest(config.demo.model_dump(), compute_task_version("write_demo"))
    scans = [
        ShardScan(subject, f"{directory}/{name}", version + edits[name])
        for subject, name in zip(roster["subject"], roster["path"], strict=True)
    ]
    deleted = [name for name, signature in edits.items() if signature == "absent"]
    demo_input = config.input.model_copy(update={"path": directory, "synthetic": True, "space": space})
    plan = ExecutionPlan(
        config=config.model_copy(update={"input": demo_input}),
        is_demo=True,
        input_digest=compute_digest(config.demo.model_dump(), edits[COLLECTION], deleted),
        scan_count=len(scans),
        region_counts={atlas.name: len(atlas.regions) for atlas in atlases},
        atlas_sources=_get_atlas_sources(config, [atlas.name for atlas in atlases]),
        atlas_digests={atlas.name: atlas.digest for atlas in atlases},
        index_file=paths.DEMO_INDEX,
        demo_files=tuple(f"{paths.DEMO_DIRECTORY}/{name}" for name in signatures),
    )
    return _plan_extraction(plan, scans, atlases)


def _get_atlas_sources(config: Config, names: list[str]) -> dict[str, str]:
    sources = {name: name for name in list_builtin_atlases()}
    if config.atlases:
        atlases = pipeline.load_atlases(config.atlases) or []
        sources = {atlas.name: source for atlas, source in zip(atlases, dict.fromkeys(config.atlases), strict=True)}
    return {name: sources.get(name, "") for name in names}


def _list_map_scans(index: ScanIndex) -> list[ShardScan]:
    usable = index.scans[index.scans["reason"] == ""].drop_duplicates("path")
    return [
        ShardScan(subject, path, get_file_signature(path) + (white and get_file_signature(white)), white)
        for subject, path, white in usable[["subject", "path", "white_matter_path"]].itertuples(index=False)
    ]


def _list_t1_scans(subject_jobs: Mapping[str, SubjectJob]) -> list[ShardScan]:
    return [
        ShardScan(subject, path, "", segmentation=job.record)
        for subject, job in subject_jobs.items()
        for path in job.t1_paths.values()
    ]


def _plan_segmentation(config: Config, index: ScanIndex) -> dict[str, SubjectJob]:
    """Segment all usable scans of each subject who has several, so that no pairing setting changes a job."""
    # The plotting libraries only draw the QC image. Those listed by name supply weights, a template and a program.
    code_version = compute_code_version("orchestration.tasks.segment_subject", ignored_libraries=("matplotlib", "PIL"))
    version = (code_version, get_library_versions((*T1_LIBRARIES, "nilearn")), config.segmentation.model_dump())
    usable = index.scans[index.scans["reason"] == ""].drop_duplicates("path").sort_values(["days", "visit", "scan"])
    jobs = {}
    for subject, scans in usable[usable["subject"].duplicated(keep=False)].groupby("subject"):
        t1_paths = dict(zip(map(_to_file_name, scans["scan"]), scans["path"], strict=True))
        signatures = {name: (path, get_file_signature(path, strict=False)) for name, path in t1_paths.items()}
        name = _to_file_name(subject)
        record = paths.SEGMENTATION.format(subject=name, digest=compute_digest(version, signatures))
        jobs[name] = SubjectJob(t1_paths, _store_input(t1_paths, list(t1_paths.items())), record)
    return jobs


def _to_file_name(text: str) -> str:
    """Return a portable file name that no other text gives."""
    sanitized = re.sub(r"[^\w-]", "_", text, flags=re.ASCII)[:120]
    return sanitized if sanitized == text else f"{sanitized}-{compute_digest(text)[:8]}"


def _plan_extraction(plan: ExecutionPlan, scans: list[ShardScan], atlases: list[Atlas]) -> ExecutionPlan:
    settings = dump_settings(plan.config, {"extraction": True, "input": {"space"}})
    shards = assign_shards(scans, (compute_task_version("extract_shard"), settings))
    atlas_keys = {atlas.name: get_atlas_key(atlas) for atlas in atlases}
    return replace(
        plan,
        shards=shards,
        scan_list_files={name: _store_input(members, name) for name, members in shards.items()},
        shard_files=list_shard_files(shards, atlas_keys),
    )


def _store_input(value: object, *key: object) -> str:
    """Store a job's input under a name that follows from `key`, so that an unchanged one keeps its file and mtime."""
    file = paths.PLANNED_INPUT.format(digest=compute_digest(key))
    if not Path(file).exists():
        write_pickle(Path(file), value)
    return file


def _hash_scans(index: ScanIndex) -> str:
    other_fields = {name: value for name, value in vars(index).items() if name not in ("scans", "volumes")}
    return compute_digest(_hash_tables(index.scans), other_fields)


def _hash_tables(*tables: pd.DataFrame) -> str:
    return compute_digest([(list(table.columns), pd.util.hash_pandas_object(table).tolist()) for table in tables])
