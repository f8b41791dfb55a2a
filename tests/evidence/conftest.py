import numpy as np
import pytest

from atrophygraph.core.graphs import CausalGraph, build_edge_table
from atrophygraph.discovery import registry


def run_z_test(cohort):
    """An edge wherever one region's level and another's change correlate with z above 5."""
    region_count = len(cohort.regions)
    level, change = (
        np.add.reduceat(cohort.volumes, cohort.first_rows) / cohort.visit_counts[:, None],
        cohort.volumes[cohort.last_rows] - cohort.volumes[cohort.first_rows],
    )
    return np.corrcoef(level, change, rowvar=False)[:region_count, region_count:] * np.sqrt(cohort.series_count) > 5


@pytest.fixture(autouse=True)
def register_fake(monkeypatch):
    """Register a method whose adjacency is `rule(cohort)`, so that theory gives the evidence. "fake" is a z-test."""

    def register(rule=run_z_test, seconds=0, name="fake"):
        def discover(cohort, settings, rng):
            return CausalGraph(cohort.regions, build_edge_table(cohort.regions, rule(cohort)), name)

        method = registry.Method(lambda: discover, lambda *_: seconds, uses_all_visits=True)
        monkeypatch.setitem(registry.METHODS, name, method)
        return name

    register()
    return register
