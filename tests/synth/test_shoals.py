import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fishjax.synth import scenes
from fishjax.synth.clutter import make_clutter
from fishjax.synth.fish import fish_bank
from fishjax.synth.pasting import paste_shoals
from fishjax.synth.scenes import IGNORED
from fishjax.synth.shoals import ShoalSettings, SpriteBank
from fishjax.synth.sprites import Pose, make_sprite, render

WATER = np.full((120, 200, 3), (40, 150, 160), np.uint8)
SMALL_FISH = ShoalSettings(length=(8, 60))


@pytest.fixture(scope="module")
def bank():
    fish = [make_sprite(one) for one in fish_bank(jax.random.key(2), 6)]
    return SpriteBank(fish, make_clutter(np.random.default_rng(0), 20))


def paste(seed, bank, settings=SMALL_FISH, scene=None):
    scene = scene or scenes.without_fish(WATER)
    return paste_shoals(np.random.default_rng(seed), scene, bank, settings)


def assert_boxes_fit(scene, tolerance=0):
    for number in set(np.unique(scene.ids)) - {0, IGNORED}:
        y, x = np.nonzero(scene.ids == number)
        tight = x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1
        np.testing.assert_allclose(scene.boxes[number - 1], tight, atol=tolerance)


@given(seed=st.integers(0, 10**6))
def test_each_box_fits_what_shows_of_its_fish(bank, seed):
    scene = paste(seed, bank)
    assert_boxes_fit(scene)
    assert_boxes_fit(scenes.mirror(scene))


def test_labels_are_on_the_pixels_that_changed(bank):
    for seed in range(8):
        scene = paste(seed, bank, ShoalSettings(length=(20, 60), clutter=0))
        change = np.abs(scene.image - WATER.astype(int)).max(-1)
        assert change[scene.ids > 0].mean() > 4 * change[scene.ids == 0].mean()


def test_a_shoal_can_hold_dozens_of_small_fish(bank):
    counts = [len(paste(seed, bank, ShoalSettings(length=(8, 12))).boxes) for seed in range(12)]
    assert max(counts) > 60


def test_clutter_shows_but_is_not_labelled(bank):
    scene = paste(0, bank, ShoalSettings(groups=0, clutter=12))
    assert np.abs(scene.image - WATER.astype(int)).max() > 40
    assert not scene.ids.any()


def test_a_scenes_own_labels_stay_and_change_no_pixel(bank):
    labelled = scenes.without_fish(WATER.copy())._replace(boxes=np.float32([[5, 5, 30, 10]]))
    labelled.ids[5:15, 5:35], labelled.ids[100:, :50] = 1, IGNORED
    few = ShoalSettings(length=(8, 20), groups=2, largest_shoal=4, clutter=0)
    with_labels, without = paste(4, bank, few, labelled), paste(4, bank, few)
    np.testing.assert_array_equal(with_labels.image, without.image)
    np.testing.assert_array_equal(with_labels.boxes, [[5, 5, 30, 10], *without.boxes])
    assert (with_labels.ids == 1).sum() > 150
    assert with_labels.ids[100:, :50].mean() > 200


def test_a_crop_ignores_a_fish_that_is_mostly_outside_it():
    scene = scenes.without_fish(WATER)._replace(
        boxes=np.float32([[10, 10, 40, 10], [45, 30, 40, 10]])
    )
    scene.ids[10:20, 10:50], scene.ids[30:40, 45:85] = 1, 2
    crop = scenes.crop(scene, np.array([0, 0]), (50, 50))
    assert set(np.unique(crop.ids)) == {0, 1, IGNORED}
    assert_boxes_fit(scenes.resize(crop, (100, 100)))


def test_a_sprite_is_drawn_at_its_length_and_angle():
    bar = make_sprite(np.full((32, 128, 4), 255, np.uint8))
    drawn = render(bar, Pose((50, 60), 40, np.pi / 2), 0, (120, 100))
    y, x = np.nonzero(drawn.mask)
    np.testing.assert_allclose([np.ptp(x) + 1, np.ptp(y) + 1], [10, 40], atol=1.1)
    assert y.mean() + drawn.window[0].start == pytest.approx(60, abs=0.6)
    assert render(bar, Pose((-90, 60), 40, 0), 0, (120, 100)) is None
