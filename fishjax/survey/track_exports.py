"""The fish that count, as VIAME CSV and MOTChallenge text."""

import collections
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np

from fishjax.formats import mot, viame
from fishjax.media import video
from fishjax.survey.counting import Survey
from fishjax.survey.recordings import CountedFile
from fishjax.survey.store.outputs import Outputs


def export_tracks(survey: Survey, files: Iterable[CountedFile], outputs: Outputs) -> None:
    """Writes a file of each kind for a video, and one VIAME file for all the stills of a folder."""
    classes, fps = survey.tracks.classes, survey.store.get("settings")["video.fps"]
    stills = collections.defaultdict(list)
    for counted in files:
        name = PurePosixPath(counted.file.name)
        if not counted.file.is_video:
            # DIVE numbers a folder's pictures in order, so one that is not counted is listed too.
            fish = survey.counted_frame(counted, 0).instances
            fish = fish.select(np.full(len(fish), len(counted.frames) > 0))
            stills[name.with_name("stills.csv")].append((name.name, fish))
            continue
        if path := outputs.stage_export(f"exports/viame/{name}.csv"):
            header = video.read_header(counted.file.path)
            viame.write_video(path, survey.counted_frames(counted), classes, header, fps)
        if path := outputs.stage_export(f"exports/mot/{name}.txt"):
            mot.write(path, survey.counted_frames(counted, outlines=False))
    for name, pictures in stills.items():
        if path := outputs.stage_export(f"exports/viame/{name}"):
            viame.write_stills(path, pictures, classes)
