from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence import compute_evidence, select_groups
from atrophygraph.evidence.edge_strength import EdgeRegression
from atrophygraph.stats.trajectories import fit_trajectories


def build_two_groups(seed, only_first=0.0, subject_count=300):
    """Both groups have 0 -> 1. The first is also smaller, shrinks faster and is measured worse."""
    rng, first = np.random.default_rng(seed), np.arange(subject_count)[:, None] < subject_count // 2
    start = rng.normal(size=(subject_count, 6))
    end = start + 0.1 * rng.normal(size=start.shape) - 0.3 * first
    end[:, 1] += 0.25 * start[:, 0]
    end[:, 3] += only_first * first[:, 0] * start[:, 2]
    visits = np.stack([start, end]) - first + np.where(first, 0.15, 0.1) * rng.normal(size=(2, *start.shape))
    return PairedCohort.from_arrays(*visits, pd.DataFrame({"arm": np.where(first[:, 0], "AD", "CN")}))


def run_comparison(cohort, permutations=19, method="fake"):
    disabled = {"resamples": 0, "swaps": 0, "plantings": 0}
    config = load_config(evidence={**disabled, "compare": "arm", "permutations": permutations})
    regions = pd.DataFrame({"name": range(6), "meta_region": "Other"})
    return compute_evidence(cohort, run_method(method, cohort, config.discovery), config, regions)


def test_compare_groups_edge_in_one_group_differs():
    result = run_comparison(build_two_groups(0, only_first=0.3), permutations=39).comparison
    edges = result.edges.set_index(["source", "target"])
    assert (result.groups, result.people, result.p_value) == (("AD", "CN"), (150, 150), 1 / 40)
    assert edges["found_in"].to_dict() == {(0, 1): "both", (2, 3): "AD"}
    assert edges["p_value"][0, 1] > 0.05 > edges["p_value"][2, 3]
    assert edges["effect_first"][2, 3] > 0.5 > abs(edges["effect_second"][2, 3])


def test_compare_groups_different_size_rate_and_noise_uniform_p_values():
    p_values = [run_comparison(build_two_groups(seed), permutations=9).comparison.p_value for seed in range(16)]
    assert 0.35 < np.mean(p_values) < 0.75  # 0.55 if they are uniform


@pytest.mark.parametrize("permutations", [0, 5])
def test_compare_groups_too_few_permutations_not_tested(permutations):
    assert "not tested" in run_comparison(build_two_groups(0, only_first=0.3), permutations).comparison.summary


def test_compare_groups_group_too_small_skips_with_reason():
    evidence = run_comparison(build_two_groups(0, subject_count=24), method="granger")
    assert evidence.comparison is None and "6 regions" in evidence.notes[0]


def test_edge_regression_clustered_subjects_matches_statsmodels():
    cohort, group_indices = build_two_groups(0, only_first=0.1), np.repeat([0, 1], 150)
    subject_ids, edges = np.arange(300) // 2, np.zeros((6, 6), dtype=bool)
    edges[[2, 4], 3] = True
    level, change = cohort.baseline + cohort.followup, (cohort.followup - cohort.baseline)[:, 3]
    first, second = (
        sm.OLS(change[rows], sm.add_constant(level[rows, 2:5])).fit(
            cov_type="cluster", cov_kwds={"groups": subject_ids[rows], "use_correction": False}
        )
        for rows in (group_indices == 0, group_indices == 1)
    )
    expected = (first.params - second.params) / np.hypot(first.bse, second.bse)
    trajectories = fit_trajectories(replace(cohort, subject_ids=subject_ids).to_longitudinal())
    regression = EdgeRegression(replace(trajectories, weights=np.ones(300)), group_indices)
    assert regression.compare(edges, group_indices)[1][[2, 4], 3] == pytest.approx(expected[[1, 3]])


def select_by_diagnosis(labels, subject_ids=None, **overrides):
    settings = load_config(evidence={"compare": "DX", **overrides}).evidence
    return select_groups(
        pd.DataFrame({"dx": labels}), np.arange(len(labels)) if subject_ids is None else subject_ids, settings
    )


def test_select_groups_any_case_matches_and_blank_is_excluded():
    names, group_indices = select_by_diagnosis(["AD", "ad ", "CN", "CN", "MCI", "", None] * 5, groups=["cn", "Ad"])
    assert (names, group_indices[:7].tolist()) == (("CN", "AD"), [1, 1, 0, 0, -1, -1, -1])
    assert select_by_diagnosis([0.0, 1.0, np.nan] * 10, groups=[1, 0])[0] == ("1", "0")
    assert select_by_diagnosis(["0.0", "1.0", ""] * 10, groups=[1, 0])[0] == ("1", "0")


def test_select_groups_aliases_named_as_in_table():
    settings = load_config(evidence={"compare": "PTGENDER", "groups": ["Male", "Female"]}).evidence
    assert select_groups(pd.DataFrame({"sex": ["F", "M"] * 10}), np.arange(20), settings)[0] == ("M", "F")


def test_select_groups_converter_stays_in_first_group():
    _, group_indices = select_by_diagnosis(
        ["CN", "AD"] * 10 + ["AD"] * 10, subject_ids=np.r_[np.arange(20) // 2, 10:20]
    )
    assert group_indices.tolist() == [1, -1] * 10 + [0] * 10


@pytest.mark.parametrize(
    ("labels", "overrides", "message"),
    [
        (["AD", "CN", "MCI"] * 10, {}, "holds 3 values: AD, CN, MCI"),
        (["AD", "CN"] * 10, {"groups": ["AD", "FTD"]}, "holds 2 values: AD, CN"),
        (["AD", "CN"] * 10, {"groups": ["AD", "ad"]}, "two different"),
        (["AD"] * 3 + ["CN"] * 10, {}, "'AD' .* too few subjects"),
        (["AD", "CN"] * 10, {"compare": "dxx"}, "Did you mean 'dx'"),
        (["AD", "CN"] * 10, {"compare": None, "groups": ["AD", "CN"]}, "needs evidence.compare"),
        (["2031-07-19", "2031-07-20"] * 10, {}, "a date or a path"),
    ],
)
def test_select_groups_invalid_groups_raises(labels, overrides, message):
    with pytest.raises(InputError, match=message):
        select_by_diagnosis(labels, **overrides)


def test_select_groups_diagnosis_includes_subtypes():
    names, group_indices = select_by_diagnosis(["EMCI", "LMCI", "NL", "AD"] * 10, groups=["MCI", "CN"])
    assert (names, group_indices[:4].tolist()) == (("MCI", "CN"), [0, 0, 1, -1])


def test_compare_groups_edge_missed_by_mixed_groups_is_still_tested(register_fake):
    """Both groups hold nearly the same numbers, so nearly every permutation exceeds the edge's difference."""
    rng, arms = np.random.default_rng(0), pd.DataFrame({"arm": np.repeat(["a", "b"], 50)})
    visits = np.tile(rng.normal(size=(2, 50, 6)), (1, 2, 1)) + 1e-3 * rng.normal(size=(2, 100, 6))
    method = register_fake(lambda group: np.eye(6, k=5, dtype=bool) & (group.covariates["arm"].nunique() == 1))
    assert run_comparison(PairedCohort.from_arrays(*visits, arms), method=method).comparison.p_value > 0.9
