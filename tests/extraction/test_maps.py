import tracemalloc

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from brain_maps import (
    build_brain_map,
    build_cube_labels,
    build_mni_grid,
    extract_with_settings,
    save_image,
    write_atlas_directory,
)
from scipy import ndimage

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.scans import RegionalVolumes
from atrophygraph.extraction import (
    MapSum,
    compute_white_matter_totals,
    drop_unresolvable_regions,
    resolve_missing_regions,
)
from atrophygraph.io.nifti import ImageReader

VOXEL_ML = 0.064


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return save_image(tmp_path_factory.mktemp("maps") / "clean.nii.gz", *build_brain_map())


def save_maps(tmp_path, *maps):
    return [save_image(tmp_path / f"{number}.nii", *parts) for number, parts in enumerate(maps)]


def resample_image(image, shape, affine):
    matrix = np.linalg.solve(image.affine, affine)
    return ndimage.affine_transform(image.get_fdata(dtype=np.float32), matrix, output_shape=shape, order=1), affine


def test_extract_maps_valid_map_integral_in_ml(clean):
    values, _ = build_brain_map()
    codes = np.asarray(nib.load(load_atlas("aal90").image).dataobj)[:180, :216, :180]
    expected = np.bincount(codes.ravel(), np.kron(values, np.ones((4, 4, 4), np.float32)).ravel())[1:] / 1000
    result = extract_with_settings([clean])
    assert result.volumes["aal90"].columns[36] == "Hippocampus_L"
    assert result.volumes["aal90"].loc[0].to_numpy() == pytest.approx(expected, rel=1e-6)
    total = values.sum() * VOXEL_ML
    *figures, reason, exclusion_code, warning = result.checks.loc[0]
    assert figures == pytest.approx([total, values.max(), expected.sum() / total, VOXEL_ML], 1e-5)
    assert reason == exclusion_code == warning == ""


def test_extract_maps_other_orientation_box_or_nan_background_same_volumes(tmp_path, clean):
    values, affine = build_brain_map()
    image = nib.load(clean)
    reoriented = [
        image.as_reoriented(np.array(axes)) for axes in ([[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]])
    ]
    paths = save_maps(
        tmp_path,
        *((np.asarray(one.dataobj), one.affine) for one in reoriented),
        (np.pad(values, 3), affine @ nib.affines.from_matvec(np.eye(3), [-3] * 3)),
        (np.where(values > 0, values, np.nan), affine),
    )
    result = extract_with_settings([clean, *paths])
    volumes = result.volumes["aal90"].to_numpy()
    assert np.allclose(volumes, volumes[0], rtol=1e-6) and (result.checks["warning"] == "").all()


def test_extract_maps_several_atlases_one_read(clean, monkeypatch):
    separate = {name: extract_with_settings([clean], [name]).volumes[name] for name in ("aal2", "schaefer100")}
    reads, read = [], ImageReader.read
    monkeypatch.setattr(ImageReader, "read", lambda self, path: reads.append(path) or read(self, path))
    together = extract_with_settings([clean], list(separate)).volumes
    assert reads.count(clean) == 1
    for name, volumes in separate.items():
        pd.testing.assert_frame_equal(together[name], volumes, rtol=1e-6)


def test_extract_maps_unreadable_file_fails_only_its_row(tmp_path, clean):
    (tmp_path / "truncated.nii.gz").write_bytes(clean.read_bytes()[:9000])
    result = extract_with_settings([tmp_path / "truncated.nii.gz", clean, tmp_path / "gone.nii", tmp_path, clean])
    assert result.checks["reason"].str.split(":").str[0].tolist() == [
        *("Truncated file", "", "File not found", "Unreadable", "")
    ]
    assert result.volumes["aal90"].notna().sum(axis=1).tolist() == [0, 90, 0, 0, 90] and result.map_sum.count == 2
    assert result.checks["exclusion_code"].tolist() == ["unreadable", "", "unreadable", "unreadable", ""]
    assert extract_with_settings([]).volumes["aal90"].shape == (0, 90)


def test_extract_maps_shifted_qform_warning(tmp_path, clean):
    image = nib.load(clean)
    image.set_qform(nib.affines.from_matvec(np.eye(3), [9, 0, 0]) @ image.affine, 1, update_affine=False)
    nib.save(image, tmp_path / "a.nii")
    result = extract_with_settings([clean, tmp_path / "a.nii"])
    assert result.checks["warning"][1].startswith("Shifted qform") and result.volumes["aal90"].diff().loc[1].eq(0).all()


def test_extract_maps_nan_in_region_warning_then_failure(tmp_path):
    (little, affine), (half, _) = build_brain_map(), build_brain_map()
    hippocampus = np.argwhere(little > 1)
    little[tuple(hippocampus[0])] = half[tuple(hippocampus.T)] = np.nan
    paths = save_maps(tmp_path, (little, affine), (half, affine))
    checks = extract_with_settings(paths).checks
    assert checks["reason"][0] == "" and "Hippocampus_L (0." in checks["warning"][0]
    assert checks["reason"][1].startswith("NaN inside regions: Hippocampus_L (")
    assert extract_with_settings(paths, max_nan_share=1).checks["reason"][1] == ""
    dropped = extract_with_settings(paths, drop_missing_regions=True).volumes["aal90"]
    assert dropped.columns[dropped.loc[1].isna()].tolist() == ["Hippocampus_L"]


def test_extract_maps_not_gray_matter_fails_with_numbers(tmp_path):
    gray, affine = build_brain_map()
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(gray > 0, iterations=4))
    white = (solid & (gray == 0)).astype(np.float32)
    t1 = np.where(white, 0.9, 0.6 * solid).astype(np.float32)
    ventricles = np.zeros_like(gray)
    ventricles[17:28, 21:37, 18:25] = 1
    cases = {
        "Not a tissue map: its values run from 0 to 900": (t1 * 1000, affine),
        "Not a tissue map: its values run from 0 to inf": (np.where(gray > 1, np.inf, gray), affine),
        "Not a tissue map: its values run from -3": (gray - 3, affine),
        "Implausible total: it holds 0.0 mL": (gray * 0, affine),
        "Implausible total: it holds 7": (gray / 10, affine),
        "Implausible total: it holds 6,998": (np.ones_like(gray), affine),
        "Not in MNI space: 100% of": (gray, nib.affines.from_matvec(np.eye(3), [400, 0, 0]) @ affine),
        "Not in MNI space": (gray, nib.affines.from_matvec(np.eye(3), [0, 30, -25]) @ affine),
        "Not gray matter in MNI space: it averages 0.5": (t1, affine),
        "Not gray matter in MNI space: it averages 0.0": (white, affine),
        "Not gray matter": (ventricles * (gray == 0) + gray / 4, affine),
    }
    checks = extract_with_settings(save_maps(tmp_path, *cases.values())).checks
    reasons = checks["reason"]
    assert (checks["exclusion_code"] == "invalid_image").all()
    assert [reason[: len(start)] for start, reason in zip(cases, reasons, strict=True)] == list(cases)


def test_extract_maps_atrophied_smoothed_or_coarse_passes(tmp_path, clean):
    gray, affine = build_brain_map()
    maps = [(gray * 0.4, affine), (ndimage.gaussian_filter(gray, 12 / 2.355 / 4), affine)]
    result = extract_with_settings(
        save_maps(tmp_path, *maps, *(resample_image(nib.load(clean), *build_mni_grid(mm)) for mm in (6, 8)))
    )
    assert (result.checks[["reason", "warning"]] == "").all(axis=None)


def test_extract_maps_small_atlas_accepts_whole_and_cropped_maps(tmp_path):
    labels, affine = build_cube_labels()
    paths = save_maps(
        tmp_path, build_brain_map(), (labels / 2, affine), (build_brain_map()[0] / 20, build_brain_map()[1])
    )
    result = extract_with_settings(paths, [write_atlas_directory(tmp_path / "cubes")])
    assert result.checks["reason"].str[:11].tolist() == ["", "", "Implausible"]
    assert result.volumes["cubes"].loc[1].tolist() == pytest.approx([1.6**3 / 2, 1.6**3])


def test_extract_maps_atlas_in_other_space_needs_maps_in_it(tmp_path):
    move = nib.affines.from_matvec(np.eye(3), [0, 200, 0])
    (labels, label_affine), (gray, affine) = build_cube_labels(), build_brain_map()
    directory = write_atlas_directory(
        tmp_path / "own", image=(labels, move @ label_affine), about="space: study template"
    )
    reasons = extract_with_settings(save_maps(tmp_path, (gray, move @ affine), (gray, affine)), [directory]).checks[
        "reason"
    ]
    assert reasons[0] == "" and reasons[1].startswith("Not in the atlas's space")


def test_resolve_missing_regions_uncovered_rejected_or_dropped(tmp_path, clean):
    gray, affine = build_brain_map()
    masked = gray * (np.arange(45) > 14)
    cropped = nib.Nifti1Image(gray, affine).slicer[:, :, 5:]
    paths = [
        clean,
        tmp_path / "gone.nii",
        *save_maps(tmp_path, (np.asarray(cropped.dataobj), cropped.affine), (masked, affine)),
    ]
    atlas, volumes = load_atlas("aal116"), extract_with_settings(paths, ["aal116"]).volumes["aal116"]
    assert volumes["Cerebelum_8_L"].notna().tolist() == [True, False, False, False]
    strict, lenient = (load_config(extraction={"drop_missing_regions": drop}).extraction for drop in (False, True))
    with pytest.raises(InputError, match=r"Cerebelum_8_L.*drop_missing_regions"):
        resolve_missing_regions(volumes, atlas, strict)
    covered = resolve_missing_regions(volumes, atlas, lenient)
    assert covered.regions["name"].tolist() == covered.values.columns.tolist() and "Cerebelum_8_L" not in covered.values
    assert covered.values["Vermis_3"][2] == pytest.approx(volumes["Vermis_3"][0])
    one_among_many = volumes.iloc[[0] * 20 + [2]]
    assert resolve_missing_regions(one_among_many, atlas, strict).values.equals(one_among_many)


def test_compute_white_matter_totals_missing_file_nan(tmp_path, clean):
    totals = compute_white_matter_totals([clean, tmp_path / "gone.nii"])
    assert totals["total"][0] == pytest.approx(build_brain_map()[0].sum() * VOXEL_ML, rel=1e-5)
    assert np.isnan(totals["total"][1]) and totals["reason"].str[:14].tolist() == ["", "File not found"]


def test_map_sum_shards_add_to_mean_map(tmp_path, clean):
    values, affine = resample_image(nib.load(clean), *build_mni_grid(3))
    paths = save_maps(tmp_path, (values, affine), (values / 2, affine))
    mean = sum((extract_with_settings([path], ["aal2"]).map_sum for path in paths), MapSum()).mean()
    assert np.allclose(mean.get_fdata(), 0.75 * values) and np.allclose(mean.affine, affine)


def test_extract_maps_many_maps_constant_memory(clean):
    peaks = []
    for count in (5, 100):
        tracemalloc.start()
        extract_with_settings([clean] * count, ["aal2"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0]


@pytest.mark.parametrize("name", ["aal90", "aal2", "schaefer400"])
def test_extract_maps_real_maps_agree_with_trilinear_sampling(real_data, name):
    atlas, paths = load_atlas(name), sorted((real_data / "aomic").glob("*_mod.nii.gz"))[:2]
    labels = nib.load(atlas.image)
    codes = np.asarray(labels.dataobj)
    voxels = np.nonzero(codes)
    volumes = extract_with_settings(paths, [name]).volumes[name].to_numpy()
    assert len(paths) == 2
    for path, actual in zip(paths, volumes, strict=True):
        image = nib.load(path)
        indices = nib.affines.apply_affine(np.linalg.solve(image.affine, labels.affine), np.transpose(voxels))
        sums = np.bincount(codes[voxels], ndimage.map_coordinates(image.get_fdata(), indices.T, order=1))
        assert actual == pytest.approx(sums[atlas.regions["label"]] * np.prod(labels.header.get_zooms()) / 1000, 0.001)


def test_extract_maps_real_map_on_other_grids_same_volumes(real_data, tmp_path):
    image = nib.load(real_data / "aomic" / "sub-0002_space-GM226_label-GM_mod.nii.gz")
    halves = image.affine @ nib.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    shape, affine = build_mni_grid(1.5)
    rotated = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.05, 0.03, -0.04)) @ affine
    subdivided = np.kron(image.get_fdata(dtype=np.float32), np.ones((2, 2, 2), np.float32))
    paths = save_maps(
        tmp_path, (subdivided, halves), resample_image(image, shape, affine), resample_image(image, shape, rotated)
    )
    volumes = extract_with_settings([image.get_filename(), *paths]).volumes["aal90"]
    change = (volumes / volumes.loc[0] - 1).abs()
    assert change.loc[1].max() < 1e-5
    # Interpolation blurs the map itself, which spills the putamen into the nearly empty pallidum.
    assert change.drop(columns=["Pallidum_L", "Pallidum_R"]).max(axis=None) < 0.05 and change.loc[2].median() < 0.01


def test_extract_maps_real_t1_and_native_map_fail(real_data, tmp_path):
    labels = nib.load(real_data / "aomic" / "sub-0001_aparc+aseg.mgz")
    native = save_image(tmp_path / "a.nii", (np.asarray(labels.dataobj) > 1000).astype(np.uint8), labels.affine)
    reasons = extract_with_settings([real_data / "aomic" / "sub-0001_T1w.mgz", native], ["aal2"]).checks["reason"]
    assert reasons[0].startswith("Not a tissue map") and "in MNI space" in reasons[1]


def test_extract_maps_nan_in_own_segmentation_is_missing_region(tmp_path):
    values, affine = build_brain_map()
    image = nib.Nifti1Image(np.where(values > 1, np.nan, values), affine)
    image.header["descrip"] = b"atrophygraph segment"
    nib.save(image, tmp_path / "map.nii")
    result = extract_with_settings([tmp_path / "map.nii"])
    volumes = result.volumes["aal90"].loc[0]
    assert result.checks["reason"][0] == "" and volumes.index[volumes.isna()].tolist() == ["Hippocampus_L"]


def test_drop_unresolvable_regions_under_eight_voxels_dropped(tmp_path, clean, caplog):
    labels, affine = build_cube_labels()
    labels[14:18, 4:8, 4:8], labels[22:26, 4:8, 4:7] = 3, 4  # eight and six voxels of the 4 mm map
    table = "1 a\n2 b\n3 resolved\n4 small\n"
    atlas = load_atlas(write_atlas_directory(tmp_path / "cubes", table, (labels, affine)))
    result = extract_with_settings([clean], [atlas.directory])
    volumes = RegionalVolumes(atlas.regions, result.volumes["cubes"])
    resolved = drop_unresolvable_regions(volumes, atlas, result.checks)
    assert resolved.regions["name"].tolist() == resolved.values.columns.tolist() == ["a", "b", "resolved"]
    assert "(0.512 mL): small." in caplog.text
    with pytest.raises(InputError, match="coarser atlas"):
        drop_unresolvable_regions(volumes, atlas, result.checks.assign(voxel_ml=1.0))
