"""Times a recount of a large made-up survey: its counts, and all its tables and exports.

    python benchmarks/store.py --detections=1000000

Every detection counts and has an outline of 20 points. Times are CPU seconds, and memory is the
peak of the process, with JAX imported. The videos are tiny, so decoding costs next to nothing.
"""

import argparse
import contextlib
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from fishjax.config.defaults import default_config
from fishjax.config.loading import to_settings
from fishjax.media import images, video
from fishjax.survey.counting import read_survey
from fishjax.survey.recount import count_recordings, recount
from fishjax.survey.store import edits, files, results
from fishjax.survey.store.database import STORE_NAME, Store, open_store, remember_settings

FPS, FISH_PER_FRAME, FRAMES_PER_VIDEO, FRAMES_PER_TRACK = 5, 10, 5000, 4
SIZE = 1080, 1920


@contextlib.contextmanager
def timed(title: str, repeats: int = 1) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{title}: {(time.process_time() - start) / repeats:.3g} s", flush=True)


def make_frames(count: int, rng: np.random.Generator) -> Iterator[results.Frame]:
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    ellipse = 0.5 + 0.5 * np.stack([np.cos(angles), np.sin(angles)], 1)
    crop = images.encode_image(np.zeros((112, 112, 3), np.uint8), ".jpg")
    for number in range(count):
        boxes = rng.uniform((0, 0, 40, 20), (1700, 950, 200, 100), (FISH_PER_FRAME, 4)).round(1)
        scores = rng.uniform(0.6, 1, FISH_PER_FRAME).round(4).tolist()
        first_track = number // FRAMES_PER_TRACK * FISH_PER_FRAME
        detections = [
            results.Detection(
                box=box.tolist(),
                votes=[[0, score]],
                outline=box[:2] + box[2:] * ellipse,
                area=round(0.8 * box[2] * box[3], 1),
                length=box[2],
                track=first_track + i,
                crop=None if number % FRAMES_PER_TRACK else crop,
            )
            for i, (box, score) in enumerate(zip(boxes, scores, strict=True))
        ]
        yield results.Frame(number, number / FPS, SIZE, detections)


def fill(store: Store, folder: Path, detections: int) -> None:
    """Stores made-up results for copies of one blank video."""
    remember_settings(store, {"--model": "", "video.fps": FPS, "model.variant": "auto"}, ["fish"])
    path, blank = folder / "blank.mp4", np.zeros((18, 32, 3), np.uint8)
    frames = ((Fraction(number, FPS), blank) for number in range(FRAMES_PER_VIDEO))
    video.write_video(path, frames, video.VideoHeader(Fraction(FPS)))
    rng, footage, total = np.random.default_rng(0), {}, detections // FISH_PER_FRAME
    for start in range(0, total, FRAMES_PER_VIDEO):
        content = f"{start:016x}"
        results.add_frames(
            store, content, list(make_frames(min(FRAMES_PER_VIDEO, total - start), rng))
        )
        results.finish(store, content, is_video=True)
        footage[f"{start:07}.mp4"] = files.Source(path, "", content)
    files.update_files(store, footage, folder)


def no_embeddings(crops: list[images.Rgb]) -> np.ndarray:
    raise AssertionError("No track is named, so none should be embedded.")


def time_look_ups(store: Store) -> None:
    numbers = np.random.default_rng(0).integers(1, store.get("next_track"), 100).tolist()
    with timed("one track, and its first frame", len(numbers)):
        for number in numbers:
            file = files.file_of_track(store, number)
            assert file
            frame = results.read_track(store, file.content, number - file.first_track)[0][0]
            list(results.read_frames(store, file.content, first=frame, last=frame))
    with timed("saving a name", len(numbers)):
        for number in numbers:
            edits.compare_names(store, {number: "cod"}).save(store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, default=1_000_000)
    detections = parser.parse_args().detections
    settings = to_settings(default_config("survey"))
    with tempfile.TemporaryDirectory() as name, open_store(Path(name, STORE_NAME)) as store:
        with timed(f"storing {detections:,} detections"):
            fill(store, Path(name), detections)
        print(
            f"{store.get('next_track') - 1:,} tracks; {store.path.stat().st_size >> 20} MB on disk"
        )
        with timed("counts and MaxN"):
            present = files.read_files(store)
            survey = read_survey(store, present.values(), [], 0.5, no_embeddings)
            recordings, _ = count_recordings(survey, present, [])
            assert {recording.peaks["fish"].maxn for recording in recordings} == {FISH_PER_FRAME}
        with timed("counts, and all tables, exports and the report"):
            recount(store, settings, {}, no_embeddings, {}, {})
        time_look_ups(store)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory: {peak >> (20 if sys.platform == 'darwin' else 10)} MB")


if __name__ == "__main__":
    main()
