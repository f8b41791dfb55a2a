import html
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from graph_builders import build_graph, build_results

from atrophygraph import report
from atrophygraph.atlas.loader import load_atlas
from atrophygraph.discovery.registry import METHODS
from atrophygraph.report.html import charts
from atrophygraph.report.html.methods_text import compose_methods_text


def get_section_text(page, name):
    markup = re.search(rf'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def decode_images(page):
    return [b64decode(text).decode("latin-1") for text in re.findall(r'src="data:image/[^,]*,([^"]*)"', page)]


def compose_methods(study, results=None, **summary):
    """Return the methods text of `study`, with other `results` or summary entries."""
    atlas = study.atlases[0]
    atlas = replace(atlas, methods=[results or atlas.primary], summary={**atlas.summary, **summary})
    paragraphs, references = compose_methods_text(replace(study, atlases=[atlas]))
    return " ".join([*paragraphs, *references])


def test_render_report_sections_are_in_order(full_report):
    order = ["finding", "flow", "change", "overlay", "figures", "explore", "controls", "groups", "atlases", "methods"]
    assert re.findall(r'<section id="(\w+)"', full_report.html) == order
    assert set(re.findall(r'href="#(\w+)"', full_report.html)) == set(order[1:])


def test_render_report_holds_no_id_date_or_path(full_report):
    content = "".join([full_report.html, *decode_images(full_report.html), str(full_report.study.provenance)])
    assert "MARKER" not in content and "2031-0" not in content


def test_render_report_finding_describes_the_graph_and_the_onset_order(fixed_report):
    text = get_section_text(fixed_report.html, "finding")
    assert "In 60 subjects with 180 scans over a median of 12 months, the proxy method found 4 edges among 6" in text
    assert "best is Hippocampus, then <i>&amp;, then Frontal." in text
    assert "For 1 edge, the method could not establish" in text and "In 1 edge the effect is negative" in text
    assert "Which regions decline first? Hippocampus leads." in text
    assert "Dynotears 2 not run no better than its negative control" in text
    assert "negative in effect: 1 edge" in get_section_text(fixed_report.html, "figures")


def test_render_report_failed_scans_are_announced_first(fixed_report):
    assert "of 182 could not be read or failed" in fixed_report.html.split('<section id="finding">')[0]
    assert re.search(r"182 scans found.* 2 left out.* 180 scans used", get_section_text(fixed_report.html, "flow"))


def test_render_quality_page_names_subjects_and_escapes_text(cohort):
    pairing = cohort.study.pairing
    excluded = pairing.excluded[["subject", "scan", "reason"]]
    pairs = pairing.pairs[["subject"]].reset_index(drop=True).join(report.profile_pairs(cohort.study.cohort))
    quality = report.Quality("mine", "%", excluded, excluded[:0], excluded[:0], pairs)
    page = report.render_quality_page([quality], {"<a>": "t1/a b/qc.png"}, cohort.config.figures, synthetic=False)
    failed = re.search(r'class="failed.*?</table>', page, re.DOTALL)[0]
    assert set(re.findall(r"MARKER\d+", failed)) == {"MARKER60"} and "MARKER07" in page
    assert 'src="t1/a%20b/qc.png"' in page and "<a>" not in page and "</script></td>" not in page


def test_render_report_empty_graph_is_no_evidence_against_spread(empty_report):
    text = get_section_text(empty_report.html, "finding")
    assert "found no edge among 6 regions" in text and "no evidence against spread along a connectome" in text
    assert "match no atlas" in get_section_text(empty_report.html, "overlay")


def test_render_report_labels_only_synthetic_data(empty_report, fixed_report):
    assert "(synthetic data)</title>" in empty_report.html
    assert "The data are synthetic." in get_section_text(empty_report.html, "methods")
    assert sum("Synthetic data" in image for image in decode_images(empty_report.html)) == 5
    real = "".join([fixed_report.html.split("<script")[0], *decode_images(fixed_report.html)])
    assert "synthetic" not in real.lower()


def test_render_report_prints_every_part_of_the_evidence_that_ran(full_report, fixed_report):
    text = get_section_text(full_report.html, "controls") + get_section_text(full_report.html, "groups")
    parts = [part for part in full_report.methods[0].evidence.values() if isinstance(part, dict)]
    assert len(parts) >= 5 and all(part["summary"] in text and part.get("caveat", "") in text for part in parts)
    assert any("AD (30 subjects)" in image for image in decode_images(full_report.html))
    assert "fraction of 12 reruns" in get_section_text(full_report.html, "methods")
    assert "control" not in get_section_text(fixed_report.html, "methods")


def test_compose_methods_text_names_visits_and_covariates_by_method(full_report):
    proxy, granger = (compose_methods(full_report.study, results) for results in full_report.methods)
    assert "180 from 60 subjects were used (a median of 3 and at most 3 visits, over a median of 1.0 years)" in proxy
    assert "every visit" in proxy and "were paired" not in proxy and "years_at_school" in proxy
    assert "median interval 183 days" in granger and "Granger [1]" in granger and "Liu" not in granger


@pytest.mark.parametrize("count", [0, 5])
def test_compose_methods_text_names_only_the_tests_that_ran(fixed_report, count):
    evidence = {"prediction": {"folds": 5, "targets": count}, "connectome": {"draws": count}}
    text = compose_methods(fixed_report.study, replace(fixed_report.methods[0], evidence=evidence))
    assert ("cross-validation" in text) == ("connectome" in text) == bool(count)


@pytest.mark.parametrize("fails_control", [False, True])
def test_render_report_ranks_meta_regions_only_if_the_control_passed(full_report, fixed_report, fails_control):
    primary, atlas = fixed_report.methods[0], fixed_report.study.atlases[0]
    meta = primary.meta.mark_failed_control() if fails_control else primary.meta
    results = replace(primary, meta=meta, evidence={"stability": full_report.methods[0].evidence["stability"]})
    page = report.render_report(replace(fixed_report.study, atlases=[replace(atlas, methods=[results])]))
    assert ("Reruns as a source" in page) != fails_control


def test_compose_methods_text_fast_regime_claims_no_trajectories(fixed_report):
    primary = fixed_report.methods[0]
    text = compose_methods(
        fixed_report.study, replace(primary, graph=replace(primary.graph, details={"regime": "fast"}))
    )
    assert "autoregression" in text and "were paired" in text and "every visit" not in text


def test_compose_methods_text_names_a_role_by_its_header(fixed_report):
    primary = fixed_report.methods[0]
    graph = replace(primary.graph, details={"covariates": ["age", "diagnosis"], "filled_cells": 2, "failed_cells": 1})
    text = compose_methods(
        fixed_report.study, replace(primary, graph=graph), covariate_columns={"age": "AGE", "diagnosis": "Group"}
    )
    assert "adjusted for age and the column 'Group'" in text and "diagnosis" not in text and "imputed 3 missing" in text


def test_compose_methods_text_cortical_thickness_claims_no_subcortex_or_volume(fixed_report):
    atlas = load_atlas("desikan")
    regions = atlas.regions[atlas.regions["name"].str.startswith("ctx")]
    results = build_results(build_graph(regions["name"], []), regions, atlas=atlas)
    text = compose_methods(fixed_report.study, results, measure="thickness")
    assert "thickness of 68 regions (atlas: Desikan-Killiany [1])" in text
    assert "subcortical" not in text and "volume" not in text


@pytest.mark.parametrize("mode", ["paired", "separate"])
def test_compose_methods_text_t1_describes_the_segmentation_mode(fixed_report, mode):
    study = fixed_report.study
    provenance = {
        **study.provenance,
        "input_kind": "t1",
        "settings": {**study.settings, "segmentation": {"mode": mode}},
    }
    text = compose_methods(replace(study, provenance=provenance))
    assert "deepbet" in text and ("midpoint space" in text) == (mode == "paired")


@pytest.mark.parametrize("method", METHODS)
def test_compose_methods_text_cites_every_method(fixed_report, method):
    primary = fixed_report.methods[0]
    text = compose_methods(fixed_report.study, replace(primary, graph=replace(primary.graph, method=method)))
    assert "[1]" in text and "Snakemake" in text.partition("[1]")[2]


def test_render_report_rerun_gives_the_same_text(empty_report):
    assert report.render_report(empty_report.study) == empty_report.html


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_render_slice_any_voxel_order_shows_left_and_front_at_the_left(axis):
    affine = np.array([[4.0, 0, 0, -80], [0, 4, 0, -80], [0, 0, 4, -80], [0, 0, 0, 1]])
    flipped_affine = affine @ [[-1, 0, 0, 40], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    cube = np.zeros((41, 41, 41), np.uint8)
    cube[5:15, 26:36, 26:36] = 1  # left, anterior and superior
    overlay = report.Overlay(2, cube * 1.0, affine, cube[::-1], flipped_affine)
    pixels = charts.render_slice(overlay, axis, [-40, 40, 40][axis])
    border = np.argwhere(pixels[..., 0] != pixels[..., 2]).mean(axis=0)
    bright = np.argwhere(pixels[..., 2] > 110).mean(axis=0)
    assert border == pytest.approx(bright, abs=1) and (border < np.array(pixels.shape[:2]) * 0.35).all()
