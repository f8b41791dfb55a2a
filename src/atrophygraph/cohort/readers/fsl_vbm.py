"""FSL-VBM's file names."""

import re

from atrophygraph.cohort.readers.base import OTHER, Classification, Content, ImageReader, Kind

_MODULATED = Kind(Content.MODULATED, "fsl-vbm", nonlinear_only=True)
_GRAY_MATTER = re.compile(r"(.+?)(?:_struc)?_GM(_to_(?:template_GM|T)(_mod)?)?")
_BY_PRODUCT = re.compile(r"_(?:mask|pve_\d|JAC_nl|warp)$", re.IGNORECASE)


def classify_image(name: str, _path: str) -> Classification | None:
    """Classify the files in `struc` and `stats`."""
    if name.startswith("GM_") and "merg" in name:
        return _MODULATED._replace(content=Content.MERGED), name
    match = _GRAY_MATTER.fullmatch(name) if "_GM" in name and "label-" not in name else None
    if match and (match[2] or "_struc_" in name):
        content = Content.MODULATED if match[3] else Content.UNMODULATED if match[2] else Content.NATIVE
        return _MODULATED._replace(content=content), match[1]
    return (OTHER, name) if _BY_PRODUCT.search(name) else None


READER = ImageReader(kinds=(_MODULATED,), classify_image=classify_image)
