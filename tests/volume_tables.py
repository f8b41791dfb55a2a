"""A small cohort of synthetic subjects with a known graph, as arrays and as a table of volumes."""

import numpy as np
import pandas as pd

REGIONS = ["Hippocampus_L", "Amygdala_L", "Temporal_Mid_L", "Insula_L", "Frontal_Sup_L", "Occipital_Mid_L"]
TRUE_EDGES = [(0, 1), (1, 2), (3, 4)]
MARKER_ID, MARKER_DATE = "ZQ7XK", "2031-07-19"


def simulate_visits(names=REGIONS, n=400, seed=0):
    """Return baseline and follow-up in mL. A source's shortfall speeds its target's loss."""
    rng = np.random.default_rng(seed)
    baseline = rng.normal(size=(n, len(names)))
    followup = baseline - 0.05 + 0.1 * rng.normal(size=baseline.shape)
    for source, target in TRUE_EDGES:
        followup[:, target] += 0.15 * baseline[:, source]
    return tuple(
        pd.DataFrame(5 + 0.4 * (state + 0.1 * rng.normal(size=state.shape)), columns=names)
        for state in (baseline, followup)
    )


def get_true_edges(names=REGIONS):
    return {(names[source], names[target]) for source, target in TRUE_EDGES}


def write_table(path, names=REGIONS, **options):
    """Write one row per scan, six months apart."""
    baseline, followup = simulate_visits(names, **options)
    subjects = {"subject": [f"{MARKER_ID}{index:04}" for index in baseline.index]}
    dated = ((baseline, MARKER_DATE), (followup, "2032-01-18"))
    rows = [pd.DataFrame({**subjects, "date": date}).join(volumes) for volumes, date in dated]
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(rows).to_csv(path, index=False, float_format="%.5f")
    return path


def read_edges(path):
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    return set(zip(table["source"], table["target"], strict=True))
