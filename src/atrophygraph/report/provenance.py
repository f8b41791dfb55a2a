"""What ran, in a form that is safe to share. Cheap to import, so the workflow can read it while planning."""

import platform
import re
from collections.abc import Iterable, Mapping
from typing import Any

from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.labels import contains_date_or_path
from atrophygraph.core.provenance import LIBRARIES, T1_LIBRARIES, get_library_versions
from atrophygraph.core.settings import Config
from atrophygraph.core.visit_labels import parse_visit_label

FORMAT = 1
WITHHELD = "withheld"
# In a transposed table, a column header is a subject ID.
_PRIVATE_INPUT_SETTINGS = ("path", "metadata", "dictionary", "sheet", "ignore")
_SHAREABLE_COLUMNS = ("diagnosis", "dx", "group", "sex", "phase", "field_strength")
_IDENTIFYING_COLUMN = re.compile(r"(?:\b|_|r|pt|e|u)id\b|subj|participant|patient|date|birth", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|.)*?\1""")


def redact_settings(config: Config) -> dict[str, Any]:
    """Return the settings that shape a study's results, without any that could hold a path, an ID or a date."""
    unused = {"atlases", "benchmark", *(["demo"] if config.input.path else [])}
    settings = config.model_dump(mode="json", exclude=unused)
    settings["input"] |= {name: WITHHELD for name in _PRIVATE_INPUT_SETTINGS if settings["input"][name]}
    settings["input"]["synthetic"] |= config.input.path is None
    if not all(map(parse_visit_label, config.pairing.visits or ())):
        settings["pairing"]["visits"] = WITHHELD
    settings["pairing"]["keep"] = {
        column: values if column.casefold() in _SHAREABLE_COLUMNS or _is_measure_range(column, values) else WITHHELD
        for column, values in settings["pairing"]["keep"].items()
    }
    if config.evidence.connectome:
        settings["evidence"]["connectome"] = WITHHELD
    sections = ("input", "covariates", "pairing", "evidence")
    return settings | {section: _redact_value(settings[section]) for section in sections}


def redact_notes(notes: Iterable[str], subject_ids: Iterable[str]) -> list[str]:
    """Withhold each header that a note quotes and that holds a date, a path or one of `subject_ids`."""
    long_ids = {name for name in subject_ids if len(name) > 3}

    def redact_match(quoted: re.Match[str]) -> str:
        return (
            WITHHELD if contains_date_or_path(quoted[0]) or any(name in quoted[0] for name in long_ids) else quoted[0]
        )

    return [_QUOTED.sub(redact_match, note) for note in notes]


def _is_measure_range(column: str, values: object) -> bool:
    """Return whether `values` is a range, and not one over IDs or dates."""
    return isinstance(values, dict) and not _IDENTIFYING_COLUMN.search(column)


def _redact_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {_redact_value(name): _redact_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redact_value(item) for item in value]
    return WITHHELD if isinstance(value, str) and contains_date_or_path(value) else value


def build_provenance(
    settings: Mapping[str, Any], atlases: Iterable[tuple[str, Atlas | None]], *, kind: str, synthetic: bool
) -> dict[str, Any]:
    """Record the versions, the seed, `redact_settings` and the atlases. The record holds no time of day."""
    libraries = (*LIBRARIES, "snakemake", *(T1_LIBRARIES if kind == "t1" else ()))
    return {
        "format": FORMAT,
        "synthetic": synthetic,
        "input_kind": kind,
        "seed": settings["seed"],
        "versions": {"python": platform.python_version(), **get_library_versions(libraries)},
        "atlases": {name: atlas and {"title": atlas.about["title"], "digest": atlas.digest} for name, atlas in atlases},
        "settings": dict(settings),
    }
