"""The prefixes of SPM and CAT12. Our own segmentation names its maps as CAT12 does."""

import re
from functools import cache

from atrophygraph.cohort.readers.base import OTHER, Classification, Content, ImageReader, Kind

# Resliced, warped, bias-corrected or velocity images. Only before a known scan name: an ID may start so too.
PROCESSING_PREFIX = r"[rw]?w[mn]?r?|r?m[in]?r?|r|v_"
_TISSUE_PREFIX = re.compile(r"(s[\d.]*_?)?((?:mw)?m0?w|w)?(r?[cp])([0-7])")  # smoothing, warping, tool, class
_SOURCE_NAME = re.compile(r"[A-Za-z]{2}|[Tt]1|\d{3}_[A-Z]_")  # tells the prefix `c1` from the IDs `c101` and `p1_bl`
_AVERAGE = re.compile(r".?avg_|.*[-_](?:avg|average)$")
# Deformations, Jacobians, divergence maps and subject averages, possibly warped or smoothed.
_BY_PRODUCT = re.compile(
    r"(?:i?y|u|seg8|biasfield|rp|mean|template|rmn?|(?:s\d*)?w?(?:j[dx]?|dv|[mr]?avg))_|tpm(?![a-z])", re.IGNORECASE
)


def classify_image(name: str, _path: str) -> Classification | None:
    """Classify an image by its prefix."""
    match = _TISSUE_PREFIX.match(name)
    if not (match and (match[2] or (not match[1] and _SOURCE_NAME.match(name, match.end())))):
        return (OTHER, name) if _BY_PRODUCT.match(name) else None
    smoothing, warping, tool, tissue = match.groups("")
    family, source_name = f"{warping}{tool}1", name[match.end() :]
    if _AVERAGE.match(source_name) or tissue not in "12" or (tissue == "2" and "m" not in warping):
        return OTHER, source_name
    if tool == "p" and source_name.startswith("r"):  # realigned by CAT12's longitudinal pipeline
        family, source_name = f"{family}r", source_name[1:]
    content = Content.MODULATED if "m" in warping else Content.UNMODULATED if warping else Content.NATIVE
    return _build_kind(Content.WHITE if tissue == "2" else content, family, smoothing.rstrip("_")), source_name


@cache
def _build_kind(content: Content, family: str, smoothing: str = "") -> Kind:
    kind = Kind(content, family, smoothing=smoothing, nonlinear_only=family.startswith("m0"))
    return kind._replace(space="MNI152NLin2009cAsym") if "p1" in family else kind


READER = ImageReader(
    kinds=tuple(_build_kind(Content.MODULATED, family) for family in ("mwc1", "mwp1", "mwp1r", "mwmwp1r", "m0wp1")),
    classify_image=classify_image,
)
