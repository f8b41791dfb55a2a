"""The size and the certainty of each edge of a fitted graph."""

import numpy as np

from atrophygraph.discovery.proxy.fast.constants import DRIFT, FINITE_DIFFERENCE, SLOPE
from atrophygraph.discovery.proxy.fast.hill_climbing import FittedGraph
from atrophygraph.discovery.proxy.fast.regression import Regression


def estimate_edge_effects(graph: FittedGraph, regression: Regression) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each edge's |z|, its direct effect over the whole interval, and that effect's standard error."""
    evaluation, terms = graph.evaluation, np.nonzero(graph.free)
    source, target = np.nonzero(graph.active_set[SLOPE])
    # An effect rests on the edge and on how long each of its ends persists.
    sources, targets = np.array([source, source, target]), np.array([target, source, target])
    entries = evaluation.steps[:, sources, targets]
    effect = _compute_direct_effect(entries)
    term_index = np.zeros(graph.free.shape, int)
    term_index[terms] = np.arange(len(terms[0]))
    edge = np.arange(len(source))
    gradients = np.zeros((2, len(source), len(terms[0])))
    gradients[0, edge, term_index[SLOPE, source, target]] = 1
    for layer in (SLOPE, DRIFT):
        for part, cell in enumerate(zip(sources, targets, strict=True)):
            perturbed = entries.copy()
            perturbed[:, part] += FINITE_DIFFERENCE * evaluation.weights[:, layer, *cell]
            gradients[1, edge, term_index[layer, *cell]] += (
                _compute_direct_effect(perturbed) - effect
            ) / FINITE_DIFFERENCE
    errors = _compute_errors(graph, regression, gradients.reshape(-1, len(terms[0]))).reshape(2, -1)
    evidence = np.zeros((3, *graph.active_set[SLOPE].shape))
    # Where little persists over k steps, the one-step slope trades off against the self slopes and has a small z,
    # however clear the lag. Their product, the effect, is then well determined. Both are zero without the edge.
    z = np.maximum(np.abs(evaluation.values[SLOPE, source, target]) / errors[0], np.abs(effect) / errors[1])
    evidence[:, source, target] = z, effect, errors[1]
    return evidence[0], evidence[1], evidence[2]


def _compute_direct_effect(entries: np.ndarray) -> np.ndarray:
    """Add up the ways to stay in the source, cross the edge once, and stay in the target."""
    in_source, in_target = np.ones(entries.shape[2]), np.zeros(entries.shape[2])
    for edge, source, target in entries:
        in_source, in_target = in_source * source, in_target * target + in_source * edge
    return in_target


def _compute_errors(graph: FittedGraph, regression: Regression, gradients: np.ndarray) -> np.ndarray:
    """Return the larger of the model's standard error and the sandwich's, which allows for any noise."""
    evaluation, terms = graph.evaluation, np.nonzero(graph.free)
    directions = np.linalg.solve(evaluation.compute_information(terms), gradients.T)
    residuals = regression.residuals + regression.baseline @ (regression.lagged.slopes - evaluation.total)
    scores = regression.visits.sum_by_subject(
        evaluation.compute_row_scores(terms, regression.baseline, residuals) @ directions
    )
    return np.sqrt(np.maximum((gradients.T * directions).sum(axis=0), (scores**2).sum(axis=0)))
