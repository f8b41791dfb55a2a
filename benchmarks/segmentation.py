"""Measure T1 segmentation at full size, on simulated rescans of a real head.

    OPENBLAS_NUM_THREADS=1 python benchmarks/segmentation.py T1 [--labels aparc+aseg.mgz] [--cases CASE ...]

Changes and errors are in percent of each AAL-90 region's gray matter, extracted from the written maps.
Each case takes under a minute of CPU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.benchmark.simulate import rescans
from atrophygraph.core.config import load_config
from atrophygraph.extraction import extract_maps
from atrophygraph.segmentation import midpoint, scans, subject
from atrophygraph.segmentation.grids import Image, smooth, transform_points

# FreeSurfer's total gray matter: these nuclei and the cerebellar cortex, with the cortex from label 1000 on.
NUCLEI = {"thalamus": (10, 49), "caudate": (11, 50), "putamen": (12, 51), "pallidum": (13, 52), "hippocampus": (17, 53)}
OTHER_GRAY = (8, 47, 18, 54, 26, 58, 28, 60)


def format_errors(errors: pd.Series) -> str:
    sizes = errors.abs()
    return (
        f"median {sizes.median():.3f}, 90th {sizes.quantile(0.9):.3f}, max {sizes.max():.2f}, mean {errors.mean():+.3f}"
    )


def format_recovery(estimated: pd.Series, true: pd.Series, *patterns: str) -> str:
    means = {pattern: [change.filter(regex=pattern).mean() for change in (estimated, true)] for pattern in patterns}
    return ", ".join(f"{pattern} {found / actual:.0%} of {actual:.1f}" for pattern, (found, actual) in means.items())


class Experiment:
    """One head, segmented once to position the simulated changes and to compute their true size in each region."""

    def __init__(self, t1_path: Path, directory: Path, seed: int) -> None:
        self.directory, self.seed, self.rng = directory, seed, np.random.default_rng(seed)
        self.scan = scans.read_scan(t1_path)
        (self.pose,), _ = midpoint.align_visits([midpoint.prepare_visit(self.scan)])
        self.head = self.scan.pull_back(self.pose)
        self.anatomy = subject.measure_subject({"head": lambda: self.scan})[0]["head"].anatomy
        self.grid, self.atlas = self.anatomy.grid, load_atlas("aal90", "MNI152NLin2009cAsym")
        image = nib.load(self.atlas.image)
        mni_points = self.anatomy.normalization.map_to_mni(self.grid)
        self.labels = Image(image.get_fdata(dtype=np.float32), image.affine).sample(mni_points, order=0)
        self.baseline = self.rescan(self.head)

    @cached_property
    def null_change(self) -> pd.Series:
        return self.estimate_change(self.rescan_followup(self.head))

    def rescan_followup(self, head: Image) -> Image:
        """Rescan `head` with the same motion and noise at every call, so that `null_change` cancels them."""
        return rescans.simulate_rescan(head, np.random.default_rng([self.seed, 1]))

    def rescan(self, head: Image, scanner: rescans.Scanner = rescans.STEADY) -> Image:
        return rescans.simulate_rescan(head, self.rng, scanner)

    def build_region_weight(self, pattern: str, sigma_mm: float = 2) -> np.ndarray:
        labels = self.atlas.regions.set_index("name")["label"].filter(regex=pattern)
        return smooth(np.isin(self.labels, labels), sigma_mm, self.grid)

    def extract_change(self, baseline_map: np.ndarray, followup_map: np.ndarray) -> pd.Series:
        paths = [self.directory / "baseline.nii", self.directory / "followup.nii"]
        for path, values in zip(paths, (baseline_map, followup_map), strict=True):
            scans.write_map(path, values)
        volumes = extract_maps(paths, [self.atlas], load_config().extraction).volumes[self.atlas.name]
        return 100 * np.log(volumes.iloc[1] / volumes.iloc[0])

    def estimate_change(self, followup: Image, baseline: Image | None = None, *, paired: bool = True) -> pd.Series:
        loaders = {"baseline": lambda: baseline or self.baseline, "followup": lambda: followup}
        measurements, errors = subject.measure_subject(loaders, paired=paired)
        if errors:
            print("  excluded:", {name: error.reason for name, error in errors.items()})
            return pd.Series(np.nan, self.atlas.regions["name"])
        print(f"  precision_percent: {measurements['followup'].metrics.get('precision_percent', np.nan):.3f}")
        return self.extract_change(*(measurement.maps[0] for measurement in measurements.values()))

    def compare_with_truth(self, head: Image, ratios: np.ndarray) -> tuple[pd.Series, pd.Series]:
        """Return the change estimated from a rescan of the changed `head`, and the one that `ratios` imply."""
        true = self.extract_change(*(self.anatomy.compute_modulated_maps(ratio)[0] for ratio in (1, ratios)))
        return self.estimate_change(self.rescan_followup(head)), true

    def apply_field(self, field: np.ndarray) -> tuple[pd.Series, pd.Series]:
        head = rescans.deform_head(self.head, field, self.grid)
        return self.compare_with_truth(head, rescans.compute_true_ratios(field, self.grid))


def run_steady(experiment: Experiment) -> str:
    changes = [experiment.estimate_change(*(experiment.rescan(experiment.head) for _ in range(2))) for _ in range(2)]
    return format_errors(pd.concat([experiment.null_change, *changes]))


def run_changed(experiment: Experiment) -> str:
    return format_errors(experiment.estimate_change(experiment.rescan(experiment.head, rescans.CHANGED)))


def run_drift(experiment: Experiment) -> str:
    scanner = replace(rescans.STEADY, scale=(0.99, 1.003, 0.994))
    return format_errors(experiment.estimate_change(experiment.rescan(experiment.head, scanner)))


def run_noisy(experiment: Experiment) -> str:
    return format_errors(experiment.estimate_change(experiment.rescan(experiment.head, rescans.Scanner(noise=0.06))))


def run_thick_slices(experiment: Experiment) -> str:
    heads = [rescans.reslice_head(experiment.head, (1, 1, 3), (180, 230, 70), pitch) for pitch in (8, -5)]
    stationary = replace(rescans.STEADY, rotation_degrees=0, translation_mm=0)
    return format_errors(experiment.estimate_change(*(experiment.rescan(head, stationary) for head in heads)))


def run_separate(experiment: Experiment) -> str:
    return format_errors(experiment.estimate_change(experiment.rescan(experiment.head), paired=False))


def run_medial_temporal(experiment: Experiment) -> str:
    field = rescans.build_thinning_field(
        experiment.anatomy, 0.08 * experiment.build_region_weight("Hippocamp|Amygdala")
    )
    estimated, true = experiment.apply_field(field + rescans.build_ventricle_field(experiment.anatomy, 0.1))
    nuclei = pd.DataFrame(
        {"estimated": estimated, "less noise": estimated - experiment.null_change, "true": true}
    ).filter(regex="Caudate|Thalamus|Putamen", axis=0)
    return f"{format_recovery(estimated, true, '^Hippocampus', 'Amygdala', 'ParaHippocampal')}\n{nuclei.round(2).T}"


def run_thinning(experiment: Experiment) -> str:
    patterns = "^Temporal", "Parietal|Angular|SupraMarginal|Precuneus", "Frontal_Mid_L"
    loss = 0.06 * experiment.build_region_weight("|".join(patterns))
    return format_recovery(*experiment.apply_field(rescans.build_thinning_field(experiment.anatomy, loss)), *patterns)


def run_retreat(experiment: Experiment) -> str:
    patterns = "^Frontal", "Occipital", "^Hippocampus"
    depth_mm = 0.15 * experiment.build_region_weight("|".join(patterns), 3)
    return format_recovery(
        *experiment.apply_field(rescans.build_retreat_field(experiment.anatomy, depth_mm)), *patterns
    )


def run_contraction(experiment: Experiment) -> str:
    names, grid = ("Hippocampus_L", "Precuneus_R", "Frontal_Mid_L"), experiment.grid
    centers = [grid.get_points(experiment.build_region_weight(name) > 0.5).mean(axis=1) for name in names]
    field = sum(rescans.build_contraction_field(grid, center, 15, 0.08) for center in centers)
    return format_recovery(*experiment.apply_field(field), *names)


def run_erosion(experiment: Experiment) -> str:
    estimated, true = experiment.compare_with_truth(*rescans.erode_surface(experiment.head, experiment.anatomy, 0.08))
    return format_recovery(estimated, true, ".")


def run_timing(experiment: Experiment) -> str:
    """Time the `segment` command on two and on six visits."""
    paths, lines = [experiment.directory / f"visit{number}.nii" for number in range(6)], []
    for path in paths:
        nib.save(nib.Nifti1Image(experiment.rescan(experiment.head).data, experiment.head.affine), path)
    for count in (2, 6):
        command = [sys.executable, "-m", "atrophygraph", "segment", *paths[:count]]
        process = subprocess.Popen([*command, "--out", experiment.directory / str(count)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        lines.append(f"{count} visits: {usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1e6:.2f} GB")
    return "; ".join(lines)


def compare_with_freesurfer(experiment: Experiment, labels_path: Path) -> str:
    image = scans.read_scan(labels_path).pull_back(experiment.pose)
    labels, points = image.data, transform_points(image.affine, np.indices(image.data.shape, dtype=np.float32))
    gray = Image(experiment.anatomy.tissues[0], experiment.grid.affine).sample(points)
    reference = (labels >= 1000) | np.isin(labels, [*np.ravel([*NUCLEI.values()]), *OTHER_GRAY])
    dice = 2 * (reference & (gray > 0.5)).sum() / (reference.sum() + (gray > 0.5).sum())
    fractions = ", ".join(f"{name} {gray[np.isin(labels, values)].mean():.0%}" for name, values in NUCLEI.items())
    return f"Dice {dice:.3f}, total volume {gray.sum() / reference.sum() - 1:+.1%}; segmented as gray: {fractions}"


CASES = {name.removeprefix("run_"): case for name, case in globals().items() if name.startswith("run_")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("t1", type=Path)
    parser.add_argument("--labels", type=Path, help="FreeSurfer's aparc+aseg for this head")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--seed", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        experiment = Experiment(options.t1, Path(directory), options.seed)
        if options.labels:
            print("FreeSurfer:", compare_with_freesurfer(experiment, options.labels))
        for name in options.cases:
            print(f"{name}: {CASES[name](experiment)}", flush=True)


if __name__ == "__main__":
    main()
