"""Missing-value PC (Tu et al. 2019), with time order.

Test-wise deletion keeps only the subjects who have a value, which links two variables when having it depends on a
common effect of both. This finds the causes of missingness, and tests the surviving edges again with that selection
undone. The paper undoes it by shuffling those causes; here the limit of many shuffles is computed directly.
"""

import numpy as np

from atrophygraph.core.cohort import PairedCohort
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.core.settings import DiscoverySettings
from atrophygraph.discovery.baselines.standardization import standardize_visits
from atrophygraph.discovery.baselines.temporal_pc import orient_pc_edges
from atrophygraph.discovery.independence import FisherZ
from atrophygraph.discovery.skeleton import Skeleton, build_testable_mask

MIN_RESIDUAL_DEGREES = 20  # beyond the variables of a corrected test; with fewer, the edge stays


def run_mvpc(cohort: PairedCohort, settings: DiscoverySettings, rng: np.random.Generator) -> CausalGraph:
    """Run temporal PC, then drop the edges that deletion made. `details["removed_by_correction"]` lists them."""
    visits = standardize_visits(cohort, keep_missing=True)
    data = visits.stacked
    skeleton = Skeleton(build_testable_mask(len(cohort.regions)), settings.alpha)
    skeleton.search_adjacencies(FisherZ(data, visits.term_count), settings.depth)
    uncorrected_edges = orient_pc_edges(visits, skeleton)
    causes = find_missingness_causes(data, settings)
    if causes.any():
        skeleton.search_adjacencies(CorrectedTest(data, causes), settings.depth)
    edges = orient_pc_edges(visits, skeleton)
    adjacent_pairs = {frozenset(pair) for pair in zip(edges["source"], edges["target"], strict=True)}
    uncorrected_pairs = uncorrected_edges[["source", "target"]].to_numpy().tolist()
    removed = [pair for pair in uncorrected_pairs if frozenset(pair) not in adjacent_pairs]
    return visits.build_graph("mvpc", edges, alpha=settings.alpha, depth=settings.depth, removed_by_correction=removed)


def find_missingness_causes(data: np.ndarray, settings: DiscoverySettings) -> np.ndarray:
    """Mark [v, w] where missingness in column v depends directly on the value in column w."""
    column_count, missing_mask = data.shape[1], np.isnan(data)
    causes, has_missing = np.zeros((column_count, column_count), dtype=bool), missing_mask.any(axis=0)
    if not has_missing.any():
        return causes
    patterns, pattern_indices = np.unique(missing_mask[:, has_missing], axis=1, return_inverse=True)
    test = FisherZ(np.hstack([data, patterns]))
    testable = np.zeros((column_count + patterns.shape[1],) * 2, dtype=bool)
    for node in range(column_count, len(testable)):
        # A column that is missing in the same subjects cannot be tested, and is assumed to be no cause.
        testable[node, :column_count] = np.isfinite(test(node, np.arange(column_count), np.empty((1, 0), dtype=int))[0])
    # A false cause costs every corrected test some subjects, so the level holds for all indicators together.
    skeleton = Skeleton(testable, settings.alpha / max(testable.sum(), 1))
    skeleton.search_adjacencies(test, settings.depth)
    causes[has_missing] = skeleton.adjacent[column_count + pattern_indices.ravel(), :column_count]
    return causes


class CorrectedTest:
    """Partial correlation in the whole cohort, rebuilt from regressions on the causes of missingness."""

    def __init__(self, data: np.ndarray, causes: np.ndarray) -> None:
        self.data, self.observed_mask, self.causes = data, np.isfinite(data), causes.copy()
        while ((ancestors := self.causes @ causes) & ~self.causes).any():  # a cause may have missing values too
            self.causes |= ancestors

    def __call__(self, node: int, others: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Return |z| by set and other node, and infinity where deletion needed no correction."""
        return np.array([[self._compute_z([node, other, *members]) for other in others] for members in sets])

    def _compute_z(self, variables: list[int]) -> float:
        causes = np.flatnonzero(self.causes[variables].any(axis=0))
        if variables[1] in variables[2:] or set(causes) <= set(variables[2:]):
            return np.inf
        cause_rows = self.observed_mask[:, causes].all(axis=1)
        test_rows = cause_rows & self.observed_mask[:, variables].all(axis=1)
        if test_rows.sum() < len(variables) + len(causes) + MIN_RESIDUAL_DEGREES:
            return np.inf
        parts = self.data[:, variables][test_rows], self.data[:, causes][test_rows], self.data[:, causes][cause_rows]
        values, tested_causes, all_causes = (part - part.mean(axis=0) for part in parts)
        inverse = np.linalg.pinv(tested_causes.T @ tested_causes / len(tested_causes), hermitian=True)
        cause_covariance = all_causes.T @ all_causes / len(all_causes)
        slopes = inverse @ tested_causes.T @ values / len(tested_causes)
        residuals = values - tested_causes @ slopes
        covariance = residuals.T @ residuals / len(tested_causes) + slopes.T @ cause_covariance @ slopes
        contrast = np.vstack([np.eye(2), -np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])])
        # The partial covariance is a sum of two means. Its variance counts the slopes' error too.
        residual_part = residuals @ contrast
        slope_error_part = tested_causes @ inverse @ cause_covariance @ slopes @ contrast
        direct = residual_part.prod(axis=1) + (residual_part * slope_error_part[:, ::-1]).sum(axis=1)
        indirect = (all_causes @ slopes @ contrast).prod(axis=1)
        standard_error = np.sqrt(direct.var() / len(direct) + indirect.var() / len(indirect))
        return abs(direct.mean() + indirect.mean()) / standard_error
