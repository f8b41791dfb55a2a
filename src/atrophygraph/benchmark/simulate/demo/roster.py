"""The demo's subjects and scans. They follow from the seed, so the workflow can list them before any file exists."""

import numpy as np
import pandas as pd

from atrophygraph.benchmark.simulate.paired import DIAGNOSES, DIAGNOSIS_FRACTIONS
from atrophygraph.benchmark.simulate.trajectories import (
    DIAGNOSIS_SEVERITY,
    SEVERITY_SD,
    TrajectoryDesign,
    draw_visit_years,
)
from atrophygraph.core.cohort import DAYS_PER_YEAR
from atrophygraph.core.settings import DemoSettings, PairingSettings

COLLECTION = "collection.csv"
DESIGN = TrajectoryDesign(onset="staggered", date_sd_days=12)
VISIT_CODES = np.array([f"m{month:02}" if month else "sc" for month in DESIGN.months])
BASELINE_ONLY_FRACTION = 0.03
REPEAT_FRACTION = 0.02
SITE_COUNT = 12
PAIR_INTERVAL_DAYS = 730.0  # of the demo's follow-up visits, the one at which Dynotears scores best


def resolve_demo_pairing(pairing: PairingSettings) -> PairingSettings:
    """Give two-visit methods their best pair, unless `pairing` describes one. Six months hold almost no signal."""
    is_default = pairing.pairs == "all" and pairing.interval_days is None and pairing.tolerance_days is None
    return pairing.model_copy(update={"interval_days": PAIR_INTERVAL_DAYS}) if is_default else pairing


def build_roster(settings: DemoSettings) -> pd.DataFrame:
    """Return one row per scan. `settings.people` subjects have two to six visits, and a few more have only one.

    `subject_index` and `visit_index` count from 0, `years` from the first visit, and `path` from the download's root.
    """
    rng = np.random.default_rng([settings.seed, 0])
    count = settings.people + round(BASELINE_ONLY_FRACTION * settings.people)
    stages, sites = rng.choice(len(DIAGNOSES), count, p=DIAGNOSIS_FRACTIONS), 901 + rng.integers(SITE_COUNT, size=count)
    subjects = pd.DataFrame(
        {
            "subject": [f"{site}_S_{9001 + index}" for index, site in enumerate(sites)],
            "diagnosis": DIAGNOSES[stages],
            "severity": DIAGNOSIS_SEVERITY[stages] + rng.normal(0, SEVERITY_SD, count),
            "sex": rng.choice(["F", "M"], size=count),
            "age": rng.normal(74, 7, count).clip(55, 90),
            "date": pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(730, size=count), "D"),
        }
    )
    visit_days = (draw_visit_years(rng, DESIGN, subjects["severity"].to_numpy()) * DAYS_PER_YEAR).round()
    visit_days[rng.permutation(count)[settings.people :], 1:] = np.nan
    subject_indices, visit_indices = np.nonzero(np.isfinite(visit_days))
    scans, days = subjects.iloc[subject_indices], visit_days[subject_indices, visit_indices]
    scans = scans.assign(
        subject_index=subject_indices,
        visit_index=visit_indices,
        years=days / DAYS_PER_YEAR,
        age=scans["age"] + days / DAYS_PER_YEAR,
        date=scans["date"] + pd.to_timedelta(days, "D"),
        description="MPRAGE",
    )
    repeats = scans[rng.random(len(scans)) < REPEAT_FRACTION].assign(description="MPRAGE Repeat")
    scans = pd.concat([scans, repeats]).sort_values(["subject_index", "date", "description"], ignore_index=True)
    scans["image"] = [f"I{9_000_001 + index}" for index in scans.index]
    return scans.assign(path=[_format_path(scan) for scan in scans.to_dict("records")])


def build_collection_table(scans: pd.DataFrame) -> pd.DataFrame:
    """Return the scans as the collection CSV of ADNI's archive lists them."""
    return pd.DataFrame(
        {
            "Image Data ID": scans["image"],
            "Subject": scans["subject"],
            "Group": scans["diagnosis"],
            "Sex": scans["sex"],
            "Age": scans["age"].astype(int),
            "Visit": VISIT_CODES[scans["visit_index"]],
            "Modality": "MRI",
            "Description": scans["description"],
            "Type": "Original",
            "Acq Date": [f"{date.month}/{date:%d/%Y}" for date in scans["date"]],
            "Format": "NiFTI",
            "Downloaded": "",
        }
    )


def _format_path(scan: dict) -> str:
    subject, image, series = scan["subject"], scan["image"], scan["description"].replace(" ", "_")
    name = f"mwp1ADNI_{subject}_MR_{series}_Br_20240520083015123_S{image[2:]}_{image}.nii.gz"
    return f"ADNI/{subject}/{series}/{scan['date']:%Y-%m-%d}_10_15_00.0/{image}/{name}"
