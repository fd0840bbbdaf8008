"""Each deployment's MaxN and what is left to verify, counted again only when it has changed."""

import time
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from fishjax.survey import naming
from fishjax.survey.candidates import labels_to_verify
from fishjax.survey.deployments import Deployment
from fishjax.survey.session import Session


class SpeciesSummary(NamedTuple):
    """A label's MaxN. `verified_by` is None until it is verified."""

    label: str
    maxn: int
    maxn_auto: int
    verified_by: str | None


class Summary(NamedTuple):
    """A deployment in brief.

    Attributes:
        version: `Session.version` when it was made.
        seconds: the length of the part that counts.
        species: the labels to verify; none if no frame counts.
        unnamed_maxn: the most fish with no species in one frame, once others have one.
        tracks: the numbers of the tracks that count, or that were rejected.
        at_maxn: those that are in the frame of a MaxN.
    """

    version: tuple[object, ...]
    seconds: float
    species: list[SpeciesSummary]
    unnamed_maxn: int
    tracks: Int[np.ndarray, " n"]
    at_maxn: list[int]


def _summarise(session: Session, deployment: Deployment) -> Summary:
    survey, recording = session.survey, session.recording(deployment)
    peaks = recording.peaks
    labels = labels_to_verify(survey, recording) if recording.frame_count else []
    species = [
        SpeciesSummary(
            label,
            peaks[label].maxn if label in peaks else 0,
            recording.auto_maxn(label),
            recording.verified[label].author if label in recording.verified else None,
        )
        for label in labels
    ]
    at_maxn = []
    for label, (_, counted, number) in peaks.items():
        fish = survey.counted_frame(counted, number).instances
        assert fish.track_ids is not None
        at_maxn += fish.track_ids[fish.labels == survey.tracks.index(label)].tolist()
    has_unnamed = naming.UNNAMED in peaks and naming.UNNAMED not in labels
    return Summary(
        version=session.version(deployment),
        seconds=sum(len(counted.frames) * counted.file.interval for counted in recording.files),
        species=species,
        unnamed_maxn=peaks[naming.UNNAMED].maxn if has_unnamed else 0,
        tracks=np.array([span.number for c in recording.files for span in c.tracks], int),
        at_maxn=at_maxn,
    )


class Summaries:
    """A long survey takes seconds to count, so its summaries are made a few at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._made: dict[str, Summary] = {}

    def _is_current(self, deployment: Deployment) -> bool:
        made = self._made.get(deployment.name)
        return made is not None and made.version == self._session.version(deployment)

    def current(self, deployment: Deployment) -> Summary:
        if not self._is_current(deployment):
            self._made[deployment.name] = _summarise(self._session, deployment)
        return self._made[deployment.name]

    def latest(self) -> dict[str, Summary]:
        """By deployment, the summaries that have been made. Some may be out of date."""
        return {name: self._made[name] for name in self._session.deployments if name in self._made}

    def update(self, seconds: float) -> int:
        """Counts for about this long, and returns how many summaries are still out of date."""
        end = time.monotonic() + seconds
        stale = [one for one in self._session.deployments.values() if not self._is_current(one)]
        stale.sort(key=lambda one: (one.name not in self._made, self._session.version(one)[0]))
        missing = [one for one in stale if one.name not in self._made]
        queue = [*missing, *reversed(stale[: len(stale) - len(missing)])]  # Last edited first.
        for done, deployment in enumerate(queue):
            if time.monotonic() > end:
                return len(queue) - done
            self.current(deployment)
        return 0
