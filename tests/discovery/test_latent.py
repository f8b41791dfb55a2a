import networkx as nx
import numpy as np
import pandas as pd
import pytest

from atrophygraph.benchmark.simulate.lecture import simulate_domains
from atrophygraph.core.errors import InputError
from atrophygraph.discovery.latent import discover_latent

DATA, DOMAINS, _, NETWORK = simulate_domains(np.random.default_rng(0), 3, 12, 500, edge_probability=0.6)


@pytest.mark.parametrize(("latent_count", "seed"), [(4, 10_000), (4, 10_001), (5, 10_002)])
def test_discover_latent_thirty_domains_recovers_network(latent_count, seed):
    data, domains, _, network = simulate_domains(np.random.default_rng(seed), latent_count)
    assert nx.is_isomorphic(discover_latent(data, domains, latent_count).graph, network)


def test_discover_latent_independent_latents_recovers_each_one():
    rng = np.random.default_rng(1)
    data, domains, latents, _ = simulate_domains(rng, 3, 12, 500, edge_probability=0)
    result = discover_latent(data @ rng.normal(size=(3, 7)), domains, 3)
    assert not result.graph.edges and not result.notes
    assert np.abs(np.corrcoef(latents.T, result.latents.T)[:3, 3:]).max(axis=1) == pytest.approx(1, abs=0.01)


def test_discover_latent_rescaled_table_with_shuffled_labels_and_missing_value_recovers_network():
    table = pd.DataFrame(DATA * [1e-3, 1, 1e4])
    table.iloc[0, 0] = np.nan
    result = discover_latent(table, pd.Series(DOMAINS).map("site {}".format).sample(frac=1, random_state=0), 3)
    assert nx.is_isomorphic(result.graph, NETWORK)
    assert np.isnan(result.latents).any(axis=1).nonzero()[0].tolist() == [0]


@pytest.mark.parametrize(
    ("data", "domains", "latent_count", "message"),
    [
        (DATA, DOMAINS % 3, 3, "too few domains: there are 3.*at least 7"),
        (DATA[:3500], DOMAINS[:3500], 3, "too few domains: there are 7.*edges that the data suggest"),
        (DATA, DOMAINS[1:], 3, "one per sample"),
        (DATA, DOMAINS, 4, "latent_count is 4"),
        (DATA[:5510], DOMAINS[:5510], 3, "have fewer: 11"),
        (DATA[:, [0, 1, 1]], DOMAINS, 3, "fewer dimensions"),
        (pd.DataFrame(DATA).assign(site="a"), DOMAINS, 3, "numeric table"),
    ],
)
def test_discover_latent_invalid_input_raises(data, domains, latent_count, message):
    with pytest.raises(InputError, match=message):
        discover_latent(data, domains, latent_count)
