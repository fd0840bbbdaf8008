import dataclasses

import cv2
import jax
import numpy as np
import pytest
from scipy import ndimage

from fishjax.synth.compositor import composite_batch
from fishjax.synth.fish import fish_bank
from fishjax.synth.habitats import procedural_habitat
from fishjax.synth.settings import PasteSettings

COUNT, SIZE = 96, (64, 96)
KEYS = jax.random.split(jax.random.key(0), COUNT)
WATER = np.broadcast_to(np.uint8([10, 120, 140]), (COUNT, *SIZE, 3))
NO_FISH = np.zeros((COUNT, *SIZE), np.float32)
PLAIN = PasteSettings(counts=(0, 1), size=(0.33, 0.33), tps=False, match="none")

# A red bar, 56 by 14. The colour hidden under alpha 0 is white, and must never show.
BAR = np.full((1, 64, 64, 4), (255, 255, 255, 0), np.uint8)
BAR[:, 25:39, 4:60] = (200, 0, 0, 255)


def paste(recipe, frames=WATER, confidence=NO_FISH):
    return jax.device_get(composite_batch(KEYS, frames, confidence, BAR, recipe))


def cores(made):
    return ndimage.binary_erosion(made.instances > 0, np.ones((1, 5, 5)))


def test_fish_are_whole_varied_and_repeatable():
    bank = fish_bank(jax.random.key(0), 40)
    solid = bank[..., 3] > 127
    assert not solid[:, [0, -1]].any() and not solid[:, :, [0, -1]].any()
    for shape in solid:
        areas = np.bincount(ndimage.label(shape)[0].ravel())[1:]
        assert areas.max() > 0.97 * areas.sum() > 2000
    depths = solid.any(2).sum(1) / solid.any(1).sum(1)
    assert depths.min() < 0.35 and depths.max() > 0.8
    assert (
        np.std(
            [fish[shape][:, :3].mean(0) for fish, shape in zip(bank, solid, strict=True)], 0
        ).min()
        > 20
    )
    np.testing.assert_array_equal(bank, fish_bank(jax.random.key(0), 40))


def test_habitats_differ_and_have_a_floor():
    scenes = np.float32(jax.jit(jax.vmap(lambda k: procedural_habitat(k, 72, 128)))(KEYS[:8]))
    assert scenes.mean((1, 2)).std(0).max() > 10
    texture = np.abs(np.diff(scenes, axis=2))
    assert texture[:, -18:].mean() > 1.5 * texture[:, :18].mean()


def test_image_mask_ids_and_boxes_agree():
    made = paste(PasteSettings(counts=(0.25, 0.25, 0, 0.5), match="none"))
    np.testing.assert_array_equal(made.mask, made.instances > 0)
    assert (
        made.image[~ndimage.binary_dilation(made.mask, np.ones((1, 9, 9)))] == WATER[0, 0, 0]
    ).all()
    assert (made.image[made.mask][:, 0] > 90).all()
    for ids, boxes in zip(made.instances, made.boxes, strict=True):
        assert [cv2.boundingRect(np.uint8(ids == k)) for k in (1, 2, 3)] == list(map(tuple, boxes))
    shares = np.bincount(made.instances.max((1, 2)), minlength=4) / COUNT
    np.testing.assert_allclose(shares, (0.25, 0.25, 0, 0.5), atol=0.13)


def test_fish_have_the_stated_size_and_at_least_half_is_in_view():
    seen = paste(PLAIN).mask.sum((1, 2)) / ((0.33 * 96) ** 2 / 4)
    assert 0.5 <= seen.min() < 0.7
    assert 0.95 < seen.max() < 1.12


def test_colour_under_transparent_pixels_does_not_bleed():
    assert (paste(PLAIN).image[..., 1:] <= WATER[..., 1:]).all()


def test_tps_bends_a_straight_fish():
    def convexity(recipe):
        shapes = np.uint8(paste(dataclasses.replace(recipe, size=(0.6, 0.6))).mask)
        return min(s.sum() / cv2.contourArea(cv2.convexHull(cv2.findNonZero(s))) for s in shapes)

    assert convexity(dataclasses.replace(PLAIN, tps=True)) < 0.95 < 1 <= convexity(PLAIN)


def test_stage1_fish_take_the_histogram_of_the_water():
    made = paste(dataclasses.replace(PLAIN, match="background"))
    assert made.mask.any((1, 2)).all()
    np.testing.assert_allclose(made.image[cores(made)] - np.int32(WATER[0, 0, 0]), 0, atol=1)


@pytest.mark.parametrize(("match", "greens"), [("confident", {250}), ("positives", {40, 250})])
def test_stage2_fish_take_the_colours_of_real_fish(match, greens):
    frames, confidence = WATER.copy(), NO_FISH.copy()
    frames[:, :20, :20], confidence[:, :20, :20] = (0, 250, 0), 0.9
    frames[:, :20, 20:40], confidence[:, :20, 20:40] = (0, 40, 0), 0.6
    confidence[0, 2:] = 0  # Under 1% of this frame is fish.
    confidence[0, :, 20:] = 0
    # Histogram matching can spread only colours that differ, so this fish is shaded.
    shaded = BAR.copy()
    shaded[..., 1] = np.arange(64) * 4
    recipe = dataclasses.replace(PLAIN, match=match)
    made = jax.device_get(composite_batch(KEYS, frames, confidence, shaded, recipe))
    np.testing.assert_array_equal(made.mask, (made.instances > 0) | (confidence > 0.5))
    np.testing.assert_array_equal(made.image[0], frames[0])
    assert made.instances[1:].any((1, 2)).all()
    found = made.image[cores(made)][:, 1]
    # Matching runs straight from one level of the reference to the next, as scikit-image's does.
    assert np.percentile(found, 25) == pytest.approx(min(greens), abs=2)
    assert found.max() > 200


def test_a_frame_owes_nothing_to_the_rest_of_its_batch():
    alone = composite_batch(KEYS[5:6], WATER[:1], NO_FISH[:1], BAR, PLAIN)
    np.testing.assert_array_equal(alone.instances[0], paste(PLAIN).instances[5])
