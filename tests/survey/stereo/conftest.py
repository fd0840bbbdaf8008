import cv2
import numpy as np
import pytest

from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.stages import survey as stage
from fishjax.survey.store import results
from fishjax.survey.tracker import Tracker
from tests.helpers import run
from tests.survey.conftest import MODEL
from tests.survey.stereo.scenes import Fish, render, write_calibration

NEAR = Fish(300, (150, -120, 1300), (0, 20, 10), seed=3)
FAR = Fish(380, (350, 260, 1900), (0, 170, -5), seed=4)
CUT = Fish(300, (800, -330, 1300), seed=5)


def coarse_detections(image):
    """Whatever is red, outlined as loosely as a model does, and scored by its size."""
    small = images.resize(image, (image.shape[0] // 4, image.shape[1] // 4))[..., 0] > 110
    body = cv2.morphologyEx(np.uint8(small), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    for contour in cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        outline, box = 4.0 * contour[:, 0] + 3, [4.0 * x for x in cv2.boundingRect(contour)]
        if box[2] < 30:  # A tail that has come off.
            continue
        score = 0.9 if box[1] < 180 else 0.6
        yield results.Detection(box, [[0, score]], outline, cv2.contourArea(contour), box[2])


def process_file(model, settings, store, path, content):
    if is_video(path):
        sampled = filter(video.frame_sampler(settings.video.fps), video.read_frames(path))
        frames = [(frame.number, float(frame.time), frame.image()) for frame in sampled]
    else:
        frames = [(0, 0.0, images.decode_image(path.read_bytes(), path))]
    tracker = Tracker()
    for number, time, image in frames:
        found = list(coarse_detections(image))
        boxes, scores = np.reshape([d.box for d in found], (-1, 4)), [d.score for d in found]
        for one, track in zip(found, tracker.update(time, boxes, np.array(scores)), strict=True):
            one.track = track
        results.add_frames(store, content, [results.Frame(number, time, image.shape[:2], found)])
    results.finish(store, content, is_video(path))


@pytest.fixture
def stereo_survey(tmp_path, monkeypatch):
    """Surveys one pair of stills of three fish, in `tmp_path`, with a stand-in for the model."""
    monkeypatch.setattr(stage, "process_file", process_file)
    for side, name in enumerate(("left/a_L.png", "right/A_R.png")):
        images.write_image(tmp_path / "rig" / name, render(side, [NEAR, FAR, CUT]))
    usual = {
        "config": "survey",
        "model": MODEL,
        "data": tmp_path / "rig/left",
        "right": tmp_path / "rig/right",
        "calibration": write_calibration(tmp_path / "rig.yml"),
        "workdir": tmp_path / "out",
    }
    return lambda *settings, **flags: run("survey.export_frames=0", *settings, **usual | flags)
