import subprocess
import sys

import numpy as np
import pytest

from atrophygraph.benchmark.simulate import simulate_cohort
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.registry import (
    METHODS,
    Method,
    estimate_seconds,
    get_method,
    validate_feasibility,
)
from atrophygraph.discovery.runner import run_method
from atrophygraph.evidence.reruns import QUICK_SECONDS

SETTINGS = load_config().discovery


def test_get_method_misspelled_name_suggests_nearest():
    with pytest.raises(InputError, match="Did you mean 'proxy-published'"):
        get_method("proxy_publised")


@pytest.mark.parametrize("name", ["aggregated", "hidden-var", "pnl"])
def test_validate_feasibility_series_method_raises(name):
    with pytest.raises(InputError, match="needs a long time series, not two visits: it "):
        validate_feasibility(name, 500, 10, SETTINGS)


@pytest.mark.parametrize(
    ("name", "subject_count", "regions", "message"),
    [
        ("proxy", 6, 90, "too few subjects: 6 subjects and 90 regions"),
        ("proxy", 500, 1, "at least 2 regions"),
        ("proxy", 500, 50_000, "past the limit"),
        ("granger", 60, 90, "60 subjects and 90 regions"),
    ],
)
def test_validate_feasibility_infeasible_size_raises(name, subject_count, regions, message):
    with pytest.raises(InputError, match=message):
        validate_feasibility(name, subject_count, regions, SETTINGS)


@pytest.mark.parametrize(("subject_count", "regions", "limit"), [(5000, 90, "hours"), (20_000, 2, "at most 5,000")])
def test_validate_feasibility_large_kernel_run_raises(subject_count, regions, limit):
    settings = load_config(discovery={"independence_test": "kci"}).discovery
    with pytest.raises(InputError, match=f"{limit}.*fisherz"):
        validate_feasibility("proxy-published", subject_count, regions, settings)


@pytest.mark.parametrize(("seconds", "said"), [(1, []), (600, ["slow will take roughly 10 minutes at this size."])])
def test_run_method_long_run_logs_warning(seconds, said, monkeypatch, caplog):
    monkeypatch.setitem(METHODS, "slow", Method(METHODS["granger"].load_function, lambda *_: seconds))
    run_method("slow", simulate_cohort(np.random.default_rng(0), regions=4, edges=0).cohort, SETTINGS)
    assert caplog.messages == said


def test_estimate_seconds_default_methods_below_rerun_limit():
    assert all(estimate_seconds(name, 558, 90, SETTINGS) <= QUICK_SECONDS for name in SETTINGS.methods)


@pytest.mark.parametrize("name", ["proxy", "proxy-published"])
def test_run_method_fewer_subjects_than_regions_adds_note(name):
    cohort = simulate_cohort(np.random.default_rng(0), n=30, regions=40, edges=0).cohort
    assert "of visits for 40 regions" in run_method(name, cohort, SETTINGS).details["notes"][0]


def test_registry_import_loads_no_numerical_library():
    code = "import sys, atrophygraph.discovery.registry; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
