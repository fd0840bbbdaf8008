import numpy as np
import pytest

from fishjax.survey.tracker import Tracker


@pytest.mark.parametrize("fps", [5, 25])
def test_tracks_survive_a_crossing_a_gap_and_a_faint_spell(fps):
    tracker, seen = Tracker(), set()
    for time in np.arange(0, 4, 1 / fps):
        boxes = np.array([[80 * time, 50, 20, 10], [320 - 80 * time, 54, 20, 10], [9, 200, 20, 10]])
        scores = np.array([0.3 if 1 < time < 1.5 else 0.9, 0.9, 0.9])
        shown = [1, 0] if 2 < time < 2.6 else [0, 1, 2]
        seen |= set(zip(shown, tracker.update(time, boxes[shown], scores[shown]), strict=True))
    assert seen == {(0, 0), (1, 1), (2, 2)}
    tracker.update(6, np.zeros((0, 4)), np.zeros(0))
    assert tracker.update(6.2, boxes[2:], scores[2:]) == [3]
