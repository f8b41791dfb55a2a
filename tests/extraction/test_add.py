import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain_maps import build_brain_map, build_cube_labels, build_mni_grid, extract_with_settings, save_image
from scipy import ndimage

from atrophygraph.atlas.loader import load_atlas, match_atlas
from atrophygraph.core.errors import InputError
from atrophygraph.extraction import add_atlas


def add_from_text(tmp_path, table, image=None, name="mine", **options):
    (tmp_path / "table.txt").write_text(table)
    path = save_image(tmp_path / "image.nii", *(image or build_cube_labels()))
    return add_atlas(path, tmp_path / "table.txt", tmp_path / name, **options)


@pytest.fixture(scope="module")
def aal():
    """AAL-90 at 3 mm, its affine and its names."""
    image = nib.load(load_atlas("aal90").image).slicer[::3, ::3, ::3]
    return np.asarray(image.dataobj).astype(np.int16), image.affine, load_atlas("aal90").regions["name"].tolist()


def test_add_atlas_new_atlas_located_grouped_and_matched(tmp_path):
    atlas = add_from_text(tmp_path, "2 right cube\n1 =left cube\n", licence="CC0: free")
    assert atlas.regions.to_numpy().tolist() == [
        [1, "=left cube", "CubL", "Hippocampus", "Hippocampus", -26, -21, -11],
        [2, "right cube", "CubR", "Hippocampus", "Hippocampus", 26, -21, -11],
    ]
    assert atlas.about["licence"] == "CC0: free" and "\t'=left" in (atlas.directory / "regions.tsv").read_text()
    assert list(match_atlas(["RIGHT_CUBE", "left cube"], [atlas]).nodes) == ["left cube", "RIGHT_CUBE"]


def test_add_atlas_both_aal_codings_same_result(tmp_path, aal):
    codes, affine, names = aal
    table = "".join(f"{number} {name} {2000 + 10 * number}\n" for number, name in enumerate(names, start=1))
    atlases = [
        add_from_text(tmp_path, table, (image, affine), name)
        for name, image in {"plain": codes, "spm": np.where(codes > 0, 2000 + 10 * codes, 0)}.items()
    ]
    volumes = extract_with_settings(
        [save_image(tmp_path / "map.nii", *build_brain_map())], [atlas.directory for atlas in atlases]
    ).volumes
    pd.testing.assert_frame_equal(volumes["plain"], volumes["spm"], rtol=1e-6)
    columns = ["name", "meta_region", "lobe"]
    assert atlases[1].regions[columns].equals(load_atlas("aal90").regions[columns])


def test_add_atlas_table_with_groups_keeps_them(tmp_path):
    regions = add_from_text(tmp_path, "index,name,meta region\n1,a,Limbic\n2,b,\n").regions
    assert regions["meta_region"].tolist() == ["Limbic", "Other"] and (regions["lobe"] == "Hippocampus").all()


def test_add_atlas_outside_aal_or_other_space_no_group(tmp_path):
    labels, affine = build_cube_labels()
    below = nib.affines.from_matvec(np.eye(3), [0, -45, -35]) @ affine
    assert (add_from_text(tmp_path, "1 a\n2 b\n", (labels, below)).regions["lobe"] == "Other").all()
    assert (
        add_from_text(tmp_path, "1 a\n2 b\n", name="native", space="study template").regions["lobe"] == "Other"
    ).all()


def test_add_atlas_freesurfer_catalogue_limited_to_image(tmp_path):
    table = "".join(f"{code} {'cube' if code in (17, 53) else 'unused'}{code % 40} 1 2 3 0\n" for code in range(99))
    assert add_from_text(tmp_path, table, build_cube_labels((17, 53))).regions["name"].tolist() == ["cube17", "cube13"]


def test_add_atlas_aal3_empty_codes_accepted(tmp_path):
    codes = [code for code in range(1, 171) if code not in (35, 36, 81, 82)]
    image = np.tile(np.array(codes, np.int16)[:, None, None], (1, 2, 2)), np.eye(4)
    table = "".join(f"{code} r{code}\n" for code in range(1, 171))
    assert add_from_text(tmp_path, table, image, space="none").regions["label"].tolist() == codes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("1 a\n", r"image has codes that the table lacks \(2\)"),
        ("1 a\n2 b\n3 c\n4 d\n5 e\n", r"table has codes that the image lacks \(3, 4, 5\).*--drop-unused"),
        ("1 a\n2 a\n", "names repeat: a"),
        ("1 a 2\n2 b 1\n", "in different orders"),
        ("1 cube_R\n2 cube_L\n", "other hemisphere"),
        ("1 Left-Lateral-Ventricle\n2 Right-vessel\n", "no label is gray matter"),
        ("1 left occipital pole\n2 right occipital pole\n", "far from the lobes"),
        ("1 Precentral_L\n2 Precentral_R\n", "far from their MNI"),
    ],
)
def test_add_atlas_mismatched_table_rejected(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        add_from_text(tmp_path, table)
    assert not (tmp_path / "mine").exists()


def test_add_atlas_drop_unused_drops_rows(tmp_path):
    assert add_from_text(tmp_path, "1 a\n2 b\n3 c\n", drop_unused=True).regions["name"].tolist() == ["a", "b"]


def test_add_atlas_aal2_with_aal90_names_rejected(tmp_path, aal):
    later = load_atlas("aal2")
    image = nib.load(later.image)
    ranks = np.searchsorted([0, *later.regions["label"]], np.asarray(image.dataobj)).astype(np.int16)
    table = "".join(f"{number} {name}\n" for number, name in enumerate(aal[2], start=1))
    with pytest.raises(InputError, match="another version"):
        add_from_text(tmp_path, table, (ranks * (ranks <= 90), image.affine))


def test_add_atlas_interpolated_labels_rejected(tmp_path, aal):
    codes, affine, names = aal
    table = "".join(f"{number} {name}\n" for number, name in enumerate(names, start=1))
    with pytest.raises(InputError, match="looks interpolated"):
        add_from_text(tmp_path, table, (ndimage.shift(codes, 0.4, order=1), affine))


def test_add_atlas_existing_directory_rejected(tmp_path):
    first = add_from_text(tmp_path, "1 a\n2 b\n")
    with pytest.raises(InputError, match="exists already"):
        add_from_text(tmp_path, "1 c\n2 d\n")
    assert load_atlas(first.directory).digest == first.digest


def test_add_atlas_swapped_arguments_rejected(tmp_path):
    atlas = load_atlas("aal2")
    with pytest.raises(InputError, match="label image first"):
        add_atlas(atlas.directory / "regions.tsv", atlas.image, tmp_path / "new")


def draw_spheres(*centres):
    shape, affine = build_mni_grid(3)
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    masks = [np.linalg.norm(points - centre, axis=-1) <= 6 for centre in centres]
    return np.select(masks, range(1, len(masks) + 1)).astype(np.int16), affine


@pytest.mark.parametrize("names", [("Left_Amygdala", "Right_Amygdala"), ("first", "second")])
def test_add_atlas_amygdala_grouped_and_ventricle_dropped(tmp_path, names):
    image = draw_spheres((-23, -4, -19), (23, -4, -19), (-12, -8, 22))
    table = f"1 {names[0]}\n2 {names[1]}\n3 Left_Lateral_Ventricle\n4 Left-vessel\n"
    atlas = add_from_text(tmp_path, table, image)
    assert atlas.regions[["name", "meta_region"]].to_numpy().tolist() == [[name, "Amygdala"] for name in names]
    assert set(np.unique(nib.load(atlas.image).get_fdata())) == {0, 1, 2}


def test_add_atlas_name_overrides_overlap(tmp_path):
    assert add_from_text(tmp_path, "1 lAmy\n2 rAmy\n").regions["meta_region"].tolist() == ["Amygdala"] * 2


def test_add_atlas_homologues_same_group(tmp_path):
    image = draw_spheres((-23, -3, -19), (27, -15, -17))
    unrelated = add_from_text(tmp_path, "1 a_L\n2 b_R\n", image, "unrelated").regions
    homologues = add_from_text(tmp_path, "1 a_L\n2 a_R\n", image, "homologues").regions
    assert unrelated["meta_region"].tolist() == ["Amygdala", "Hippocampus"] and homologues["meta_region"].nunique() == 1


def test_add_atlas_schaefer_in_other_ordering_rejected(tmp_path):
    schaefer = load_atlas("schaefer100")
    image = nib.load(schaefer.image).slicer[::3, ::3, ::3]
    image = np.asarray(image.dataobj), image.affine
    # Under names of no built-in atlas, so that only the anatomy in the names can show the mismatch.
    names = schaefer.regions["name"].str.replace("17Networks_", "")
    shifted = np.roll(names.to_numpy().reshape(2, -1), 3, axis=1).ravel()
    tables = ["".join(f"{code} {name}\n" for code, name in enumerate(order, start=1)) for order in (names, shifted)]
    assert len(add_from_text(tmp_path, tables[0], image, "matching").regions) == 100
    with pytest.raises(InputError, match="another version or ordering"):
        add_from_text(tmp_path, tables[1], image, "shifted")
