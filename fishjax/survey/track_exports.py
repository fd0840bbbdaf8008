"""The fish that count, as VIAME CSV and MOTChallenge text."""

from collections.abc import Iterable, Iterator, Sequence

from fishjax.formats.viame import annotated_frame
from fishjax.media import tables, video
from fishjax.media.discovery import is_video
from fishjax.survey.counting import Recording
from fishjax.survey.ledger import Ledger
from fishjax.survey.tracks import Moment, Watched

_VIAME_HEADER = (
    "# 1: Detection or Track-id,2: Video or Image Identifier,3: Unique Frame Identifier,"
    "4-7: Img-bbox(TL_x,TL_y,BR_x,BR_y),8: Detection or Length Confidence,"
    "9: Target Length (0 or -1 if invalid),10-11+: Repeated Species,Confidence Pairs or Attributes"
)


def _clock(seconds: float) -> str:
    minutes, micro = divmod(round(seconds * 1e6), 60_000_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{micro / 1e6:09.6f}"


def _viame(frames: Iterable[tuple[str, int, Moment]], fps: float) -> Iterator[bytes]:
    """Length is -1, as VIAME's is in the world's units, not in pixels."""
    yield f"{_VIAME_HEADER}\n# metadata,fps: {fps:g}\n".encode()
    for place, index, moment in frames:
        rows = []
        for fish in moment.fish:
            x, y, width, height = fish.box
            box = x, y, round(x + width, 1), round(y + height, 1)
            rows.append([fish.track, place, index, *box, fish.score, -1, fish.label, fish.score])
            if fish.outline:
                rows[-1].append(" ".join(["(poly)", *(f"{v:g}" for p in fish.outline for v in p)]))
        yield tables.csv_bytes(rows)


def _mot(moments: Iterable[Moment]) -> Iterator[bytes]:
    for moment in moments:
        for track, _, score, (x, y, width, height), *_ in moment.fish:
            box = f"{x + 1:g},{y + 1:g},{width:g},{height:g}"
            yield f"{moment.frame + 1},{track},{box},{score:g},-1,-1,-1\n".encode()


def _export_video(ledger: Ledger, recording: Recording, file: Watched, fps: float) -> None:
    rate = float(video.read_header(file.source).rate)

    def moments() -> Iterator[Moment]:
        return (moment for _, moment in recording.counted(file))

    frames = (
        (_clock(moment.time), annotated_frame(moment.time, fps, rate), moment)
        for moment in moments()
    )
    ledger.write(f"exports/viame/{file.name}.csv", _viame(frames, min(fps or rate, rate)))
    ledger.write(f"exports/mot/{file.name}.txt", _mot(moments()))


def export_tracks(ledger: Ledger, recordings: Sequence[Recording], fps: float) -> None:
    """One file of each kind for a video, and one VIAME file for all the stills of a folder."""
    folders: dict[str, list[tuple[Recording, Watched]]] = {}
    for recording in recordings:
        for file in recording.files:
            if is_video(file.source):
                _export_video(ledger, recording, file, fps)
            else:
                folders.setdefault(file.name[: file.name.rfind("/") + 1], []).append(
                    (recording, file)
                )
    for folder, stills in folders.items():
        frames = (
            (file.name.removeprefix(folder), index, moment)
            for index, (recording, file) in enumerate(sorted(stills, key=lambda s: s[1].name))
            for _, moment in recording.counted(file)
        )
        ledger.write(f"exports/viame/{folder}stills.csv", _viame(frames, 1))
