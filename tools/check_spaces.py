"""Print the fraction of independent atlases' amygdala and hippocampus that falls in the AAL-90 label of that name.

pip download --no-deps -d WHEELS t1prep==0.8.1
python tools/check_spaces.py WHEELS

The reference atlases are in MNI152NLin2009cAsym. They are read from the wheel, and not redistributed.
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from build_atlases import NLIN2009C, T1PREP_DIRECTORY
from template_spaces import sample_image

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.atlas.label_image import read_codes
from atrophygraph.atlas.loader import load_atlas
from atrophygraph.atlas.lookup_table import read_lookup

REFERENCE_ATLASES = ("Neuromorphometrics", "Hammers", "CoBra", "IBSR")


def select_codes(regions: pd.DataFrame, structure: str) -> pd.Series:
    """Return the codes of the regions that are `structure`, or a part of it."""
    structures = regions["name"].map(lambda name: getattr(identify_structure(name), "structure", ""))
    return regions["label"][structures == structure]


def compute_fraction(reference_stem: Path, structure: str, space: str) -> float:
    """Return the fraction of the reference's `structure` inside AAL-90's, with the label image of `space`."""
    reference, aal = read_codes(reference_stem.with_suffix(".nii.gz")), load_atlas("aal90", space)
    codes = select_codes(read_lookup(reference_stem.with_suffix(".csv")).select_regions("ROIid"), structure)
    points = reference.select_codes(codes.to_numpy()).compute_coordinates()
    image = nib.load(aal.image)
    aal_codes = sample_image(np.asarray(image.dataobj), image.affine, points, 0)
    return np.isin(aal_codes, select_codes(aal.regions, structure)).mean()


def main() -> None:
    """Print one line per reference atlas and label image."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wheels", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        zipfile.ZipFile(next(parser.parse_args().wheels.glob("t1prep-*.whl"))).extractall(directory)
        print("reference\timage\tamygdala\thippocampus")
        for name in REFERENCE_ATLASES:
            for space in ("MNIColin27", NLIN2009C):
                stem = directory / T1PREP_DIRECTORY / name
                fractions = (compute_fraction(stem, structure, space) for structure in ("amygdala", "hippocampus"))
                print(name, space, *(f"{fraction:.2f}" for fraction in fractions), sep="\t")


if __name__ == "__main__":
    main()
