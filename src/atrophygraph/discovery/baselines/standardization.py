"""Adjust, impute and standardize a cohort for the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.errors import InputError
from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.discovery.adjustment import adjust_visits
from atrophygraph.discovery.registry import MIN_SUBJECTS
from atrophygraph.stats.imputation import impute_pairs


@dataclass(frozen=True)
class StandardizedVisits:
    """Both visits, centered and in units of each region's SD at baseline.

    Rows and columns are sorted by the data alone, so their order in the input cannot reach a result.

    Attributes
    ----------
    baseline, followup : ndarray of shape (pairs, regions)
    columns : ndarray of shape (regions,)
        The index of each column in the cohort.
    scale : ndarray of shape (regions,)
        What each column was divided by.
    adjusted_for, term_count
        The covariates that were regressed out, and their degrees of freedom.
    """

    baseline: np.ndarray
    followup: np.ndarray
    columns: np.ndarray
    scale: np.ndarray
    cohort: PairedCohort
    adjusted_for: list[str]
    term_count: int

    @property
    def stacked(self) -> np.ndarray:
        """The baseline's columns, then the follow-up's."""
        return np.hstack([self.baseline, self.followup])

    @property
    def residual_degrees(self) -> int:
        """The degrees of freedom that centering and adjusting have left."""
        return len(self.baseline) - 1 - self.term_count

    def validate_row_count(self, method: str, predictor_count: int) -> None:
        """Raise an InputError if the cohort is too small for a regression on `predictor_count` columns."""
        if len(self.baseline) < (minimum := predictor_count + self.term_count + MIN_SUBJECTS):
            raise InputError(
                f"method {method!r} needs at least {minimum:,} subjects for {len(self.columns):,} "
                f"regions, and there are {len(self.baseline):,}. Use fewer regions, or the method 'proxy'."
            )

    def to_input_units(self, effects: np.ndarray) -> np.ndarray:
        """Convert a source-by-target matrix of effects to the units of the input."""
        return effects * self.scale / self.scale[:, None]

    def to_input_order(self, matrix: np.ndarray) -> np.ndarray:
        """Put a region-by-region matrix back in the cohort's order."""
        inverse_order = np.argsort(self.columns)
        return matrix[np.ix_(inverse_order, inverse_order)]

    def build_edges(self, edge_mask: np.ndarray, **evidence: np.ndarray) -> pd.DataFrame:
        """List the edges of a source-by-target matrix, in the cohort's order, with a column for each keyword."""
        columns = {name: self.to_input_order(matrix) for name, matrix in evidence.items()}
        return build_edge_table(self.cohort.regions, self.to_input_order(edge_mask), **columns)

    def build_graph(
        self, method: str, edges: pd.DataFrame, notes: Sequence[str] = (), **details: object
    ) -> CausalGraph:
        """Return the graph of `edges`, with `details`, the covariates and `notes`."""
        pair_count, subject_count = len(self.baseline), self.cohort.subject_count
        if subject_count < pair_count:
            notes = [*notes, f"{method} treats the {pair_count} pairs of {subject_count} subjects as independent."]
        details = {**details, "adjusted_for": self.adjusted_for, "notes": list(notes)}
        return CausalGraph(self.cohort.regions, edges, method, details=details)


def standardize_visits(cohort: PairedCohort, *, keep_missing: bool = False) -> StandardizedVisits:
    """Regress out every covariate and impute unless `keep_missing`, then center, scale and sort."""
    adjusted = adjust_visits(cohort, cohort.covariates)
    baseline, followup = np.hsplit(adjusted.residuals, 2)
    if not keep_missing:
        baseline, followup = impute_pairs(baseline, followup)
    scale = np.nanstd(baseline, axis=0)
    baseline, followup = ((visit - np.nanmean(visit, axis=0)) / scale for visit in (baseline, followup))
    columns = np.argsort(np.nanvar(followup - baseline, axis=0), kind="stable")
    baseline, followup = baseline[:, columns], followup[:, columns]
    rows = np.argsort(np.nansum(baseline**2, axis=1) + np.nansum(followup**2, axis=1), kind="stable")
    return StandardizedVisits(
        baseline[rows], followup[rows], columns, scale[columns], cohort, adjusted.covariate_names, adjusted.term_count
    )
