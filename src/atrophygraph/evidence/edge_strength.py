"""The strength of given edges in each of two groups, on one scale whatever method found them."""

import numpy as np
import pandas as pd

from atrophygraph.core.graphs import CausalGraph
from atrophygraph.stats.design_matrix import build_design_matrix
from atrophygraph.stats.trajectories import Trajectories


def build_adjacency(graph: CausalGraph) -> np.ndarray:
    """Return a boolean matrix in which [i, j] is an edge of any kind from i to j."""
    regions = pd.Index(graph.regions)
    adjacency = np.zeros((len(regions), len(regions)), dtype=bool)
    adjacency[regions.get_indexer(graph.edges["source"]), regions.get_indexer(graph.edges["target"])] = True
    return adjacency


class EdgeRegression:
    """Regresses each target's slope on the levels of itself and its parents.

    Scan error leaves a level uncorrelated with its slope, so a noisier group does not get other coefficients.
    Covariates are regressed out within each real group, once.
    """

    def __init__(self, trajectories: Trajectories, group_indices: np.ndarray) -> None:
        cohort, weights, self._series = trajectories.cohort, trajectories.weights, trajectories.scans.series
        self._root_weights, self._subject_ids = np.sqrt(weights)[:, None], cohort.subject_ids
        values = np.hstack([trajectories.level, trajectories.slope]) * self._root_weights
        schedule_terms = {
            name: trajectories.design.basis[:, block] / self._root_weights
            for name, block in trajectories.design.blocks.items()
            if name not in cohort.covariates
        }
        for rows in self._split(group_indices):
            terms = {name: term[rows] for name, term in schedule_terms.items()}
            design = build_design_matrix(cohort.covariates[rows], weights[rows], terms)
            values[rows] = design.residualize(values[rows])
        self._values = values / values.std(axis=0)

    def compare(self, adjacency: np.ndarray, group_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both groups' coefficients, of shape (2, regions, regions), and the z of the first minus the second."""
        coefficients, variances = np.stack([self._fit(adjacency, rows) for rows in self._split(group_indices)], axis=1)
        difference, standard_error = coefficients[0] - coefficients[1], np.sqrt(variances.sum(axis=0))
        return coefficients, np.divide(
            difference, standard_error, out=np.zeros(adjacency.shape), where=standard_error > 0
        )

    def _split(self, group_indices: np.ndarray) -> list[np.ndarray]:
        """Return each group's mask over the series that have a trajectory."""
        return [group_indices[self._series] == group for group in (0, 1)]

    def _fit(self, adjacency: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the coefficients and their sandwich variances, clustered by subject."""
        values, intercept = self._values[rows], self._root_weights[rows] / np.linalg.norm(self._root_weights[rows])
        level, slope = np.hsplit(values - intercept @ (intercept.T @ values), 2)
        subject_ids, products = self._subject_ids[rows], level.T @ level
        coefficients, variances = result = np.zeros((2, *adjacency.shape))
        for target in np.flatnonzero(adjacency.any(axis=0)):
            parents = np.flatnonzero(adjacency[:, target])
            columns = np.append(parents, target)
            projection = level[:, columns] @ np.linalg.pinv(products[np.ix_(columns, columns)], hermitian=True)
            fit = slope[:, target] @ projection
            influence = projection[:, :-1].T * (slope[:, target] - level[:, columns] @ fit)
            coefficients[parents, target] = fit[:-1]
            variances[parents, target] = [np.square(np.bincount(subject_ids, row)).sum() for row in influence]
        return result
