"""The positive control: inject edges into a null model of the cohort, and find the smallest effect that is detected."""

from functools import partial

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import LongitudinalCohort
from atrophygraph.core.errors import format_count
from atrophygraph.evidence.null_models import NullModel
from atrophygraph.evidence.power import TARGET_POWER, compute_required_subjects
from atrophygraph.evidence.rates import add_lines, compute_residuals, compute_sd
from atrophygraph.evidence.reruns import Discovery, Reruns
from atrophygraph.evidence.results import PositiveControl
from atrophygraph.stats.trajectories import Trajectories, fit_trajectories

STOPPING_RECALL = 0.9  # larger effects are not tried
EFFECT_GRID = 2.0 ** np.arange(1.5, 5.1, 0.5)  # in standard errors of a correlation
TABULATED_EFFECTS = (0.1, 0.15, 0.2, 0.3, 0.5, 0.8)


def run_positive_control(reruns: Reruns, null_model: NullModel, requested: int) -> PositiveControl | None:
    """Find the smallest effect that the cohort can show, and how many subjects other effects need."""
    count, trajectories = reruns.limit_count("plantings", requested, 1), null_model.trajectories
    if (curve := _measure_recall_curve(reruns, null_model, count)) is None:
        return None
    smallest = _interpolate_detectable_effect(curve)
    required = pd.DataFrame({"effect": np.empty(0), "people": np.empty(0, int)})
    if null_model.scheme == "swap" and reruns.discovery.method == "proxy":
        required = _tabulate_required_subjects(reruns, trajectories, smallest or curve["effect"].max())
    to_percent, to_annual_percent = _compute_unit_factors(trajectories)
    percent, annual_percent = (
        smallest * factor if smallest and np.isfinite(factor) else None for factor in (to_percent, to_annual_percent)
    )
    return PositiveControl(
        summary=_format_summary(curve, smallest, percent, annual_percent),
        plantings=count,
        planted_edges=_count_injected_edges(len(reruns.cohort.regions)),
        power=TARGET_POWER,
        curve=curve.assign(effect_percent_per_year=curve["effect"] * to_annual_percent),
        smallest_effect=smallest,
        smallest_percent=percent,
        smallest_percent_per_year=annual_percent,
        people_needed=required.assign(effect_percent_per_year=required["effect"] * to_annual_percent),
    )


def inject_edges(
    null_model: NullModel, effect: float, rng: np.random.Generator
) -> tuple[LongitudinalCohort, set[tuple]]:
    """Return a draw from `null_model` with edges that share no region, and their (source, target) pairs.

    From the first visit on, one SD of a source's level adds `effect` SDs to its target's slope.
    """
    cohort, trajectories = null_model.draw(rng), null_model.trajectories
    if null_model.scheme == "shuffle":  # unlike a swap, it changes the levels
        trajectories = fit_trajectories(cohort)
    names = cohort.regions
    indices_by_name = sorted(range(len(names)), key=lambda index: str(names[index]))
    sources, targets = rng.choice(indices_by_name, (2, _count_injected_edges(len(names))), replace=False)
    level, slope = compute_residuals(trajectories, trajectories.level[:, sources]), np.zeros_like(trajectories.slope)
    slope_sd = compute_sd(trajectories, trajectories.slope[:, targets])
    slope[:, targets] = effect * slope_sd * level / compute_sd(trajectories, level)
    injected = add_lines(cohort, trajectories, trajectories.mean_years[:, None] * slope, slope)
    return injected, {(names[source], names[target]) for source, target in zip(sources, targets, strict=True)}


def _count_injected_edges(region_count: int) -> int:
    return min(region_count // 2, max(5, region_count // 6))


def _measure_recall_curve(reruns: Reruns, null_model: NullModel, count: int) -> pd.DataFrame | None:
    """Inject increasing effects, on the same draws, until recall reaches STOPPING_RECALL."""
    rows = []
    for effect in EFFECT_GRID / np.sqrt(reruns.cohort.subject_count):
        job = partial(_score_injection, reruns.discovery, null_model, effect)
        if not (results := reruns.run_jobs("plantings", count, job, f" of effect {effect:.2f}")):
            return None
        rows.append((effect, *np.mean(results, axis=0)))
        if rows[-1][1] >= STOPPING_RECALL:
            break
    return pd.DataFrame(rows, columns=["effect", "recall", "other_edges"])


def _score_injection(
    discovery: Discovery, null_model: NullModel, effect: float, rng: np.random.Generator
) -> tuple[float, int]:
    """Return the recall of the injected edges, partially oriented ones included, and the number of other edges."""
    cohort, truth = inject_edges(null_model, effect, rng)
    edges = discovery.run(cohort).edges
    oriented = edges[edges["kind"].isin(["directed", "partial"])]
    hit_count = len(truth & set(zip(oriented["source"], oriented["target"], strict=True)))
    return hit_count / len(truth), len(edges) - hit_count


def _interpolate_detectable_effect(curve: pd.DataFrame) -> float | None:
    """Return the effect at which recall first reaches TARGET_POWER."""
    effects, recall = curve["effect"].to_numpy(), curve["recall"].to_numpy()
    if recall.max() < TARGET_POWER:
        return None
    first = int(np.argmax(recall >= TARGET_POWER))
    bracket = slice(max(first - 1, 0), first + 1)
    return float(np.exp(np.interp(TARGET_POWER, recall[bracket], np.log(effects[bracket]))))


def _tabulate_required_subjects(reruns: Reruns, trajectories: Trajectories, detectable_effect: float) -> pd.DataFrame:
    """Return the power calculation's sample sizes, bounded by what the control measured at the cohort's own size."""
    effects, subject_count = np.array(TABULATED_EFFECTS), reruns.cohort.subject_count
    required = np.array([compute_required_subjects(trajectories, effect) for effect in effects])
    # The detectable effect falls at most as fast as 1 / subjects, which it approaches in a very small cohort.
    required = np.maximum(required, (effects < detectable_effect) * subject_count * detectable_effect / effects)
    unit = 10 ** np.maximum(1, np.log10(required).astype(int) - 1)  # two significant digits
    required = np.ceil(required / unit).astype(int) * unit
    required = np.where(effects > detectable_effect, np.minimum(required, subject_count), required)
    return pd.DataFrame({"effect": effects, "people": required})


def _compute_unit_factors(trajectories: Trajectories) -> tuple[float, float]:
    """Return an effect of 1 as percent of volume over the follow-up, and as percent a year per 10% deficit, or NaN."""
    cohort, is_percent = trajectories.cohort, trajectories.scans.is_percent
    if not is_percent.any():
        return np.nan, np.nan
    slope_sd = np.median(compute_sd(trajectories, trajectories.slope)[is_percent])
    level_sd = np.median(trajectories.adjust(trajectories.level).std(axis=0)[is_percent])
    return slope_sd * np.median(cohort.years[cohort.last_rows]), 10 * slope_sd / level_sd if cohort.is_dated else np.nan


def _format_summary(
    curve: pd.DataFrame, smallest: float | None, percent: float | None, annual_percent: float | None
) -> str:
    if smallest is None:
        return (
            f"Even effects of up to {curve['effect'].max():.2f} SD of a region's change, injected into this cohort's "
            f"noise, were found at most {curve['recall'].max():.0%} of the time. A missing edge says little here."
        )
    false_edges = format_count(curve["other_edges"][curve["recall"] >= TARGET_POWER].iloc[0], "false edge")
    text = (
        f"Edges injected into this cohort's noise were found {TARGET_POWER:.0%} of the time once one SD of the source "
        f"moved the target by {smallest:.2f} SD of its change, with {false_edges} per rerun."
    )
    if annual_percent:
        text += f" For a typical region that is {annual_percent:.2g}% a year per 10% deficit of the source."
    elif percent:
        text += f" For a typical region that is {percent:.2g}% of its volume."
    return f"{text} Weaker edges may be missing from the graph."
