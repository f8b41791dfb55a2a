"""Read the YAML files that users write."""

from pathlib import Path
from typing import Any

import yaml

from atrophygraph.core.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 16
MAX_NODE_COUNT = 1_000_000  # with every alias expanded


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as typed, so that visit `010` and site `NO` stay text, and rejects a repeated key."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null", "Null", "NULL") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Return the content of `path`, with every scalar as text or None."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 20} MiB for settings. Check the path.")
        _validate_size(path, content)
        return yaml.load(content, _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except yaml.YAMLError as error:
        raise InputError(
            f"{path}: not valid YAML: {error}\nIndent with spaces, set each key once, and put paths in single quotes."
        ) from None


def _validate_size(path: Path, content: bytes) -> None:
    """Bound the depth and the node count that the document would have with its aliases expanded."""
    anchors: dict[str | None, tuple[int, int]] = {}  # node count and height, by anchor
    stack: list[list[Any]] = [[None, 0, 0]]  # anchor, node count and height of each open collection
    for event in yaml.parse(content, yaml.BaseLoader):
        node_count = height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append([event.anchor, 1, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, node_count, height = stack.pop()
            height += 1
            anchors[anchor] = node_count, height
        elif isinstance(event, yaml.NodeEvent):
            node_count, height = anchors.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
        stack[-1][1:] = stack[-1][1] + node_count, max(stack[-1][2], height)
        if len(stack) + height > MAX_DEPTH or stack[-1][1] > MAX_NODE_COUNT:
            raise InputError(
                f"{path}: is past the limit of {MAX_DEPTH} nested levels and "
                f"{MAX_NODE_COUNT:,} values, aliases included. Write plain `key: value` settings, as in config.yaml."
            )
