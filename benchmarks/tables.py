"""Measure the CPU time and peak memory of reading large tables, against a bare pandas.read_csv of the same file.

    OPENBLAS_NUM_THREADS=1 python benchmarks/tables.py [--scans 11160] [--form NAME]

The tables are synthetic. Each is read in a fresh process, whose peak memory includes the libraries.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.cohort import find_scans
from atrophygraph.core.config import load_config

FORMS = {  # the atlas, and the number of other columns
    "2000-columns": ("aal90", 1908),
    "400-regions": ("schaefer400", 0),
    "400-regions-long": ("schaefer400", 0),
}


def write_table(path: Path, form: str, scan_count: int) -> None:
    """Write a table with two scans per subject."""
    atlas, other_count = FORMS[form]
    names = [*load_atlas(atlas).regions["name"], *(f"assay_{index}" for index in range(other_count))]
    values = np.random.default_rng(0).normal(1500, 150, (scan_count, len(names))).round(2)
    scans = {"subject": [f"s{row // 2}" for row in range(scan_count)], "visit": np.resize(["bl", "m06"], scan_count)}
    table = pd.concat([pd.DataFrame(scans), pd.DataFrame(values, columns=names)], axis=1)
    (table.melt(list(scans), var_name="region") if form.endswith("long") else table).to_csv(path, index=False)


def measure_reading(path: Path) -> tuple[float, float, float]:
    """Return the CPU seconds and peak GB of `find_scans`, and the CPU seconds of `pandas.read_csv`."""
    start = time.process_time()
    find_scans(load_config(input={"path": path}).input)
    middle = time.process_time()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    pd.read_csv(path)
    return middle - start, peak_gb, time.process_time() - middle


def main() -> None:
    """Write each form of the table and measure it."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, default=11_160)
    parser.add_argument("--form", choices=FORMS, action="append")
    arguments = parser.parse_args()
    print(f"{'':<20}{'seconds':>9}{'GB':>7}{'read_csv':>10}")
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as directory, pool:
        path = Path(directory, "volumes.csv")
        for form in arguments.form or FORMS:
            pool.submit(write_table, path, form, arguments.scans).result()
            seconds, peak_gb, baseline_seconds = pool.submit(measure_reading, path).result()
            print(f"{form:<20}{seconds:9.2f}{peak_gb:7.2f}{baseline_seconds:10.2f}", flush=True)


if __name__ == "__main__":
    main()
