"""Times the review app's calls on a made-up survey of 50 hours, with 250,000 tracks.

    python -m benchmarks.review_speed --hours=50

Each hour is a deployment, with 5,000 tracks of 10 detections. 60 tracks are named, and all others
have a suggestion. Times are CPU seconds of the server's thread. Decoding is timed on a 1080p clip.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from fishjax.config.loading import default_settings
from fishjax.review.api import CALLS
from fishjax.review.app import App, Json, Request
from fishjax.review.frames import FrameReader
from fishjax.review.worker import Worker
from fishjax.survey import tracks
from fishjax.survey.session import Session
from fishjax.survey.store import edits, files, results
from fishjax.survey.store.database import STORE_NAME, Store, open_store, remember_settings
from fishjax.survey.summaries import Summaries

FPS, FRAMES, TRACKS, FRAMES_PER_TRACK, SPECIES = 5, 18_000, 5_000, 10, 12
SIZE = 1080, 1920


def fill(store: Store, hours: int, rng: np.random.Generator) -> None:
    remember_settings(store, {"--model": "", "video.fps": FPS, "model.variant": "auto"}, ["fish"])
    store.set("last_run", {"settings": {"model.threshold": 0.5}, "failed": {}, "left_out": {}})
    frames = [results.Frame(number, number / FPS, SIZE, []) for number in range(FRAMES)]
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    ellipse = 0.5 + 0.5 * np.stack([np.cos(angles), np.sin(angles)], 1)
    for track, start in enumerate(np.sort(rng.integers(FRAMES - FRAMES_PER_TRACK, size=TRACKS))):
        box = rng.uniform((0, 0, 40, 20), (1700, 950, 200, 100)).round(1)
        votes, outline = [[0, rng.uniform(0.4, 1)]], box[:2] + box[2:] * ellipse
        for frame in frames[start : start + FRAMES_PER_TRACK]:
            frame.detections.append(results.Detection(box.tolist(), votes, outline, 1, 1, track))
    results.add_frames(store, "00", frames)
    results.finish(store, "00", is_video=True)
    for table in ("frames", "detections", "tracks", "results"):
        columns = ", ".join(row[1] for row in store.query(f"PRAGMA table_info({table})")[1:])
        copy = f"INSERT INTO {table} SELECT ?, {columns} FROM {table} WHERE content = '00'"
        store.execute_many(copy, ([f"{hour:02}"] for hour in range(1, hours)))
    names = (f"{hour:02}" for hour in range(hours))
    files.update_files(store, {n: files.Source(Path("/", n), "0", n) for n in names}, Path("/"))

    species = rng.integers(SPECIES, size=hours * TRACKS + 1)
    vectors = rng.normal(size=(SPECIES, 8))[species] + rng.normal(0, 0.3, (len(species), 8))
    given = {int(n): f"species {species[n]}" for n in rng.integers(1, len(species), 60)}
    edits.compare_names(store, given).save(store)
    embeddings = dict(enumerate(vectors[1:].astype(np.float32), 1))
    tracks.guess_species(store, files.read_files(store).values(), given, lambda: embeddings)


def time_calls(store: Store) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}

    def timed[T](title: str, work: Callable[[], T]) -> T:
        start = time.thread_time()
        result = work()
        times.setdefault(title, []).append(time.thread_time() - start)
        return result

    def call(title: str, name: str, **values: Any) -> Json:
        def respond() -> Json:
            session.refresh()
            return CALLS[name](app, Request(app, values))

        return timed(title, respond)

    session = timed("opening the store", lambda: Session(store))
    app = App(session, Summaries(session), Worker(store.path, default_settings()), "benchmark")
    while call("one call of the overview", "overview")["pending"]:
        pass
    print(f"all deployments counted: {sum(times['one call of the overview']):.2f} s")
    task = call("the next species", "next_task")
    for _ in range(15):
        place = call("its candidate frames", "plan", **task)["candidates"][0]
        where = task | {"file": place["file"], "frame": place["frame"]}
        call("the fish of a frame", "frame", **where)
        fish = call("saving an edit", "edit", **where, action="add", place=[5, 5, 50, 30])["fish"]
        count = sum(one["species"] == task["species"] for one in fish)
        call("confirming, with new candidates", "confirm", **where, count=count)
        call("saving a name", "name", tracks=[1], species=task["species"])
        task = call("the next species", "next_task", **task)
    return times


def time_decoding(path: Path, rng: np.random.Generator) -> dict[str, list[float]]:
    """For 30 frames a second, with the key frame every second that action cameras have."""
    scene = cv2.resize(rng.integers(256, size=(135, 250, 3), dtype=np.uint8), (2000, 1080))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"g": "30", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.cctx.height, stream.cctx.width = SIZE
        for number in range(60):
            image = np.ascontiguousarray(scene[:, number : number + SIZE[1]], np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    file, times = files.SurveyFile("", path, "", 0, [], True, 2, 0.2, 0), {}
    for title, step in (("decoding after a seek", -1), ("decoding the next sampled frame", 1)):
        reader, ends = FrameReader(), [time.process_time()]
        for number in range(10)[::step]:
            reader.jpeg(file, number / FPS)
            ends.append(time.process_time())
        times[title] = np.diff(ends).tolist()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=50)
    hours, rng = parser.parse_args().hours, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name, open_store(Path(name, STORE_NAME)) as store:
        fill(store, hours, rng)
        times = time_calls(store) | time_decoding(Path(name, "clip.mp4"), rng)
    for title, own in times.items():
        print(
            f"{title}: median {statistics.median(own) * 1e3:.0f} ms, most {max(own) * 1e3:.0f} ms"
        )


if __name__ == "__main__":
    main()
