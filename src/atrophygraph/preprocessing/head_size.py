"""Head-size correction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.errors import InputError

NO_WHITE_MATTER = (
    "pairing.head_size is tissue, as under the adni-paper preset, but no scan has a white-matter volume. Put the mwc2* "
    "or mwp2* maps beside the gray-matter ones, add a `white_matter` column, or set pairing.head_size to covariate."
)


@dataclass(frozen=True)
class HeadSizeCorrection:
    """One correction, applied once: a per-scan `covariate`, a per-scan `divisor`, or neither."""

    method: str
    note: str
    covariate: np.ndarray | None = None
    divisor: np.ndarray | None = None


ALREADY_CORRECTED = HeadSizeCorrection(
    "already removed", "The measurements are already free of head size, so it was not corrected."
)
THICKNESS_UNCORRECTED = HeadSizeCorrection(
    "none", "Head size was not corrected, since thickness does not scale with it."
)


def compute_head_size_correction(
    scans: pd.DataFrame, volumes: np.ndarray, checks: pd.DataFrame | None, method: str
) -> HeadSizeCorrection:
    """Compute the correction that `method`, the setting `pairing.head_size`, asks for from what the scans provide."""
    if method == "none":
        return HeadSizeCorrection("none", "Head size was not corrected, as pairing.head_size asks.")
    intracranial, white = (scans[name].where(scans[name] > 0).to_numpy() for name in ("head_size", "white_matter"))
    white_count = np.isfinite(white).sum()
    if method == "covariate" and 0 < np.isfinite(intracranial).sum() >= white_count / 2:
        return HeadSizeCorrection("covariate", "Head size is a covariate: its mean over the visits.", intracranial)
    if not white_count:
        if method == "tissue":
            raise InputError(NO_WHITE_MATTER)
        note = "Head size was not corrected: the input gives neither intracranial nor white-matter volume."
        return HeadSizeCorrection("none", note)
    gray, source = _get_gray_matter_totals(scans, volumes, checks)
    if not 0.01 < (ratio := np.nanmedian(white / gray)) < 200:
        raise InputError(
            f"white matter is {ratio:.3g} times gray matter, so they are in different units. "
            "Give `white_matter` in the unit of the regional volumes (mL for maps)."
        )
    if method == "tissue":
        note = f"Each volume was divided by gray matter ({source}) plus white matter at its own visit."
        return HeadSizeCorrection("tissue", note, divisor=gray + white)
    note = f"Head size is a covariate: gray matter ({source}) plus white matter."
    return HeadSizeCorrection("covariate", note, gray + white)


def _get_gray_matter_totals(
    scans: pd.DataFrame, volumes: np.ndarray, checks: pd.DataFrame | None
) -> tuple[np.ndarray, str]:
    """Return each scan's total gray matter, and a phrase that names its source."""
    if checks is not None:
        return checks["total"].to_numpy(dtype=float), "the whole map"
    if "gray_matter" in scans and ((total := pd.to_numeric(scans["gray_matter"], errors="coerce")) > 0).any():
        return total.where(total > 0).to_numpy(dtype=float), "the table's total"
    # A missing value must not shrink the sum, which would look like growth everywhere else.
    medians = pd.DataFrame(volumes).median().fillna(0).to_numpy()
    covered = pd.Series(~np.isnan(volumes) @ medians)
    return np.nansum(volumes, axis=1) * medians.sum() / covered.where(covered > 0).to_numpy(), "the sum of the regions"
