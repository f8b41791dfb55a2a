"""Match the names and paths in a table to scan files."""

import unicodedata
from collections import defaultdict

import pandas as pd

from atrophygraph.cohort.readers.registry import classify_image


def get_scan_aliases(text: str) -> list[str]:
    """Return the names under which a table may list this file's scan, in lower case; the source name is first."""
    kind, source_name = classify_image(text.replace("\\", "/"))
    names = (
        [source_name, f"r{source_name}"] if kind.family.endswith("1r") else [source_name, source_name.removeprefix("r")]
    )
    return [unicodedata.normalize("NFC", name).casefold() for name in names]


def match_paths(scan_paths: pd.Series, table_paths: pd.Series) -> pd.Series:
    """Map `scan_paths` to `table_paths`, where the two are equal or one is a suffix of the other."""

    def list_suffixes(path: str) -> list[str]:
        parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        return ["/".join(parts[start:]) for start in range(len(parts))] or [path]

    listed = set(table_paths.dropna().tolist())
    if listed.issuperset(scan_paths.tolist()):
        return scan_paths
    by_full_path, by_suffix = {}, defaultdict(list)
    for path in sorted(listed):
        by_full_path[(suffixes := list_suffixes(path))[0]] = path
        for suffix in suffixes[1:]:
            by_suffix[suffix].append(path)

    def match_path(path: str) -> str | None:
        suffixes = list_suffixes(path)
        matches = [by_full_path[suffix] for suffix in suffixes if suffix in by_full_path][:1] or by_suffix.get(
            suffixes[0], []
        )
        return path if path in listed else matches[0] if len(matches) == 1 else None

    matched = scan_paths.map(match_path).astype(object)
    return matched.mask(matched.duplicated(keep=False) & ~scan_paths.isin(listed))
