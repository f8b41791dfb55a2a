"""The header of a DICOM series."""

import datetime
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
lazy import pydicom

from atrophygraph.cohort.listing import Listing
from atrophygraph.cohort.readers.base import Headers, ImageReader

_TAGS = {
    "field_strength": "MagneticFieldStrength",
    "scanner": "ManufacturerModelName",
    "sequence": "SeriesDescription",
    "modality": "Modality",
    "date": "StudyDate",
    "subject": "PatientID",
}


def read_headers(listing: Listing, scans: pd.DataFrame) -> Headers:
    """Read the first slice of each series."""
    slices = {f"{listing.root}/{directory}": name for directory, name in listing.dicom.items()}
    return {row: _read_slice(Path(path, slices[path])) for row, path in enumerate(scans["path"]) if path in slices}


def _read_slice(path: Path) -> dict[str, str]:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # a damaged file can raise anything
        dataset = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_TAGS.values()))
        header = {column: str(dataset.get(tag) or "").strip() for column, tag in _TAGS.items()}
        date = header.pop("date")
        with suppress(ValueError):
            header["date"] = datetime.date.fromisoformat(date).isoformat()
        return header | {"sequence": header["sequence"] or path.parent.name}
    return {}


READER = ImageReader(read_headers=read_headers)
