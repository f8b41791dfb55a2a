"""Models of the loss that disease causes without any edge. Each maps years from baseline to loss in percent."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from atrophygraph.benchmark.simulate.anatomy import Anatomy

type LossCurve = Callable[[float], np.ndarray]  # returns shape (subjects, regions)
type DiseaseModel = Callable[[np.random.Generator, Anatomy, np.ndarray, np.ndarray], LossCurve]

STAGE_YEARS = 8.0  # disease time between a typical control and a typical patient
ONSET_SPAN_YEARS = 8.0  # between the first and the last region
LOGISTIC_YEARS = 3.0
SPREAD_STEP_YEARS = 0.25
SPREAD_YEARS = 40.0


def draw_no_disease(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return no loss."""
    return lambda years: np.zeros((len(severity), len(onsets)))


def draw_linear(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return one severity factor that has acted in each region for `onsets` years before baseline."""
    return lambda years: np.outer(severity, anatomy.disease_rates * np.maximum(years + onsets, 0))


def draw_logistic(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return logistic curves of one disease time, with individual pace and spatial shifts, as in Leaspy's model."""
    pace = np.exp(rng.normal(0, 0.3, (len(severity), 1)))
    sources = rng.multivariate_normal(np.zeros(len(onsets)), anatomy.build_correlation(0, 0.3, 0.6), 4)
    shifts = 0.6 * rng.standard_normal((len(severity), len(sources))) @ sources
    position = STAGE_YEARS * (severity[:, None] - 1) + ONSET_SPAN_YEARS * (anatomy.earliness - 1) + shifts
    return lambda years: 4 * LOGISTIC_YEARS * anatomy.disease_rates * expit((position + pace * years) / LOGISTIC_YEARS)


def draw_subtypes(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return piecewise-linear loss in three subtypes with their own event orders, as in SuStaIn's model."""
    deviations = rng.multivariate_normal(np.zeros(len(onsets)), anatomy.build_correlation(0, 0.3, 0.6), 3)
    orders = np.clip(anatomy.earliness + np.array([[0], [0.25], [0.25]]) * deviations, 0, 1)
    subtypes = rng.choice(len(orders), len(severity), p=[0.5, 0.3, 0.2])
    position = STAGE_YEARS * (severity[:, None] - 0.25) + ONSET_SPAN_YEARS * (orders[subtypes] - 1)
    return lambda years: anatomy.disease_rates * np.maximum(position + years, 0)


def draw_diffusion(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return the loss from pathology that the earliest regions produce and that diffuses along a connectome."""
    production = 0.15 * (anatomy.earliness >= 0.9)
    return _integrate_spread(anatomy, severity, 0.4, lambda burden: production)


def draw_spread(rng: np.random.Generator, anatomy: Anatomy, severity: np.ndarray, onsets: np.ndarray) -> LossCurve:
    """Return the loss from pathology that diffuses along a connectome and grows logistically (Fisher-Kolmogorov)."""
    return _integrate_spread(anatomy, severity, 0.1, lambda burden: 0.5 * burden * (1 - burden))


def _integrate_spread(
    anatomy: Anatomy, severity: np.ndarray, diffusivity: float, get_growth: Callable[[np.ndarray], np.ndarray]
) -> LossCurve:
    """Integrate one course of the pathology, which each subject has followed for a time that `severity` sets."""
    connectome = anatomy.build_connectome()
    laplacian = np.diag(connectome.sum(axis=1)) - connectome
    grid = np.arange(0, SPREAD_YEARS, SPREAD_STEP_YEARS)
    burdens = [0.1 * (anatomy.earliness >= 0.9)]
    for _ in grid[1:]:
        burden = burdens[-1]
        burdens.append(burden + SPREAD_STEP_YEARS * (get_growth(burden) - diffusivity * laplacian @ burden))
    loss = anatomy.disease_rates.max() * SPREAD_STEP_YEARS * np.cumsum(burdens, axis=0)
    position = STAGE_YEARS * (1.5 * severity - 0.1)
    return lambda years: np.column_stack([np.interp(position + years, grid, column) for column in loss.T])


DISEASE_MODELS: dict[str, DiseaseModel] = {
    "none": draw_no_disease,
    "linear": draw_linear,
    "logistic": draw_logistic,
    "subtypes": draw_subtypes,
    "diffusion": draw_diffusion,
    "spread": draw_spread,
}
