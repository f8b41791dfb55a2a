"""Draw the figures, and write the report, the private quality page and the provenance record."""

import os
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from atrophygraph import report
from atrophygraph.atlas.loader import Atlas, load_atlas
from atrophygraph.core.scans import Measurements
from atrophygraph.core.settings import Config, FigureSettings
from atrophygraph.io.files import read_pickle, unescape_cell, write_json, write_text
lazy from atrophygraph.atlas.label_image import read_labels
lazy from atrophygraph.pipeline import Study
lazy from atrophygraph.report.provenance import WITHHELD, build_provenance, redact_notes


def draw_figure(results: list[Path], directory: Path, figure: str, atlas: str, config: Config) -> None:
    """Write one figure of the registry. `atlas` is the argument of `load_atlas`, or "" for a table's own regions."""
    loaded_atlas = load_atlas(atlas) if atlas else None
    methods = [read_pickle(path).to_method_results(loaded_atlas) for path in results]
    report.write_figure(figure, methods, directory, config.figures)


def write_report(
    measurements: list[Path],
    studies: list[Path],
    results: list[Path],
    recovery: list[Path],
    agreement: list[Path],
    report_file: Path,
    quality_file: Path,
    provenance_file: Path,
    atlases: list[str],
    settings: dict[str, Any],
) -> None:
    """Describe each atlas. `results` lie in <atlas>/<method>/, by atlas; `recovery` and `agreement` may be empty."""
    sections, qualities, loaded_atlases, notes = [], [], [], []
    result_groups = batched(results, len(results) // len(studies), strict=True)
    for source, measurement_file, study_file, files in zip(atlases, measurements, studies, result_groups, strict=True):
        name, measured, study = files[0].parent.parent.name, read_pickle(measurement_file), read_pickle(study_file)
        atlas = load_atlas(source, measured.cohort.space) if source else None
        loaded_atlases.append((name, atlas))
        sections.append(
            report.AtlasResults(
                name=name,
                summary=_redact_summary(study.pairing.summary, measured.cohort.scans["subject"]),
                intervals=study.pairing.pairs["interval_days"].value_counts().sort_index(),
                overlay=_build_overlay(atlas, measured),
                methods=[read_pickle(file).to_method_results(atlas) for file in files],
            )
        )
        notes += redact_notes(study.notes, measured.cohort.scans["subject"])
        qualities.append(_build_quality(name, study, measured))
    synthetic, figures = settings["input"]["synthetic"], FigureSettings(**settings["figures"])
    provenance = build_provenance(settings, loaded_atlases, kind=study.kind, synthetic=synthetic)
    notes = list(dict.fromkeys(notes))
    content = report.Study(sections, provenance, figures, notes, _read_table(recovery), _read_table(agreement))
    qc_images = list_qc_images(measured, quality_file.parent)
    write_text(report_file, report.render_report(content))
    write_text(quality_file, report.render_quality_page(qualities, qc_images, figures, synthetic=synthetic))
    write_json(provenance_file, provenance)


def _redact_summary(summary: dict[str, Any], subjects: pd.Series) -> dict[str, Any]:
    """Withhold each column header that holds a date, a path or a subject ID."""
    headers = summary.get("covariate_columns", {})
    quoted = [repr(header) for header in headers.values()]
    unchanged = set(quoted).intersection(redact_notes(quoted, subjects))
    redacted = {role: header if repr(header) in unchanged else WITHHELD for role, header in headers.items()}
    return summary | {"covariate_columns": redacted}


def _build_overlay(atlas: Atlas | None, measured: Measurements) -> report.Overlay | None:
    if atlas is None or atlas.image is None or measured.map_sum is None:
        return None
    mean, labels = measured.map_sum.mean(), read_labels(atlas.image, atlas.regions, atlas.ignored_labels)
    return report.Overlay(measured.map_sum.count, mean.get_fdata(), mean.affine, labels.to_array(), labels.grid.affine)


def _build_quality(name: str, study: Study, measured: Measurements) -> report.Quality:
    selection, scans = study.pairing, measured.cohort.scans
    warning_by_scan = pd.DataFrame(measured.checks, columns=["warning"], dtype=object)["warning"]
    warnings = scans[["subject", "scan"]].assign(reason=scans["scan"].map(warning_by_scan).astype(object).fillna(""))
    excluded = selection.excluded[["subject", "scan", "reason"]]
    pairs = selection.pairs[["subject", "baseline", "followup", "interval_days"]].reset_index(drop=True)
    return report.Quality(
        name=name,
        unit=report.get_change_unit(study.cohort),
        failed=excluded[selection.failed],
        excluded=excluded[~selection.failed],
        warnings=warnings[(warnings["reason"] != "") & ~warnings["scan"].isin(excluded["scan"])],
        pairs=pairs.join(report.profile_pairs(study.cohort)).sort_values("unusual", ascending=False, kind="stable"),
    )


def list_qc_images(measured: Measurements, page_directory: Path) -> dict[str, str]:
    """Return each segmented subject's QC image, relative to the quality page."""
    if measured.checks is None:
        return {}
    subjects = measured.cohort.scans.set_index("scan")["subject"]
    images = measured.checks["qc_image"].items()
    return {subjects[scan]: os.path.relpath(image, page_directory) for scan, image in images if image}


def _read_table(files: list[Path]) -> pd.DataFrame | None:
    return pd.read_csv(files[0], sep="\t", dtype={"first": str, "second": str}).map(unescape_cell) if files else None
