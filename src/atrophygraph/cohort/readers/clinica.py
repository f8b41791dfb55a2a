"""The tissue maps in a Clinica CAPS directory."""

import re

from atrophygraph.cohort.readers import bids
from atrophygraph.cohort.readers.base import Classification, Content, ImageReader, Kind

_GROUP = re.compile(r"(?:^|/)(group-[^/]+)/")


def classify_image(name: str, path: str) -> Classification | None:
    """Classify a map by its `segm` and `modulated` entities and its group's directory."""
    if not name.startswith("sub-") or "_segm-" not in name:
        return None
    kind = bids.classify_tissue_map(name, bids.parse_entities(name).get("segm", ""))
    if kind.content not in (Content.NATIVE, Content.OTHER):
        group = _GROUP.search(path)
        family = "clinica" if kind.family == "modulated" else "clinica-unmodulated"
        kind = kind._replace(family=family, variant=group[1] if group else "")
    return kind, re.sub(r"(?<=segm-)(?:gray|white)matter", "", name)


READER = ImageReader(kinds=(Kind(Content.MODULATED, "clinica"),), classify_image=classify_image)
