"""Latent variables and their Markov network, from linear mixtures in several domains (Zhang et al. 2024).

Two latents are non-adjacent if their entry of the precision matrix is zero in every domain. Where the causal
mechanisms vary enough between domains, the unmixing with the most such zeros gives the network up to isomorphism.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import chdtri

from atrophygraph.core.errors import InputError, format_list

MAX_LATENTS = 8
MIN_SAMPLES_PER_LATENT = 10  # in each domain
STARTS_PER_LATENT = 6
EDGE_ALPHA = 1e-4  # level of the test that a pair's partial correlations are zero in every domain
MAX_RESIDUAL_VARIANCE = 1e-3  # of an omitted principal component, relative to the smallest retained one


@dataclass(frozen=True)
class LatentResult:
    """The result of `discover_latent`.

    Attributes
    ----------
    latents : ndarray of shape (samples, latent_count)
        Standardized, in arbitrary order and sign. NaN for a sample with a missing value. A latent may be mixed with
        a neighbor that is adjacent to all of its other neighbors.
    graph : networkx.Graph
        The Markov network. Node i is column i of `latents`.
    notes : tuple of str
    """

    latents: np.ndarray
    graph: nx.Graph
    notes: tuple[str, ...] = ()


def discover_latent(
    data: pd.DataFrame | np.ndarray, domains: Iterable[Hashable], latent_count: int, *, seed: int = 0
) -> LatentResult:
    """Recover `latent_count` latent variables and their Markov network from linear mixtures of them.

    `data` has shape (samples, variables), and `domains` gives each sample's domain, such as its site.
    Raises an InputError with fewer than `2 * latent_count + edges + 1` domains, the bound for identifiability.
    """
    values, codes, labels = _parse_input(data, domains, latent_count)
    _validate_domain_count(len(labels), latent_count, 0)
    is_complete = np.isfinite(values).all(axis=1) & (codes >= 0)
    counts = np.bincount(codes[is_complete], minlength=len(labels))
    if (is_small := counts < MIN_SAMPLES_PER_LATENT * latent_count).any():
        raise InputError(
            f"each domain needs {MIN_SAMPLES_PER_LATENT * latent_count} complete samples for {latent_count} latents, "
            f"and these have fewer: {format_list(labels[is_small])}. Merge them or leave them out."
        )
    scores, notes = _reduce_dimension(values, is_complete, latent_count)
    covariances = np.array([np.cov(scores[is_complete & (codes == code)].T) for code in range(len(labels))])
    if (is_singular := np.linalg.eigvalsh(covariances)[:, 0] < 1e-10).any():
        raise InputError(f"data varies in under {latent_count} dimensions in {format_list(labels[is_singular])}.")
    precisions = np.linalg.inv(covariances)
    whitening = np.linalg.inv(np.linalg.cholesky(precisions.mean(axis=0)))
    problem = _SparsityProblem(whitening @ precisions @ whitening.T, counts - latent_count)
    starts = np.random.default_rng(seed).normal(size=(STARTS_PER_LATENT * latent_count, latent_count, latent_count))
    _, mixing, nonadjacent = min((problem.fit_mixing(np.linalg.qr(start)[0]) for start in starts), key=lambda f: f[0])
    graph = nx.complement(nx.Graph(nonadjacent))
    _validate_domain_count(len(labels), latent_count, graph.number_of_edges())
    latents = scores @ np.linalg.inv(mixing.T @ whitening)
    return LatentResult(latents / np.nanstd(latents, axis=0), graph, notes)


def _parse_input(
    data: pd.DataFrame | np.ndarray, domains: Iterable[Hashable], latent_count: int
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return the values, each sample's domain code (-1 if missing), and the domains' labels."""
    if isinstance(data, pd.DataFrame) and isinstance(domains, pd.Series) and data.index.is_unique:
        domains = domains[data.index] if domains.index.sort_values().equals(data.index.sort_values()) else domains
    try:
        values = pd.DataFrame(data).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"data must be a numeric table of samples by variables: {error}") from None
    codes, labels = pd.Series(list(domains)).factorize()
    if len(codes) != len(values):
        raise InputError(f"data has {len(values):,} samples and domains has {len(codes):,}. Give one per sample.")
    if latent_count not in range(2, min(values.shape[1], MAX_LATENTS) + 1):
        raise InputError(
            f"latent_count is {latent_count!r}. It must be an integer from 2 to {MAX_LATENTS}, and at most the "
            f"{values.shape[1]} variables of data."
        )
    return np.where(np.isfinite(values), values, np.nan), codes, labels


def _validate_domain_count(domain_count: int, latent_count: int, edge_count: int) -> None:
    if domain_count < (minimum := 2 * latent_count + edge_count + 1):
        edges = f" with the {edge_count} edges that the data suggest" if edge_count else ", and one more for each edge"
        raise InputError(
            f"too few domains: there are {domain_count}, and identifying {latent_count} latents needs at least "
            f"{minimum}{edges}. Add domains, or lower latent_count."
        )


def _reduce_dimension(values: np.ndarray, rows: np.ndarray, latent_count: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the first `latent_count` principal components of `rows`, with unit variance, and notes on the rest."""
    scale = values[rows].std(axis=0)
    standardized = (values - values[rows].mean(axis=0)) / np.where(scale > 0, scale, 1)
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(np.cov(standardized[rows].T)))
    if variances[latent_count - 1] < 1e-12 * variances[0]:
        raise InputError(f"data varies in fewer dimensions than latent_count, {latent_count}. Lower latent_count.")
    scores = standardized @ directions[:, :latent_count] / np.sqrt(variances[:latent_count])
    if (variances[latent_count:] < MAX_RESIDUAL_VARIANCE * variances[latent_count - 1]).all():
        return scores, ()
    fraction = variances[latent_count:].sum() / variances.sum()
    note = f"{latent_count} latents leave {fraction:.2%} of the variance. Noise or further latents can add edges."
    return scores, (note,)


class _SparsityProblem:
    """The search for a mixing matrix V that makes entries of `V' precisions V` zero in every domain."""

    def __init__(self, precisions: np.ndarray, degrees: np.ndarray) -> None:
        self.precisions, self.degrees = precisions, degrees[:, None, None]
        self.off_diagonal = ~np.eye(precisions.shape[1], dtype=bool)
        self.penalty = chdtri(len(precisions), EDGE_ALPHA)

    def fit_mixing(self, mixing: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Descend from `mixing`. Return the penalized cost, the mixing matrix and the mask of non-adjacent pairs."""
        size = len(mixing)
        for smoothing in (max(0.01 * self.degrees.sum(), self.penalty), self.penalty):
            mixing = self._minimize_cost(mixing, self.off_diagonal, smoothing, barrier=size / 2)
        statistics = (self.degrees * self._compute_correlations(mixing) ** 2).sum(axis=0)
        nonadjacent = self.off_diagonal & (statistics + statistics.T < 10 * self.penalty)
        if not nonadjacent.any():
            return 0, mixing, nonadjacent
        mixing = self._minimize_cost(mixing, nonadjacent, 5 * self.penalty, barrier=0.01)
        cost = self._compute_wald_statistic(mixing, nonadjacent) - self.penalty * nonadjacent.sum() / 2
        # Nearly collinear columns can imitate a network with as many edges, so the determinant breaks ties.
        return cost - np.linalg.slogdet(mixing)[1] * self.penalty / size, mixing, nonadjacent

    def _compute_correlations(self, mixing: np.ndarray) -> np.ndarray:
        precisions = mixing.T @ self.precisions @ mixing
        scale = np.sqrt(precisions.diagonal(axis1=1, axis2=2))
        return precisions / scale[:, None] / scale[..., None]

    def _compute_wald_statistic(self, mixing: np.ndarray, nonadjacent: np.ndarray) -> float:
        """Test all zeros jointly, so that two nearly equal columns do not count one zero twice."""
        correlations = self._compute_correlations(mixing)
        i, j = np.nonzero(np.triu(nonadjacent))
        rows_i, rows_j, estimates = correlations[:, i], correlations[:, j], correlations[:, i, j, None]
        covariance = rows_i[..., i] * rows_j[..., j] + rows_i[..., j] * rows_j[..., i]
        return float((self.degrees * estimates * np.linalg.solve(covariance + 1e-12 * np.eye(len(i)), estimates)).sum())

    def _minimize_cost(self, start: np.ndarray, pairs: np.ndarray, smoothing: float, barrier: float) -> np.ndarray:
        """Minimize the sum over `pairs` of log(chi-square + `smoothing`), less `barrier` log-determinants."""

        def compute_cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            mixing = parameters.reshape(start.shape)
            projected = self.precisions @ mixing
            precisions = mixing.T @ projected
            diagonal = precisions.diagonal(axis1=1, axis2=2)[:, None]
            scaled = self.degrees * precisions / diagonal / diagonal.mT
            statistics = (scaled * precisions).sum(axis=0) + smoothing
            weighted = scaled * (pairs / statistics)
            diagonal_gradient = (weighted * precisions).sum(axis=1, keepdims=True) / diagonal
            gradient = 2 * (projected @ weighted - projected * diagonal_gradient).sum(axis=0)
            norms = (mixing**2).sum(axis=0)
            log_volume = 2 * np.linalg.slogdet(mixing)[1] - np.log(norms).sum()
            gradient -= 2 * barrier * (np.linalg.inv(mixing).T - mixing / norms)
            return np.log(statistics[pairs]).sum() / 2 - barrier * log_volume, gradient.ravel()

        options = {"maxiter": 80, "ftol": 1e-6}
        mixing = minimize(compute_cost, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
        return mixing.reshape(start.shape) / np.linalg.norm(mixing.reshape(start.shape), axis=0)
