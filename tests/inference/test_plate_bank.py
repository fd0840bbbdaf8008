import functools

import numpy as np
import pytest

from fishjax.data.frames import Frame
from fishjax.inference import plate_bank
from fishjax.media.images import encode_image
from tests.helpers import picture


def test_stills_of_one_view_give_a_plate_with_no_fish_and_other_views_get_none():
    views = [picture(seed, (72, 128, 3)) // 2 + 40 for seed in range(3)]
    stills = np.stack([views[n % 2] for n in range(12)])
    fish = np.zeros(stills.shape[:3], bool)
    fish[:8, 20:40, 30:70] = True  # It rests there for most of the time.
    stills[fish] = 255
    groups = plate_bank.group_by_view([*stills, views[2]])
    assert groups == [[0, 2, 4, 6, 8, 10], [1, 3, 5, 7, 9, 11]]
    plates = np.stack([plate_bank.median_plate(stills[group], fish[group]) for group in groups])
    np.testing.assert_array_equal(plates, views[:2])
    dimmer = np.uint8(stills[1] * 0.8 + 10)
    (found,) = plate_bank.PlateBank(plates).matching(dimmer)
    assert np.abs(found - (views[1] * 0.8 + 10)).max() < 3
    assert plate_bank.PlateBank(plates).matching(views[2]) == []


def test_stills_get_a_plate_before_any_fish_is_known():
    view, stills = picture(0, (288, 512, 3)).repeat(2, 0).repeat(2, 1) // 2, []
    for n in range(6):
        (still := view.copy())[100:200, 150 * n : 150 * n + 120] = 255
        stills.append(Frame(str(n), functools.partial(encode_image, still, ".png")))
    lone = Frame("lone", lambda: encode_image(view[::-1], ".png"))
    *fixed, other = plate_bank.attach_plates([*stills, lone])
    assert other.plate() is None and all(frame.plate().max() < 150 for frame in fixed)
    assert fixed[0].motion_masks()[1].mean() == pytest.approx(
        100 * 120 / view[..., 0].size, rel=0.2
    )
