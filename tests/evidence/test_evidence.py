import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.aggregation import aggregate_graph
from atrophygraph.benchmark.simulate import simulate_cohort, simulate_paper, simulate_trajectories
from atrophygraph.core.cohort import LongitudinalCohort, PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence import EVIDENCE_TABLES, compute_evidence, list_evidence_tables
from atrophygraph.evidence.null_models import build_null_models
from atrophygraph.evidence.positive_control import inject_edges
from atrophygraph.evidence.tables import TABLE_SCHEMAS
from atrophygraph.stats.trajectories import fit_trajectories

DISABLED = {"resamples": 0, "swaps": 0, "plantings": 0}
REGIONS = pd.DataFrame({"name": range(12), "meta_region": np.repeat(["Hippocampus", "Temporal", "Frontal"], 4)})


def run_evidence(cohort, method="fake", seed=0, options=None, **settings):
    config = load_config(seed=seed, evidence=DISABLED | settings)
    graph = run_method(method, cohort, config.discovery, seed)
    return graph, compute_evidence(cohort, graph, config, REGIONS, **(options or {}))


def build_cohort(*edges, subject_count=300, years=(0, 1), error=0.0, seed=0):
    """Levels with an SD of 5%, and slopes with an SD of 1% a year, to which each edge adds as much."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=(subject_count, 12))
    slope = 0.2 * rng.normal(size=level.shape)
    for source, target in edges:
        slope[:, target] += 0.2 * level[:, source]
    volumes = 20 + level[:, None] + (years - np.mean(years))[:, None] * slope[:, None]
    volumes += error * rng.normal(size=volumes.shape)
    return LongitudinalCohort.from_arrays(volumes, np.tile(years, (subject_count, 1)).astype(float))


def build_weak_cohort():
    return simulate_cohort(np.random.default_rng(0), n=150, regions=12, edges=10, empty_cells=0.01).cohort


def get_null_models(cohort):
    return build_null_models(cohort, fit_trajectories(cohort))


def correlate_level_with_slope(cohort):
    lines, count = fit_trajectories(cohort), len(cohort.regions)
    return np.corrcoef(lines.adjust(lines.level), lines.adjust(lines.slope), rowvar=False)[:count, count:]


@pytest.mark.parametrize("years", [(0, 1), (0, 0.5, 1, 3)])
def test_compute_evidence_strong_chain_is_stable_and_absent_from_controls(years):
    graph, evidence = run_evidence(build_cohort((0, 4), (5, 8), years=years, error=0.02), resamples=10, swaps=5)
    meta = evidence.annotate_meta(aggregate_graph(graph, REGIONS, load_config().aggregation))
    assert evidence.annotate(graph).edges[["source", "target", "stability"]].values.tolist() == [[0, 4, 1], [5, 8, 1]]
    assert meta.edges["stability"].tolist() == [1, 1]
    groups = evidence.stability.groups.set_index("group").loc[["Hippocampus", "Temporal", "Frontal"]]
    assert groups["source_stability"].tolist() == [1, 0, 0]
    assert groups["rank_median"].tolist() == [1, 2, 3]
    assert evidence.negative_control.real_edges == 2
    assert evidence.negative_control.mean_edges == evidence.onset_control.mean_edges == 0
    assert not meta.fails_negative_control and meta.claims[0].holds


def test_measure_stability_edge_from_one_subject_has_its_inclusion_probability(register_fake):
    cohort = replace(build_cohort(subject_count=100), subject_ids=np.repeat(np.arange(50), 2))
    marker, series_counts = cohort.volumes[0, 0], []

    def rule(sample):
        series_counts.append(np.unique(sample.subject_ids, return_counts=True)[1].tolist())
        return np.eye(12, k=11, dtype=bool) & (marker in sample.volumes[:, 0])

    _, evidence = run_evidence(cohort, register_fake(rule), resamples=200)
    assert evidence.stability.edges["stability"].item() == pytest.approx(0.8, abs=0.08)
    assert series_counts[1:201] == [[2] * 40] * 200  # whole subjects, and none twice


def test_annotate_meta_method_biased_by_scan_error_has_no_claim_that_holds():
    cohort = simulate_cohort(np.random.default_rng(0), n=3000, regions=12, edges=0, error=0.3).cohort
    graph, evidence = run_evidence(cohort, "proxy-published", swaps=3)
    assert evidence.negative_control.mean_edges > evidence.negative_control.real_edges / 2 > 2
    assert "no better than this control" in evidence.negative_control.summary
    meta = evidence.annotate_meta(aggregate_graph(graph, REGIONS, load_config().aggregation))
    assert meta.fails_negative_control and [claim.holds for claim in meta.claims] == [None] * 3
    assert not evidence.prediction.improves


@pytest.mark.parametrize("months", [(0, 24), (0, 12, 24, 48)])
def test_onset_control_time_reversal_test_under_staggered_onset_fails_where_swap_passes(register_fake, months):
    def test_asymmetry(cohort):
        correlation = correlate_level_with_slope(cohort)
        return (correlation - correlation.T) * np.sqrt(cohort.series_count / 2) > 4

    design = {"n": 10_000, "regions": 12, "edges": 0, "onset": "staggered", "months": months, "diagnoses": False}
    cohort = simulate_trajectories(np.random.default_rng(0), **design).cohort
    graph, evidence = run_evidence(cohort, register_fake(test_asymmetry), swaps=3)
    assert len(graph.edges) >= 3
    assert evidence.negative_control.mean_edges == 0
    assert evidence.onset_control.failed and evidence.fails_negative_control


def test_sign_flip_model_two_visits_swaps_half_of_subjects():
    cohort = build_cohort(subject_count=2000)
    before, after = cohort.to_pairs(), get_null_models(cohort)[0].draw(np.random.default_rng(0)).to_pairs()
    is_swapped = (after.baseline != before.baseline).any(axis=1)
    assert is_swapped.mean() == pytest.approx(0.5, abs=0.04)
    assert after.baseline[is_swapped] == pytest.approx(before.followup[is_swapped], rel=1e-3)


def test_negative_control_fast_process_removes_true_edges():
    """A swap would leave them at half their strength, in both directions."""
    simulation = simulate_paper(np.random.default_rng(1), variables=12, edge_probability=0.15)
    evidence = run_evidence(simulation.cohort, "proxy-published", swaps=5)[1]
    control = evidence.negative_control
    assert control.scheme == "shuffle" and "shuffled" in control.summary and evidence.onset_control is None
    assert control.edges["swapped_share"].mean() < 0.1 and control.real_edges > 5


def test_shuffle_model_any_row_order_keeps_only_autocorrelation():
    pairs = simulate_paper(np.random.default_rng(1), n=20_000, edge_probability=0.6).cohort
    order = np.random.default_rng(2).permutation(20_000)
    null, reordered = (
        get_null_models(cohort.to_longitudinal())[0].draw(np.random.default_rng(0)).to_pairs()
        for cohort in (pairs, pairs.take(order))
    )
    before, after = (np.corrcoef(one.baseline, one.followup, rowvar=False)[:5, 5:] for one in (pairs, null))
    assert after == pytest.approx(np.diag(np.diag(before)), abs=0.03)
    np.testing.assert_allclose(reordered.followup, null.followup[order], atol=1e-9)


def test_compute_evidence_duplicate_rows_same_result():
    cohort, settings = build_weak_cohort(), {"method": "proxy-published", "resamples": 4, "swaps": 3}
    duplicated = replace(cohort.take(np.r_[:150, :150]), subject_ids=np.arange(300))
    assert run_evidence(duplicated, **settings)[1].to_json() == run_evidence(cohort, **settings)[1].to_json()


def test_list_adjustments_edge_only_without_site_is_removed_by_site(register_fake):
    def rule(cohort):
        return np.eye(12, k=11, dtype=bool) | np.eye(12, k=-11, dtype=bool) & ("site" not in cohort.covariates)

    cohort = build_cohort()
    with_site = replace(cohort, covariates=pd.DataFrame({"site": ["a", "b"] * 150}))
    adjustments = run_evidence(with_site, register_fake(rule, name="proxy"))[1].adjustments
    assert (adjustments.site, adjustments.edges.values.tolist()) == (1, [[11, 0, "directed", "site"]])
    assert run_evidence(cohort, "proxy")[1].adjustments.site is None
    assert "neither" in run_evidence(with_site)[1].adjustments.summary


def test_list_adjustments_skipped_adjustment_is_not_claimed():
    unique_sites = replace(build_cohort(), covariates=pd.DataFrame({"site": np.arange(300).astype(str)}))
    adjustments = run_evidence(unique_sites, "proxy")[1].adjustments
    assert adjustments.site is None and "no separate adjustment for site" in adjustments.summary
    fast = simulate_paper(np.random.default_rng(1)).cohort
    assert "too little to tell edges from disease severity" in run_evidence(fast, "proxy")[1].adjustments.summary


def test_compute_evidence_proxy_under_staggered_onset_is_stable_and_passes_controls():
    design = {"regions": 30, "edges": 12, "effect": 0.5, "onset": "staggered"}
    simulation = simulate_trajectories(np.random.default_rng(0), **design)
    graph, evidence = run_evidence(simulation.cohort, "proxy", resamples=10, swaps=5)
    stability = evidence.annotate(graph).edges.set_index(["source", "target"])["stability"]
    assert stability.reindex(list(simulation.truth), fill_value=0).mean() > 0.8
    assert max(evidence.negative_control.mean_edges, evidence.onset_control.mean_edges) < 1
    assert evidence.prediction.improves


@pytest.mark.parametrize("years", [(0, 1), (0, 1, 3)])
def test_inject_edges_cohort_with_edge_has_only_injected_effects(years):
    cohort = build_cohort((0, 4), subject_count=20_000, years=years, error=0.01)
    injected, truth = inject_edges(get_null_models(cohort)[0], 0.1, np.random.default_rng(0))
    correlation = correlate_level_with_slope(injected)
    np.fill_diagonal(correlation, 0)
    assert set(map(tuple, np.argwhere(np.abs(correlation) > 0.04).tolist())) == truth
    assert np.mean([correlation[edge] for edge in truth]) == pytest.approx(0.1, abs=0.015)


def test_positive_control_z_test_matches_theory():
    control = run_evidence(build_cohort(subject_count=2500), plantings=20)[1].positive_control
    assert control.smallest_effect == pytest.approx((5 + 0.84) / 50, rel=0.15)
    assert control.smallest_percent == pytest.approx(control.smallest_effect, rel=0.05)  # the slope's SD is 1%
    assert control.smallest_percent_per_year == pytest.approx(control.smallest_effect * 10 / 5, rel=0.05)


def test_positive_control_empty_graphs_no_smallest_effect(register_fake):
    method = register_fake(lambda _: np.eye(12, dtype=bool))
    control = run_evidence(build_cohort(), method, plantings=1)[1].positive_control
    assert control.smallest_effect is None and control.people_needed.empty


@pytest.mark.parametrize("subject_count", [40, 300])
def test_people_needed_any_cohort_size_agrees_with_positive_control(subject_count):
    cohort = simulate_trajectories(np.random.default_rng(0), n=subject_count, regions=20, edges=0).cohort
    control = run_evidence(cohort, "proxy", plantings=2)[1].positive_control
    required = control.people_needed.set_index("effect")["people"]
    assert ((required > subject_count) == (required.index < control.smallest_effect)).all()
    assert required.is_monotonic_decreasing and required[0.1] / required[0.2] == pytest.approx(4, rel=0.25)


def test_prediction_known_edge_removes_its_variance():
    prediction = run_evidence(build_cohort((0, 4), subject_count=3000))[1].prediction
    assert prediction.targets == 1 and prediction.improves
    assert prediction.gain == pytest.approx(0.5, abs=0.05)  # the edge is half of the slope's variance
    assert prediction.rmse_with_edges == pytest.approx(1, rel=0.1)


def test_prediction_edges_selected_on_noise_no_gain(register_fake):
    """Selecting them on all subjects would leak the held-out visits, and show a gain."""
    method = register_fake(lambda cohort: np.abs(correlate_level_with_slope(cohort)) > 0.1)
    predictions = [run_evidence(build_cohort(seed=seed), method)[1].prediction for seed in range(5)]
    assert all(prediction.targets and not prediction.improves for prediction in predictions)
    assert np.mean([prediction.gain for prediction in predictions]) < 0


@pytest.mark.parametrize(("seconds", "resamples", "note"), [(2, 20, None), (4, 10, "10 of the 20"), (5, 0, "to 26")])
def test_limit_count_slow_method_gets_fewer_reruns(register_fake, seconds, resamples, note):
    _, evidence = run_evidence(build_cohort(), register_fake(seconds=seconds), resamples=20)
    assert (evidence.stability.resamples if evidence.stability else 0) == resamples
    assert [note in text for text in evidence.notes] == ([True] if note else [])


def test_compute_evidence_too_few_subjects_notes_it_and_keeps_declared_tables():
    _, evidence = run_evidence(build_cohort(subject_count=10), resamples=3)
    assert evidence.stability is None and "3 of 3 resamples could not run" in evidence.notes[0]
    assert tuple(evidence.to_tables()) == list_evidence_tables(
        load_config(evidence=DISABLED | {"resamples": 3}).evidence
    )


def test_compute_evidence_result_depends_on_seed_only():
    settings, cohort = {"method": "proxy-published", "resamples": 6, "swaps": 3, "plantings": 1}, build_weak_cohort()
    expected = run_evidence(cohort, **settings)[1]
    reordered = replace(cohort.take(np.random.default_rng(0).permutation(150)), subject_ids=np.arange(150))
    assert run_evidence(cohort, options={"workers": 2}, **settings)[1].to_json() == expected.to_json()
    for name, table in run_evidence(reordered, **settings)[1].to_tables().items():
        pd.testing.assert_frame_equal(table, expected.to_tables()[name])
    assert not run_evidence(cohort, seed=1, **settings)[1].stability.edges.equals(expected.stability.edges)


def test_compute_evidence_two_visit_method_uses_pair_view():
    cohort, settings = build_cohort((0, 4), years=(0, 1, 3), error=0.05), {"method": "granger", "swaps": 3}
    cohort = replace(cohort, pair_rows=cohort.pair_rows[:200])
    assert isinstance(pairs := cohort.to_pairs(), PairedCohort)
    assert run_evidence(cohort, **settings)[1].to_json() == run_evidence(pairs, **settings)[1].to_json()


@pytest.mark.parametrize("edges", [[], [(0, 4)]])
def test_compute_evidence_all_parts_serialize_and_report_progress(edges):
    cohort, calls = build_cohort(*edges), []
    options = {"columns": pd.DataFrame({"arm": ["a", "b"] * 150}), "progress": lambda *call: calls.append(call)}
    graph, evidence = run_evidence(
        cohort, options=options, resamples=2, swaps=2, plantings=1, compare="arm", permutations=2
    )
    assert json.loads(json.dumps(evidence.to_json(), allow_nan=False))["comparison"]["groups"] == ["a", "b"]
    columns = {name: list(table) for name, table in evidence.to_tables().items()}
    assert columns == {name: TABLE_SCHEMAS[name][1] for name in EVIDENCE_TABLES if name != "connectome"}
    assert evidence.annotate(graph).edges["stability"].tolist() == [1] * len(edges)
    assert calls[:4] == [("resamples", 1, 2), ("resamples", 2, 2), ("swaps", 1, 2), ("swaps", 2, 2)]
