import json
from fractions import Fraction

import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import metrics

import fishjax
from fishjax import ops
from fishjax.inference import enhancing
from fishjax.media import video
from fishjax.media.images import decode_image, write_image
from fishjax.metrics import quality
from fishjax.ops import filters, levels
from tests.helpers import picture, run

JITTED = {name: jax.jit(method) for name, method in ops.ENHANCERS.items()}
every_method = pytest.mark.parametrize("name", ops.ENHANCERS)


def murky(image):
    return np.uint8(image * np.array([0.15, 0.5, 0.45]) + [8, 70, 80])


def test_the_retina_model_gives_its_reference_values():
    y, x = np.mgrid[:32, :48]
    blue = 0.5 + 0.2 * np.sin(x / 3) * np.cos(y / 4)
    image = np.float32(np.dstack([0.05 + 0.3 * x / 47, 0.4 + 0.3 * y / 31, blue]))
    found = JITTED["retina"](image)
    np.testing.assert_allclose(found.mean((0, 1)), [0.4605, 0.5576, 0.5065], atol=1e-3)
    np.testing.assert_allclose(found[10, 20], [0.3727, 0.3888, 0.3400], atol=1e-3)
    for level, wanted in ((0.5, 0.6336), (0, 0.2689)):
        np.testing.assert_allclose(JITTED["retina"](np.full_like(image, level)), wanted, atol=1e-3)


@every_method
def test_a_method_keeps_dtype_follows_flips_and_ignores_batch_mates(name):
    image = np.float32(picture()) / 255
    alone = JITTED[name](image)
    batch = jax.jit(jax.vmap(JITTED[name]))(np.stack([picture()[::-1, ::-1], picture(1)]))
    assert (alone.dtype, batch.dtype) == (np.float32, np.uint8)
    np.testing.assert_allclose(batch[0, ::-1, ::-1], 255 * alone, atol=1)


@every_method
def test_flat_frames_give_flat_results_and_finite_gradients(name):
    gradient = jax.jit(jax.grad(lambda x: ops.ENHANCERS[name](x).sum()))
    for level in (0, 0.5, 1):
        flat = np.full((32, 48, 3), level, np.float32)
        found = JITTED[name](flat)
        assert 0 <= found.min() <= found.max() <= min(found.min() + 1e-2, 1)
        assert np.isfinite(gradient(flat)).all()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: filters.box_mean(x, 75), lambda x: ndimage.uniform_filter(x, 75)),
        (lambda x: filters.minimum_filter(x, 15), lambda x: ndimage.minimum_filter(x, 15)),
        (
            lambda x: filters.wide_gaussian(x, 4),
            lambda x: ndimage.gaussian_filter(x, 4, truncate=6),
        ),
        (
            lambda x: filters.wide_gaussian(x, 80),
            lambda x: ndimage.gaussian_filter(x, 80, truncate=6),
        ),
    ],
)
def test_filters_match_scipy(ours, theirs):
    plane = np.float32(picture()[..., 0]) / 255
    np.testing.assert_allclose(jax.jit(ours)(plane), theirs(plane), atol=1e-4)


def test_stretch_and_msrcr_match_their_formulas():
    def stretched(x):
        low, high = np.percentile(x, [0.5, 99.5], (0, 1))
        return 255 * np.clip((x - low) / (high - low), 0, 1)

    light = picture() + 1.0
    blurs = [ndimage.gaussian_filter(light, (s, s, 0), truncate=6) for s in (15, 80, 250)]
    wanted = np.log(light / blurs).mean(0) * np.log(125 * light / light.sum(2, keepdims=True))
    np.testing.assert_allclose(JITTED["msrcr"](picture()), stretched(wanted), atol=0.6)
    np.testing.assert_allclose(JITTED["stretch"](picture()), stretched(light), atol=0.51)


def test_balance_gives_red_to_water_that_has_none():
    starved = murky(picture()) * np.uint8([0, 1, 1])
    ours, theirs = (np.mean(JITTED[name](starved), (0, 1)) for name in ("balance", "stretch"))
    assert theirs[0] == 0
    assert ours[0] > 0.6 * ours[1]


def test_quality_scores():
    clear, dull = picture(), murky(picture())
    assert quality.psnr(dull, clear) == pytest.approx(metrics.peak_signal_noise_ratio(clear, dull))
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    wanted = metrics.structural_similarity(dull, clear, **options)
    assert quality.ssim(dull, clear) == pytest.approx(wanted, abs=1e-4)
    hazy = clear // 8 + 110
    for score in (quality.uiqm, quality.uciqe):
        assert score(clear) > score(hazy)
        assert score(np.zeros((3, 4, 3), np.uint8)) == pytest.approx(0, abs=1e-6)


def test_a_passing_fish_does_not_make_video_flicker_and_a_cut_is_followed():
    scene, step = murky(picture()), jax.jit(ops.enhance_frame, static_argnums=0)
    fish = scene.copy()
    fish[:8, :12] = 5
    first, memory = step("stretch", scene, None, 0.04)
    steady, memory = step("stretch", fish, memory, 0.04)

    def change(frame):
        return np.abs(np.int32(frame) - np.int32(first))[10:].mean()

    assert change(steady) < 0.1 * change(JITTED["stretch"](fish))
    after = step("stretch", picture(5), memory, 0.04)[0]
    np.testing.assert_array_equal(after, JITTED["stretch"](picture(5)))


def test_the_stage_writes_the_kind_that_it_reads_and_scores_pictures(tmp_path):
    data, out, clear = tmp_path / "data", tmp_path / "out", picture(0, (201, 301, 3))
    write_image(data / "dive 1/a.png", murky(clear))
    write_image(tmp_path / "clear/dive 1/a.bmp", clear)
    times = [Fraction(n, 10) for n in (0, 1, 2, 5, 6)]
    wide = video.VideoHeader(Fraction(10), pixel_shape=Fraction(4, 3))
    frames = [(time, murky(clear)) for time in times]
    video.write_video(data / "b.MOV", frames, wide, keep_size=True)
    flags = {"config": None, "stage": "enhance", "data": data, "workdir": out}
    assert run(f"enhance.reference={tmp_path / 'clear'}", **flags) == 0

    still = decode_image((out / "enhanced/dive 1/a.png").read_bytes(), "a")
    np.testing.assert_allclose(still, np.int32(jax.jit(ops.balance)(murky(clear))), atol=1)
    shots = list(video.read_frames(out / "enhanced/b.MOV.mp4"))
    assert [shot.time for shot in shots] == times
    assert still.shape == shots[-1].image().shape == clear.shape  # Both of its sides are odd.
    assert video.read_header(out / "enhanced/b.MOV.mp4").pixel_shape == wide.pixel_shape
    assert quality.psnr(shots[-1].image(), still) > 25
    scores = json.loads((out / "metrics.json").read_text())
    assert scores["psnr"] > quality.psnr(murky(clear), clear) + 3
    assert {"ssim", "uiqm", "uciqe"} < scores.keys()
    assert run("enhance.method=retina", **flags) == 1


def test_a_model_remembers_that_it_takes_enhanced_input(dataset, tmp_path):
    assert (
        run(
            "model.enhance=stretch",
            "train.steps=2",
            dataset="masks",
            data=dataset,
            workdir=tmp_path,
        )
        == 0
    )
    model, image = fishjax.load(tmp_path), picture(0, (56, 84, 3)) // 2
    assert model.settings.enhance == "stretch"
    np.testing.assert_allclose(model.probability(image), model.probability(image + 60), atol=1e-3)


def test_the_quick_ways_for_large_pictures_match_the_exact_ones():
    image = picture(0, (250, 300, 3))
    planes = np.moveaxis(image, 2, 0) / np.float32(255)
    found = jax.jit(lambda x: levels.percentiles(x, 0.5))(planes)[..., 0, 0]
    np.testing.assert_allclose(found, np.percentile(planes, [0.5, 99.5], (1, 2)), atol=1 / 255)
    wanted = ndimage.uniform_filter(planes, (1, 375, 375), mode="reflect")
    np.testing.assert_allclose(filters.box_mean(planes, 375), wanted, atol=1e-3)


def test_pictures_of_any_size_share_one_compilation():
    compiled = []
    for size in ((240, 320), (700, 411), (251, 333)):
        image = picture(0, (*size, 3)) // np.uint8([4, 2, 2])
        found = enhancing.enhance_image("balance", image)[0]
        assert np.abs(np.int32(found) - jax.jit(ops.balance)(image)).mean() < 0.6
        compiled.append(
            (enhancing._statistics._cache_size(), enhancing._enhance_like._cache_size())
        )
    assert len(set(compiled)) == 1
