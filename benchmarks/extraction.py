"""Time extraction against nilearn's NiftiLabelsMasker, whose atlas is already resampled to the maps' grid.

    OPENBLAS_NUM_THREADS=1 python benchmarks/extraction.py [--map GRAY_MATTER.nii.gz] [--maps 200]

Times are CPU time. Each map is a float32 .nii.gz on SPM's 1.5 mm grid: the given map or, by default,
the ICBM152 gray-matter template, resampled and with seeded noise. The two tools take turns, so that both meet the
same load on the machine. Set-up, which each needs once per cohort, is timed apart from the time per map.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn import datasets, image, maskers

from atrophygraph.atlas.loader import list_builtin_atlases, load_atlas
from atrophygraph.core.config import load_config
from atrophygraph.extraction import extract_maps

SHAPE = (121, 145, 121)
AFFINE = np.array([[-1.5, 0, 0, 90], [0, 1.5, 0, -126], [0, 0, 1.5, -72], [0, 0, 0, 1]])
SPACE = "MNI152NLin2009cAsym"
FILE_COUNT = 5
ROUND_COUNT = 5


def measure_ms(function: Callable[[], object]) -> float:
    """Return the CPU time of one call."""
    start = time.process_time()
    function()
    return 1000 * (time.process_time() - start)


def write_maps(source: Path | None, directory: Path) -> list[Path]:
    """Write FILE_COUNT different maps."""
    original = nib.load(source) if source else datasets.load_mni152_gm_template()
    values = image.resample_img(original, AFFINE, SHAPE, interpolation="linear").get_fdata()
    paths = [directory / f"mwp1{index}.nii.gz" for index in range(FILE_COUNT)]
    for seed, path in enumerate(paths):
        noisy = values * np.random.default_rng(seed).lognormal(-0.1, 0.1, SHAPE)
        nib.save(nib.Nifti1Image(noisy.astype(np.float32), AFFINE), path)
    return paths


def time_extraction(paths: list[Path], map_count: int, atlas_names: list[str]) -> tuple[float, float]:
    """Extract `map_count` maps with every check on. Return the ms up to the first map's end, and per further map."""
    timestamps = [time.process_time()]
    result = extract_maps(
        (paths * map_count)[:map_count],
        [load_atlas(name, SPACE) for name in atlas_names],
        load_config().extraction,
        progress=lambda _: timestamps.append(time.process_time()),
    )
    if result.map_sum.count != map_count:
        raise SystemExit(f"a map was rejected: {result.checks['reason'].max()}")
    durations = 1000 * np.diff(timestamps)
    return durations[0], durations[1:].mean()


def build_masker(path: Path) -> maskers.NiftiLabelsMasker:
    """Resample AAL-90 to the grid of `path` once, and fit a masker that resamples nothing."""
    labels = image.resample_to_img(load_atlas("aal90", SPACE).image, path, interpolation="nearest")
    options = {"strategy": "sum", "resampling_target": None, "standardize": None, "reports": False}
    return maskers.NiftiLabelsMasker(labels, **options).fit()


def measure_peak_mb(paths: list[Path], map_count: int) -> float:
    """Return the most memory that Python and NumPy held during extraction."""
    tracemalloc.start()
    time_extraction(paths, map_count, ["aal90"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_comparison(paths: list[Path], map_count: int) -> None:
    """Print the medians over ROUND_COUNT rounds."""
    masker, rounds = build_masker(paths[0]), []
    for _ in range(ROUND_COUNT):
        masker_ms = measure_ms(lambda: [masker.transform(path) for path in paths]) / FILE_COUNT
        load_ms = measure_ms(lambda: [nib.load(path).get_fdata().shape for path in paths]) / FILE_COUNT
        setup_ms, map_ms = time_extraction(paths, map_count // ROUND_COUNT, ["aal90"])
        rounds.append((masker_ms, load_ms, setup_ms, map_ms, masker_ms / map_ms))
    masker_ms, load_ms, setup_ms, map_ms, ratio = np.median(rounds, axis=0)
    atlas_names = [name for name in list_builtin_atlases() if load_atlas(name).image]
    rows = {
        "extraction on aal90, ms per map": map_ms,
        "NiftiLabelsMasker, atlas already resampled, ms per map": masker_ms,
        "  ratio to extraction": ratio,
        "nibabel load with get_fdata, ms per map": load_ms,
        "extraction's set-up and first map, ms": setup_ms,
        "the masker's set-up, ms": measure_ms(lambda: build_masker(paths[0])),
        f"extraction on {len(atlas_names)} atlases at once, ms per map": time_extraction(paths, 20, atlas_names)[1],
        f"peak MB, {map_count // 10} maps": measure_peak_mb(paths, map_count // 10),
        f"peak MB, {map_count} maps": measure_peak_mb(paths, map_count),
    }
    print(f"maps of {paths[0].stat().st_size / 1e6:.1f} MB")
    for label, value in rows.items():
        print(f"{label:<58}{value:9.2f}")


def main() -> None:
    """Write the maps and time them."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--map", type=Path, help="a real gray-matter map in MNI space")
    parser.add_argument("--maps", type=int, default=200, help="how many maps to extract")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        print_comparison(write_maps(arguments.map, Path(directory)), max(20, arguments.maps))


if __name__ == "__main__":
    main()
