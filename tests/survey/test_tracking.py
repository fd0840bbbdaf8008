import numpy as np
import pytest

from fishjax.survey.track_scores import final_scores
from fishjax.survey.tracker import Tracker, appearances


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


def test_two_fish_that_meet_and_turn_back_are_told_apart_by_colour():
    def numbers(with_appearance):
        tracker = Tracker()
        for time in np.arange(0, 2.1, 0.2):
            apart = 30 * abs(time - 1)
            boxes = np.array([[100 - apart, 20, 20, 10], [100 + apart, 29, 20, 10]])
            image = np.full((60, 200, 3), 120, np.uint8)
            for (x, y, w, h), colour in zip(boxes.astype(int), (0, (250, 220, 0)), strict=True):
                image[y : y + h, x : x + w] = colour
            looks = appearances(image, boxes) if with_appearance else None
            found = tracker.update(time, boxes, np.ones(2), looks)
        return found

    assert numbers(with_appearance=True) == [0, 1]
    assert numbers(with_appearance=False) == [1, 0]


def counts(tracks, frames=20):
    """The count of each frame at 5 a second. A track is its frames, its box and its scores."""
    rows = sorted(
        (frame, number, score, box)
        for number, (own, box, scores) in enumerate(tracks)
        for frame, score in zip(own, np.broadcast_to(scores, len(own)), strict=True)
    )
    fields = [("frame", int), ("track", int), ("model_score", float), ("box", float, 4)]
    found = np.array(rows, fields)
    scores = final_scores(found, found["frame"] / 5, 0.2, frames / 5)
    return np.bincount(found["frame"], scores > 0.5, frames).tolist()


def test_a_false_split_in_one_frame_is_not_counted_but_a_fish_that_darts_by_is():
    fish = range(20), (0, 0, 100, 40), 0.8
    assert counts([fish, ([7], (70, 5, 40, 30), 0.8)]) == [1] * 20
    assert counts([fish, ([7], (200, 5, 40, 30), 0.8)])[7] == 2
    assert counts([fish, (range(5, 15), (70, 5, 40, 30), 0.8)])[5:15] == [2] * 10


def test_a_score_that_jumps_for_one_frame_does_not_change_the_count():
    blip = np.arange(20) == 9
    assert counts([(range(20), (0, 0, 9, 9), 0.7 - 0.4 * blip)]) == [1] * 20
    assert counts([(range(20), (0, 0, 9, 9), 0.35 + 0.3 * blip)]) == [0] * 20
