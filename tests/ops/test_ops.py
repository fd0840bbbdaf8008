import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import interpolate, ndimage
from skimage import exposure

from fishjax import ops
from tests.helpers import picture

seeds = st.integers(0, 2**32 - 1)
SOURCE = np.float32([[0, 0], [47, 0], [0, 31], [47, 31], [20, 15], [35, 10]])
TARGET = SOURCE + np.float32([[0, 0]] * 4 + [[4, -3], [-2, 3]])


def as_float(image):
    return np.float32(image) / 255


OPS = {
    "affine": lambda x: ops.affine_warp(x, ops.affine_matrix(0.3, 1.2, jnp.array([3.0, -2.0]))),
    "tps": lambda x: ops.tps_warp(x, SOURCE, TARGET),
    "histograms": lambda x: ops.match_histograms(x, picture(9, (20, 10, 3))),
    "blur": lambda x: ops.gaussian_blur(x, 1.5),
}
every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


@every_op
def test_uint8_and_float_agree_within_a_level(op):
    whole, fractional = op(picture()), op(as_float(picture()))
    assert (whole.dtype, fractional.dtype) == (np.uint8, np.float32)
    np.testing.assert_allclose(whole, 255 * fractional, atol=1)


@every_op
def test_jit_and_vmap_give_what_single_calls_give(op):
    batch = as_float([picture(seed) for seed in range(3)])
    np.testing.assert_allclose(jax.jit(jax.vmap(op))(batch), [op(x) for x in batch], atol=1e-4)


@every_op
@pytest.mark.parametrize("level", [0, 0.5, 1])
def test_flat_frames_give_finite_results_and_gradients(op, level):
    flat = np.full((32, 48, 3), level, np.float32)
    assert 0 <= op(flat).min() <= op(flat).max() <= 1 + 1e-6
    assert np.isfinite(jax.jit(jax.grad(lambda x: op(x).sum()))(flat)).all()


@every_op
def test_other_integer_types_are_refused(op):
    with pytest.raises(TypeError, match="uint8"):
        op(picture().astype(np.int32))


@given(seeds)
def test_sampling_matches_scipy_inside_and_outside(seed):
    image, points = as_float(picture(seed)), np.random.default_rng(seed).uniform(-4, 52, (50, 2))
    wanted = ndimage.map_coordinates(image[..., 1], points.T[::-1], order=1, mode="grid-constant")
    np.testing.assert_allclose(ops.sample_bilinear(image, points)[:, 1], wanted, atol=1e-5)


def test_affine_warp_matches_opencv():
    matrix = ops.affine_matrix(0.4, jnp.array([1.2, 0.8]), jnp.array([6.0, -4.0]))
    wanted = cv2.warpAffine(as_float(picture()), np.array(matrix[:2]), (48, 32))
    np.testing.assert_allclose(ops.affine_warp(as_float(picture()), matrix), wanted, atol=0.02)


def test_affine_turns_then_scales_then_shifts():
    matrix = ops.affine_matrix(np.pi / 2, jnp.array([1.0, 3.0]), jnp.array([10.0, 20.0]))
    np.testing.assert_allclose(ops.affine_points(matrix, [1.0, 0.0]), [10, 23], atol=1e-5)


def test_blur_matches_scipy_away_from_the_border():
    wanted = ndimage.gaussian_filter(as_float(picture()), (1, 2, 0), truncate=6)
    found = ops.gaussian_blur(as_float(picture()), jnp.array([2.0, 1.0]))
    np.testing.assert_allclose(found[8:-8, 12:-12], wanted[8:-8, 12:-12], atol=1e-5)


def test_tps_warp_matches_scipy():
    grid, image = np.array(ops.pixel_grid(32, 48)).reshape(-1, 2), as_float(picture())[..., 0]
    read = interpolate.RBFInterpolator(TARGET, SOURCE, kernel="thin_plate_spline")(grid)
    wanted = ndimage.map_coordinates(image, read.T[::-1], order=1, mode="grid-constant")
    np.testing.assert_allclose(ops.tps_warp(image, SOURCE, TARGET).ravel(), wanted, atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 4, 3), (9, 30, 1), (30, 9, 4)])
@pytest.mark.parametrize("convert", [np.asarray, as_float])
def test_tps_identity_and_whole_shifts_are_exact(shape, convert):
    image, source = convert(picture(0, shape)), SOURCE / 8
    np.testing.assert_array_equal(ops.tps_warp(image, source, source), image)
    wanted = np.pad(image, ((1, 0), (2, 0), (0, 0)))[:-1, :-2]
    np.testing.assert_array_equal(ops.tps_warp(image, source, source + np.float32([2, 1])), wanted)


@example(355, "collinear", 64)
@given(
    seeds, st.sampled_from(["scattered", "duplicates", "collinear"]), st.sampled_from([64, 1920])
)
def test_tps_hits_every_distinct_point(seed, kind, size):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0, size, (25, 2))
    if kind == "collinear":
        along = (np.arange(25) + rng.uniform(0, 0.5, 25)) * size / 25
        source = np.stack([along, 0.7 * along + 3], 1)
    if kind == "duplicates":
        source[:3] = source[0]
    target = source + rng.uniform(-0.05, 0.05, (25, 2)) * size
    moved = ops.tps_apply(ops.tps_solve(source, target), source)
    assert np.isfinite(moved).all()
    np.testing.assert_allclose(moved[3:], target[3:], atol=1)


@pytest.mark.parametrize("points", [SOURCE, SOURCE[:2], np.zeros((4, 2), np.float32)])
def test_tps_gradients_are_finite_at_the_control_points(points):
    def total(source, target):
        return ops.tps_warp(as_float(picture()), source, target).sum()

    assert np.isfinite(jax.jit(jax.grad(total, (0, 1)))(points, points)).all()


def test_three_points_are_affine_and_pinned_corners_bend_a_line():
    line = np.stack([np.linspace(0, 47, 9), np.full(9, 15)], 1)

    def curvature(chosen):
        moved = ops.tps_apply(ops.tps_solve(SOURCE[chosen], TARGET[chosen]), line)
        return np.abs(np.diff(moved, 2, axis=0)).max()

    assert curvature([0, 4, 5]) < 1e-3 < 0.5 < curvature(slice(None))


@given(seeds)
def test_a_warped_dot_and_its_warped_point_agree(seed):
    rng = np.random.default_rng(seed)
    source = np.float32([[x, y] for x in (0, 64, 127) for y in (0, 48, 95)])
    target, dot = source + rng.uniform(-14, 14, source.shape), rng.integers(25, 70, 2)
    image = np.zeros((96, 128), np.float32)
    image[dot[1], dot[0]] = 1
    found = ndimage.center_of_mass(np.array(jax.jit(ops.tps_warp)(image, source, target)))[::-1]
    assert np.linalg.norm(jax.jit(ops.tps_warp_points)(dot, source, target) - np.array(found)) < 1


@given(seeds)
def test_histogram_matching_matches_scikit_image(seed):
    image, reference = picture(seed), picture(seed + 1, (9, 7, 3)) // 2
    wanted = exposure.match_histograms(np.float64(image), np.float64(reference), channel_axis=-1)
    np.testing.assert_allclose(ops.match_histograms(image, reference), wanted, atol=0.51)


@given(seeds)
def test_masked_out_pixels_have_no_influence_and_the_mapping_is_monotone(seed):
    image, reference = picture(seed), picture(seed + 1)
    rng = np.random.default_rng(seed)
    mask, reference_mask = (rng.permutation(32 * 48).reshape(32, 48) < n for n in (500, 300))
    found = np.array(ops.match_histograms(image, reference, mask, reference_mask))
    alone = ops.match_histograms(image[mask][None], reference[reference_mask][None])[0]
    np.testing.assert_array_equal(found[mask], alone)
    np.testing.assert_array_equal(found[~mask], image[~mask])
    assert (np.diff(np.int32(found[mask][np.argsort(image[mask][:, 0]), 0])) >= 0).all()


@pytest.mark.parametrize("name", ["mask", "reference_mask"])
def test_an_empty_mask_returns_the_image(name):
    found = ops.match_histograms(picture(), picture(1), **{name: np.zeros((32, 48), bool)})
    np.testing.assert_array_equal(found, picture())


def test_an_empty_mask_has_an_empty_box():
    assert ops.mask_box(np.zeros((3, 4), bool)).tolist() == [0, 0, 0, 0]


def test_a_large_picture_is_warped_through_a_coarse_grid_to_a_tenth_of_a_pixel():
    source, target, grid = 3 * SOURCE, 3 * TARGET, ops.pixel_grid(97, 145)
    read = ops.tps_apply(ops.tps_solve(target, source), grid)
    inside = np.all((read >= 1) & (read <= np.array([143, 95])), -1)
    warp = jax.jit(ops.tps_warp)
    np.testing.assert_allclose(
        145 * warp(grid / 145, source, target)[inside], read[inside], atol=0.1
    )
    image = picture(0, (97, 145, 3))
    np.testing.assert_array_equal(
        warp(image, source, source + np.float32([2, 0]))[:, 2:], image[:, :-2]
    )


def test_gradients_pass_through_vmap_as_through_single_calls():
    def total(x):
        return jnp.sum(OPS["histograms"](OPS["tps"](x)) ** 2)

    batch = as_float([picture(0), picture(1)])
    together = jax.jit(jax.grad(lambda x: jax.vmap(total)(x).sum()))(batch)
    np.testing.assert_allclose(together, jax.jit(jax.vmap(jax.grad(total)))(batch), atol=1e-3)
    assert np.abs(together).max() > 0.1
