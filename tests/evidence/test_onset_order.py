import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.benchmark.simulate import simulate_trajectories
from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.config import load_config
from atrophygraph.evidence import OnsetOrder, estimate_onset_order

SETTINGS = load_config().aggregation
REGIONS = pd.DataFrame({"name": range(6), "meta_region": np.repeat(["A", "B", "C"], 2)})


def build_cohort(onsets, subject_count=400, years=(0, 1, 2, 4), seed=0):
    """Groups A, B and C decline at different rates with one severity, and began `onsets` years before baseline."""
    rng = np.random.default_rng(seed)
    is_patient = rng.random(subject_count) < 0.5
    rates = np.outer(is_patient + rng.normal(0.5, 0.3, subject_count), np.repeat([1.5, 2, 1], 2))
    percent = rng.normal(0, 5, (subject_count, 1, 6)) - rates[:, None] * np.add.outer(years, np.repeat(onsets, 2))
    volumes = np.exp((percent + rng.normal(0, 1.5, percent.shape)) / 100)
    covariates = pd.DataFrame({"diagnosis": np.where(is_patient, "AD", "CN")})
    return LongitudinalCohort.from_arrays(volumes, np.tile(years, (subject_count, 1)).astype(float), covariates)


@pytest.mark.parametrize("years", [(0, 1), (0, 1, 2, 4)])
def test_estimate_onset_order_known_onsets_recovers_leads(years):
    orders = [estimate_onset_order(build_cohort([4, 5, 9], 5000, years, seed), REGIONS, SETTINGS) for seed in range(8)]
    assert all(order.groups["group"].tolist() == ["C", "B", "A"] and order.leaders == ("C",) for order in orders)
    assert np.mean([order.groups["lead_years"] for order in orders], axis=0) == pytest.approx([3, -1, -2], abs=0.35)


def test_estimate_onset_order_equal_onset_simultaneous_coverage():
    tables = [estimate_onset_order(build_cohort([6] * 3, seed=seed), REGIONS, SETTINGS).groups for seed in range(60)]
    assert all(table["lead_years"].notna().all() for table in tables)
    assert sum(((table["ci_low"] > 0) | (table["ci_high"] < 0)).any() for table in tables) <= 6


@pytest.mark.parametrize("disease", ["logistic", "subtypes", "spread"])
def test_estimate_onset_order_without_diagnoses_hippocampus_leads(disease):
    cohort = simulate_trajectories(
        np.random.default_rng(0), edges=0, disease=disease, diagnoses=False, named=True
    ).cohort
    assert "Hippocampus" in estimate_onset_order(cohort, load_atlas("aal90").regions, SETTINGS).leaders


@pytest.mark.parametrize(
    ("case", "reason"), [("undated", "no dates"), ("ungrouped", "fewer than two"), ("noise", "no common severity")]
)
def test_estimate_onset_order_not_estimable_round_trips_without_leads(case, reason):
    cohort, regions = build_cohort([4, 5, 9]), REGIONS.assign(meta_region="Other") if case == "ungrouped" else REGIONS
    if case == "noise":
        cohort = replace(cohort, volumes=np.random.default_rng(0).normal(10, 1, cohort.volumes.shape))
    order = estimate_onset_order(replace(cohort, is_dated=case != "undated"), regions, SETTINGS)
    restored = OnsetOrder.from_json(json.loads(json.dumps(order.to_json(), allow_nan=False)))
    assert "not estimated" in restored.summary and reason in restored.summary and restored.leaders == ()
    assert list(restored.groups) == ["group", "lead_years", "ci_low", "ci_high"]
    assert restored.groups["lead_years"].isna().all()
