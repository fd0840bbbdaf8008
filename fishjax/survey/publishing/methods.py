"""A paragraph on how a survey was made, for the methods of a paper."""

import collections
from collections.abc import Iterator, Sequence

from fishjax.survey.counting import Survey
from fishjax.survey.manual import Compared
from fishjax.survey.publishing.peaks import counted_seconds
from fishjax.survey.recordings import Recording
from fishjax.survey.stereo.lengths import Lengths, length_kind
from fishjax.survey.tracks import REJECTED


def _several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _detection(survey: Survey, software: str) -> str:
    settings = survey.store.get("settings")
    model = f"encoder {settings['encoder']}"
    if student := settings.get("student"):
        model += f", student {student['encoder']}, variant {settings['model.variant']}"
    kind = "a detector" if settings.get("head") else "a segmentation model"
    labelled = settings.get("head") or settings.get("supervised")
    training = "on labelled frames" if labelled else "without labels"
    return (
        f"Fish were detected and tracked with {software}, using {kind} trained {training} "
        f"({model}, weights {settings['--model'][:12]}). Detections that scored over "
        f"{survey.threshold:g} were counted."
    )


def _sampling(survey: Survey, recordings: Sequence[Recording]) -> str:
    frames = _several(sum(recording.frame_count for recording in recordings), "frame")
    text = f"In {_several(len(recordings), 'deployment')}, {frames} were analysed"
    if seconds := sum(map(counted_seconds, recordings)):
        fps = survey.store.get("settings")["video.fps"]
        rate = f"sampled at up to {fps:g} frames per second" if fps else "with every frame used"
        text += f", from {seconds / 60:,.1f} minutes of video {rate}"
    return f"{text}. MaxN is the most individuals of a species in one frame of a deployment."


def _naming(survey: Survey, recordings: Sequence[Recording]) -> str:
    numbers = [t.number for one in recordings for counted in one.files for t in counted.tracks]
    fish = [number for number in numbers if survey.tracks.labels[number] != REJECTED]
    sources = collections.Counter(survey.tracks.name(number).named_by for number in fish)
    knows_species = len(survey.store.get("classes")) > 1
    parts = {
        "named by a person": sources["user"],
        "named automatically by their likeness to those": sources["likeness"],
        "named by the model" if knows_species else "left without a species": sources["model"],
    }
    listed = "; ".join(f"{how}: {count:,}" for how, count in parts.items() if count)
    text = f"The survey has {_several(len(fish), 'track')}" + (f" ({listed})." if fish else ".")
    if rejected := len(numbers) - len(fish):
        text += f" A person rejected {rejected:,} more."
    return text


def _verification(recordings: Sequence[Recording]) -> str:
    total = sum(len(one.peaks.keys() | one.verified.keys()) for one in recordings)
    verified = [
        checked.peak.maxn != one.auto_maxn(label)
        for one in recordings
        for label, checked in one.verified.items()
    ]
    if not verified:
        return "No MaxN was verified by a person."
    return (
        f"A person verified {len(verified):,} of {_several(total, 'MaxN value')}, and changed "
        f"{sum(verified):,} of them."
    )


def _measurements(survey: Survey, lengths: Lengths, compared: Sequence[Compared]) -> Iterator[str]:
    if measured := lengths.measured:
        by_people = sum(fish.measured_by == "user" for fish in measured)
        yield (
            f"{length_kind(survey).capitalize()} length was measured from a calibrated stereo "
            f"pair for {len(measured):,} of {len(measured) + len(lengths.unmeasured):,} fish, "
            f"{by_people:,} of them by a person."
        )
    if compared:
        differences = [row.difference for row in compared]
        yield (
            f"Against {_several(len(compared), 'manual count')}, the mean absolute error was "
            f"{sum(map(abs, differences)) / len(compared):.2f} fish and the bias "
            f"{sum(differences) / len(compared):+.2f}."
        )


def methods_paragraph(
    survey: Survey,
    recordings: Sequence[Recording],
    lengths: Lengths,
    compared: Sequence[Compared],
    software: str,
) -> str:
    """The version, the model, the settings that decide the counts, and what people checked."""
    sentences = (
        *(_detection(survey, software), _sampling(survey, recordings)),
        *(_naming(survey, recordings), _verification(recordings)),
        *_measurements(survey, lengths, compared),
    )
    return " ".join(sentences)
