"""The numerical parts, against closed forms and phantoms. None needs the t1 extra."""

import numpy as np
import pytest
from scipy.linalg import expm

from atrophygraph.segmentation.anatomy import Anatomy
from atrophygraph.segmentation.change import ChangeModel, compute_scan_errors, fit_visits
from atrophygraph.segmentation.fields import CosineBasis, compute_jacobian, integrate_velocity
from atrophygraph.segmentation.grids import Grid, Image, apply_ramp, dilate, smooth, transform_points
from atrophygraph.segmentation.linear import RIGID
from atrophygraph.segmentation.nuisance import compute_relative_gains, compute_weighted_mean
from atrophygraph.segmentation.template import (
    BRAIN_CENTER,
    VELOCITY_GRID,
    Normalization,
    fit_template_affine,
    load_template,
)
from atrophygraph.segmentation.tissues import Intensities

GRID = Grid((-31.5,) * 3, (64,) * 3, 1.0)
CSF, GRAY, WHITE = INTENSITIES = Intensities(0.25, 0.62, 1.0)
MASK = np.linalg.norm(GRID.get_points(), axis=0) < 27


def build_phantom(points=None, thinning=0.0):
    """Return folded layers of three tissues. `thinning` moves the boundary of CSF and gray matter, without a warp."""
    points = GRID.get_points() if points is None else points
    wavevectors = np.random.default_rng(0).normal(0, 0.25, (30, 3)).astype(np.float32)
    pattern = np.cos(np.tensordot(wavevectors, points, 1).T + np.arange(30, dtype=np.float32)).T.sum(axis=0)
    image = np.interp(pattern, [-5 + thinning, -3 + thinning, 1, 3], [CSF, GRAY, GRAY, WHITE])
    return smooth(image, 0.5, GRID)


def segment_phantom(image):
    white = apply_ramp(image, GRAY, WHITE)
    return np.stack([apply_ramp(image, CSF, GRAY) - white, white]) * MASK


def fit_phantoms(*images):
    """Return the tissues of the mean, each image's log volume ratios, and each image's standard error."""
    images = np.stack(images)
    images = images / compute_relative_gains(images, MASK, GRID) * images[0][MASK].mean()
    mean, identity = images.mean(axis=0), Normalization(np.eye(4), np.zeros((3, *VELOCITY_GRID.shape), np.float32))
    anatomy = Anatomy(GRID, mean, INTENSITIES, MASK, segment_phantom(mean), identity, 1)
    model = ChangeModel(anatomy, MASK)
    changes = fit_visits(model, images, np.zeros((len(images), 3, 16, 16, 16), np.float32))
    log_ratios = np.log([model.compute_volume_ratios(change.fields) for change in changes])
    return anatomy.tissues, log_ratios, compute_scan_errors(np.array([change.variance for change in changes]))


def estimate_gray_changes(*images):
    tissues, log_ratios, _ = fit_phantoms(*images)
    return [np.average(ratios - log_ratios[0], weights=tissues[0]) for ratios in log_ratios[1:]]


def add_noise(image, sigma, seed):
    return image + np.random.default_rng(seed).normal(0, sigma, GRID.shape).astype(np.float32)


def test_integrate_velocity_linear_flow_multiplies_volume_by_exponential_of_trace():
    rates = np.array([[0.1, 0.05, 0], [0, -0.03, 0.02], [0.04, 0, 0.06]], dtype=np.float32)
    jacobian = compute_jacobian(integrate_velocity(np.tensordot(rates, GRID.get_points(), 1), GRID), GRID)
    np.testing.assert_allclose(jacobian[20:44, 20:44, 20:44], np.exp(np.trace(rates)), rtol=1e-3)


def test_solve_poisson_smooth_source_gives_that_divergence_and_matches_its_adjoint():
    rng, basis = np.random.default_rng(0), CosineBasis(GRID)
    source, force = smooth(rng.normal(size=GRID.shape), 5, GRID), rng.normal(size=(3, *GRID.shape))
    field = basis.solve_poisson(source)
    divergence = sum(np.gradient(field[axis], axis=axis) for axis in range(3))
    np.testing.assert_allclose(divergence[MASK], (source - source.mean())[MASK], atol=0.1 * source.std())
    assert np.vdot(force, field) == pytest.approx(np.vdot(basis.solve_poisson_adjoint(force), source), rel=1e-3)


def test_dilate_single_voxel_gives_a_cube():
    mask = np.zeros((9, 9, 9), dtype=bool)
    mask[4, 4, 4] = True
    np.testing.assert_array_equal(dilate(mask, 2), np.pad(np.ones((5, 5, 5), dtype=bool), 2))


def test_fit_visits_scaled_phantoms_change_by_the_cube_of_their_scale():
    changes = estimate_gray_changes(*(build_phantom(GRID.get_points() / scale) for scale in (1, 0.995, 0.98)))
    assert changes == pytest.approx(3 * np.log([0.995, 0.98]), rel=0.15)


def test_fit_visits_thinning_of_one_side_without_a_warp_is_found_on_that_side():
    """Thinning of the whole phantom alike would be exactly a change of contrast."""
    x = GRID.get_points()[0]
    baseline = build_phantom()
    followup = baseline + apply_ramp(x, -5, 5) * (build_phantom(thinning=0.15) - baseline)
    before, after = (segment_phantom(image)[0][x > 8].sum() for image in (baseline, followup))
    tissues, log_ratios, _ = fit_phantoms(baseline, followup)
    left, right = (np.average(log_ratios[1] - log_ratios[0], weights=tissues[0] * side) for side in (x < -8, x > 8))
    assert 0.45 < (right - left) / np.log(after / before) < 1.1  # the penalties smooth over sides this small


def test_fit_visits_growing_ventricle_leaves_adjacent_gray_matter_unchanged():
    """Outside a sphere whose volume grows by 10%, the radial displacement conserves volume."""
    points, radius = GRID.get_points(), 12
    distances, images = np.linalg.norm(points, axis=0), []
    for growth in (0, 0.1):
        original = np.cbrt(np.maximum(distances**3 - growth * radius**3, distances**3 / (1 + growth)))
        wall = apply_ramp(original, radius - 1, radius + 1)
        images.append(CSF + wall * (build_phantom(points * original / distances) - CSF))
    tissues, log_ratios, _ = fit_phantoms(*images)
    assert abs(np.average(log_ratios[1] - log_ratios[0], weights=tissues[0] * (distances < radius + 6))) < 0.003


def test_fit_visits_bias_contrast_blur_and_noise_give_no_change():
    rescanned = smooth(build_phantom() ** 1.1, 0.5, GRID) * np.exp(GRID.get_points()[0] / 200)
    assert abs(estimate_gray_changes(build_phantom(), add_noise(rescanned, 0.03, 1))[0]) < 0.005


def test_fit_visits_one_noisy_scan_gets_the_largest_error():
    *_, errors = fit_phantoms(
        *(add_noise(build_phantom(), sigma, seed) for seed, sigma in enumerate([0.02, 0.1, 0.02]))
    )
    assert errors[1] > 2 * max(errors[0], errors[2])


def test_compute_weighted_mean_unequal_noise_weights_by_inverse_variance():
    quiet, noisy = (add_noise(np.ones(GRID.shape, np.float32), sigma, seed) for seed, sigma in enumerate([0.02, 0.04]))
    mean = compute_weighted_mean(np.stack([quiet, noisy]), MASK, 0.8, GRID)
    np.testing.assert_allclose(mean, 0.8 * quiet + 0.2 * noisy, atol=0.004)


def test_compute_scan_errors_simulated_deviations_recovers_each_error():
    expected = np.array([1, 1.5, 2, 4])
    values = np.random.default_rng(0).normal(0, expected, (200_000, 4))
    variances = (values - values.mean(axis=1, keepdims=True)).var(axis=0)
    np.testing.assert_allclose(compute_scan_errors(variances), expected, rtol=0.03)


@pytest.mark.parametrize("angles", [(0, 0, 0.6), (0.25, -0.2, -0.5)])
def test_fit_template_affine_tilted_brain_far_from_origin_recovers_the_matrix(angles):
    expected = expm(np.tensordot([*angles, 0, 0, 0], RIGID, 1)) @ np.diag([0.85, 0.95, 0.9, 1])
    expected[:3, 3] = 120, -90, 200
    center = transform_points(expected, BRAIN_CENTER)
    grid = Grid.from_bounds(center - 100, center + 100, 2.0)
    brain = Image(load_template("t1").pull_back(np.linalg.inv(expected)).resample(grid), grid.affine)
    corners = (np.indices((2, 2, 2)).reshape(3, -1) - 0.5) * 100
    errors = transform_points(fit_template_affine(brain, brain.get_field_of_view()), corners) - transform_points(
        expected, corners
    )
    assert np.abs(errors).max() < 1.5
