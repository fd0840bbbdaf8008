"""`report.html`: one page that needs no other file and no network."""

import base64
import collections
import heapq
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import numpy as np

from fishjax.media import images
from fishjax.sequences import evenly_spaced
from fishjax.survey import pictures
from fishjax.survey.agreement import Agreement
from fishjax.survey.counting import DOUBT_MARGIN, Survey
from fishjax.survey.recordings import CountedFile, Recording
from fishjax.survey.stereo.lengths import Lengths
from fishjax.survey.store import decisions, results
from fishjax.survey.tracks import REJECTED
from fishjax.viz.agreement import plot_counts, plot_errors

# The most that the page shows of each.
_MAX_PEAKS, _MAX_CURVES, _MAX_TRACKS, _MAX_DOUBTFUL = 200, 200, 300, 12
_CURVE_BINS = 240
_LENGTH_STEPS_MM = 10, 20, 50, 100, 200  # The widths of a histogram's bins.
_MAX_LENGTH_BINS = 16
_METADATA_SHOWN = {"Date": "date_time", "Depth (m)": "depth_m", "Status": "status"}


def _data_url(picture: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _add_pictures(survey: Survey, figures: Sequence[dict[str, Any]]) -> None:
    pictures.store_previews(survey.store, [(one["file"], one["frame"]) for one in figures])
    for figure in figures:
        preview = pictures.preview(survey, figure["file"], figure["frame"])
        figure["picture"] = _data_url(images.encode_image(preview, ".jpg", 75))


def _peak_figures(survey: Survey, recordings: Sequence[Recording]) -> Iterator[dict[str, Any]]:
    peaks = (entry for recording in recordings for entry in recording.peaks.items())
    for label, (maxn, counted, number) in heapq.nlargest(_MAX_PEAKS, peaks, lambda p: p[1].maxn):
        frame = survey.counted_frame(counted, number)
        yield {"file": counted.file, "frame": frame, "caption": f"MaxN {maxn}: {label}"}


def _doubtful_figures(survey: Survey, files: Sequence[CountedFile]) -> Iterator[dict[str, Any]]:
    """The frames whose scores are closest to the threshold, at most one in any two seconds."""
    candidates = []
    for counted in files:
        order = np.argsort(-counted.doubts, kind="stable")[: np.count_nonzero(counted.doubts)]
        firsts = np.unique(counted.times[order] // 2, return_index=True)[1]
        best = order[np.sort(firsts)[:_MAX_DOUBTFUL]]
        candidates += [(counted.doubts[i], counted, int(counted.frames[i])) for i in best]
    for _, counted, number in heapq.nlargest(_MAX_DOUBTFUL, candidates, lambda c: c[0]):
        frame = survey.counted_frame(counted, number, DOUBT_MARGIN)
        fish = frame.instances.select(frame.instances.scores < survey.threshold + DOUBT_MARGIN)
        assert fish.track_ids is not None
        scores = (
            f"{n}: {score:.2f}" for n, score in zip(fish.track_ids[:6], fish.scores, strict=False)
        )
        frame = frame._replace(instances=fish)
        yield {"file": counted.file, "frame": frame, "caption": ", ".join(scores)}


def _gallery(survey: Survey, recordings: Sequence[Recording]) -> list[dict[str, Any]]:
    """The named tracks, and then the longest of each recording in turn, to show every site."""
    ranked = []
    for recording in recordings:
        tracks = [(counted.file, track) for counted in recording.files for track in counted.tracks]
        tracks.sort(key=lambda entry: -entry[1].frames * entry[1].mean_score)
        for rank, (file, track) in enumerate(tracks):
            name = survey.tracks.name(track.number)
            ranked.append((-1 if name.named_by == "user" else rank, file, track, name))
    ranked.sort(key=lambda entry: entry[0])
    gallery = []
    limit = _MAX_TRACKS + sum(rank < 0 for rank, *_ in ranked[:_MAX_TRACKS])
    for _, file, track, name in ranked[:limit]:
        for jpeg in results.read_crops(survey.store, file.content, track.number - file.first_track)[
            :1
        ]:
            about = {"file": file, "track": track, "name": name, "picture": _data_url(jpeg)}
            gallery.append(about | {"label": survey.tracks.text(track.number)})
    return sorted(gallery, key=lambda entry: (entry["label"], -entry["track"].frames))


def _summary(survey: Survey, recording: Recording) -> dict[str, Any]:
    """A row of the table of recordings, and its curve: the most fish in each bin of time."""
    files = [counted for counted in recording.files if len(counted.frames)]
    times = np.concatenate([counted.offset + counted.times for counted in files])
    totals = np.concatenate([sum(c.counts.values(), np.zeros_like(c.frames)) for c in files])
    start = times.min()
    end = min(times.max() + files[-1].file.interval, recording.deployment.end)
    bins = np.minimum(_CURVE_BINS * (times - start) / max(end - start, 1e-9), _CURVE_BINS - 1)
    curve = np.full(_CURVE_BINS, -1)
    np.maximum.at(curve, bins.astype(int), totals)
    top = max(curve.max(), 1)
    steps = "".join(f"H{x}V{1 - count / top:.3g}" for x, count in enumerate(curve) if count >= 0)
    labels = survey.tracks.labels[[track.number for c in files for track in c.tracks]]
    return {
        "recording": recording,
        "span": (start, end),
        "mean_count": totals.mean(),
        "tracks": np.sum(labels != REJECTED),
        "rejected": np.sum(labels == REJECTED),
        "top": top,
        "path": f"M0 1{steps}H{_CURVE_BINS}V1Z",
    }


def _agreement_plots(agreement: Agreement, threshold: float) -> dict[str, str]:
    if not agreement.compared:
        return {}
    counts = plot_counts((row.manual, row.fishjax) for row in agreement.compared)
    _, errors, biases, _ = zip(*agreement.by_threshold.values(), strict=True)
    curves = plot_errors(list(agreement.by_threshold), errors, biases, threshold)
    return {"counts": _data_url(counts, "png"), "errors": _data_url(curves, "png")}


def _histograms(lengths: Lengths) -> Iterator[dict[str, Any]]:
    """For each species, its lengths in bins of a round width, with empty ones at both ends."""
    by_label = collections.defaultdict(list)
    for fish in lengths.measured:
        by_label[fish.label].append(fish.length_mm)
    for label, values in sorted(by_label.items()):
        fitting = (x for x in _LENGTH_STEPS_MM if np.ptp(values) <= x * _MAX_LENGTH_BINS)
        step = next(fitting, _LENGTH_STEPS_MM[-1])
        bins = np.floor_divide(values, step).astype(int)
        margin = max((_MAX_LENGTH_BINS - np.ptp(bins)) // 2, 1)
        first = max(bins.min() - margin, 0)
        counts = np.bincount(bins - first, minlength=bins.max() - first + margin + 1)
        yield {
            "label": label,
            "counts": counts.tolist(),
            "start": first * step,
            "step": step,
            "median": np.median(values),
        }


def render_report(
    survey: Survey,
    recordings: Sequence[Recording],
    agreement: Agreement,
    lengths: Lengths,
    **sections: object,
) -> bytes:
    """The page. `sections` are `failed` and `left_out`, each causes by name, and `publication`."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("fishjax.survey", ""), autoescape=True, trim_blocks=True
    )
    pages.filters["clock"] = _clock
    summaries = [_summary(survey, recording) for recording in recordings]
    filmed = [summary for summary in summaries if summary["recording"].frame_count > 1]
    gallery, names = _gallery(survey, recordings), survey.tracks.given
    shown = {*names, *(entry["track"].number for entry in gallery)}
    metadata = [recording.deployment.metadata.standard for recording in recordings]
    described = {k: x for k, x in _METADATA_SHOWN.items() if any(one.get(x) for one in metadata)}
    peaks = list(_peak_figures(survey, recordings))
    doubtful = list(_doubtful_figures(survey, [c for r in recordings for c in r.files]))
    _add_pictures(survey, peaks + doubtful)
    page = pages.get_template("report.html").render(
        sections,
        summaries=summaries,
        described=described,
        agreement=agreement,
        plots=_agreement_plots(agreement, survey.threshold),
        histograms=list(_histograms(lengths)),
        unmeasured=collections.Counter(fish.reason for fish in lengths.unmeasured).most_common(),
        threshold=survey.threshold,
        bins=_CURVE_BINS,
        curves=evenly_spaced(filmed, _MAX_CURVES),
        curve_count=len(filmed),
        peaks=peaks,
        peak_count=sum(len(recording.peaks) for recording in recordings),
        doubtful=doubtful,
        gallery=gallery,
        names=names,
        keys=decisions.survey_keys(survey.store, shown),
    )
    return page.encode(errors="replace")
