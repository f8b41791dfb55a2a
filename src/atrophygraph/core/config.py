"""Merge the defaults, a preset, study files and overrides into one validated Config."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.core.provenance import get_bundled_path
from atrophygraph.core.settings import Config
from atrophygraph.core.yaml_files import read_yaml

PRESETS: dict[str, dict[str, Any]] = {
    "adni-paper": {
        "input": {"space": "MNIColin27"},
        "pairing": {"interval_days": 183, "tolerance_days": 61, "pairs": "per-phase", "head_size": "tissue"},
        "discovery": {
            "methods": ["proxy-published", "dynotears"],
            "k": 2,
            "alpha": 0.05,
            "depth": 4,
            "independence_test": "fisherz",
        },
    },
}
_PATH_SETTINGS = {"input": ("path", "metadata", "dictionary"), "evidence": ("connectome",)}


def load_config(*study_files: Path, **overrides: Any) -> Config:
    """Return the defaults, overridden by each study file and then by `overrides`.

    Examples
    --------
    >>> load_config(discovery={"k": 2}).discovery.k
    2
    """
    layers = [*(_read_layer(Path(path)) for path in study_files), _resolve_paths(overrides, Path.cwd())]
    preset = PRESETS.get(str(_merge_layers(_load_defaults(), *layers)["preset"]), {})
    try:
        return Config.model_validate(_merge_layers(_load_defaults(), preset, *layers))
    except ValidationError as error:
        origin = f"{study_files[-1]}: " if study_files else ""
        raise InputError("\n".join(origin + _format_problem(problem) for problem in error.errors())) from None


@cache
def _load_defaults() -> dict[str, Any]:
    return _read_layer(get_bundled_path("config.yaml"))


def _read_layer(path: Path) -> dict[str, Any]:
    if not isinstance(content := read_yaml(path) or {}, dict):
        raise InputError(f"{path}: holds no settings. Write `key: value` lines, or start from `atrophygraph init`.")
    return _resolve_paths(content, path.absolute().parent)


def _resolve_paths(layer: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Make the layer's paths absolute, starting from `directory`. A built-in atlas keeps its name."""

    def resolve_path(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve_path(item) for item in value]
        return str(directory / Path(value).expanduser()) if isinstance(value, str | Path) else value

    def resolve_atlas(name: Any) -> Any:
        if str(name).lower() in {entry.name for entry in get_bundled_path("atlases").iterdir()}:
            return str(name).lower()
        return resolve_path(name) if (directory / Path(str(name)).expanduser()).exists() else name

    result = dict(layer)
    for name, keys in _PATH_SETTINGS.items():
        if isinstance(section := layer.get(name), Mapping):
            result[name] = {**section, **{key: resolve_path(section[key]) for key in keys if key in section}}
    if (names := layer.get("atlases")) is not None:
        result["atlases"] = [resolve_atlas(name) for name in (names if isinstance(names, list | tuple) else [names])]
    return result


def _merge_layers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            is_section = isinstance(result.get(key), Mapping)
            if is_section and isinstance(value, Mapping):
                result[key] = {**result[key], **value}
            elif not (is_section and value is None):  # a heading whose lines are all commented out
                result[key] = value
    return result


def _format_problem(problem: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "model_type":
        return f"{name} is {problem['input']!r}, but it is a heading. Indent its settings below it, as in config.yaml."
    if problem["type"] != "extra_forbidden":
        return f"{name} is {problem['input']!r:.200}. {problem['msg'].removeprefix('Value error, ')}."
    defaults = _load_defaults()
    nested = [f"{key}.{inner}" for key, value in defaults.items() if isinstance(value, dict) for inner in value]
    misplaced = [known for known in nested if known.endswith(f".{problem['loc'][-1]}")]
    if name in nested:
        return f"write {name} on two lines: the heading, then the setting indented below it."
    hint = f"Did you mean {misplaced[0]!r}?" if misplaced else format_suggestion(name, [*defaults, *nested])
    return f"there is no setting {name!r}. {hint}"
