"""Read an atlas directory's atlas.yaml, and locate its label images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.yaml_files import read_yaml

FORMATS = ("1", "2")  # format 2 adds `spaces`
DESCRIPTIVE_FIELDS = ("title", "space", "source", "licence", "citation")
IMAGE_SUFFIXES = (".nii", ".nii.gz", ".mgz", ".mgh", ".hdr")


@dataclass(frozen=True)
class AtlasMetadata:
    """The content of atlas.yaml, with defaults. See `Atlas` for the fields."""

    about: Mapping[str, str]
    image: Path | None
    space_images: Mapping[str, Path]
    ignored_labels: tuple[int, ...]


def read_metadata(directory: Path) -> AtlasMetadata:
    """Read `directory`/atlas.yaml, which may be absent."""
    path = directory / "atlas.yaml"
    content = _read_fields(path)
    fields = {name: _join_text(value) for name, value in content.items()}
    format_version = fields.get("format", "").removesuffix(".0") or FORMATS[0]
    if format_version not in FORMATS:
        raise InputError(
            f"{path}: has format {fields['format']}, and this release reads formats {' and '.join(FORMATS)}. "
            "Upgrade atrophygraph."
        )
    spaces = content.get("spaces") or {} if format_version != "1" else {}
    if not isinstance(spaces, dict):
        raise InputError(f"{path}: `spaces` is no mapping. Write one `SPACE: IMAGE` line per template under it.")
    return AtlasMetadata(
        {name: fields.get(name, "") for name in DESCRIPTIVE_FIELDS} | {"title": fields.get("title") or directory.name},
        _find_image(directory, fields.get("image", "")),
        {space: _resolve_image(directory, _join_text(name), "spaces") for space, name in spaces.items()},
        _parse_ignored_labels(path, fields.get("ignore_labels", "")),
    )


def _read_fields(path: Path) -> dict[str, object]:
    content = (read_yaml(path) if path.exists() else None) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no fields. Write `key: value` lines, such as `title: My atlas`.")
    return {str(name).lower().replace("license", "licence"): value for name, value in content.items()}


def _join_text(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return "; ".join(part.strip() for part in parts if isinstance(part, str))


def _resolve_image(directory: Path, name: str, field: str) -> Path:
    if not (directory / name).is_file():
        raise InputError(f"{directory / 'atlas.yaml'}: the image {name!r} is not there. Correct the `{field}` line.")
    return directory / name


def _find_image(directory: Path, name: str) -> Path | None:
    if name:
        return _resolve_image(directory, name, "image")
    images = sorted(path for path in directory.glob("[!.]*") if path.name.lower().endswith(IMAGE_SUFFIXES))
    if len(images) > 1:
        raise InputError(
            f"{directory}: holds several images ({format_list(path.name for path in images)}). "
            f"Name the label image in atlas.yaml, as in `image: {images[0].name}`."
        )
    return images[0] if images else None


def _parse_ignored_labels(path: Path, text: str) -> tuple[int, ...]:
    codes = re.findall(r"[^\s,;]+", text)
    if not all(re.fullmatch(r"[0-9]{1,9}", code) for code in codes):
        raise InputError(f"{path}: ignore_labels is {text!r}. List integers, as in `ignore_labels: [91, 92]`.")
    return tuple(sorted({int(code) for code in codes}))
