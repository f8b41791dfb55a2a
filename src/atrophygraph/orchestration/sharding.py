"""Distribute the scans over extraction jobs.

A shard's name holds a digest of all its inputs. A changed scan thus reruns one shard, and a new atlas
reads each map once more without touching the results of the other atlases.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from atrophygraph.core.provenance import compute_digest
from atrophygraph.orchestration import paths
lazy from atrophygraph.atlas.loader import Atlas

MIN_SHARD_COUNT = 4
SCANS_PER_SHARD = 400


@dataclass(frozen=True)
class ShardScan:
    """A scan to measure. `signature` changes with its files. For a T1 scan, `segmentation` lists its maps."""

    subject: str
    path: str
    signature: str
    white_matter_path: str = ""
    segmentation: str = ""


def get_atlas_key(atlas: Atlas) -> str:
    """Identify an atlas within the name of a shard's file."""
    return compute_digest(atlas.name, atlas.extraction_digest)[:10]


def assign_shards(scans: Sequence[ShardScan], version: object) -> dict[str, list[ShardScan]]:
    """Group the scans by a stable hash of the subject. `version` covers the code and settings of extraction."""
    shard_count = MIN_SHARD_COUNT
    while shard_count * SCANS_PER_SHARD < len(scans):
        shard_count *= 2
    groups = defaultdict(list)
    for scan in scans:
        groups[crc32(scan.subject.encode()) % shard_count].append(scan)
    return {f"{index:02}-{compute_digest(version, group)}": group for index, group in sorted(groups.items())}


def list_shard_files(shards: Iterable[str], atlas_keys: Mapping[str, str]) -> dict[str, list[str]]:
    """Return each atlas's file in every shard: an existing one, or one shared by all the atlases that lack theirs.

    A file's `batch` wildcard is the keys of its atlases, joined by hyphens.
    """
    files: dict[str, list[str]] = {atlas: [] for atlas in atlas_keys}
    for shard in shards:
        existing = sorted(Path(paths.SHARDS, shard).glob("[!.]*.pkl"), key=lambda path: path.stat().st_mtime_ns)
        batches = {key: path.stem for path in reversed(existing) for key in path.stem.split("-")}
        new_batch = "-".join(sorted(set(atlas_keys.values()) - batches.keys()))
        for atlas, key in atlas_keys.items():
            files[atlas].append(paths.SHARD.format(shard=shard, batch=batches.get(key, new_batch)))
    return files
