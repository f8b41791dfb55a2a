import re
from dataclasses import replace

import numpy as np
import pytest

from atrophygraph.benchmark.simulate import simulate_trajectories
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence import compute_power_table, describe_detectable_effect

SIX_VISITS = (0, 6, 12, 24, 36, 48)


def compute_recall(subject_count, months, effect, **options):
    return compute_power_table([subject_count], months, [effect], **options)["recall"].item()


@pytest.mark.parametrize(("months", "effect"), [(SIX_VISITS, 0.2), ((0, 12), 0.55)])
def test_compute_power_table_benchmark_cohorts_matches_measured_recall(months, effect):
    runs = [simulate_trajectories(np.random.default_rng(seed), months=months, effect=effect) for seed in range(4)]
    graphs = [run_method("proxy", run.cohort, load_config().discovery) for run in runs]
    measured = np.mean([len(graph.directed_edges() & run.truth) / 40 for graph, run in zip(graphs, runs, strict=True)])
    assert 0.2 < measured < 0.95
    assert compute_recall(558, months, effect) == pytest.approx(measured, abs=0.15)
    assert compute_recall(558, months, effect, pilot=runs[0].cohort) == pytest.approx(measured, abs=0.15)


def test_compute_power_table_half_the_effect_needs_four_times_the_subjects():
    assert compute_recall(8000, (0, 24), 0.075) == pytest.approx(compute_recall(2000, (0, 24), 0.15), abs=0.02)


def test_compute_power_table_more_information_higher_recall():
    designs = [((0, 6), 0), ((0, 24), 0), ((0, 24, 48), 0.5), ((0, 24, 48), 0)]
    recalls = [compute_recall(558, months, 0.2, dropout=dropout) for months, dropout in designs]
    assert (np.diff(recalls) > 0).all()


def test_compute_power_table_noisier_pilot_lower_recall():
    pilots = [simulate_trajectories(np.random.default_rng(0), regions=20, edges=0, error=sd).cohort for sd in (1, 4)]
    precise, noisy = (compute_recall(558, (0, 24), 0.3, pilot=pilot) for pilot in pilots)
    assert precise > 0.8 and noisy < 0.2
    with pytest.raises(InputError, match="dated visits"):
        compute_recall(558, (0, 24), 0.3, pilot=replace(pilots[0], is_dated=False))


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ((5, (0, 12), 0.25), "subjects is"),
        ((100, (12,), 0.25), "months is"),
        ((100, (0, 12, 12), 0.25), "months is"),
        ((100, (0, np.nan), 0.25), "months is"),
        ((100, (0, 12), -1), "effect is"),
    ],
)
def test_compute_power_table_invalid_design_raises(design, message):
    with pytest.raises(InputError, match=message):
        compute_recall(*design)


def test_describe_detectable_effect_stated_effects_have_target_power():
    text = describe_detectable_effect([(0, 1)] * 558, available_visit_years=[(0, 1, 2, 4)] * 558)
    _, paired, _, complete = (float(number) for number in re.findall(r"([\d.]+)%", text))
    assert compute_recall(558, (0, 12), paired) == pytest.approx(0.8, abs=0.04)
    assert compute_recall(558, (0, 12, 24, 48), complete, dropout=0) == pytest.approx(0.8, abs=0.04)
    assert "too few subjects" in describe_detectable_effect([(0, 1)] * 4)
