import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from fishjax.inference.instance_decoding import (
    DecodeSettings,
    blend,
    decode,
    resample,
    to_instances,
)
from fishjax.synth import scenes
from fishjax.training.objectives.instances import make_targets

SIZE = 160, 240
TIGHT = DecodeSettings(box_margin=0, usual_side=8)


def ovals(boxes):
    scene = scenes.without_fish(np.zeros((*SIZE, 3), np.uint8))
    for number, (x, y, width, height) in enumerate(boxes, 1):
        cv2.ellipse(scene.ids, ((x + width / 2, y + height / 2), (width, height), 0), number, -1)
    return scene._replace(boxes=np.reshape(boxes, (-1, 4)).astype(np.float32))


def perfect_maps(boxes):
    maps = make_targets(ovals(boxes), (40, 60))[..., :6]
    maps[..., :2] = logit(maps[..., :2].clip(1e-4, 1 - 1e-4))
    return maps


def found(maps, size=SIZE):
    fish = to_instances(decode(maps, TIGHT), size, TIGHT).over(0.5)
    return fish.select(np.argsort(fish.boxes[:, 0]))


def voted_boxes(maps):
    """In pixels, from left to right, before they grow to hold their outlines."""
    corners = 4 * decode(maps, TIGHT).corners
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])[np.argsort(corners[:, 0])]


@given(st.integers(0, 100), st.integers(0, 80), st.integers(12, 120), st.integers(8, 70))
def test_the_targets_of_one_fish_decode_to_its_box(x, y, width, height):
    maps = perfect_maps([(x, y, width, height)])
    np.testing.assert_allclose(voted_boxes(maps), [(x, y, width, height)], atol=0.1)
    np.testing.assert_allclose(found(maps).boxes, [(x, y, width, height)], atol=4)  # A cell.


def test_fish_that_overlap_are_counted_and_outlined_one_by_one():
    boxes = [(20, 40, 80, 36), (70, 50, 80, 36), (120, 36, 70, 40), (150, 70, 14, 10)]
    fish = found(perfect_maps(boxes))
    np.testing.assert_allclose(voted_boxes(perfect_maps(boxes)), boxes, atol=0.5)
    np.testing.assert_allclose(fish.boxes, boxes, atol=4)
    visible = np.bincount(ovals(boxes).ids.ravel())[1:]
    np.testing.assert_allclose(fish.areas, visible, rtol=0.15, atol=30)
    for (x, y, width, height), outline in zip(boxes, fish.outlines, strict=True):
        assert cv2.pointPolygonTest(outline, (x + width / 2, y + height / 2), False) > 0


def test_maps_on_another_grid_give_the_same_fish_at_any_picture_size():
    maps = resample(perfect_maps([(40, 40, 100, 48)]), (60, 90))
    np.testing.assert_allclose(found(maps, (320, 480)).boxes, [(80, 80, 200, 96)], atol=6)


def test_empty_water_has_no_fish():
    fish = to_instances(decode(perfect_maps([]), TIGHT), SIZE, TIGHT)
    assert fish.boxes.shape == (0, 4)
    assert fish.outlines == []


def test_a_second_peak_is_a_fish_only_if_the_centre_map_dips_before_it():
    maps = perfect_maps([(20, 40, 160, 60)])
    maps[17, 30, 1:] = logit(0.9), 0, 0, np.log(12), np.log(8)  # A part, which NMS would keep.
    assert len(decode(maps, DecodeSettings(saddle=1)).scores) == 2
    assert len(decode(maps, TIGHT).scores) == len(found(maps).boxes) == 1
    maps[:, 28, 1] = logit(0.05)
    assert len(decode(maps, TIGHT).scores) > 1


def test_a_speck_scores_less_than_the_same_fish_in_a_larger_picture():
    maps = perfect_maps([(40, 40, 20, 12)])
    maps[..., 1] = np.minimum(maps[..., 1], 0)
    decoded, settings = decode(maps, DecodeSettings()), DecodeSettings()
    sizes = SIZE, (480, 720), (960, 1440)
    speck, clear, large = (to_instances(decoded, size, settings).scores[0] for size in sizes)
    assert speck < clear == large


def test_a_blend_keeps_a_fish_that_one_network_misses_unless_it_is_unlike_the_sites_fish():
    student = perfect_maps([(20, 40, 60, 30), (130, 90, 60, 30)])
    student[..., :2] = student[..., :2].clip(max=2)
    likeness = np.zeros((40, 60, 1), np.float32)
    teacher = perfect_maps([(20, 40, 60, 30)])
    assert decode(blend(student, np.dstack([teacher, likeness]), 0.7), TIGHT).scores.min() > 0.6
    likeness[:, 30:] = -0.8
    seen_by_both, unlike = decode(blend(student, np.dstack([teacher, likeness]), 0.7), TIGHT).scores
    assert seen_by_both > 0.9 and unlike < 0.3
