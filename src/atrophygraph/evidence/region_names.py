"""Match the region names of another file to those of a cohort."""

from collections.abc import Sequence

from atrophygraph.atlas.loader import list_region_names
from atrophygraph.atlas.name_matching import match_columns


def match_region_names(labels: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Map each of `labels` to the index in `names` of the same region, where there is one.

    Both may be aliases of a built-in atlas's name, such as `L_insula_gmvol` and `lh_insula_volume`.
    """
    indices = {hit.column: hit.row for hit in match_columns(labels, names)}
    if unmatched := [label for label in labels if label not in indices]:
        atlas_names = max(list_region_names(None), key=lambda candidate: len(match_columns(names, candidate)))
        index_by_name = {name: index for index, name in enumerate(names)}
        index_by_row = {hit.row: index_by_name[hit.column] for hit in match_columns(names, atlas_names)}
        hits = match_columns(unmatched, atlas_names)
        indices |= {hit.column: index_by_row[hit.row] for hit in hits if hit.row in index_by_row}
    return indices
