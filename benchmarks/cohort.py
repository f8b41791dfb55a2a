"""CPU time to find and pair the scans of a large study, beside that of listing its files.

Usage: python benchmarks/cohort.py [SCANS]
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from atrophygraph.benchmark.simulate.demo.roster import COLLECTION, build_collection_table, build_roster
from atrophygraph.cohort import find_scans
from atrophygraph.core.config import load_config
from atrophygraph.preprocessing import plan_visits


def write_file(path: Path, text: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_adni(root: Path, scans: pd.DataFrame) -> Path:
    for path in scans["path"]:
        write_file(root / path)
    build_collection_table(scans).to_csv(root / COLLECTION, index=False)
    return root


def write_bids(root: Path, scans: pd.DataFrame) -> Path:
    write_file(root / "dataset_description.json", "{}")
    for subject_index, rows in scans.groupby("subject_index"):
        subject, lines = f"sub-{subject_index}", ["session_id\tacq_time"]
        for number, date in enumerate(rows["date"], 1):
            start = f"{subject}/ses-{number}/anat/{subject}_ses-{number}_T1w"
            write_file(root / f"{start}.nii.gz")
            write_file(root / f"{start}.json", json.dumps({"MagneticFieldStrength": 3}))
            lines.append(f"ses-{number}\t{date.isoformat()}")
        write_file(root / subject / f"{subject}_sessions.tsv", "\n".join(lines))
    return root


def write_sheet(root: Path, scans: pd.DataFrame) -> Path:
    paths = "maps/mwp1" + scans["image"] + ".nii"
    for path in paths:
        write_file(root / path)
    scans[["subject", "date"]].assign(path=paths).to_csv(root / "sheet.csv", index=False)
    return root / "sheet.csv"


def measure_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure_layout(layout: Callable[[Path, pd.DataFrame], Path], scans: pd.DataFrame) -> str:
    with tempfile.TemporaryDirectory() as directory:
        config = load_config(input={"path": layout(Path(directory), scans)})
        indexed = find_scans(config.input).scans
        finding = measure_seconds(lambda: find_scans(config.input))
        pairing = measure_seconds(lambda: plan_visits(indexed, config.pairing))
        listing = measure_seconds(lambda: list(os.walk(directory)))
    return f"{layout.__name__[6:]}\t{len(indexed)}\t{finding:.2f}\t{pairing:.2f}\t{listing:.2f}"


if __name__ == "__main__":
    scan_count = int(sys.argv[1]) if sys.argv[1:] else 11_000
    print("layout\tscans\tfinding (s)\tpairing (s)\tos.walk (s)")
    for layout in (write_adni, write_bids, write_sheet):
        for size in (scan_count // 10, scan_count):
            print(
                measure_layout(layout, build_roster(load_config(demo={"people": round(size / 5.05)}).demo)), flush=True
            )
