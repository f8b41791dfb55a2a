"""The demo's true graph, and the regional gray matter of each scan."""

import numpy as np
import pandas as pd

from atrophygraph.benchmark.simulate.demo.roster import DESIGN
from atrophygraph.benchmark.simulate.trajectories import draw_scan_errors, simulate_true_volumes
from atrophygraph.core.meta_graph import OTHER, PAPER_GROUPS
from atrophygraph.core.settings import DemoSettings

EDGES_BY_GROUP_OFFSET = {1: 4, 2: 1}  # from each meta-region to the one so many positions later in the order
EDGES_TO_OTHER = 12
EFFECT_RANGE = (0.25, 0.5)  # percent a year per 10% deficit of the source
HEAD_SIZE_SD = 7.0  # percent, within a sex
SEX_DIFFERENCE = 8.0  # percent


def draw_effects(regions: pd.DataFrame, settings: DemoSettings) -> np.ndarray:
    """Draw the effects, with [i, j] for i -> j. A region has at most one parent.

    Edges stay in one hemisphere, and run along the paper's order or, with `settings.reverse`, against it.
    """
    rng, order = np.random.default_rng([settings.seed, 1]), PAPER_GROUPS[::-1] if settings.reverse else PAPER_GROUPS
    groups, is_left = regions["meta_region"].to_numpy(), regions["x"].to_numpy() < 0
    links = [
        ([source], target, count)
        for offset, count in EDGES_BY_GROUP_OFFSET.items()
        for source, target in zip(order, order[offset:], strict=False)
    ]
    effects = np.zeros((len(regions),) * 2)
    for sources, target, count in [*links, (list(order), OTHER, EDGES_TO_OTHER)]:
        candidates = np.argwhere(np.outer(np.isin(groups, sources), groups == target) & (is_left[:, None] == is_left))
        candidates = rng.permutation(candidates[~effects.any(axis=0)[candidates[:, 1]]])
        edges = candidates[np.sort(np.unique(candidates[:, 1], return_index=True)[1])[:count]]
        effects[tuple(edges.T)] = rng.uniform(*EFFECT_RANGE, len(edges))
    return effects


def simulate_log_volumes(scans: pd.DataFrame, effects: np.ndarray, seed: int) -> np.ndarray:
    """Return the log of each scan's volumes relative to the template, shape (scans, regions), with scan error."""
    rng, subjects = np.random.default_rng([seed, 2]), scans.drop_duplicates("subject_index")
    subject_indices, visit_indices = scans[["subject_index", "visit_index"]].to_numpy().T
    years = np.full((len(subjects), len(DESIGN.months)), np.nan)
    years[subject_indices, visit_indices] = scans["years"]
    percent = simulate_true_volumes(rng, DESIGN, effects, subjects["severity"].to_numpy(), years)
    percent = percent[subject_indices, visit_indices]
    percent += draw_scan_errors(rng, DESIGN, percent[:, None])[:, 0]
    head_size = rng.normal(SEX_DIFFERENCE * ((subjects["sex"] == "M") - 0.5), HEAD_SIZE_SD)
    return (percent + head_size[subject_indices, None]) / 100
