"""A small survey whose store is filled directly, with no model."""

from typing import NamedTuple

import numpy as np

from fishjax.config.loading import default_settings
from fishjax.media import images
from fishjax.survey.recount import recount
from fishjax.survey.store import caches, files, results
from fishjax.survey.store.database import STORE_NAME, open_store, remember_settings
from tests.helpers import record
from tests.survey.scenes import scene

VIDEO, STILL = "dive <b>&1.mts", "still.png"
RATE, FRAMES, STRIDE = 25, 100, 5


class Track(NamedTuple):
    """A fish of 24x12 pixels that moves a pixel to the right in every other frame."""

    x: int
    y: int
    frames: range
    score: float = 0.9
    look: int = 0

    def box(self, frame):
        return [float(self.x + (frame - self.frames.start) // 2), float(self.y), 24.0, 12.0]


# In a new survey these are tracks 1 to 4, and 5 and 6. The video's MaxN is 3, in frames 40 to 55.
TRACKS = {
    VIDEO: [
        Track(5, 10, range(FRAMES)),
        Track(20, 40, range(20, 80), look=1),
        Track(100, 70, range(40, 60)),
        Track(30, 75, range(30, 60), score=0.4),
    ],
    STILL: [Track(10, 10, range(1)), Track(90, 50, range(1), look=1)],
}


def picture(tracks, frame):
    return scene(*((int(t.box(frame)[0]), t.y, 250) for t in tracks if frame in t.frames))


def store_result(store, content, tracks, is_video):
    crop = images.encode_image(scene((70, 40, 250))[30:62, 66:98], ".jpg")
    frames = []
    for number in range(0, FRAMES if is_video else 1, STRIDE):
        detections = []
        for index, track in enumerate(tracks):
            if number in track.frames:
                x, y, w, h = box = track.box(number)
                outline = np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]])
                votes = [[0, track.score]]
                detections.append(results.Detection(box, votes, outline, w * h, w, index, crop))
        frames.append(results.Frame(number, number / RATE, (96, 160), detections))
    results.add_frames(store, content, frames)
    results.finish(store, content, is_video)
    looks = np.eye(8, dtype=np.float32)
    vectors = {i: looks[track.look] + looks[2 + i] / 10 for i, track in enumerate(tracks)}
    caches.save_embeddings(store, content, vectors)


def make_survey(folder):
    """Writes `folder/data`, and its survey in `folder/out`, which is returned."""
    data, out = folder / "data", folder / "out"
    data.mkdir()
    record(data / VIDEO, [picture(TRACKS[VIDEO], n) for n in range(FRAMES)], RATE, "mpeg2video")
    images.write_image(data / STILL, picture(TRACKS[STILL], 0))
    footage = {name: files.identify({}, data / name) for name in TRACKS}
    with open_store(out / STORE_NAME) as store:
        settings = {"--model": "first", "video.fps": 5.0, "model.variant": "auto"}
        remember_settings(store, settings | {"encoder": "made up"}, ["fish"])
        for name, source in footage.items():
            files.save_source(store, source)
            store_result(store, source.content, TRACKS[name], name == VIDEO)
        files.update_files(store, footage, data)
        recount(store, default_settings().updated({"survey.export_frames": 21}), {}, None, {}, {})
    return out
