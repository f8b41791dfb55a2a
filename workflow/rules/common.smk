"""The validated `config`, the execution plan, and the input, parameter and resource functions."""

import json
import logging
import re
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from atrophygraph import report
from atrophygraph.core.provenance import compute_digest, get_file_signature, get_library_versions
from atrophygraph.discovery.registry import METHODS, estimate_seconds
from atrophygraph.evidence import list_evidence_tables
from atrophygraph.orchestration import execution_plan, paths
from atrophygraph.orchestration.conda import export_pip_requirements
from atrophygraph.orchestration.execution_plan import compute_task_version, dump_settings
from atrophygraph.orchestration.session import open_session
from atrophygraph.report.provenance import redact_settings
from atrophygraph.result import list_result_files

logging.raiseExceptions = False  # on a full disk, each line of Snakemake's own log would print a traceback

SESSION = open_session(workflow, config)
PLAN = SESSION.plan
SETTINGS = PLAN.config
IS_SCORED_DEMO = PLAN.is_demo and "aal90" in PLAN.atlases
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

if USES_CONDA:
    export_pip_requirements()


wildcard_constraints:
    atlas="|".join(map(re.escape, PLAN.atlases)),
    method="[a-z-]+",
    figure="|".join(report.FIGURES),
    subject="[^/]+",
    shard="[^/]+",
    batch="[0-9a-f-]+",
    digest="[0-9a-f]+",
    size="quick|full",
    first_seed=r"\d+",
    last_seed=r"\d+",


# Files


def list_final_outputs():
    figures = report.list_default_figures(has_comparison=bool(SETTINGS.evidence.compare))
    return [
        paths.REPORT,
        *expand(list_figure_files(paths.FIGURE), atlas=PLAN.atlases, figure=figures),
        *expand(list_export_files(PLAN.methods[0]), atlas=PLAN.atlases, method=PLAN.methods),
        *expand([paths.ONSET_ORDER, paths.VOLUMES, paths.PAIRS, paths.VISITS, paths.EXCLUDED], atlas=PLAN.atlases),
        paths.SCANS,
    ]


def list_figure_files(stem):
    return report.list_figure_files(stem, SETTINGS.figures.formats)


def list_export_files(method):
    """Return the path patterns of the exports and evidence tables, with the evidence settings of `method`."""
    tables = list_evidence_tables(PLAN.get_method_config(method).evidence)
    return [f"{paths.METHOD_DIRECTORY}/{name}" for name in list_result_files(tables)]


def get_log(name):
    return f"{paths.LOGS}/{name}.log"


def get_metadata_marker(wildcards):
    """Return a file as old as Snakemake's metadata. Without those no changed setting is seen, so everything reruns."""
    SESSION.prepare_dag()
    return paths.METADATA_MARKER


def get_demo_input(wildcards):
    SESSION.validate_demo_directory()
    return get_metadata_marker(wildcards)


def get_index_file(wildcards):
    SESSION.prepare_dag()
    return PLAN.index_file


def get_study_file(wildcards):
    return PLAN.get_study_file(wildcards.atlas)


def get_discovery_input(wildcards):
    SESSION.validate_discovery()
    return get_study_file(wildcards)


def list_shard_sources(wildcards):
    """Return the outputs of the jobs that write a shard's maps."""
    if PLAN.is_demo:
        return [paths.DEMO_RECORD]
    return sorted({scan.segmentation for scan in PLAN.shards[wildcards.shard] if scan.segmentation})


def list_figure_inputs(wildcards):
    methods = report.FIGURES[wildcards.figure].select_methods(PLAN.methods)
    return expand(paths.RESULT, atlas=wildcards.atlas, method=methods)


# Parameters. Snakemake does not track one whose function takes `output`, so moving an installation reruns nothing.


def get_python(wildcards, output):
    return "python" if USES_CONDA else sys.executable


def get_output_directory(wildcards, output):
    return str(Path(output[0]).parent)


def get_atlas_source(wildcards, output):
    return PLAN.atlas_sources[wildcards.atlas]


def list_atlas_sources(wildcards, output):
    """Return each source with a prefix, since Snakemake's quoting drops an empty string."""
    return [f"--atlases={source}" for source in PLAN.atlas_sources.values()]


def track_version(task, restorable=False):
    """Track the code and libraries of `task`. The outputs of a `restorable` job can be restored after a failure."""
    return lambda wildcards: compute_digest(compute_task_version(task), restorable and SESSION.restore_token)


def track_atlas(wildcards):
    return PLAN.atlas_digests[wildcards.atlas]


def track_connectome(wildcards):
    connectome = PLAN.get_method_config(wildcards.method).evidence.connectome
    return get_file_signature(str(connectome), strict=False) if connectome else ""


def select_settings(**selection):
    """Pass these sections, or these keys of a section, as JSON."""
    return lambda wildcards: dump_settings(SETTINGS, selection)


def get_discovery_settings(wildcards):
    return dump_settings(PLAN.get_method_config(wildcards.method), {"seed": True, "discovery": True})


def get_evidence_settings(wildcards):
    method_config = PLAN.get_method_config(wildcards.method)
    aggregation = True if method_config.evidence.compare else {"grouping"}  # only groups' graphs use the order
    return dump_settings(method_config, {"seed": True, "discovery": True, "evidence": True, "aggregation": aggregation})


def get_report_settings(wildcards):
    return json.dumps(redact_settings(SESSION.settings), sort_keys=True)


# Resources


def estimate_cohort_memory(wildcards):
    """Return the MB for one process that holds the cohort's volumes."""
    region_count = PLAN.region_counts.get(wildcards.get("atlas"), max(PLAN.region_counts.values()))
    return round(600 + 500 * PLAN.scan_count * region_count / 1e6)


def estimate_method_minutes(wildcards, run_count):
    """Return a time limit with a wide margin over the method's own estimate."""
    region_count = PLAN.region_counts[wildcards.atlas]
    seconds = estimate_seconds(wildcards.method, PLAN.scan_count // 2, region_count, SETTINGS.discovery)
    return min(round(10 + 5 * run_count * seconds / 60), 48 * 60)


def count_t1_scans(wildcards):
    return len(PLAN.subject_jobs[wildcards.subject].t1_paths)
