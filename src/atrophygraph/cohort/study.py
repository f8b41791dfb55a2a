"""The commented study file that `atrophygraph init` writes."""

import json
import os
import textwrap
from collections import Counter
from contextlib import suppress
from pathlib import Path

from atrophygraph.cohort.find import find_scans
from atrophygraph.cohort.readers.registry import IMAGE_READERS
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.scans import ScanIndex
from atrophygraph.core.visit_labels import sort_visit_labels

_BODY = """\
# Relative paths start at this file. A setting that is commented out keeps its default.
# `atrophygraph check` shows which scans will be used, and `atrophygraph run` runs the study.
{notes}
{preset}
input:
  path: {path}
{input_options}
# atlases: [{atlases}]

# Age, sex, site, diagnosis and head size are adjusted for wherever the input has them.
# covariates: [APOE4, education]    # further columns to adjust for

pairing:
  # By default every usable visit is used. Each of the next three settings restricts the study to pairs of visits.
  # pairs: first    # each subject's earliest pair; consecutive: every consecutive pair
  # interval_days: 183    # pairs this far apart, within tolerance_days (default: a third of the interval)
  # visits: [{visits}]    # the pair with these two labels
  # keep: {{diagnosis: [{diagnoses}]}}

discovery:
  # methods: [proxy, dynotears]
  # k: 2    # steps between the visits; default: unknown
"""
_OPTIONS = {
    "metadata": "collection.csv    # dates, visits, diagnosis and covariates",
    "kind": "mwp1    # the kind of image, where names do not say or there are several",
    "day_first": "true    # for dates such as 02/03/2031",
    "columns": "{subject: Code}    # where a header is not recognised",
}


def render_study_file(path: Path, study_file: Path) -> str:
    """Inspect a directory or table, and return the text of a study file for it, to be saved as `study_file`.

    Input that needs a setting before it can be read still gets its file, with the problem in a comment.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory. Name a directory of scans, or a table.")
    index, metadata, notes = _inspect_input(path.absolute())
    options = {key: f"# {key}: {text}" for key, text in _OPTIONS.items()}
    if metadata:
        options["metadata"] = (
            f"metadata: [{', '.join(_quote_yaml(_format_path(table, study_file)) for table in metadata)}]"
        )

    diagnoses = [] if index is None else sorted(set(index.scans["diagnosis"]) - {""})
    subject_ids = [] if index is None else index.scans["subject"].unique()
    presets = [
        reader.preset for reader in IMAGE_READERS if reader.preset and any(map(reader.parse_subject_id, subject_ids))
    ]
    is_table = index is not None and index.kind == "table"
    matched = [name for name in index.volumes if name != "custom"] if index else []
    return _BODY.format(
        notes="\n".join(["#", *(line for text in notes for line in _format_comment(text))]),
        preset="".join(f"\n# preset: {name}    # the settings of the paper's run on this study\n" for name in presets),
        path=_quote_yaml(_format_path(path, study_file)),
        input_options="".join(f"  {line}\n" for key, line in options.items() if key != "kind" or not is_table),
        atlases=", ".join(matched) or "aal90",
        visits=", ".join(map(_quote_yaml, _suggest_visits(index))),
        diagnoses=", ".join(map(_quote_yaml, diagnoses[:6])) or "AD, MCI",
    )


def _inspect_input(path: Path) -> tuple[ScanIndex | None, list[Path], list[str]]:
    """Return the scan index, the collection CSVs beside a download that match it, and notes."""
    settings = load_config(input={"path": path}).input
    try:
        index = find_scans(settings)
    except InputError as error:
        return None, [], [f"To resolve first: {error}"]
    if "image_id" in index.scans and index.kind != "table" and (index.scans["diagnosis"] == "").all():
        tables = sorted(path.resolve().parent.glob("*.csv"))
        collections = [
            table for table in tables if any(reader.is_collection(table, settings) for reader in IMAGE_READERS)
        ]
        with suppress(InputError):  # they describe another download
            index = find_scans(settings.model_copy(update={"metadata": tuple(collections)}))
            return index, collections, _describe_index(index)
    return index, [], _describe_index(index)


def _suggest_visits(index: ScanIndex | None) -> list[str]:
    """Suggest the two commonest labels, but only in an order that is certain."""
    counts = Counter([] if index is None else sorted(filter(None, index.scans["visit"])))
    ordered = sort_visit_labels(label for label, _ in counts.most_common(2)) or []
    return ordered if len(ordered) == 2 else ["baseline label", "follow-up label"]


def _describe_index(index: ScanIndex) -> list[str]:
    scans = index.scans
    subject_count = scans["subject"][scans["subject"] != ""].nunique()
    lines = [f"Found {len(scans)} scans of {subject_count} subjects.", *index.notes]
    if labels := sorted(set(scans["visit"]) - {""}):
        lines.append(f"Visit labels: {format_list(labels)}.")
    if scans["days"].isna().all() and len(labels) != 2:
        lines.append("No dates were found: name a table of them in input.metadata, or set pairing.visits.")
    return lines


def _format_path(path: Path, study_file: Path) -> str:
    """Express `path` relative to `study_file`. Directories are resolved, since `..` follows links."""
    target = path.resolve() if path.name in ("", "..") else path.absolute().parent.resolve() / path.name
    start = study_file.absolute().parent.resolve()
    if len(Path(os.path.commonpath([target, start])).parts) == 1:
        return target.as_posix()
    relative = Path(os.path.relpath(target, start)).as_posix()
    return f"./{relative}" if relative.startswith("~") else relative


def _quote_yaml(text: str) -> str:
    """Quote for YAML, whose double-quoted strings take JSON's escapes."""
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in escaped)


def _format_comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, 110, initial_indent="# ", subsequent_indent="#   ", break_long_words=False)
