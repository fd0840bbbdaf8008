import cv2
import numpy as np
import pytest

from fishjax.inference.postprocessing import SplitSettings, split_instances, without_uncounted
from fishjax.training.objectives.distillation import seams


def split(fish, seam=None, image=None, size=None, **settings):
    seam = np.zeros_like(fish) if seam is None else seam
    image = np.zeros((*fish.shape, 3), np.uint8) if image is None else image
    return split_instances(fish, seam, image, size or fish.shape, 0.5, SplitSettings(**settings))


def score(probability, side):
    """The score of one square fish, or 0 if it is dropped."""
    fish = np.zeros((300, 500), np.float32)
    fish[20 : 20 + side, 20 : 20 + side] = probability
    return split(fish).scores.sum()


def test_a_fish_gets_its_box_area_and_length_in_source_pixels():
    fish = np.zeros((300, 500), np.float32)
    fish[100:130, 200:240], fish[10:30, 10:30] = 0.9, 0.4
    found = split(fish, size=(600, 1000))
    assert found.boxes.tolist() == [[400, 200, 80, 60], [20, 20, 40, 40]]
    assert found.areas.tolist() == [4800, 1600]
    assert [cv2.contourArea(outline) for outline in found.outlines] == [4800, 1600]
    assert found.lengths == pytest.approx([100, 40 * 2**0.5])


def test_a_score_rises_with_probability_and_only_a_confident_fish_counts():
    scores = [score(probability, 40) for probability in (0.3, 0.45, 0.55, 0.75, 0.85, 0.99)]
    assert scores[0] == 0 and all(np.diff(scores) > 0)
    assert [value > 0.5 for value in scores] == [False] * 4 + [True] * 2


def test_a_small_fish_still_counts_but_ranks_lower_and_a_speck_is_dropped():
    speck, *scores = (score(0.99, side) for side in (3, 5, 20, 200))
    assert speck == 0 and 0.5 < scores[0] < 0.6 < scores[1] < 0.9 < scores[2] < 0.99


def test_seams_split_touching_fish_but_cut_off_no_fin():
    ids = np.zeros((1, 300, 500), np.uint8)
    ids[0, 100:140, 100:200], ids[0, 120:170, 170:260], ids[0, 95:100, 120:128] = 255, 1, 2
    fish, seam = np.float32(ids[0] > 0), np.float32(seams(ids)[0])
    assert split(fish).boxes.tolist() == [[100, 95, 160, 75]]
    found = split(fish, seam)
    np.testing.assert_allclose(
        sorted(found.boxes.tolist()), [[100, 95, 100, 45], [170, 120, 90, 50]], atol=1
    )
    assert found.areas.sum() == fish.sum()
    assert len(split(fish, seam, seam_threshold=1.0)) == 1


def test_a_seam_elsewhere_does_not_cut_off_a_tail():
    fish, seam = np.zeros((2, 300, 500), np.float32)
    fish[100:150, 100:180] = fish[120:130, 180:190] = fish[100:150, 190:240] = 1
    seam[100:103, 110:113] = 1
    assert split(fish, seam).boxes.tolist() == [[100, 100, 140, 50]]


def test_a_box_takes_in_an_uncertain_fin_and_a_faint_fish_ranks_lower():
    fish, image = np.zeros((300, 480), np.float32), np.full((300, 480, 3), 100, np.uint8)
    fish[50:80, 50:110] = fish[200:230, 50:110] = 0.95
    fish[60:70, 110:115] = 0.2
    image[50:80, 50:110], image[200:230, 50:110] = 20, 98
    found = split(fish, image=image)
    assert found.boxes.tolist() == [[50, 50, 64, 30], [50, 200, 60, 30]]
    assert 0.5 < found.scores[1] < found.scores[0] - 0.1


def test_a_mask_keeps_a_counted_fish_whole_and_loses_a_speck():
    fish = np.zeros((100, 200), np.float32)
    fish[20:40, 30:90], fish[70:74, 150:155], fish[60:65, :20] = 0.99, 0.6, 0.3
    image = np.dstack([np.uint8(255 * fish)] * 3)
    found = split_instances(fish, 0 * fish, image, (200, 400), 0.5, SplitSettings())
    kept = without_uncounted(fish, found, (200, 400), 0.5)
    np.testing.assert_array_equal(kept > 0.5, fish > 0.9)
    np.testing.assert_array_equal(kept[:68], fish[:68])
