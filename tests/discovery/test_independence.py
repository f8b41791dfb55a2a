from itertools import combinations

import numpy as np
import pytest

from atrophygraph.discovery import independence
from atrophygraph.discovery.independence import FisherZ, build_kernel_test, compute_critical_z


def draw_correlated(missing_fraction=0.0, rows=150):
    rng = np.random.default_rng(0)
    data = 100 + rng.normal(size=(rows, 7)) @ rng.normal(size=(7, 7))
    return np.where(rng.random(data.shape) < missing_fraction, np.nan, data)


def compute_reference_z(data, a, b, conditioning_set):
    rows = data[:, [a, b, *conditioning_set]]
    rows = rows[~np.isnan(rows).any(axis=1)]
    precision = np.linalg.inv(np.corrcoef(rows.T))
    r = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    return abs(np.arctanh(r)) * np.sqrt(len(rows) - len(conditioning_set) - 3)


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("size", range(5))
def test_fisher_z_missing_values_matches_reference(missing_fraction, size, monkeypatch):
    data, others, sets = (
        draw_correlated(missing_fraction),
        np.arange(1, 7),
        np.array(list(combinations(range(1, 7), size)), dtype=int),
    )
    expected = np.array([[np.inf if b in s else compute_reference_z(data, 0, b, s) for b in others] for s in sets])
    assert FisherZ(data)(0, others, sets) == pytest.approx(expected)
    monkeypatch.setattr(independence, "MAX_ARRAY_SIZE", 1)
    assert FisherZ(data)(0, others, sets) == pytest.approx(expected)


def test_fisher_z_too_few_rows_returns_infinity():
    assert FisherZ(draw_correlated(rows=6))(0, np.array([1]), np.array([[2, 3, 4]])) == np.inf


def test_kernel_test_square_link_detects_dependence():
    rng = np.random.default_rng(0)
    cause = rng.permutation(np.linspace(-2, 2, 200))
    middle = cause**2 + 0.5 * rng.normal(size=200)
    data = np.column_stack([cause, middle, middle + 0.5 * rng.normal(size=200)])
    data[0, 2] = np.nan
    end, empty_set, level = np.array([2]), np.empty((1, 0), dtype=int), compute_critical_z(0.01)
    assert FisherZ(data)(0, end, empty_set) < level < build_kernel_test(data, 0.01)(0, end, empty_set)
    assert build_kernel_test(data, 0.01)(0, end, np.array([[1]])) < level
