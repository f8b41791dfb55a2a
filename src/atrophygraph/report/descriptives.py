"""Descriptive statistics of a cohort, for display only: none of them enters discovery."""

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import Cohort
from atrophygraph.report.inputs import RegionalChange
from atrophygraph.stats.robust import MAD_TO_SD

_Z_95 = 1.96


def get_change_unit(cohort: Cohort) -> str:
    """Return "%" (of the mean at baseline), or "SD" if values can be negative, as z-scores can."""
    return "SD" if (cohort.to_longitudinal().volumes < 0).any() else "%"


def compute_regional_change(cohort: Cohort) -> RegionalChange:
    """Average the subjects' least-squares slopes in each region. A subject with several series counts once."""
    cohort = cohort.to_longitudinal()
    values = pd.DataFrame(cohort.volumes, columns=[str(region) for region in cohort.regions])
    years = values.notna().mul(cohort.years, axis=0).where(values.notna())
    centered_years = years - years.groupby(cohort.series_indices).transform("mean")
    covariances = (centered_years * values).groupby(cohort.series_indices).sum()
    variances = (centered_years**2).groupby(cohort.series_indices).sum()
    unit = get_change_unit(cohort)
    slopes = covariances / variances.where(variances > 0) / _compute_scale(values.iloc[cohort.first_rows], unit)
    subject_slopes = slopes.groupby(cohort.subject_ids).mean()
    mean, margin = subject_slopes.mean().to_numpy(), _Z_95 * subject_slopes.sem().to_numpy()
    table = pd.DataFrame({"name": values.columns, "mean": mean, "ci_low": mean - margin, "ci_high": mean + margin})
    return RegionalChange(table, f"{unit} per {'year' if cohort.is_dated else 'visit'}")


def profile_pairs(cohort: Cohort) -> pd.DataFrame:
    """Describe each baseline and follow-up pair, in `get_change_unit`.

    `size` and `change` are means over the regions. `unusual` is the root mean square of the robust z-scores of
    the regional changes, `region` has the largest one, and `empty` counts missing values.
    """
    pairs = cohort.to_pairs()
    names = [str(region) for region in pairs.regions]
    baseline, followup = (pd.DataFrame(values, columns=names) for values in (pairs.baseline, pairs.followup))
    scale = _compute_scale(baseline, get_change_unit(cohort))
    change = (followup - baseline) / scale
    deviation = (change - change.median()).abs()
    z_scores = deviation / (MAD_TO_SD * deviation.median()).replace(0, np.nan)
    return pd.DataFrame(
        {
            "size": (baseline / scale).mean(axis=1),
            "change": change.mean(axis=1),
            "unusual": np.sqrt((z_scores**2).mean(axis=1)),
            "region": z_scores.fillna(0).idxmax(axis=1),
            "empty": change.isna().sum(axis=1),
        }
    )


def _compute_scale(baseline: pd.DataFrame, unit: str) -> pd.Series:
    return (baseline.mean() / 100 if unit == "%" else baseline.std()).replace(0, np.nan)
