"""The scan list and the measurements that the readers and extraction produce."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.settings import TemplateSpace

# The columns of a scan list. Text is "" and a number is NaN where the input does not say.
SCAN_COLUMNS: dict[str, type] = {
    "scan": str,  # unique, and the same whatever the order of files or rows
    "subject": str,
    "visit": str,  # the label as given
    "date": str,  # YYYY-MM-DD
    "days": float,  # from any origin that one subject's scans share; set wherever `date` is
    "path": str,  # absolute: a map, a T1 file or a directory of DICOM files
    "white_matter_path": str,
    "white_matter": float,  # in the unit of the regional volumes
    "head_size": float,
    "age": float,
    "sex": str,
    "diagnosis": str,
    "site": str,
    "scanner": str,
    "field_strength": float,  # tesla
    "sequence": str,
    "version": str,  # of the software that measured the volumes
    "phase": str,
    "exclusion_code": str,  # an ExclusionCode where `reason` is set
    "reason": str,  # why the scan is left out, as "Short cause: details"; only the cause is shareable
}


def build_scan_list(rows: pd.DataFrame) -> pd.DataFrame:
    """Give `rows` every column of SCAN_COLUMNS, in order and typed. Its other columns follow, as text."""
    columns = {}
    for name in dict.fromkeys([*SCAN_COLUMNS, *rows.columns]):
        values = rows[name] if name in rows else pd.Series(np.nan, index=rows.index)
        is_number = SCAN_COLUMNS.get(name) is float
        columns[name] = values.astype(float) if is_number else values.astype(object).fillna("").astype(str)
    return pd.DataFrame(columns).reset_index(drop=True)


def convert_to_tesla(field_strengths: ArrayLike) -> np.ndarray:
    """Convert `field_strengths` in tesla or gauss to tesla. A value that is not positive and finite becomes NaN."""
    values = np.asarray(field_strengths, dtype=float)
    tesla = np.where(values > 1000, values / 10_000, values)
    return np.where(np.isfinite(values) & (values > 0), tesla, np.nan)


def mark_excluded(scans: pd.DataFrame, mask: pd.Series, code: ExclusionCode, reason: str | pd.Series) -> None:
    """Set `exclusion_code` and `reason` in place, for the scans in `mask` that are not excluded yet."""
    mask = mask & (scans["reason"] == "")
    scans["exclusion_code"] = scans["exclusion_code"].mask(mask, code.value)
    scans["reason"] = scans["reason"].mask(mask, reason)


@dataclass(frozen=True)
class RegionalVolumes:
    """One atlas's measurements.

    Attributes
    ----------
    regions : DataFrame
        The atlas's region table (see `core.atlas`), cut to the measured regions and named as the nodes are.
    values : DataFrame
        Scans by regions, indexed by `scan`. A missing value is NaN.
    measure : str
        What `values` holds: "volume" or "thickness".
    """

    regions: pd.DataFrame
    values: pd.DataFrame
    measure: Literal["volume", "thickness"] = "volume"


@dataclass(frozen=True)
class ScanIndex:
    """What stage 1 found.

    Attributes
    ----------
    scans : DataFrame
        Every scan found, usable or not, as `build_scan_list` shapes it.
    kind : str
        "table", "t1", or the kind of map, such as "mwp1".
    volumes : mapping
        By atlas name, where the input is a table. Empty for images.
    head_size_removed : bool
        The measurements are already corrected for head size, so it must not be corrected again.
    notes : tuple of str
        What was taken as what, in sentences that hold no ID, date or path.
    space : str or None
        The TemplateFlow name of the maps' template; for T1 scans, that of the maps made from them. None for tables.
    headers : mapping
        From each role that a table fills, such as "diagnosis", to that table's own header.
    """

    scans: pd.DataFrame
    kind: str
    volumes: Mapping[str, RegionalVolumes] = field(default_factory=dict)
    head_size_removed: bool = False
    notes: tuple[str, ...] = ()
    space: TemplateSpace | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurements:
    """A cohort with one atlas's measurements.

    Attributes
    ----------
    checks : DataFrame or None
        For images: what extraction found of each map, indexed by `scan`.
    map_sum : extraction.MapSum or None
        For images: the sum of the maps that passed.
    """

    cohort: ScanIndex
    volumes: RegionalVolumes
    checks: pd.DataFrame | None = None
    map_sum: Any = None
