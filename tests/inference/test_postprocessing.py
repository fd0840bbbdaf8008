import cv2
import numpy as np

from fishjax.inference.postprocessing import split_instances
from fishjax.training.objectives.distillation import seams


def test_a_fish_gets_its_box_area_and_length_in_source_pixels():
    fish = np.zeros((300, 500), np.float32)
    fish[100:130, 200:240], fish[10:30, 10:30] = 0.9, 0.4
    found = split_instances(fish, np.zeros_like(fish), 0.5, (600, 1000))
    assert found.boxes.tolist() == [[400, 200, 80, 60], [20, 20, 40, 40]]
    np.testing.assert_allclose(found.scores, [0.5 + 0.229 * 0.8, 0.064], rtol=1e-5)
    assert (found.areas[0], found.lengths[0], cv2.contourArea(found.outlines[0])) == (
        4800,
        100,
        4800,
    )


def test_the_seams_of_training_part_touching_fish_but_cut_off_no_fin():
    ids = np.zeros((1, 300, 500), np.uint8)
    ids[0, 100:140, 100:200], ids[0, 120:170, 170:260], ids[0, 95:100, 120:128] = 255, 1, 2
    fish, seam = np.float32(ids[0] > 0), np.float32(seams(ids)[0])
    assert len(split_instances(fish, 0 * seam, 0.5, fish.shape).areas) == 1
    boxes = split_instances(fish, seam, 0.5, fish.shape).boxes
    np.testing.assert_allclose(
        sorted(boxes.tolist()), [[100, 95, 100, 45], [170, 120, 90, 50]], atol=1
    )


def test_a_seam_elsewhere_does_not_cut_off_a_tail():
    fish, seam = np.zeros((2, 300, 500), np.float32)
    fish[100:150, 100:180] = fish[120:130, 180:190] = fish[100:150, 190:240] = 1
    seam[100:103, 110:113] = 1
    assert split_instances(fish, seam, 0.5, fish.shape).boxes.tolist() == [[100, 100, 140, 50]]


def test_a_box_takes_in_a_doubtful_fin_and_a_faint_fish_ranks_lower():
    fish, image = np.zeros((300, 480), np.float32), np.full((300, 480, 3), 100, np.uint8)
    fish[50:80, 50:110] = fish[200:230, 50:110] = 0.95
    fish[60:70, 110:115] = 0.2
    image[50:80, 50:110], image[200:230, 50:110] = 20, 98
    found = split_instances(fish, 0 * fish, 0.5, fish.shape, image)
    assert found.boxes.tolist() == [[50, 50, 64, 30], [50, 200, 60, 30]]
    assert 0.5 < found.scores[1] < found.scores[0] - 0.1
