"""The names and columns of the evidence tables, and the settings that produce each."""

from atrophygraph.core.settings import EvidenceSettings

EDGE_KEY = ["source", "target", "kind"]
_CONTROL_COLUMNS = ["swap", "edges", "real_edges"]
_RANK_COLUMNS = ["rank", "rank_stability", "ranked_share", "rank_median", "rank_low", "rank_high"]
_GAIN_COLUMNS = ["gain", "ci_low", "ci_high", "p_value", "improves"]

# By table name: the setting under `evidence` that enables it (None: always written), and its columns.
TABLE_SCHEMAS: dict[str, tuple[str | None, list[str]]] = {
    "stability": ("resamples", [*EDGE_KEY, "stability", "reported"]),
    "meta_stability": ("resamples", [*EDGE_KEY, "stability", "reported"]),
    "group_stability": ("resamples", ["group", "source", "source_stability", *_RANK_COLUMNS]),
    "negative_control": ("swaps", _CONTROL_COLUMNS),
    "negative_control_edges": ("swaps", [*EDGE_KEY, "swapped_share"]),
    "onset_control": ("swaps", _CONTROL_COLUMNS),
    "adjustments": (None, [*EDGE_KEY, "removed_by"]),
    "positive_control": ("plantings", ["effect", "recall", "other_edges", "effect_percent_per_year"]),
    "people_needed": ("plantings", ["effect", "people", "effect_percent_per_year"]),
    "prediction": (
        None,
        ["subjects", "folds", "targets", "unit", "rmse_without_edges", "rmse_with_edges", *_GAIN_COLUMNS],
    ),
    "connectome": ("connectome", ["pairs", "draws", "observed", "expected", "z", "p_value", "follows"]),
    "group_edges": ("compare", [*EDGE_KEY, "group"]),
    "group_differences": ("compare", ["source", "target", "found_in", "effect_first", "effect_second", "z", "p_value"]),
}
EVIDENCE_TABLES = tuple(TABLE_SCHEMAS)


def list_evidence_tables(settings: EvidenceSettings) -> tuple[str, ...]:
    """Return the names of the tables that `compute_evidence` produces under `settings`."""
    return tuple(name for name, (setting, _) in TABLE_SCHEMAS.items() if setting is None or getattr(settings, setting))
