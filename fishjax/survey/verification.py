"""Which MaxN a person has verified, and whether later changes have put it in doubt."""

from collections.abc import Iterable

from fishjax.survey.corrections import Corrections
from fishjax.survey.recordings import CountedFile, Peak, Recording, Verified
from fishjax.survey.store.edits import Edit


def confirmed_peaks(
    corrections: Corrections, files: Iterable[CountedFile], label: str
) -> list[Peak]:
    """The counted frames in which a person has confirmed this label, highest count first."""
    peaks = [
        Peak(count, counted, number)
        for counted in files
        for number, frame in sorted(corrections.of_file(counted.file).items())
        if label.casefold() in frame.confirmed
        and (count := counted.count_at(number, label)) is not None
    ]
    return sorted(peaks, key=lambda peak: -peak.maxn)


def verified_maxn(
    corrections: Corrections, files: list[CountedFile], label: str
) -> Verified | None:
    """A label's verification, unless later changes have put it in doubt.

    It holds while it covers all that is counted, its frame has not lost a fish, and no one
    has since put more fish into a frame without confirming that.
    """
    valid = [
        edit
        for counted in files
        for edit in corrections.verifications.get(counted.file.content, ())
        if (edit.species or "").casefold() == label.casefold()
        and (count := counted.count_at(edit.frame, label)) is not None
        and count >= edit.details["maxn"]
    ]
    peaks = confirmed_peaks(corrections, files, label) if valid else []
    if not peaks or not all(any(_covers(e, c) for e in valid) for c in files if len(c.frames)):
        return None
    newest = max(valid, key=lambda edit: edit.id)
    for counted in files:
        for number, frame in corrections.of_file(counted.file).items():
            is_own = label.casefold() in frame.named_species(after=newest.id)
            if is_own and (counted.count_at(number, label) or 0) > peaks[0].maxn:
                return None
    return Verified(peaks[0], newest.author, newest.time)


def coverage(recording: Recording) -> dict[str, object]:
    """What a recording counts, for the details of a `verify` edit."""
    spans = {
        counted.file.content: [int(counted.frames[0]), int(counted.frames[-1])]
        for counted in recording.files
        if len(counted.frames)
    }
    return {"spans": spans, "ignored": recording.deployment.ignored}


def _covers(edit: Edit, counted: CountedFile) -> bool:
    first, last = edit.details["spans"].get(counted.file.content, (0, -1))
    was_ignored = {tuple(region) for region in edit.details["ignored"]}
    is_inside = first <= counted.frames[0] and counted.frames[-1] <= last
    return is_inside and was_ignored <= set(counted.deployment.ignored)
