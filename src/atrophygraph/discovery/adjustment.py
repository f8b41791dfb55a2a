"""Regress covariates out of both visits, for the methods that have no covariate model of their own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.stats.design_matrix import build_design_matrix


@dataclass(frozen=True)
class AdjustedVisits:
    """Residuals of shape (pairs, 2 * regions), the baseline's columns first, and NaN where a value is missing.

    `term_count` is the number of degrees of freedom that `covariate_names` took, without the intercept.
    """

    residuals: np.ndarray
    covariate_names: list[str]
    term_count: int


def adjust_visits(cohort: PairedCohort, covariates: pd.DataFrame) -> AdjustedVisits:
    """Regress each column of both visits on the design matrix of `covariates`, over the rows in which it is known."""
    design = build_design_matrix(covariates)
    values = np.hstack([cohort.baseline, cohort.followup], dtype=float)
    missing_mask = np.isnan(values)
    coefficients = design.basis.T @ np.where(missing_mask, 0, values)
    for column in np.flatnonzero(missing_mask.any(axis=0)):
        missing_rows = design.basis[missing_mask[:, column]]
        gram = np.eye(design.basis.shape[1]) - missing_rows.T @ missing_rows
        coefficients[:, column] = np.linalg.lstsq(gram, coefficients[:, column], rcond=1e-10)[0]
    return AdjustedVisits(values - design.basis @ coefficients, list(design.blocks), design.basis.shape[1] - 1)
