"""Estimate the order in which the meta-regions began to decline, from levels and slopes along the severity axis.

If group g has declined for years_g at each subject's own rate, Cov(level_g, slope_h) = years_g Cov(slope_g, slope_h).
With severity as a weighted mean of the groups, Cov(level_g, severity's slope) / Cov(slope_g, severity's level) is then
years_g over severity's years. Neither covariance contains scan error or premorbid anatomy, and under equal onset the
ratio is 1 whatever the rates' correlations.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from atrophygraph.core.cohort import Cohort
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.meta_graph import OTHER, get_region_groups
from atrophygraph.core.settings import AggregationSettings
from atrophygraph.evidence.results import OnsetOrder
from atrophygraph.stats.trajectories import Trajectories, fit_trajectories

MIN_DENOMINATOR_Z = 3.0  # a ratio of covariances has no bounded interval unless its denominator is clearly positive
NOMINAL_LEVEL = 0.03  # Tuned: keeps the family-wise error below 0.05, although ratios have heavier tails than t.
COLUMNS = ["lead_years", "ci_low", "ci_high"]


def estimate_onset_order(cohort: Cohort, regions: pd.DataFrame, settings: AggregationSettings) -> OnsetOrder:
    """Return each meta-region's lead over the mean onset, in years, with simultaneous 95% intervals."""
    cohort = cohort.to_longitudinal()
    membership = pd.get_dummies(list(get_region_groups(cohort.regions, regions, settings.grouping).values()))
    membership = membership.drop(columns=OTHER, errors="ignore")
    table = pd.DataFrame(np.nan, pd.Index(membership.columns, name="group"), COLUMNS)
    try:
        if not cohort.is_dated:
            raise InputError("the visits have no dates.")
        if len(table) < 2:
            raise InputError("the regions form fewer than two meta-regions.")
        # Diagnosis is part of the severity axis, so it is not adjusted for.
        trajectories = fit_trajectories(
            replace(cohort, covariates=cohort.covariates.drop(columns="diagnosis", errors="ignore"))
        )
        diagnoses = cohort.covariates.filter(["diagnosis"]).iloc[trajectories.scans.series]
        table[COLUMNS], is_attenuated = _estimate_leads(
            trajectories, (membership / membership.sum()).to_numpy(), diagnoses
        )
    except InputError as error:
        return OnsetOrder(summary=f"The onset order was not estimated: {error}", groups=table.reset_index())
    table = table.sort_values("lead_years", ascending=False)
    return OnsetOrder(summary=_format_summary(table, is_attenuated), groups=table.reset_index())


def _estimate_leads(
    trajectories: Trajectories, averaging: np.ndarray, diagnoses: pd.DataFrame
) -> tuple[np.ndarray, bool]:
    """Return the COLUMNS of each group, a column of `averaging`, and whether scan error attenuates them."""
    level, slope = (trajectories.adjust(values @ averaging) for values in (trajectories.level, trajectories.slope))
    axis = np.abs(np.linalg.eigh(slope.T @ slope)[1][:, -1:])
    subject_indices = np.unique(trajectories.cohort.subject_ids, return_inverse=True)[1]
    ratios, influence = _estimate_ratios(level * (slope @ axis), slope * (level @ axis), subject_indices, 1)
    numerator, denominator, is_attenuated = _build_duration_terms(
        trajectories, level @ axis, slope @ axis, (averaging @ axis)[:, 0], diagnoses
    )
    years, years_influence = _estimate_ratios(numerator, denominator, subject_indices, 0)
    is_estimable = np.isfinite(ratios)
    if is_estimable.sum() < 2 or not years.item() > 0:
        raise InputError("the subjects' deficits and rates of decline show no common severity axis.")
    ratios, influence = ratios - np.nanmean(ratios), influence - np.nanmean(influence, axis=1, keepdims=True)
    # Bonferroni's correction. The two leads of two groups are one contrast.
    contrast_count = is_estimable.sum() if is_estimable.sum() > 2 else 1
    residual_fraction = 1 - trajectories.design.basis.shape[1] / len(level)
    critical_value = -stdtrit(len(influence) - 1, NOMINAL_LEVEL / 2 / contrast_count) / np.sqrt(residual_fraction)
    margins, years_margin = (critical_value * np.linalg.norm(terms, axis=0) for terms in (influence, years_influence))
    return years * np.column_stack([ratios, _bound_product(ratios, margins, years_margin / years)]), is_attenuated


def _bound_product(values: np.ndarray, margins: np.ndarray, relative_margin: np.ndarray) -> np.ndarray:
    """Return the intervals (values, 2) of `values` times a factor near 1. That factor cannot change their signs."""
    size = np.abs(values)
    log_margins = np.log(size / np.where(size > margins, size - margins, np.nan))
    inner = np.where(size > margins, size * np.exp(-np.hypot(log_margins, relative_margin)), size - margins)
    outer = size + np.hypot(margins, size * relative_margin)
    return np.sort(np.copysign(1, values)[:, None] * np.column_stack([inner, outer]))


def _build_duration_terms(
    trajectories: Trajectories, level: np.ndarray, slope: np.ndarray, loadings: np.ndarray, diagnoses: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the terms of the regression of severity's `level` on its `slope`, and whether it stays attenuated.

    Scan error in the slope is subtracted where three visits measure it. Otherwise diagnosis is the instrument.
    """
    if (error := trajectories.error_covariance) is not None:
        error_terms = loadings @ error @ loadings * trajectories.weights / trajectories.time_variation
        return level * slope, slope**2 - error_terms[:, None], False
    if diagnoses.size:
        indicators = trajectories.adjust(pd.get_dummies(diagnoses.astype(str)).to_numpy(float))
        instrument = indicators @ np.linalg.lstsq(indicators, slope, rcond=1e-8)[0]
        if _compute_z(instrument * slope).item() > 2 * MIN_DENOMINATOR_Z and (instrument * level).sum() > 0:
            return level * instrument, slope * instrument, False
    return level * slope, slope**2, True


def _estimate_ratios(
    numerator: np.ndarray, denominator: np.ndarray, subject_indices: np.ndarray, null_ratio: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratio of the column sums, NaN where it is unbounded, and each subject's influence on it.

    The influence is evaluated at `null_ratio` where the ratio is below it: a denominator that is too large by chance
    would otherwise shrink both the ratio and its standard error.
    """
    numerator, denominator = (
        pd.DataFrame(terms).groupby(subject_indices).sum().to_numpy() for terms in (numerator, denominator)
    )
    total = np.where(_compute_z(denominator) > MIN_DENOMINATOR_Z, denominator.sum(axis=0), np.nan)
    ratios = numerator.sum(axis=0) / total
    return ratios, (numerator - np.maximum(ratios, null_ratio) * denominator) / total


def _compute_z(terms: np.ndarray) -> np.ndarray:
    return terms.mean(axis=0) * np.sqrt(len(terms)) / np.maximum(terms.std(axis=0), 1e-300)


def _format_summary(table: pd.DataFrame, is_attenuated: bool) -> str:
    leaders = [
        f"{group} by {lead:.1f} years ({low:.1f} to {high:.1f})"
        for group, lead, low, high in table[table["ci_low"] > 0].itertuples()
    ]
    sentences = ["No meta-region began to decline clearly before the mean onset."]
    if leaders:
        sentences = [f"Decline began before the mean onset in {format_list(leaders)}, with simultaneous 95% intervals."]
    if len(unestimated := table.index[table["lead_years"].isna()]):
        sentences.append(f"Too little change follows severity in {format_list(unestimated)} to estimate an onset.")
    if is_attenuated:
        sentences.append("With two visits, scan error makes the leads too small, but does not change their order.")
    return " ".join([*sentences, "The order describes timing, not cause, and edges between regions can shift it."])
