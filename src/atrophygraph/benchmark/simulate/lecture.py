"""Seeded data for the methods beyond paired visits: fMRI-like series, and latent variables in several domains."""

import networkx as nx
import numpy as np
from scipy.signal import fftconvolve
from scipy.stats import gamma

STEP_SECONDS = 0.25
RESPONSE_SECONDS = 32


def simulate_fmri(
    rng: np.random.Generator,
    variable_count: int = 5,
    time_count: int = 200,
    *,
    interval_seconds: float = 3.0,
    noise: float = 0.25,
    weight: float = 0.4,
) -> tuple[np.ndarray, nx.DiGraph]:
    """Return a series of shape (time_count, variable_count), and the graph that generated it.

    The design follows Smith et al. (2011): rings of five variables, joined in a chain. Effects of mean size `weight`
    settle well within one sampling interval. Each variable has an on-off input, its own hemodynamic delay, and white
    measurement error of SD `noise` relative to its signal.
    """
    graph = nx.path_graph(variable_count, nx.DiGraph)
    for start in range(0, variable_count - 4, 5):
        graph.add_edge(start, start + 4)
    effects = nx.to_numpy_array(graph) * weight * rng.normal(1, 0.25, (variable_count,) * 2).clip(0.5, 1.5)
    stride, burn_in = round(interval_seconds / STEP_SECONDS), round(RESPONSE_SECONDS / STEP_SECONDS)
    step_count = time_count * stride + burn_in
    # Each input is redrawn every 2 seconds on average, and is on for a fifth of the time.
    epochs = np.cumsum(rng.random((step_count, variable_count)) < STEP_SECONDS / 2, axis=0)
    inputs = np.take_along_axis(rng.random((step_count + 1, variable_count)) < 0.2, epochs, axis=0)
    activity = inputs @ np.linalg.inv(np.eye(variable_count) - effects)
    seconds = np.arange(burn_in)[:, None] * STEP_SECONDS - rng.normal(0, 0.5, variable_count)
    response = gamma.pdf(seconds, 6) - gamma.pdf(seconds, 16) / 6
    signal = fftconvolve(activity, response, axes=0)[burn_in:step_count:stride]
    return signal + noise * signal.std(axis=0) * rng.normal(size=signal.shape), graph


def simulate_domains(
    rng: np.random.Generator,
    latent_count: int = 4,
    domain_count: int = 30,
    sample_count: int = 2000,
    edge_probability: float = 0.4,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, nx.Graph]:
    """Return linear mixtures of latent variables, each sample's domain, the latents and their Markov network.

    The latents follow a random linear DAG with Laplace noise, whose weights, noise scales and means vary by domain.
    """
    dag = np.triu(rng.random((latent_count, latent_count)) < edge_probability, 1)
    blocks = []
    for _ in range(domain_count):
        effects = dag * rng.uniform(0.5, 2, dag.shape) * rng.choice([-1, 1], dag.shape)
        noise = rng.laplace(size=(sample_count, latent_count)) * rng.uniform(0.5, 2, latent_count)
        blocks.append((noise + rng.uniform(-2, 2, latent_count)) @ np.linalg.inv(np.eye(latent_count) - effects))
    latents, mixing = np.vstack(blocks), rng.normal(size=(latent_count, latent_count))
    domains = np.repeat(np.arange(domain_count), sample_count)
    return latents @ mixing, domains, latents, nx.moral_graph(nx.DiGraph(dag))
