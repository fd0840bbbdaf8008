"""`report.html`: one page that needs no other file and no network."""

import base64
import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from fishjax.media import images
from fishjax.media.files import write_file
from fishjax.sequences import evenly_spaced
from fishjax.survey import stills
from fishjax.survey.counting import BINS, Seen, Summary
from fishjax.survey.manual import Compared

_PEAKS, _CURVES, _TRACKS, _DOUBTFUL = 200, 200, 300, 12  # The most that the page shows.
_SIDE = 640
_NEAR = 0.25  # How far from the threshold a score is still in doubt.


def _embedded(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _figure(seen: Seen, caption: str) -> dict[str, Any]:
    image = stills.drawn(stills.preview(*seen, _SIDE), seen.moment)
    picture = _embedded(images.encode_image(image, ".jpg", 75))
    return {"picture": picture, "caption": caption, "file": seen.file, "moment": seen.moment}


def _doubts(summaries: Sequence[Summary]) -> Iterator[tuple[float, Seen]]:
    """For each two seconds of footage, the frame whose scores lie nearest the threshold."""
    for recording in (summary.recording for summary in summaries):
        for file in recording.files:
            best: tuple[float, Seen] | None = None
            for _, moment in recording.counted(file, recording.threshold - _NEAR):
                near = [f for f in moment.fish if f.score < recording.threshold + _NEAR]
                doubt = sum(_NEAR - abs(fish.score - recording.threshold) for fish in near)
                if best and best[1].moment.time // 2 != moment.time // 2:
                    yield best
                    best = None
                if doubt > (best[0] if best else 0):
                    best = doubt, Seen(file, moment._replace(fish=near))
            if best:
                yield best


def _gallery(summaries: Sequence[Summary]) -> list[dict[str, Any]]:
    """The longest tracks of each recording in turn, so that every site is shown."""
    offered = []
    for summary in summaries:
        tracks = [
            (f, t)
            for f in summary.recording.files
            for t in f.tracks.values()
            if t.portraits and summary.tracks[t.number]
        ]
        tracks.sort(key=lambda pair: -pair[1].total)
        offered += [(rank, -track.total, file, track) for rank, (file, track) in enumerate(tracks)]
    chosen = heapq.nsmallest(_TRACKS, offered, key=lambda entry: entry[:2])
    return [
        {"track": track, "file": file, "picture": _embedded(file.portraits(track)[0])}
        for *_, file, track in sorted(chosen, key=lambda entry: (entry[3].label, entry[1]))
    ]


def _curve(summary: Summary) -> dict[str, Any]:
    """Steps, in a box `BINS` wide and 1 high."""
    top = max(*summary.curve.values(), 1)
    steps = "".join(f"H{place}V{1 - number / top:.3g}" for place, number in summary.curve.items())
    return {"recording": summary.recording, "top": top, "path": f"M0 1{steps}H{BINS}V1Z"}


def write_report(
    path: Path,
    summaries: Sequence[Summary],
    failed: dict[str, str],
    compared: Sequence[Compared],
    names: dict[int, str],
    threshold: float,
) -> None:
    peaks = [(n, label, seen) for s in summaries for label, (n, seen) in sorted(s.peaks.items())]
    doubtful = heapq.nlargest(_DOUBTFUL, _doubts(summaries), key=lambda entry: entry[0])
    filmed = [summary for summary in summaries if summary.frames > 1]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("fishjax.survey", ""), autoescape=True, trim_blocks=True
    )
    pages.filters["clock"] = _clock
    page = pages.get_template("report.html").render(
        summaries=summaries,
        failed=failed,
        compared=compared,
        names={str(track): name for track, name in names.items()},
        threshold=threshold,
        bins=BINS,
        curves=[_curve(summary) for summary in evenly_spaced(filmed, _CURVES)],
        curve_count=len(filmed),
        peaks=[
            _figure(seen, f"MaxN {n}: {label}")
            for n, label, seen in heapq.nlargest(_PEAKS, peaks, key=lambda p: p[0])
        ],
        peak_count=len(peaks),
        doubtful=[
            _figure(seen, ", ".join(f"{f.track}: {f.score:.2f}" for f in seen.moment.fish[:6]))
            for _, seen in doubtful
        ],
        gallery=_gallery(summaries),
        track_count=sum(len(summary.tracks) for summary in summaries),
    )
    write_file(path, page.encode(errors="replace"))
