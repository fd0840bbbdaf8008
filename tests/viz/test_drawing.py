import numpy as np

from fishjax.structures import Instances
from fishjax.viz.drawing import draw_instances

BLACK = np.zeros((100, 200, 3), np.uint8)
BOXES = np.array([[20.0, 60, 60, 120], [200, 60, 60, 120]])


def test_boxes_are_scaled_to_the_image_and_drawn_on_a_copy():
    drawn = draw_instances(BLACK, Instances(BOXES, np.ones(2), np.zeros(2, int)), ["cod"], 0.5)
    assert drawn[60, 9:11].any() and drawn[60, 129:131].any()
    assert not drawn[40:80, 14:36].any()
    assert not BLACK.any()


def test_an_outline_replaces_the_box_and_each_track_has_its_own_colour():
    triangles = [box[:2] + box[2:] * [(0, 0), (1, 0), (0, 1)] for box in BOXES]
    fish = Instances(BOXES, np.ones(2), np.zeros(2, int), triangles, track_ids=np.array([1, 2]))
    drawn = draw_instances(BLACK, fish, scale=0.5)
    assert not drawn[80, 36:44].any()
    assert drawn[60, 8:12, 0].any() and not drawn[60, 128:132, 0].any()
