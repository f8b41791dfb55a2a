"""Effect sizes in the user's units, and tests of given edges."""

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import Cohort
from atrophygraph.core.graphs import build_edge_table
from atrophygraph.discovery.proxy.constants import CONFIDENCE_Z, DEFICIT_PERCENT
from atrophygraph.discovery.proxy.model import fit_model
from atrophygraph.discovery.proxy.moments import Moments
from atrophygraph.stats.trajectories import fit_trajectories


def evaluate_edges(cohort: Cohort, edges: np.ndarray, fdr: float = 0.05) -> pd.DataFrame:
    """Test the boolean matrix `edges`, with [i, j] for i -> j, beside the confounders and edges that `cohort` shows.

    Returns a row per edge with the effect columns of an edge table, and `z`: the weaker of the regression's and the
    time-reversal test's, or 0 if they disagree or a common cause explains the edge. It is not corrected for
    multiplicity. `fdr` sets the selection of the cohort's other edges.
    """
    moments = Moments.from_trajectories(fit_trajectories(cohort.to_longitudinal()))
    edges = edges & ~np.eye(len(edges), dtype=bool)
    model = fit_model(moments, fdr, edges)
    signs = np.sign(model.z)
    z = signs * np.clip(signs * model.reversal_z, 0, np.abs(model.z)) * ~model.is_confounded
    columns = build_trajectory_effects(moments, model.effects, model.standard_errors)
    return build_edge_table(cohort.regions, edges, **columns, z=z).drop(columns="kind")


def build_effect_columns(
    effects: np.ndarray, errors: np.ndarray, n: float, sd_unit: np.ndarray | float, percent_unit: np.ndarray | float
) -> dict[str, np.ndarray]:
    """Return the effect columns of an edge table. The two units convert `effects` to baseline SDs and to percent."""
    sd_margin = CONFIDENCE_Z * np.hypot(errors, effects / np.sqrt(n))  # the ratio of two SDs is estimated too
    return {
        "effect": effects * sd_unit,
        "ci_low": (effects - sd_margin) * sd_unit,
        "ci_high": (effects + sd_margin) * sd_unit,
        "effect_percent_per_year": effects * percent_unit,
        "percent_ci_low": (effects - CONFIDENCE_Z * errors) * percent_unit,
        "percent_ci_high": (effects + CONFIDENCE_Z * errors) * percent_unit,
    }


def build_trajectory_effects(moments: Moments, effects: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the effect columns for `effects` of the trajectory model."""
    sd_unit = moments.baseline_sd[:, None] / moments.baseline_sd
    return build_effect_columns(effects, errors, moments.n, sd_unit, _get_percent_unit(moments))


def _get_percent_unit(moments: Moments) -> np.ndarray:
    """Return the factors that convert effects to percent a year per 10% deficit. NaN without dates or percentages."""
    trajectories = moments.trajectories
    scale = np.where(trajectories.scans.is_percent & trajectories.cohort.is_dated, moments.level_scale, np.nan)
    return DEFICIT_PERCENT / moments.span_years * scale / scale[:, None]
