"""Add what image headers and sidecars state to a scan list. Without it, a 1.5 T scan could be paired with a 3 T one."""

import pandas as pd

from atrophygraph.cohort.listing import Listing
from atrophygraph.cohort.readers.registry import IMAGE_READERS, classify_image
from atrophygraph.core.scans import convert_to_tesla

_COLUMNS = ["field_strength", "scanner", "sequence", "modality", "date", "subject"]


def read_headers(listing: Listing, scans: pd.DataFrame) -> pd.DataFrame:
    """Return `_COLUMNS` for each of `scans`. An absent or damaged header gives empty values."""
    source_names = [classify_image(path.removeprefix(f"{listing.root}/"))[1] for path in scans["path"].tolist()]
    rows: list[dict[str, str]] = [{} for _ in source_names]
    for reader in reversed(IMAGE_READERS):
        for row, header in reader.read_headers(listing, scans.assign(source_name=source_names)).items():
            rows[row].update(header)
    headers = pd.DataFrame(rows, index=scans.index, columns=_COLUMNS, dtype=object).fillna("")
    strengths = pd.to_numeric(headers["field_strength"].str.removesuffix("T"), errors="coerce")
    return headers.assign(field_strength=convert_to_tesla(strengths))


def fill_subjects(scans: pd.DataFrame, headers: pd.DataFrame) -> pd.DataFrame:
    """Take subject and date from `headers` where the path gives no subject, so that tables can be joined."""
    missing_mask = (scans["subject"] == "") & (headers["subject"] != "")
    return scans.assign(**{name: scans[name].mask(missing_mask, headers[name]) for name in ("subject", "date")})


def fill_acquisition(scans: pd.DataFrame, headers: pd.DataFrame) -> pd.DataFrame:
    """Fill the remaining empty values, without mixing two spellings of a scanner or two time origins."""
    scans = scans.assign(field_strength=scans["field_strength"].fillna(headers["field_strength"]))
    for name in ("sequence", "modality"):
        if (headers[name] != "").any():
            scans[name] = scans[name].where(scans[name] != "", headers[name]) if name in scans else headers[name]
    if (scans["scanner"] == "").all():
        scans["scanner"] = headers["scanner"].astype(str)
    if (headers["date"] != "").any():
        subjects = scans["subject"]
        has_time = ((scans["date"] != "") | scans["days"].notna()).groupby(subjects).transform("any")
        # Anonymisers give every scan one date, which then orders no visits.
        dates_vary = headers["date"].where(headers["date"] != "").groupby(subjects).transform("nunique") > 1
        scans["date"] = scans["date"].where(has_time | ~dates_vary, headers["date"])
    return scans
