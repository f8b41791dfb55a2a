"""Regress the follow-ups on the baselines: first on linear terms, then on the nonlinear terms that help."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from atrophygraph.discovery.proxy.fast.constants import (
    BASIS_SIZE,
    IMPUTATION_ITERATIONS,
    MIN_ROWS_PER_TERM,
    NONLINEAR_ENTRY_P_VALUE,
)
from atrophygraph.discovery.proxy.fast.model import LaggedMoments
from atrophygraph.discovery.proxy.visits import Visits


@dataclass(frozen=True)
class Regression:
    """Both visits in SDs of the follow-up, and what links them. In the matrices, [i, j] refers to i -> j.

    Attributes
    ----------
    followup_scale : ndarray of shape (regions,)
        The follow-up's SD in the baseline's.
    residuals : ndarray of shape (pairs, regions)
        What the linear and nonlinear terms leave unexplained.
    variances : ndarray of shape (regions,)
        Of the residuals.
    z, error : ndarray
        Of the slopes.
    nonlinear_basis : ndarray of shape (regions, pairs, BASIS_SIZE)
        Orthonormal nonlinear terms of each baseline, with all linear terms taken out.
    nonlinear_gain : ndarray
        The chi-square, on BASIS_SIZE degrees of freedom, that they add.
    """

    visits: Visits
    baseline: np.ndarray
    followup: np.ndarray
    followup_scale: np.ndarray
    lagged: LaggedMoments
    residuals: np.ndarray
    variances: np.ndarray
    z: np.ndarray
    error: np.ndarray
    nonlinear_basis: np.ndarray
    nonlinear_gain: np.ndarray


def fit_regression(visits: Visits) -> Regression:
    """Fit every follow-up on every baseline."""
    row_count, d = visits.baseline.shape
    followup_scale = np.maximum(visits.followup.std(axis=0), 1e-6)
    stacked, imputation_covariance = _impute_by_em(
        np.hstack([visits.baseline, visits.followup]) / np.tile(followup_scale, 2), visits.missing_mask
    )
    baseline, followup = stacked[:, :d], stacked[:, d:]
    joint = stacked.T @ stacked / row_count + imputation_covariance
    n = visits.n * (1 - visits.missing_mask.mean()) ** 2
    inverse = np.linalg.pinv(
        joint[:d, :d] * np.outer(followup_scale, followup_scale), hermitian=True, rtol=1e-10
    ) * np.outer(followup_scale, followup_scale)
    slopes = inverse @ joint[:d, d:]
    nonlinear_basis = build_nonlinear_basis(baseline)
    nonlinear_basis -= baseline @ (inverse @ (baseline.T @ nonlinear_basis / row_count))
    nonlinear_basis = _orthonormalize(nonlinear_basis * ~visits.missing_mask[:, :d].T[..., None])
    residuals, nonlinear_gain = _remove_nonlinear_terms(nonlinear_basis, followup - baseline @ slopes, max(n - d, 0))
    to_residual = np.vstack([-slopes, np.eye(d)])
    lagged = LaggedMoments(
        joint[:d, :d],
        slopes,
        residuals.T @ residuals / row_count + to_residual.T @ imputation_covariance @ to_residual,
        n,
    )
    variances, z, error = _test_slopes(lagged, inverse.diagonal(), joint)
    return Regression(
        visits,
        baseline,
        followup,
        followup_scale,
        lagged,
        residuals,
        variances,
        z,
        error,
        nonlinear_basis,
        nonlinear_gain,
    )


def _test_slopes(
    lagged: LaggedMoments, inflation: np.ndarray, joint: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the residual variances, and the z and error of each slope: by itself, where subjects are few."""
    d, n = len(inflation), lagged.n
    if n > 2 * d:
        slopes, variances = lagged.slopes, lagged.residual.diagonal() * n / (n - d) + 1e-9
    else:
        inflation = 1 / joint.diagonal()[:d]
        to_residual = np.vstack([-np.diag(joint[:d, d:].diagonal() * inflation), np.eye(d)])
        slopes = joint[:d] @ to_residual * inflation[:, None]
        variances = (to_residual.T @ joint @ to_residual).diagonal() + 1e-9
    error = np.sqrt(np.outer(inflation, variances) / n) + 1e-12
    return variances, slopes / error, error


def _impute_by_em(values: np.ndarray, missing_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Impute by expectation-maximisation. Also return the covariance that the filled values lack.

    A column's mean would leave part of an incomplete region's effect to be claimed by the regions that resemble it.
    """
    row_count, width = values.shape
    counts, imputation_covariance = missing_mask.sum(axis=1), np.diag(missing_mask.mean(axis=0) * values.var(axis=0))
    for _ in range(IMPUTATION_ITERATIONS if missing_mask.any() else 0):
        covariance = values.T @ values / row_count + imputation_covariance
        precision = np.linalg.inv(covariance + np.diag(covariance.diagonal() * (width / row_count) ** 2 + 1e-9))
        weighted, imputation_covariance = values @ precision, np.zeros((width, width))
        for count in np.unique(counts[counts > 0]):
            same_count_rows = np.flatnonzero(counts == count)
            for batch in np.array_split(
                same_count_rows, min(len(same_count_rows), 1 + len(same_count_rows) * count**2 // 10**6)
            ):
                missing_columns = np.nonzero(missing_mask[batch])[1].reshape(-1, count)
                cells, block = (
                    (batch[:, None], missing_columns),
                    (missing_columns[:, :, None], missing_columns[:, None]),
                )
                conditional_covariance = np.linalg.inv(precision[block])
                values[cells] -= np.einsum("pij,pj->pi", conditional_covariance, weighted[cells])
                np.add.at(imputation_covariance, block, conditional_covariance / row_count)
        values -= values.mean(axis=0)
    return values, imputation_covariance


def build_nonlinear_basis(values: np.ndarray) -> np.ndarray:
    """Return centered, bounded nonlinear terms of each centered column, as columns by rows by BASIS_SIZE."""
    columns = np.round(values.T / (values.std(axis=0)[:, None] + 1e-12), 9)
    ranks = np.empty_like(columns)
    for column, ranked in zip(columns, ranks, strict=True):
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranked[:] = ((2 * counts.cumsum() - counts) / len(column) - 1)[inverse]
    nonlinear_basis = np.stack([ranks, ranks * ranks, ranks * ranks * ranks, np.minimum(columns**2, 9)], axis=1)
    return (nonlinear_basis - nonlinear_basis.mean(axis=2, keepdims=True)).mT


def _orthonormalize(terms: np.ndarray) -> np.ndarray:
    """Make each matrix of a stack orthonormal. A column that adds nothing becomes zero."""
    eigenvalues, directions = np.linalg.eigh(terms.mT @ terms)
    is_nonzero = eigenvalues > 1e-8 * terms.shape[-2]
    return terms @ (directions * (is_nonzero / np.sqrt(np.where(is_nonzero, eigenvalues, 1)))[..., None, :])


def residualize(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the residuals of `values` after regression on `terms`."""
    basis = _orthonormalize(terms * np.sqrt(len(terms)) / (np.linalg.norm(terms, axis=0) + 1e-12))
    return values - basis @ (basis.T @ values)


def _remove_nonlinear_terms(
    nonlinear_basis: np.ndarray, residuals: np.ndarray, n: float
) -> tuple[np.ndarray, np.ndarray]:
    """Take out of each residual the nonlinear terms that predict it, strongest first, and return their gains."""
    d, row_count, _ = nonlinear_basis.shape
    basis, cleaned = nonlinear_basis.mT.reshape(-1, row_count), residuals.copy()

    def compute_gains(remainder: np.ndarray) -> np.ndarray:
        return (
            ((basis @ remainder) ** 2).reshape(d, BASIS_SIZE, -1).sum(axis=1)
            * n
            / ((remainder**2).sum(axis=0) + 1e-300)
        )

    gain, is_removed = compute_gains(residuals), np.zeros((d, d), bool)
    for _ in range(int(n) // (BASIS_SIZE * MIN_ROWS_PER_TERM)):
        remaining_gain = np.where(is_removed, 0, gain)
        targets = np.flatnonzero(chdtrc(BASIS_SIZE, remaining_gain.max(axis=0)) < NONLINEAR_ENTRY_P_VALUE)
        if not targets.size:
            break
        is_removed[remaining_gain[:, targets].argmax(axis=0), targets] = True
        for j in targets:
            cleaned[:, j] = residualize(residuals[:, j], basis[is_removed[:, j].repeat(BASIS_SIZE)].T)
        gain[:, targets] = np.where(is_removed[:, targets], gain[:, targets], compute_gains(cleaned[:, targets]))
    return cleaned, gain
