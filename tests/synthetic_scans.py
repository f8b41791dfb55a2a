"""Synthetic scans: as empty files in the layouts of their producers, and as scan lists."""

import csv
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from atrophygraph.cohort import find_scans
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.scans import Measurements, RegionalVolumes, ScanIndex, build_scan_list
from atrophygraph.preprocessing import plan_visits, select_visits


def format_date(days):
    return str(np.datetime64("2031-02-13") + np.timedelta64(days, "D"))


class AdniScan(NamedTuple):
    subject: str
    image: int
    day: int
    visit: str = "sc"
    description: str = "MPRAGE"
    group: str = "MCI"

    @property
    def series(self):
        return self.description.replace(";", "_").replace(" ", "_")

    @property
    def name(self):
        return f"ADNI_{self.subject}_MR_{self.series}_Br_20390520083015123_S7{self.image}_I{self.image}"

    def get_directory(self, leaf="I"):
        return f"ADNI/{self.subject}/{self.series}/{format_date(self.day)}_10_15_00.0/{leaf}{self.image}"

    def path(self, prefix="mwp1"):
        return f"{self.get_directory()}/{prefix}{self.name}.nii"


def build_adni_scans(subject_count=3):
    """Each with a screening scan and one 183 days later, whose image ID is the lower."""
    return [
        AdniScan(f"999_S_{9001 + index}", 1000 + 10 * index + image, 40 * index + day, visit)
        for index in range(subject_count)
        for image, day, visit in ((2, 0, "sc"), (1, 183, "m06"))
    ]


def write_collection(path, scans, date_format="{0.month}/{0:%d/%Y}", prefix="I", **options):
    rows = [
        {
            "Image Data ID": f"{prefix}{scan.image}",
            "Subject": scan.subject,
            "Group": scan.group,
            "Sex": "F",
            "Age": 70 + scan.day // 365,
            "Visit": scan.visit,
            "Modality": "MRI",
            "Description": scan.description,
            "Type": "Processed",
            "Acq Date": date_format.format(pd.Timestamp(format_date(scan.day))),
            "Format": "NiFTI",
            "Downloaded": "",
        }
        for scan in scans
    ]
    pd.DataFrame(rows).to_csv(path, index=False, quoting=csv.QUOTE_ALL, **options)
    return path


def write_files(root, names, text=""):
    for name in [names] if isinstance(names, str) else names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8", newline="")
    return root


def index_input(path, **overrides):
    return find_scans(load_config(input={"path": path, **overrides}).input)


def get_error_message(function, *arguments, **overrides):
    with pytest.raises(InputError) as caught:
        function(*arguments, **overrides)
    return str(caught.value)


def build_scans(*rows, columns="subject days"):
    """A scan list from rows of `columns`; the scans are named s0, s1 and so on."""
    table = pd.DataFrame(list(rows), columns=columns.split())
    return build_scan_list(table.assign(scan=[f"s{number}" for number in table.index]))


def assert_all_accounted(scans, result):
    """Return `result`, having checked that each scan is either used or listed once with a reason."""
    used = set(result.visits["scan"])
    assert {*result.pairs["baseline"], *result.pairs["followup"]} <= used
    assert sorted([*used, *result.excluded["scan"]]) == sorted(scans["scan"])
    assert (result.excluded["reason"] != "").all()
    assert result.summary["scans_used"] == len(used) == len(scans) - sum(result.summary["excluded"].values())
    return result


def plan_scans(scans, preset=None, **pairing):
    scans = getattr(scans, "scans", scans)
    return assert_all_accounted(scans, plan_visits(scans, load_config(preset=preset, pairing=pairing).pairing))


def select_scans(scans, values, checks=None, head_size_removed=False, regions=None, measure="volume", **settings):
    config = load_config(**settings)
    values = pd.DataFrame(values, index=scans["scan"]) if isinstance(values, np.ndarray) else values
    index = ScanIndex(scans, "table", head_size_removed=head_size_removed)
    volumes = RegionalVolumes(pd.DataFrame(regions), values, measure)
    return assert_all_accounted(scans, select_visits(Measurements(index, volumes, checks), config))


def list_pairs(result):
    return list(zip(result.pairs["baseline"], result.pairs["followup"], strict=True))


def get_exclusion_titles(result):
    return dict(zip(result.excluded["scan"], result.excluded["reason"].str.split(":").str[0], strict=True))


def list_pair_values(cohort, column, **pairing):
    """Each pair as its two values in a column of the scan list."""
    values = cohort.scans.set_index("scan", drop=False)[column]
    return [(values[baseline], values[followup]) for baseline, followup in list_pairs(plan_scans(cohort, **pairing))]
