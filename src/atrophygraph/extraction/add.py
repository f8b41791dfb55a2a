"""Make an atlas directory from a label image and a lookup table."""

import logging
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import yaml

from atrophygraph.atlas.anatomy import identify_structure
from atrophygraph.atlas.label_image import Labels, describe_code_mismatch, read_codes, validate_centroids
from atrophygraph.atlas.loader import Atlas, is_mni_space, load_atlas
from atrophygraph.atlas.lookup_table import AXES, LookupTable, build_region_table, read_lookup
from atrophygraph.atlas.metadata import IMAGE_SUFFIXES
from atrophygraph.atlas.name_matching import validate_aal_version
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.extraction.grouping import propose_groups, validate_named_locations
from atrophygraph.io.files import write_text, write_tsv

logger = logging.getLogger(__name__)

MAX_ISOLATED_FRACTION = 0.03  # of the voxels, with no neighbour of their own region
# In AAL3's table but not in its image: four that finer regions replace, and the smallest nuclei after resampling.
AAL3_OPTIONAL_CODES = {35, 36, 81, 82, 133, 134, 167, 168}
REFERENCE_ATLASES = ("aal116", "schaefer100", "schaefer400")


def add_atlas(
    image: str | Path,
    table: str | Path,
    output_directory: str | Path,
    *,
    title: str = "",
    space: str = "MNI",
    source: str = "",
    licence: str = "",
    citation: str = "",
    drop_unused: bool = False,
) -> Atlas:
    """Check a label image against its lookup table, and write both as an atlas directory.

    Labels that are not gray matter are left out. Centroids are computed. Abbreviations, meta-regions and lobes are
    proposed where the table has none.

    Parameters
    ----------
    image, table : path
    output_directory : path
        A new or empty directory. Its name becomes the atlas's name.
    title, space, source, licence, citation : str
        Recorded in atlas.yaml. Overlap with AAL-90 is used only in an MNI space.
    drop_unused : bool
        Leave out the table's rows whose codes the image lacks, instead of rejecting them.
    """
    image, table, directory = Path(image), Path(table), Path(output_directory).absolute()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory}: exists already, and may hold your edits. Choose a new directory, or delete it.")
    if table.name.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{table}: is an image. Give the label image first, then its table of codes and names.")
    labels = read_codes(image)
    _validate_contiguity(image, labels)
    all_rows = _join_by_code(image, read_lookup(table), set(labels.codes.tolist()), drop_unused)
    rows = _select_gray_matter(table, all_rows)
    labels = labels.select_codes(rows["label"].to_numpy())
    rows[AXES] = labels.compute_centroids().round(1)
    validate_aal_version(directory, rows["name"].tolist())
    aal = load_atlas("aal90", _find_nearest_template(space)) if is_mni_space(space) else None
    if aal:
        validate_centroids(image, rows, _select_reference(rows["name"]))
        validate_named_locations(image, rows["name"], labels, aal)
    groups = propose_groups(rows["name"], labels, aal).drop(columns=rows.columns, errors="ignore")
    metadata = {"format": 1, "title": title or directory.name, "space": space, "source": source}
    metadata |= {"licence": licence, "citation": citation, "image": "labels.nii.gz"}
    if len(groups.columns):
        metadata["groupings"] = (
            f"{' and '.join(groups.columns)} by name{', else by overlap with AAL-90' if aal else ''}"
        )
    if len(rows) < len(all_rows):
        metadata["not_gray_matter"] = all_rows["name"][~all_rows["label"].isin(rows["label"])].tolist()
    _write_directory(directory, metadata, build_region_table(rows.join(groups)), labels)
    return load_atlas(directory)


def write_labels(path: Path, labels: Labels) -> None:
    """Save labels as a NIfTI image of integers."""
    image = nib.Nifti1Image(labels.to_array(), labels.grid.affine)
    image.header.set_xyzt_units("mm")
    image.header.set_intent("label")
    nib.save(image, path)


def _find_nearest_template(space: str) -> str:
    if "colin" in space.lower():
        return "MNIColin27"
    return "MNI152NLin2009cAsym" if "2009" in space else "MNI152NLin6Asym"


def _is_node(name: str) -> bool:
    anatomy = identify_structure(name)
    return anatomy is None or anatomy.is_node


def _select_gray_matter(table: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows whose names denote ventricles, white matter, vessels, totals or the background."""
    is_node = rows["name"].map(_is_node)
    if not is_node.any():
        raise InputError(
            f"{table}: no label is gray matter ({format_list(rows['name'], 4)}). Give a gray-matter atlas."
        )
    if not is_node.all():
        logger.warning("Not nodes, since they are not gray matter: %s.", format_list(rows["name"][~is_node], 100))
    return rows[is_node].reset_index(drop=True)


def _select_reference(names: pd.Series) -> pd.DataFrame:
    """Return the regions of the built-in atlas that has exactly these names, or else those of AAL-116."""
    references = [load_atlas(name).regions for name in REFERENCE_ATLASES]
    return next((regions for regions in references if set(regions["name"]) == set(names)), references[0])


def _join_by_code(image: Path, lookup: LookupTable, image_codes: set[int], drop_unused: bool) -> pd.DataFrame:
    """Join by the column of codes that the image uses, and return the rows in the order of their codes."""
    code_sets = {header: set(codes) - {0} for header, codes in lookup.codes.items()}
    header = min(code_sets, key=lambda name: (len(image_codes - code_sets[name]), len(code_sets[name] - image_codes)))
    table_codes = code_sets[header]
    for other_header, codes in lookup.codes.items():
        if code_sets[other_header] == table_codes and codes != lookup.codes[header]:
            raise InputError(
                f"{lookup.path}: both {header!r} and {other_header!r} hold the image's codes, in different orders. "
                "Delete the column that does not."
            )
    # Codes 1 to n fit any longer table. Only sparse codes show that a catalogue like FreeSurfer's is theirs.
    is_catalogue = 2 * len(image_codes) < min(len(table_codes), max(image_codes) - min(image_codes))
    optional_codes = {
        code for code, name in zip(lookup.codes[header], lookup.fields["name"], strict=True) if not _is_node(name)
    }
    if max(table_codes, default=0) == 170:
        optional_codes |= AAL3_OPTIONAL_CODES
    expected_codes = table_codes - ((table_codes if drop_unused or is_catalogue else optional_codes) - image_codes)
    if mismatch := describe_code_mismatch(image_codes, expected_codes):
        fix = "pass --drop-unused" if image_codes <= table_codes else "give each code of the image a row"
        raise InputError(
            f"{image} and {lookup.path}: {mismatch}. Check that both are of one version of the atlas. "
            f"If they are, {fix}."
        )
    return lookup.select_regions(header, image_codes).sort_values("label", ignore_index=True)


def _validate_contiguity(image: Path, labels: Labels) -> None:
    """Reject labels that were interpolated and then rounded, which scatters other regions' codes along every border."""
    padded = np.pad(labels.to_array(), 1).ravel(order="F")
    strides = np.cumprod([1, *(length + 2 for length in labels.grid.shape[:2])])
    indices = strides @ (labels.get_indices() + 1)
    is_isolated = np.logical_and.reduce([padded[indices + step] != padded[indices] for step in (*strides, *-strides)])
    isolated_fraction = is_isolated[np.bincount(labels.rows)[labels.rows] > 1].sum() / len(is_isolated)
    if isolated_fraction > MAX_ISOLATED_FRACTION:
        raise InputError(
            f"{image}: {isolated_fraction:.0%} of its voxels touch no other voxel of their region, so it looks "
            "interpolated. Give a label image, resampled by nearest neighbour."
        )


def _write_directory(directory: Path, metadata: dict[str, object], regions: pd.DataFrame, labels: Labels) -> None:
    """Write the directory atomically."""
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as temporary_directory:
            partial = Path(temporary_directory) / "atlas"
            write_text(partial / "atlas.yaml", yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True))
            write_tsv(partial / "regions.tsv", regions)
            write_labels(partial / "labels.nii.gz", labels)
            partial.replace(directory)
    except OSError as error:
        raise InputError(f"{directory}: cannot be written ({error.strerror}). Choose another directory.") from None
