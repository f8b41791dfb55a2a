"""Reports on a synthetic table whose subject IDs, dates and directory are markers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from graph_builders import build_graph, build_onset_order, build_results

from atrophygraph import pipeline, report
from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.core.config import load_config
from atrophygraph.report.provenance import build_provenance, redact_notes, redact_settings

GROUPS = {
    "<b>": "Hippocampus",
    "</script>": "Hippocampus",
    "=1+1": "<i>&amp;",
    "a_b & 5%": "<i>&amp;",
    "$x$ {{7*7}}": "Frontal",
    "<!--<script>": "Frontal",
}
NAMES = list(GROUPS)
REGIONS = build_ungrouped_regions(NAMES).assign(meta_region=list(GROUPS.values()))
PRIMARY_GRAPH = build_graph(
    NAMES,
    [("<b>", "=1+1"), ("</script>", "a_b & 5%"), ("=1+1", "$x$ {{7*7}}"), ("<!--<script>", "<b>", "undirected")],
    effect=[0.02, 0.01, -0.04, 0.06],
    effect_percent_per_year=[0.25, 0.125, -0.5, 0.75],
    stability=[0.95, 0.55, 0.3, 0.1],
)
NOISE_GRAPH = build_graph(
    NAMES, [("$x$ {{7*7}}", "<b>"), ("=1+1", "</script>")], "dynotears", weight=[0.0625, 0.375], stability=[0.9, 0.2]
)


def write_table(path):
    """Write three visits of 60 subjects who lose 2% per visit, and of one whose later scans are a tenth in size."""
    rng = np.random.default_rng(0)
    baseline = rng.normal(10, 1, (61, len(NAMES)))
    subjects = pd.DataFrame({"subject": [f"MARKER{n:02}" for n in range(61)], "diagnosis": (["AD", "CN"] * 31)[:61]})
    subjects["years_at_school"] = rng.integers(8, 20, 61)
    visits = []
    for index, date in enumerate(["2031-03-17", "2031-09-16", "2032-03-16"]):
        volumes = (1 - 0.02 * index) * baseline + rng.normal(0, 0.05, baseline.shape)
        volumes[-1] /= 10 if index else 1
        visits.append(subjects.assign(date=date).join(pd.DataFrame(volumes, columns=NAMES)))
    pd.concat(visits).iloc[:-1].to_csv(path, index=False)


def build_report_input(cohort, methods, atlas_names=("mine",)):
    study, synthetic = cohort.study, methods[0].synthetic
    methods = [replace(results, change=report.compute_regional_change(study.cohort)) for results in methods]
    shared = {"summary": study.pairing.summary, "intervals": study.pairing.pairs["interval_days"].value_counts()}
    atlases = [report.AtlasResults(name=name, overlay=None, methods=methods, **shared) for name in atlas_names]
    provenance = build_provenance(redact_settings(cohort.config), [], kind="table", synthetic=synthetic)
    notes = redact_notes(study.notes, study.pairing.visits["subject"])
    return report.Study(atlases, provenance, cohort.config.figures, notes)


def write_report(study, directory):
    path = directory / "report.html"
    path.write_text(html := report.render_report(study), encoding="utf-8")
    return SimpleNamespace(study=study, methods=study.atlases[0].methods, html=html, path=path)


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    write_table(path := tmp_path_factory.mktemp("MARKER") / "MARKER_table.csv")
    evidence = {"resamples": 12, "swaps": 3, "plantings": 1, "compare": "diagnosis", "permutations": 19}
    config = load_config(input={"path": path, "regions": ["*"]}, covariates=["years_at_school"], evidence=evidence)
    return SimpleNamespace(config=config, study=replace(pipeline.load_table_study(config), regions=REGIONS))


@pytest.fixture(scope="session")
def fixed_report(cohort, tmp_path_factory):
    """PRIMARY_GRAPH, and NOISE_GRAPH with a failed control. No evidence."""
    onset_order = build_onset_order(["Hippocampus", "<i>&amp;", "Frontal"])
    primary = build_results(PRIMARY_GRAPH, REGIONS, onset_order=onset_order, onset_summary="Hippocampus leads.")
    methods = [primary, build_results(NOISE_GRAPH, REGIONS, fails_control=True)]
    return write_report(build_report_input(cohort, methods), tmp_path_factory.mktemp("fixed"))


@pytest.fixture(scope="session")
def empty_report(cohort, tmp_path_factory):
    """An empty primary graph beside NOISE_GRAPH, synthetic and without meta-regions."""
    regions = build_ungrouped_regions(NAMES)
    methods = [
        build_results(build_graph(NAMES, []), regions, synthetic=True),
        build_results(NOISE_GRAPH, regions, fails_control=True),
    ]
    return write_report(build_report_input(cohort, methods), tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="session")
def full_report(cohort, tmp_path_factory):
    """Real discovery and evidence by two methods, under two atlas names."""
    methods = []
    for method in ("proxy", "granger"):
        graph = pipeline.discover_graph(cohort.study.cohort, method, cohort.config)
        evidence = pipeline.compute_study_evidence(cohort.study, graph, cohort.config)
        results = build_results(evidence.annotate(graph), REGIONS, evidence=evidence.to_json())
        methods.append(replace(results, meta=evidence.annotate_meta(results.meta)))
    return write_report(build_report_input(cohort, methods, ["one", "two"]), tmp_path_factory.mktemp("full"))
