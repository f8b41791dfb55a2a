"""From a directory of T1 scans to visits, with a stub for segmentation, which has its own tests."""

import numpy as np
import pandas as pd
import pytest
from brain_maps import build_brain_map, save_image
from runs import MINIMAL_SETTINGS, copy_package, count_jobs, run_workflow

from atrophygraph.io.files import read_pickle
from atrophygraph.orchestration import paths
from atrophygraph.orchestration.tasks.presentation import list_qc_images

# Each "T1" is already a map, so the volumes of each visit are known.
STUB = """

def validate_dependencies():
    pass


def segment_subject(t1_paths, output_directory, settings, *, names=None, threads=1):
    metrics = {"intracranial_ml": 1500.0} | ({} if "sub-01" in t1_paths[0].name else {"precision_percent": 0.25})
    scans = [
        ScanSegmentation(path, name, reason="Motion: as simulated.", exclusion_code=ExclusionCode.FAILED_SEGMENTATION)
        if "sub-00_ses-M06" in path.name
        else ScanSegmentation(path, name, path, path, metrics)
        for path, name in zip(t1_paths, names)
    ]
    return SubjectSegmentation(scans, output_directory / "qc.png")
"""
STUDY = MINIMAL_SETTINGS | {"input": {"path": "bids", "space": "MNIColin27"}}
SUBJECT_COUNT = 4  # a pilot: too few for a graph
TARGET = "private/aal90/visits.tsv"


def test_run_t1_failed_scan_costs_one_visit_and_pairing_change_segments_nothing(tmp_path):
    copy, environment = copy_package(tmp_path)
    with (copy / "segmentation/__init__.py").open("a") as source:
        source.write(STUB)
    (values, affine), rng = build_brain_map(), np.random.default_rng(0)
    for subject in range(SUBJECT_COUNT):
        directory, size = tmp_path / f"bids/sub-{subject:02}", rng.uniform(0.95, 1.05)
        for session, fraction in (("M00", 1), ("M06", 0.995), ("M12", 0.99)):
            (directory / f"ses-{session}/anat").mkdir(parents=True)
            scan = values * size * fraction * rng.normal(1, 0.002, values.shape)
            save_image(
                directory / f"ses-{session}/anat/{directory.name}_ses-{session}_T1w.nii.gz", scan.astype("f4"), affine
            )
    (directory := tmp_path / "bids/sub-single/ses-M00/anat").mkdir(parents=True)
    save_image(directory / "sub-single_ses-M00_T1w.nii.gz", values.astype("f4"), affine)

    rejection = run_workflow(tmp_path, STUDY, env=environment, succeeds=False)
    assert "too few subjects" in rejection
    assert not count_jobs(rejection)

    output = run_workflow(tmp_path, STUDY, TARGET, env=environment)
    assert count_jobs(output)["segment"] == SUBJECT_COUNT
    assert f"Segmented {SUBJECT_COUNT} of {SUBJECT_COUNT} subjects" in output
    visits, excluded, volumes = (
        pd.read_csv(tmp_path / f"out/private/aal90/{name}.tsv", sep="\t") for name in ("visits", "excluded", "volumes")
    )
    assert excluded["code"].tolist() == ["failed_segmentation", "single_visit"]
    assert excluded["reason"][0] == "Motion: as simulated."
    assert len(visits) == 3 * SUBJECT_COUNT - 1
    hippocampus = volumes.set_index("scan")["Hippocampus_L"][visits["scan"]].groupby(visits["subject"].to_numpy())
    assert (hippocampus.last() / hippocampus.first()).tolist() == pytest.approx([0.99] * SUBJECT_COUNT, abs=0.002)
    assert volumes["precision_percent"].dropna().tolist() == [0.25] * (len(visits) - 3)
    images = list_qc_images(read_pickle(tmp_path / "out" / paths.MEASUREMENTS.format(atlas="aal90")), "private")
    assert sorted(images.values()) == [f"t1/{subject}/qc.png" for subject in visits["subject"].unique()]

    changed_study = STUDY | {"pairing": {"interval_days": 365}}
    planned = count_jobs(run_workflow(tmp_path, changed_study, "-n", TARGET, env=environment))
    assert planned.keys() == {"pair", "pairing_tables"}
