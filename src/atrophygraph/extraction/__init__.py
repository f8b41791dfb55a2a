"""Stage 3: from modulated gray-matter maps to mL per atlas region."""

from atrophygraph.extraction.add import add_atlas
from atrophygraph.extraction.maps import Extraction, compute_white_matter_totals, extract_maps
from atrophygraph.extraction.mean_map import MapSum, validate_mean_map
from atrophygraph.extraction.missing_regions import drop_unresolvable_regions, resolve_missing_regions
from atrophygraph.extraction.overlap import compute_overlap_matrix

__all__ = [
    "Extraction",
    "MapSum",
    "add_atlas",
    "compute_overlap_matrix",
    "compute_white_matter_totals",
    "drop_unresolvable_regions",
    "extract_maps",
    "resolve_missing_regions",
    "validate_mean_map",
]
