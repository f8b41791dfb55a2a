"""Check that each ID belongs to one brain, and that no ID is taken for a variable."""

import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
lazy from scipy.cluster.hierarchy import fcluster, linkage

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.cohort.inference.orientation import MIN_NAME_EVIDENCE, SUBJECT_ID, score_region_names
from atrophygraph.core.error_collector import quote_text
from atrophygraph.core.errors import InputError, format_list

# Distances are fractions of the distance between two subjects. Two scans of one subject are about 0.25 apart.
MAX_SAME_BRAIN_DISTANCE = 0.4
MIN_OTHER_BRAIN_DISTANCE = 0.6
MAX_OTHER_BRAIN_CORRELATION = 0.3  # a change of scanner shifts the volumes, but preserves their correlation
MIN_SHARED_IDS = 5
MIN_SHARED_FRACTION = 0.02
CHANCE_SPLIT_FRACTION = 3  # over the squared region count: with few regions, series also split by chance
MAX_REPEAT_DISTANCE = 0.7
MIN_REPEATS = 20

_MAX_SUBJECTS, _MAX_SCANS, _MAX_REGIONS = 1000, 24, 64  # sampled for the distances


def validate_headers_are_not_ids(headers: Iterable[str], scans: pd.DataFrame, origin: str) -> None:
    """Reject `headers` that are subject or scan IDs, since headers reach the shareable outputs."""
    ids = {text.casefold() for text in {*scans["subject"], *scans["scan"]} if len(text) > 2 and not text.isdecimal()}
    if leaked := [name for name in headers if name.casefold() in ids or SUBJECT_ID.search(name)]:
        raise InputError(
            f"{origin}: the columns {format_list(map(quote_text, leaked), 3)} are named as subjects or scans are, and "
            "an ID must not become a node. Give the table one row per scan, or list the columns in input.ignore."
        )


def validate_subjects_are_not_regions(
    nodes: Sequence[str], scans: pd.DataFrame, origin: str, *, is_declared: bool
) -> None:
    """Reject a transposed table whose column of regions has a subject's header, such as `name` or `ID`.

    Its subjects name brain structures or, unless `input.regions` declares the nodes, lack the serial number that
    every node has.
    """
    if score_region_names(np.array(nodes, dtype=object)) >= MIN_NAME_EVIDENCE:
        return
    subjects = scans["subject"].unique()[:100]
    structures = [anatomy.structure for anatomy in map(identify_structure, subjects) if anatomy]
    are_structures = len(set(structures)) >= 3 and 2 * len(structures) > len(subjects)
    numbered_count = sum(bool(re.search(r"\d", subject)) for subject in subjects)
    are_words = 2 * numbered_count < len(subjects) and all(re.search(r"\d\d", node) for node in nodes)
    if are_structures or (are_words and not is_declared):
        raise InputError(
            f"{origin}: {format_list(map(quote_text, subjects[:3]))} would be subjects and "
            f"{format_list(map(quote_text, nodes), 3)} regions, but they seem to be the reverse, and an ID must not "
            "become a node. Give the table one row per scan."
            + ("" if are_structures else ' If the columns are regions, set input.regions, as in ["*"].')
        )


def validate_repeats(scans: pd.DataFrame, values: np.ndarray, origin: str) -> None:
    """Reject rows that appear to repeat a visit, but differ as much as two subjects do.

    They are other measures, tissues or subjects, and pairing would keep one of them arbitrarily.
    """
    time = next((role for role in ("visit", "days") if role in scans), None)
    if time is None:
        return
    keys = ["subject", time, *scans.columns.intersection(["field_strength", "version", "sequence"])]
    rows = np.flatnonzero((scans["reason"] == "") & scans[time].notna() & (scans[time] != ""))
    visit_indices = scans.iloc[rows].groupby(keys, dropna=False).ngroup().to_numpy()
    rows = rows[np.argsort(visit_indices, kind="stable")]
    repeats = np.flatnonzero(np.diff(np.sort(visit_indices)) == 0)
    if len(repeats) < max(MIN_REPEATS, 0.1 * len(rows)):
        return
    originals, copies = rows[repeats], rows[repeats + 1]
    with warnings.catch_warnings(action="ignore"):
        within = np.nanmedian(np.abs(values[originals] - values[copies]), axis=0)
        between = np.nanmedian(np.abs(values[originals] - values[np.roll(copies, len(copies) // 2)]), axis=0)
        if not np.nanmedian(within / between) > MAX_REPEAT_DISTANCE:
            return
    raise InputError(
        f"{origin}: {len(repeats)} rows repeat a subject and visit, as for "
        f"{quote_text(scans['subject'].iloc[originals[0]])}, with values as far apart as those of two subjects. "
        f"{_describe_differences(scans, originals, copies)}"
        "Keep only the rows of gray-matter volumes, and give each subject a unique ID."
    )


def validate_unique_subjects(scans: pd.DataFrame, values: np.ndarray, origin: str) -> None:
    """Reject subject IDs whose scans form two series of different brains, as when two sites use the same IDs."""
    is_usable = (scans["reason"] == "").to_numpy() & (np.isfinite(values).mean(axis=1) > 0.5)
    scans, values = scans[is_usable], values[is_usable, :: values.shape[1] // _MAX_REGIONS + 1]
    days = scans["days"].to_numpy()
    subjects = [rows[np.argsort(days[rows], kind="stable")] for rows in scans.groupby("subject").indices.values()]
    subjects = subjects[:: len(subjects) // _MAX_SUBJECTS + 1]
    series = [rows[:_MAX_SCANS] for rows in subjects if len(rows) >= 4]
    if len(series) < MIN_SHARED_IDS:
        return
    with warnings.catch_warnings(action="ignore"):
        first_scans = values[[rows[0] for rows in subjects]]
        scaled = values / np.nanmedian(np.abs(first_scans - np.roll(first_scans, 1, axis=0)), axis=0)
        trees = [_cluster_scans(scaled[rows]) for rows in series]
        link_distance = np.median([np.median(tree[:, 2]) for tree in trees])
        if link_distance > MAX_SAME_BRAIN_DISTANCE:
            return  # the series change so fast that a scan does not identify its subject
        threshold = max(MIN_OTHER_BRAIN_DISTANCE, 2 * link_distance)
        splits = [_split_series(rows, tree, threshold) for rows, tree in zip(series, trees, strict=True)]
        pairs = np.array([pair for pair in splits if pair])
        min_fraction = max(MIN_SHARED_FRACTION, CHANCE_SPLIT_FRACTION / values.shape[1] ** 2)
        if len(pairs) < max(MIN_SHARED_IDS, min_fraction * len(subjects)):
            return
        correlations = pd.DataFrame(values[pairs[:, 0]]).corrwith(pd.DataFrame(values[pairs[:, 1]]))
    if correlations.median() < MAX_OTHER_BRAIN_CORRELATION:
        subject_ids = format_list(map(quote_text, scans["subject"].iloc[pairs[:, 0]]), 3)
        raise InputError(
            f"{origin}: the IDs {subject_ids} each have two series of scans, as far apart as two subjects are, as when "
            f"sites use the same IDs. {_describe_differences(scans, pairs[:, 0], pairs[:, 1])}"
            "Give each subject a unique ID, for example by prefixing the site."
        )


def _cluster_scans(scaled: np.ndarray) -> np.ndarray:
    """Return the single-linkage tree of one subject's scans."""
    one, other = np.triu_indices(len(scaled), 1)
    distances = np.nanmedian(np.abs(scaled[one] - scaled[other]), axis=1)
    return linkage(np.where(np.isfinite(distances), distances, 0.0), "single")


def _split_series(rows: np.ndarray, tree: np.ndarray, threshold: float) -> tuple[int, int] | None:
    """Return two consecutive `rows` from clusters of several scans that are over `threshold` apart, or None."""
    clusters = fcluster(tree, threshold, "distance")
    is_series = np.bincount(clusters)[clusters] >= 2
    rows, changes = rows[is_series], np.flatnonzero(np.diff(clusters[is_series]))
    return (rows[changes[0]], rows[changes[0] + 1]) if len(changes) else None


def _describe_differences(scans: pd.DataFrame, rows: np.ndarray, other_rows: np.ndarray) -> str:
    """Name the text columns that differ in nearly every pair of `rows` and `other_rows`."""
    labels = scans.select_dtypes(exclude="number").drop(columns=["scan", "date"], errors="ignore")
    differing = labels.columns[(labels.to_numpy()[rows] != labels.to_numpy()[other_rows]).mean(axis=0) > 0.9]
    return f"They differ in {format_list(map(quote_text, differing), 3)}. " if len(differing) else ""
