"""Simulated subjects, and the tables that hold them."""

import numpy as np
import pandas as pd
import pytest

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.cohort import find_scans
from atrophygraph.cohort.tables import read_scan_rows, read_volumes
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError

REGIONS = ["A", "B", "X1"]
CORTEX = [name[7:] for name in load_atlas("desikan").regions["name"] if name.startswith("ctx-lh-")]


def build_settings(**overrides):
    return load_config(input=overrides).input


def simulate_volumes(rows, names, seed=0):
    """Volumes in mm3, with one decimal."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame((rng.normal(1, 0.1, (rows, len(names))) * 4000).round(1), columns=list(names))


def build_study(subject_count=6, regions=REGIONS):
    """One row per scan, in the order in which the reader returns them."""
    first = pd.Timestamp("2031-02-03") + pd.to_timedelta(np.repeat(np.arange(subject_count) * 11, 2), "D")
    scan_fields = {
        "subject": np.repeat([f"{subject:03d}" for subject in range(1, subject_count + 1)], 2),
        "visit": ["bl", "m06"] * subject_count,
        "date": (first + pd.to_timedelta([0, 183] * subject_count, "D")).strftime("%Y-%m-%d"),
        "age": 65.25 + np.arange(2 * subject_count) / 2,
        "sex": np.resize(["F", "F", "M", "M"], 2 * subject_count),
    }
    return pd.concat([pd.DataFrame(scan_fields), simulate_volumes(2 * subject_count, regions)], axis=1)


def simulate_series(regions, subject_count=40, visit_count=2, seed=0):
    """One row per scan, with regions of different sizes that change little between a subject's visits."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(0, 0.1, (subject_count, 1, len(regions)))
    logs = logs + rng.normal(-0.005, 0.012, (subject_count, visit_count, len(regions))).cumsum(axis=1)
    values = np.geomspace(1500, 9000, len(regions)) * np.exp(logs.reshape(-1, len(regions)))
    table = pd.DataFrame(values.round(1), columns=regions)
    table.insert(0, "visit", [f"v{visit + 1}" for visit in range(visit_count)] * subject_count)
    table.insert(0, "subject", np.repeat([f"QX{100 + subject}" for subject in range(subject_count)], visit_count))
    return table


def find_index(path, **overrides):
    return find_scans(build_settings(path=path, **overrides))


def save_table(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, newline="", **{"encoding": "utf-8", **options})
    elif path.suffix == ".xlsx":
        content.to_excel(path, **{"index": False, **options})
    else:
        content.to_csv(path, **{"index": False, "sep": "," if path.suffix == ".csv" else "\t", **options})
    return path


def read_index(*paths, atlases=None, **overrides):
    return read_volumes(paths, build_settings(**overrides), atlases and [load_atlas(name) for name in atlases])


def read_rows(path, **overrides):
    return read_scan_rows(path, build_settings(**overrides))


def get_values(scan_index):
    (result,) = scan_index.volumes.values()
    return result.values


def get_notes(scan_index):
    return "\n".join(scan_index.notes)


def get_error(*paths, reader=read_index, **overrides):
    with pytest.raises(InputError) as error:
        reader(*paths, **overrides)
    return str(error.value)


def assert_index_equals(scan_index, table, regions=REGIONS):
    """`scan_index` has the subjects, visits and volumes of `table`, and no other node."""
    for name in {"subject", "visit", "date", "age", "sex"} & set(table):
        assert scan_index.scans[name].tolist() == table[name].tolist(), name
    assert sorted(get_values(scan_index)) == sorted(regions)
    assert get_values(scan_index).index.tolist() == scan_index.scans["scan"].tolist()
    np.testing.assert_allclose(get_values(scan_index)[regions], table[regions].astype(float))
