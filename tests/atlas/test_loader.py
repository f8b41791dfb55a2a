import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from brain_maps import build_cube_labels, save_image, write_atlas_directory
from scipy import ndimage

from atrophygraph.atlas.label_image import read_labels
from atrophygraph.atlas.loader import build_ungrouped_regions, list_builtin_atlases, list_region_names, load_atlas
from atrophygraph.atlas.name_matching import get_hemisphere
from atrophygraph.core.errors import InputError

REGION_COUNTS = {
    "aal116": 116,
    "aal2": 120,
    "aal90": 90,
    "desikan": 82,
}
REGION_COUNTS |= {"schaefer100": 100, "schaefer100-subcortex": 114, "schaefer400": 400, "schaefer400-subcortex": 414}
COLUMNS = ["label", "name", "abbreviation", "meta_region", "lobe", "x", "y", "z"]


def test_list_builtin_atlases_default_all_shipped():
    assert list_builtin_atlases() == list(REGION_COUNTS)


@pytest.mark.parametrize("name", REGION_COUNTS)
def test_load_atlas_builtin_complete_and_credited(name):
    atlas = load_atlas(name)
    regions = atlas.regions
    assert list(regions.columns[:8]) == COLUMNS and len(regions) == REGION_COUNTS[name]
    assert regions["abbreviation"].is_unique and regions["abbreviation"].str.len().max() <= 6
    assert all(atlas.about.values()) and (atlas.directory / "LICENSE").stat().st_size > 500
    expected_signs = regions["name"].map(get_hemisphere).map({"L": -1, "R": 1})
    assert (expected_signs * regions["x"]).dropna().gt(0).all() and expected_signs.count() >= len(regions) - 8
    no_lobe = regions["name"][regions["lobe"] == "Other"]
    assert no_lobe.str.contains("Caudate|Putamen|Pallidum|Thalamus|Accumbens|Cerebelum|Vermis").all()


@pytest.mark.parametrize("name", ["aal90", "aal2", "schaefer100"])
def test_load_atlas_builtin_coordinates_are_centroids(name):
    atlas = load_atlas(name)
    image = nib.load(atlas.image)
    codes = np.asarray(image.dataobj)
    assert set(np.unique(codes)) == {0, *atlas.regions["label"]}
    for row in atlas.regions.iloc[::30].itertuples():
        centroid = nib.affines.apply_affine(image.affine, np.argwhere(codes == row.label).mean(axis=0))
        assert centroid == pytest.approx([row.x, row.y, row.z], abs=0.051)


def test_load_atlas_aal90_has_paper_groups_and_abbreviations():
    regions = load_atlas("aal90").regions.set_index("label")
    spans = {
        "Hippocampus": [(37, 40)],
        "Amygdala": [(41, 42)],
        "Temporal": [(81, 90)],
        "Cingulum": [(31, 36)],
        "Insula": [(29, 30)],
        "Frontal": [(3, 16), (23, 26)],
        "Parietal": [(59, 62)],
        "Occipital": [(49, 54)],
    }
    expected = {code: group for group, parts in spans.items() for a, b in parts for code in range(a, b + 1)}
    assert regions["meta_region"].tolist() == [expected.get(code, "Other") for code in range(1, 91)]
    assert regions["abbreviation"][[1, 15, 26, 37, 40, 73, 90]].tolist() == [
        *("PL", "FIpL", "FMrR", "HL", "ParR", "PutL", "TIR")
    ]


def test_load_atlas_aal2_grouped_by_name():
    regions = load_atlas("aal2").regions
    assert regions.loc[40, ["name", "meta_region"]].tolist() == ["Hippocampus_L", "Hippocampus"]
    assert (regions["meta_region"] == "Temporal").sum() == 10 and (regions["label"] < 9000).sum() == 94


def test_match_atlas_builtin_imports_no_image_library():
    code = (
        "import sys, atrophygraph.atlas.loader as a; a.match_atlas(['x']); print({'nibabel', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_load_atlas_invalid_name_or_path_rejected(tmp_path):
    assert load_atlas("AAL-90").name == "aal90"
    with pytest.raises(InputError, match=r"Choose from: .*aal90.*desikan"):
        load_atlas("desican")
    with pytest.raises(InputError, match="atlas add"):
        load_atlas(load_atlas("aal90").image)
    with pytest.raises(InputError, match=r"no regions\.tsv"):
        load_atlas(tmp_path)


def test_load_atlas_minimal_directory_completed(tmp_path):
    atlas = load_atlas(write_atlas_directory(tmp_path / "l'atlas d'été"))
    assert atlas.name == atlas.about["title"] == "l'atlas d'été"
    assert atlas.regions.to_numpy().tolist() == [
        [1, "left cube", "CubL", "Other", "Other", -26, -21, -11],
        [2, "right cube", "CubR", "Other", "Other", 26, -21, -11],
    ]
    atlas.image.unlink()
    assert load_atlas(atlas.directory).image is None and load_atlas(atlas.directory).regions["x"].isna().all()


def test_digest_moved_or_edited_depends_on_content(tmp_path):
    first = load_atlas("aal90")
    directory = shutil.copytree(first.directory, tmp_path / "moved")
    table = directory / "regions.tsv"
    table.write_text(table.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_atlas(directory).digest == first.digest
    table.write_text((first.directory / "regions.tsv").read_text().replace("PL\tOther", "PL\tFrontal"))
    regrouped = load_atlas(directory)
    assert regrouped.digest != first.digest and regrouped.extraction_digest == first.extraction_digest
    shutil.copy(load_atlas("aal116").image, directory / "labels.nii.gz")
    assert load_atlas(directory).digest != regrouped.digest
    assert load_atlas(directory).extraction_digest != first.extraction_digest


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ("format: 3", "Upgrade"),
        ("title: a: b", "not valid YAML"),
        ("title: " + "[" * 2000 + "]" * 2000, "nested levels"),
        ("format: 2\nspaces: {MNI152NLin6Asym: gone.nii}", "Correct the `spaces` line"),
        ("my atlas", "holds no fields"),
        ("image: gone.nii", "is not there"),
        ("ignore_labels: cerebellum", "List integers"),
        ("ignore_labels: [1, 2]", "leaves no region"),
    ],
    ids=lambda text: text[:20],
)
def test_load_atlas_invalid_metadata_rejected(tmp_path, about, message):
    with pytest.raises(InputError, match=message):
        load_atlas(write_atlas_directory(tmp_path / "mine", about=about))


def test_load_atlas_deleted_row_rejected_until_ignored(tmp_path):
    directory = write_atlas_directory(tmp_path / "mine", "label\tname\n2\tright cube\n")
    with pytest.raises(InputError, match=r"image has codes that the table lacks \(1\).*ignore_labels"):
        load_atlas(directory)
    (directory / "atlas.yaml").write_text("ignore_labels: [1]")
    assert load_atlas(directory).regions[["name", "x"]].to_numpy().tolist() == [["right cube", 26]]


def test_load_atlas_two_images_rejected(tmp_path):
    directory = write_atlas_directory(tmp_path / "mine")
    save_image(directory / "template.nii", *build_cube_labels())
    with pytest.raises(InputError, match="several images"):
        load_atlas(directory)


def test_load_atlas_flipped_image_rejected(tmp_path):
    with pytest.raises(InputError, match="other hemisphere"):
        load_atlas(write_atlas_directory(tmp_path / "mine", image=build_cube_labels((2, 1))))


def test_load_atlas_aal2_named_aal90_rejected(tmp_path):
    with pytest.raises(InputError, match="AAL2 or AAL3"):
        load_atlas(shutil.copytree(load_atlas("aal2").directory, tmp_path / "AAL90"))


def test_read_labels_scaled_accepted_interpolated_rejected(tmp_path):
    codes, affine = build_cube_labels((2001, 9170))
    regions = build_ungrouped_regions(["a", "b"]).assign(label=[2001, 9170])
    image = nib.Nifti1Image(codes.astype(float), affine)
    image.set_data_dtype(np.int16)
    nib.save(image, tmp_path / "scaled.nii")
    assert 2001 not in nib.load(tmp_path / "scaled.nii").get_fdata()
    assert (read_labels(tmp_path / "scaled.nii", regions).to_array() == codes).all()
    with pytest.raises(InputError, match="interpolated or probabilistic"):
        read_labels(save_image(tmp_path / "soft.nii", ndimage.gaussian_filter(codes.astype(float), 1), affine), regions)
    with pytest.raises(InputError, match="maximum-probability"):
        read_labels(save_image(tmp_path / "4d.nii", np.stack([codes, codes], axis=-1), affine), regions)


def test_build_ungrouped_regions_any_names_no_groups_or_coordinates():
    regions = build_ungrouped_regions([0, 1, "mean thickness"])
    assert list(regions.columns) == COLUMNS and regions["name"].tolist() == [0, 1, "mean thickness"]
    assert regions["abbreviation"].tolist() == ["0", "1", "MT"]
    assert regions[["x", "y", "z"]].isna().all(axis=None) and (regions["lobe"] == "Other").all()


def test_list_region_names_default_equals_loaded():
    assert list_region_names(None) == list_region_names([load_atlas(name) for name in list_builtin_atlases()])
