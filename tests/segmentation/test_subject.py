"""One real head at 2 mm, with simulated rescans."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pytest
from dicom_series import write_series
from scipy import ndimage

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.benchmark.simulate import rescans
from atrophygraph.core.config import load_config
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.extraction import extract_maps
from atrophygraph.io.files import read_json
from atrophygraph.io.nifti import ImageError
from atrophygraph.segmentation import brain_mask, checks, list_output_files, midpoint, scans, segment_subject, subject
from atrophygraph.segmentation.grids import Grid, Image

pytest.importorskip("torch", reason="needs the t1 extra")
CH2 = Path("/usr/share/mricron/templates/ch2.nii.gz")
pytestmark = pytest.mark.skipif(not CH2.exists(), reason="needs the head in Debian's mricron-data")

GRID = Grid((-100.0, -130.0, -84.0), (100, 116, 100), 2.0)
FIELD = rescans.build_contraction_field(GRID, np.array([-26, -21, -12]), 15, 0.05)
CONFIG = load_config()
SCANNER = rescans.Scanner(noise=0.01)


def extract_volumes(paths):
    atlas = load_atlas("aal90", "MNI152NLin2009cAsym")
    return extract_maps(paths, [atlas], CONFIG.extraction).volumes["aal90"]


def measure_scans(paired=True, **images):
    return subject.measure_subject({name: lambda image=image: image for name, image in images.items()}, paired=paired)


@pytest.fixture(scope="module")
def head():
    """The head lies in MNI space."""
    return Image(scans.read_scan(CH2).blur(0.8).resample(GRID), GRID.affine)


@pytest.fixture(scope="module")
def images(head):
    """The follow-up has lost 5% at the center of the left hippocampus, and its scanner has shrunk all by 1.5%."""
    rng, drifted = np.random.default_rng(0), replace(SCANNER, scale=(0.99, 1, 0.995))
    followup = rescans.deform_head(head, FIELD, GRID)
    return rescans.simulate_rescan(head, rng, SCANNER), rescans.simulate_rescan(followup, rng, drifted)


@pytest.fixture(scope="module")
def anatomies():
    return []


@pytest.fixture(scope="module")
def segmented(images, anatomies, tmp_path_factory):
    """The scans are a damaged file, a file with its axes in another order, and a DICOM directory of the same name."""
    directory = tmp_path_factory.mktemp("subject")
    paths = [directory / "sc/T1.nii", directory / "bl/T1.nii.gz", directory / "m06/T1"]
    for path in paths[:2]:
        path.parent.mkdir()
    paths[0].write_bytes(b"truncated")
    nib.save(nib.Nifti1Image(images[0].data, GRID.affine).as_reoriented([[2, -1], [0, -1], [1, 1]]), paths[1])
    write_series(paths[2], images[1].data, GRID.affine)
    build_anatomy = subject.build_anatomy

    def record_anatomy(*arguments):
        anatomies.append(build_anatomy(*arguments))
        return anatomies[-1]

    with patch.object(subject, "build_anatomy", record_anatomy):
        return segment_subject(paths, directory / "out", CONFIG.segmentation)


@pytest.fixture(scope="module")
def baseline_mask(images):
    return brain_mask.compute_coarse_mask(images[0])


@pytest.fixture
def no_fine_network(monkeypatch):
    """Use the coarse mask in place of the fine one, which takes most of the time at 2 mm."""
    monkeypatch.setattr(brain_mask, "compute_fine_mask", lambda scan, mask, grid: mask.resample(grid) > 0.5)


@pytest.fixture
def no_networks(monkeypatch, no_fine_network, baseline_mask):
    """For scans in the position of the baseline."""
    monkeypatch.setattr(brain_mask, "compute_coarse_mask", lambda scan: baseline_mask)


def test_segment_subject_atrophy_and_scale_drift_finds_only_the_atrophy(segmented, anatomies):
    _, baseline, followup = segmented.scans
    change = 100 * extract_volumes([baseline.gray_path, followup.gray_path]).pct_change().iloc[1]
    (anatomy,), aal = anatomies, nib.load(load_atlas("aal90", "MNI152NLin2009cAsym").image)
    mni_points = anatomy.normalization.map_to_mni(anatomy.grid)
    hippocampus = Image(aal.get_fdata(), aal.affine).sample(mni_points, order=0) == 37
    true_change = Image(rescans.compute_true_ratios(FIELD, GRID) - 1, GRID.affine).resample(anatomy.grid)
    expected = 100 * np.average(true_change, weights=anatomy.tissues[0] * hippocampus)
    assert change["Hippocampus_L"] == pytest.approx(expected, rel=0.2)
    assert change.filter(regex="_R$").abs().median() < 0.2
    drift = followup.metrics["scale_drift_percent"] - baseline.metrics["scale_drift_percent"]
    assert drift == pytest.approx(-1.5, abs=0.1)


def test_segment_subject_damaged_file_excludes_only_that_scan(segmented):
    assert [scan.exclusion_code for scan in segmented.scans] == [ExclusionCode.UNREADABLE, None, None]
    assert [entry["name"] for entry in read_json(segmented.metrics_path)["excluded"]] == ["sc_T1"]
    directory = segmented.metrics_path.parent
    listed = list_output_files([scan.t1_path for scan in segmented.scans], directory)
    assert {path.name for path in set(listed) ^ set(directory.iterdir())} == {"mwp1sc_T1.nii.gz", "mwp2sc_T1.nii.gz"}


def test_segment_subject_adult_head_reports_adult_volumes(segmented):
    metrics = read_json(segmented.metrics_path)["visits"][0]
    assert 0.4 < metrics["gray_ml"] / metrics["intracranial_ml"] < 0.5
    assert metrics["missing_fraction"] < 0.001 and not metrics["skull_stripped"]
    white = nib.load(segmented.scans[1].white_path).get_fdata()
    assert white.sum() * 1.5**3 / 1000 == pytest.approx(metrics["white_ml"])
    assert segmented.qc_image_path.read_bytes().startswith(b"\x89PNG")


def test_segment_subject_no_usable_scan_writes_nothing(tmp_path):
    nib.save(nib.Nifti1Image(np.random.default_rng(0).random(GRID.shape, np.float32), GRID.affine), tmp_path / "t1.nii")
    (scan,) = segment_subject([tmp_path / "t1.nii"], tmp_path / "out", CONFIG.segmentation).scans
    assert scan.reason.startswith(("Not a whole head: ", "Not T1-weighted: "))
    assert scan.exclusion_code == ExclusionCode.FAILED_SEGMENTATION
    assert not (tmp_path / "out").exists()


def test_build_midpoint_space_reversed_visits_gives_reversed_images(images, no_fine_network):
    visits = [midpoint.prepare_visit(image) for image in images]
    forward, backward = (
        midpoint.build_midpoint_space(order, midpoint.align_visits(order)[0]) for order in (visits, visits[::-1])
    )
    np.testing.assert_allclose(forward.images, backward.images[::-1], atol=1e-3)
    np.testing.assert_allclose(forward.displacements, backward.displacements[::-1], atol=1e-3)


def test_measure_subject_imprecise_scan_is_excluded_and_uncompared_regions_are_missing(images, no_networks, tmp_path):
    scan, rng = images[0], np.random.default_rng(1)
    zeroed = scan.data + rng.normal(0, 3, GRID.shape).astype(np.float32).clip(0)
    zeroed[:, :, 78:] = 0
    ringing = 1 + 0.12 * np.sin(GRID.get_points().sum(axis=0) / 3)
    measurements, errors = measure_scans(
        baseline=scan,
        zeroed=Image(zeroed, GRID.affine),
        artifact=Image(scan.data * ringing, GRID.affine),
    )
    causes = {name: error.reason.partition(":")[0] for name, error in errors.items()}
    assert causes == {"artifact": "Too imprecise"}
    scans.write_map(tmp_path / "mwp1.nii", measurements["baseline"].maps[0])
    volumes = extract_volumes([tmp_path / "mwp1.nii"]).iloc[0]
    assert volumes.filter(like="Paracentral").isna().all()
    assert volumes.filter(regex="Temporal|Hippocampus").notna().all()


def test_segment_subject_different_skull_stripping_masks_give_no_change(
    images, baseline_mask, no_networks, tmp_path, caplog
):
    mask, paths = baseline_mask.resample(GRID) > 0.5, [tmp_path / "loose.nii", tmp_path / "tight.nii"]
    for path, inclusion_mask in zip(paths, [mask, ndimage.binary_erosion(mask)], strict=True):
        nib.save(nib.Nifti1Image(images[0].data * inclusion_mask, GRID.affine), path)
    result = segment_subject(paths, tmp_path / "out", CONFIG.segmentation)
    change = 100 * extract_volumes([scan.gray_path for scan in result.scans]).pct_change().iloc[1]
    assert change.notna().all() and change.abs().quantile(0.9) < 0.3
    assert "tight is skull-stripped" in caplog.text


def test_validate_similarity_one_other_head_among_three_rejects_only_that_scan():
    checks.validate_similarity(np.array([1, 0.95, 0.4]))
    with pytest.raises(ImageError, match=r"^Not the same head"):
        checks.validate_similarity(np.array([0.4, 0.4, 1]))


def test_measure_subject_two_different_heads_excludes_both(images, no_networks):
    measurements, errors = measure_scans(original=images[0], mirrored=Image(images[0].data[::-1], GRID.affine))
    assert not measurements
    assert [error.reason.partition(":")[0] for error in errors.values()] == ["Not the same head"] * 2


def test_measure_subject_separate_mode_segments_each_scan_alone(images, no_networks, monkeypatch):
    def count_visits(visits, poses):
        return [subject.Measurement(None, {"visit_count": len(visits)}, None, None)]

    monkeypatch.setattr(subject, "_measure_together", count_visits)
    measurements, _ = measure_scans(paired=False, baseline=images[0], followup=images[0])
    assert [measurement.metrics["visit_count"] for measurement in measurements.values()] == [1, 1]


def test_prepare_visit_truncated_brain_raises(images):
    with pytest.raises(ImageError, match=r"^Brain cut off"):
        midpoint.prepare_visit(Image(images[0].data[:, :, :72], GRID.affine))


@pytest.mark.parametrize(
    ("modify", "cause"),
    [
        (lambda data: (700 - data).clip(1), "Not T1-weighted"),
        (lambda data: data + 600, "Low contrast"),
    ],
)
def test_prepare_visit_unusable_contrast_raises_its_cause(images, no_networks, modify, cause):
    with pytest.raises(ImageError, match=f"^{cause}"):
        midpoint.prepare_visit(Image(modify(images[0].data), GRID.affine))
