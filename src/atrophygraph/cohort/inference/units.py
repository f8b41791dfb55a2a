"""Distinguish missing-value codes from measurements, and detect a change of unit or of measure."""

import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.cohort.column_names import tokenize_header
from atrophygraph.cohort.inference.table import Table
from atrophygraph.cohort.readers.adni_tables import MISSING_CODES
from atrophygraph.core.error_collector import ErrorCollector, quote_text
from atrophygraph.core.errors import InputError, format_list

DAYS_PER_UNIT = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}
MAX_THICKNESS_MM = 6
MEDIAN_THICKNESS_MM = (1.3, 4.2)  # the range of a cohort's medians, from the calcarine cortex to the temporal pole

_CODES = (0, *map(float, MISSING_CODES))
_MAX_VALID_DISTANCE = 5  # robust standard deviations within which a negative value belongs to its column
_MIN_CODE_DISTANCE = 50  # ... and beyond which a negative integer is a code such as -999, in any table
_UNIT_GAP = np.log(100)  # no brain is this much larger than the next smaller one; units are 1,000 apart
_MAX_GROUP_RATIO = 3  # a count of 1.5 mm voxels is 3.4 times less than the same volume in mm3
_MAX_SIGNED_GROUP_RATIO = 30
# Each has over 6 mL of gray matter per hemisphere, so a median in the range of thickness is no volume.
_LARGE_STRUCTURE = re.compile(
    "(?:superior|middle) frontal gyrus|(?:middle|inferior) temporal gyrus|.* parietal lobule|precuneus"
    "|(?:fusiform|precentral|postcentral|supramarginal) gyrus|.* lobe"
)
_MIN_PARCEL_COUNT = 30  # the volumes of this many parcels span more than the range of thickness
_UNIT_ABBREVIATIONS = {"d": "day", "wk": "week", "wks": "week", "mo": "month", "mos": "month"}


def infer_days_per_unit(text: str, default: str) -> float:
    """Return the days in the unit of time that `text` names, or else in the unit `default`."""
    expanded = " ".join(_UNIT_ABBREVIATIONS.get(token, token) for token in tokenize_header(text).split())
    return next((days for unit, days in DAYS_PER_UNIT.items() if unit in expanded), DAYS_PER_UNIT[default])


def mask_codes(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Replace missing-value codes by NaN, and return whether negative `values` are valid.

    They are valid, as in standardised or simulated data, where those within their columns' range are common or
    outnumber the codes. Otherwise the values are volumes, which must be positive.
    """
    is_nonpositive = values <= 0
    if not is_nonpositive.any():
        return values, False
    is_code = np.isin(values, _CODES)
    is_negative_integer = is_nonpositive & (values == np.round(values))
    measured = np.where(is_code | (is_negative_integer & (values <= -99)), np.nan, values)
    lower, median, upper = _compute_quartiles(measured)
    with np.errstate(all="ignore"):
        distance = np.abs(values - median) / ((upper - lower) / 1.349)
    valid_count = (is_nonpositive & ~is_code & (distance < _MAX_VALID_DISTANCE)).sum()
    is_signed = valid_count > min(0.02 * np.isfinite(values).sum(), max(1, is_nonpositive.sum() - valid_count))
    is_missing = is_negative_integer & (distance > _MIN_CODE_DISTANCE) & ~is_code if is_signed else is_nonpositive
    return np.where(is_missing, np.nan, values), bool(is_signed)


def mask_score_codes(values: np.ndarray) -> np.ndarray:
    """Replace missing-value codes by NaN in a score whose other values are all at least 0."""
    is_code = np.isin(values, [code for code in _CODES if code])
    others = np.unique(values[~is_code & np.isfinite(values)])
    is_contrast = set(values[is_code]) == {-1} and set(others) <= {0, 1}
    return values if is_contrast or (others < 0).any() else np.where(is_code, np.nan, values)


def _compute_quartiles(values: np.ndarray) -> np.ndarray:
    """Return each column's quartiles, skipping NaN, from one sort."""
    last_indices = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    indices = np.rint(np.outer([0.25, 0.5, 0.75], last_indices)).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), indices, axis=0)


def _find_scale_outliers(values: np.ndarray) -> np.ndarray:
    """Mask the positive values that a hundredfold gap separates from the compact majority of their column."""
    is_outlier = np.zeros(values.shape, dtype=bool)
    with warnings.catch_warnings(action="ignore"):
        suspects = np.flatnonzero(np.log(np.nanmax(values, axis=0) / np.nanmin(values, axis=0)) > _UNIT_GAP)
    for column in suspects:
        logs = np.log(values[:, column])
        ordered = np.sort(logs[np.isfinite(logs)])
        majority = max(np.split(ordered, np.flatnonzero(np.diff(ordered) > _UNIT_GAP) + 1), key=len)
        if np.subtract(*np.percentile(majority, [75, 25])) < 0.7:
            is_outlier[:, column] = (logs < majority[0]) | (logs > majority[-1])
    return is_outlier


def mask_scale_outliers(table: Table, names: Sequence[str], values: np.ndarray) -> np.ndarray:
    """Replace an isolated value far off its column's scale by NaN. Reject rows or columns in another unit."""
    is_outlier = _find_scale_outliers(values)
    rows = np.flatnonzero(is_outlier.any(axis=1) & (2 * is_outlier.sum(axis=1) > np.isfinite(values).sum(axis=1)))
    columns = np.flatnonzero(is_outlier.sum(axis=0) > max(1, 0.01 * len(values)))
    with ErrorCollector() as errors:
        for column in [int(is_outlier[rows[0]].argmax())] if len(rows) else columns.tolist():
            indices = rows[is_outlier[rows, column]] if len(rows) else np.flatnonzero(is_outlier[:, column])
            errors.add(
                f"{table.locate_cells(names[column], indices)}: over 100 times larger or smaller than the column's "
                "other values, as when mL and mm3 are mixed. Convert them to one unit, or empty the cells."
            )
    return np.where(is_outlier, np.nan, values)


def validate_group_units(values: np.ndarray, groups: np.ndarray, noun: str, origin: str) -> None:
    """Reject the visits or files (`noun`) whose values all differ from the largest group's by one large factor."""
    labels, group_indices, sizes = np.unique(groups.astype(str), return_inverse=True, return_counts=True)
    compared = [group for group in np.argsort(-sizes, kind="stable")[:50] if sizes[group] >= 3 or noun == "file"]
    if len(compared) < 2:
        return
    with warnings.catch_warnings(action="ignore"):
        log_scales = np.log([_compute_quartiles(np.abs(values[group_indices == group][:200]))[1] for group in compared])
        log_ratios = log_scales[1:] - log_scales[0]
        log_ratios[~np.isfinite(log_ratios)] = np.nan
        shifts = np.nanmedian(log_ratios, axis=1)
        is_uniform = np.nanmax(np.abs(log_ratios - shifts[:, None]), axis=1) < 0.3
    max_ratios = np.where(is_uniform & ~(values < 0).any(), _MAX_GROUP_RATIO, _MAX_SIGNED_GROUP_RATIO)
    if (is_outlier := np.abs(shifts) > np.log(max_ratios)).any():
        reference, outliers = labels[compared[0]].item(), labels[compared[1:]][is_outlier].tolist()
        raise InputError(
            f"{origin}: the values of {noun} {format_list(map(quote_text, outliers))} are about "
            f"{np.exp(shifts[is_outlier][0]):.3g} times those of {noun} {quote_text(reference)}. "
            "Convert them to one unit, and normalise all of them or none."
        )


def infer_measure(values: pd.DataFrame, origin: str) -> str:
    """Return "thickness" or "volume" for columns whose headers state no measure. Reject thickness beside mL."""
    medians = _compute_medians(values)
    cortex = medians[list(map(_is_cortical, medians.index))]
    structures = {anatomy.structure for anatomy in map(identify_structure, cortex.index) if anatomy}
    is_decisive = len(cortex) >= _MIN_PARCEL_COUNT or len(list(filter(_LARGE_STRUCTURE.fullmatch, structures))) >= 2
    if not (is_decisive and cortex.between(*MEDIAN_THICKNESS_MM).all()):
        return "volume"
    others = medians.drop(cortex.index)
    if len(cortex) >= _MIN_PARCEL_COUNT and others.max() > MAX_THICKNESS_MM:
        raise _build_mixed_measures_error(cortex.index, others.idxmax(), origin)
    is_thickness = others.between(*MEDIAN_THICKNESS_MM).all() and not any(map(identify_structure, others.index))
    return "thickness" if is_thickness else "volume"


def validate_single_measure(values: pd.DataFrame, measure: str, origin: str) -> None:
    """Reject volumes among thickness values, and cortical thickness among volumes in mm3."""
    medians = _compute_medians(values)
    large = medians.index[medians > (MAX_THICKNESS_MM if measure == "thickness" else 100 * MAX_THICKNESS_MM)]
    if measure == "thickness" and len(large):
        raise InputError(
            f"{origin}: the values of {format_list(map(quote_text, large), 3)} exceed {MAX_THICKNESS_MM} mm, so they "
            "are not cortical thickness. Correct input.measure, or list the columns of thickness in input.regions."
        )
    thin = [name for name in medians.index[medians.between(1, MAX_THICKNESS_MM)] if _is_cortical(name)]
    if len(large) and thin:
        raise _build_mixed_measures_error(thin, large[0], origin)


def _build_mixed_measures_error(thickness_names: Iterable[str], volume_name: str, origin: str) -> InputError:
    return InputError(
        f"{origin}: {format_list(map(quote_text, thickness_names), 3)} could be thickness in mm, beside volumes such "
        f"as {quote_text(volume_name)}. End their headers with `_thickness`, or with their unit, as in `(mL)`."
    )


def _compute_medians(values: pd.DataFrame) -> pd.Series:
    return values.iloc[:: len(values) // 200 + 1].median().dropna()


def _is_cortical(name: str) -> bool:
    anatomy = identify_structure(name)
    return anatomy is not None and anatomy.lobe not in ("Other", "Amygdala") and anatomy.structure != "hippocampus"


def convert_tissue_totals(scans: pd.DataFrame, values: pd.DataFrame) -> list[str]:
    """Convert, in place, tissue totals in mL beside regions in mm3, or the reverse. Return notes."""
    region_median = _compute_medians(values).median()
    notes = []
    for name in scans.columns.intersection(["white_matter", "gray_matter"]):
        totals = pd.to_numeric(scans[name].replace("", np.nan))
        if region_median > 500 and 100 < totals.median() < 1500:
            totals *= 1000
        elif 0.05 < region_median < 100 and 100_000 < totals.median() < 1_500_000:
            totals /= 1000
        else:
            continue
        scans[name] = totals if name == "white_matter" else totals.map("{:.10g}".format).replace("nan", "")
        notes.append(f"Total {name.replace('_', ' ')} was converted to the unit of the regions.")
    return notes
