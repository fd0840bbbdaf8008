"""Measures how often the species that fishjax suggests, and those that it applies, are right.

    python -m benchmarks.naming truth.csv videos --cache=runs/naming.npz

`truth.csv` has a row `file,frame,label,x,y,w,h` for each fish that a person named. Its boxes are
linked into tracks; or, given a survey's workdir in place of the videos, they label that survey's
tracks. A script then gives some tracks their true names, and the others are scored.
"""

import argparse
import collections
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import jax
import numpy as np

from fishjax.inference import weights
from fishjax.inference.embedding import embed_crops
from fishjax.media import images, video
from fishjax.media.user_tables import read_table
from fishjax.models.encoders import ENCODERS
from fishjax.ops.boxes import box_iou
from fishjax.survey.naming import MIN_CHANCE, guess
from fishjax.survey.store import results
from fishjax.survey.store.database import open_store
from fishjax.survey.store.files import read_files
from fishjax.survey.tracker import Tracker
from fishjax.survey.tracks import MIN_SIDE

type Truth = dict[str, dict[int, list[tuple[str, list[float]]]]]  # By file and frame.
type Track = tuple[str, list[images.Rgb]]  # The true species, or "" if it is not known; and crops.

_NAMES = 1, 5, 20, 60, 120
_SCENARIOS = "any", "the 3 commonest", "a random half", "all but the commonest", "the commonest"
_DRAWS = 100
_SIDE = 112


def read_truth(path: Path) -> Truth:
    truth: Truth = collections.defaultdict(lambda: collections.defaultdict(list))
    for row in read_table(path, "file", "frame", "label"):
        if row.text("label") not in ("", "NULL"):
            box = [float(row.text(column)) for column in "xywh"]
            truth[row.text("file")][row.whole("frame")].append((row.text("label").lower(), box))
    return truth


def _crop(image: images.Rgb, box: np.ndarray) -> images.Rgb:
    """As a survey stores it: square, with a margin, and compressed."""
    side = max(round(1.25 * box[2:].max()), 8)
    square = cv2.getRectSubPix(image, (side, side), tuple(box[:2] + box[2:] / 2))
    jpeg = images.encode_image(images.resize(square, (_SIDE, _SIDE)), ".jpg", 80)
    return images.decode_image(jpeg, "a crop")


def _true_tracks(truth: Truth, videos: Path) -> Iterator[Track]:
    """Each species' boxes as tracks, with crops from a quarter, a half and three quarters along."""
    for name, frames in truth.items():
        trackers = {label: Tracker() for fish in frames.values() for label, _ in fish}
        tracks = collections.defaultdict(list)
        for frame in video.read_frames(videos / name):
            for label, tracker in trackers.items():
                fish = frames.get(frame.number, [])
                boxes = np.reshape([box for species, box in fish if species == label], (-1, 4))
                numbers = tracker.update(float(frame.time), boxes, np.ones(len(boxes)))
                for number, box in zip(numbers, boxes, strict=True):
                    tracks[label, number].append(_crop(frame.image(), box))
        for (label, _), crops in tracks.items():
            yield label, [crops[i] for i in sorted({len(crops) * n // 4 for n in (1, 2, 3)})]


def _surveyed_tracks(truth: Truth, workdir: Path) -> Iterator[Track]:
    """A survey's own tracks and crops, each with the species of the true boxes that it overlaps."""
    with open_store(workdir / "survey.sqlite") as store:
        for name, file in read_files(store).items():
            votes: dict[int, list[str]] = collections.defaultdict(list)
            for found in results.read_boxes(store, file.content):
                for label, box in truth[name].get(found["frame"], []):
                    if box_iou(np.array([found["box"]]), np.array([box])).item() >= 0.5:
                        votes[found["track"]].append(label)
            for track in results.tracks_with_crops(store, file.content, MIN_SIDE):
                jpegs = results.read_crops(store, file.content, track)
                crops = [images.decode_image(jpeg, "a crop") for jpeg in jpegs]
                yield statistics.mode(votes[track] or [""]), crops


def _embed(tracks: list[Track]) -> np.ndarray:
    """With the pretrained encoder, which a survey's default model keeps frozen."""
    encoder = ENCODERS["dinov2_small"]
    shapes = jax.eval_shape(encoder.module.init, jax.random.key(0), np.zeros((1, _SIDE, _SIDE, 3)))
    tensors = weights.read_weights(encoder.weights)
    params = jax.device_put(weights.import_encoder(encoder.module, shapes["params"], tensors, ""))
    start = time.process_time()
    embeddings = np.stack([embed_crops(encoder, params, crops).mean(0) for _, crops in tracks])
    print(f"Embedding took {time.process_time() - start:.1f} s of CPU time.")
    return embeddings


def _nameable(species: np.ndarray, scenario: str, rng: np.random.Generator) -> np.ndarray:
    """The tracks that may be named. No one names the species of the others."""
    ranked = [name for name, _ in collections.Counter(species).most_common() if name]
    half = rng.permutation(ranked)[: len(ranked) // 2].tolist()
    choices = ranked, ranked[:3], half, ranked[1:], ranked[:1]
    return np.flatnonzero(np.isin(species, choices[_SCENARIOS.index(scenario)]))


def _measure(species: np.ndarray, embeddings: np.ndarray, scenario: str, count: int) -> str:
    """A row of the table. Its figures pool the tracks that were not named, over all draws."""
    rng, outcomes, start = np.random.default_rng(0), [], time.process_time()
    for _ in range(_DRAWS):
        named = rng.permutation(_nameable(species, scenario, rng))[:count].tolist()
        names, *guesses = guess({i: str(species[i]) for i in named}, dict(enumerate(embeddings)))
        outcomes += [
            (names[index] == species[i], chance, chance >= MIN_CHANCE)
            for i, index, chance in zip(*guesses, strict=True)
            if species[i]
        ]
    right, score, applied = np.array(outcomes).T
    precision = f"{right[applied > 0].mean():.0%}" if applied.any() else "-"
    cells = f"{right.mean():.0%}", f"{score.mean():.2f}", f"{applied.mean():.1%}", precision
    seconds = (time.process_time() - start) / _DRAWS
    return f"| {scenario} | {count} | {' | '.join(cells)} | {applied.sum():.0f} | {seconds:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("footage", type=Path, help="the videos, or the workdir of their survey")
    parser.add_argument("--cache", type=Path, required=True, help="an .npz file for embeddings")
    args = parser.parse_args()
    if not args.cache.exists():
        read = _surveyed_tracks if (args.footage / "survey.sqlite").exists() else _true_tracks
        tracks = list(read(read_truth(args.truth), args.footage))
        np.savez(args.cache, species=[label for label, _ in tracks], embeddings=_embed(tracks))
    species, embeddings = (np.load(args.cache)[key] for key in ("species", "embeddings"))
    counts = collections.Counter(species[species != ""].tolist())
    print(f"{len(species)} tracks, {counts.total()} of a known species: {counts.most_common()}")
    print("| species named | names | right | mean score | applied | right | number | CPU s |")
    for scenario in _SCENARIOS:
        for count in _NAMES:
            print(_measure(species, embeddings, scenario, count))


if __name__ == "__main__":
    main()
