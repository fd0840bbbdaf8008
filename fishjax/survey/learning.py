"""Learning from corrections: a model fine-tuned on the confirmed frames surveys the footage again.

The new results go into a store of their own, and replace the old ones in one transaction. So the
survey is whole at every moment, and after a kill the work resumes where it stopped.
"""

import dataclasses
import shutil
from collections.abc import Callable
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.inference import model_folder
from fishjax.inference.loading import load
from fishjax.media import images, video
from fishjax.media.files import WORKDIR_MARK, digest
from fishjax.media.images import Rgb
from fishjax.media.plates import PLATE_WINDOW, with_plates
from fishjax.progress import log
from fishjax.sequences import evenly_spaced
from fishjax.structures import FrameInstances
from fishjax.survey import reopening
from fishjax.survey.processing import process_file
from fishjax.survey.session import Session
from fishjax.survey.stereo import records
from fishjax.survey.store import files, results
from fishjax.survey.store.database import STORE_NAME, Store, open_store
from fishjax.survey.store.files import SurveyFile

type OnProgress = Callable[[str, float], None]  # A step's title, and the share of it that is done.

_MAX_FRAMES = 200  # They are held in memory.
_MAX_SIDE = 1920


def confirmed_frames(session: Session) -> list[tuple[SurveyFile, int]]:
    """The file and the number of each frame in which a person has confirmed a count."""
    by_content = {file.content: file for file in session.files.values()}
    return [
        (file, number)
        for file in by_content.values()
        for number, frame in sorted(session.survey.corrections.of_file(file).items())
        if frame.confirmed
    ]


def _image_and_plate(file: SurveyFile, frame: FrameInstances) -> tuple[Rgb, Rgb | None]:
    if not file.is_video:
        return images.decode_image(file.path.read_bytes(), file.path, _MAX_SIDE), None
    rate = video.read_header(file.path).rate
    window = PLATE_WINDOW / rate
    start = min(Fraction(frame.time) - window / 2, Fraction(file.seconds) - window)
    around = video.read_frames_from(file.path, max(start, Fraction(0)))
    plated = with_plates(around, lambda one: abs(one.time - frame.time) < 1e-4, _MAX_SIDE)
    for found in islice(plated, 1):
        return found.image, found.plate
    raise InputError(f"{file.path} has no frame at {frame.time:.2f} s. Has it changed?")


def _fine_tune(
    settings: Settings,
    frames: list[tuple[SurveyFile, FrameInstances]],
    model: Path,
    scratch: Path,
    on_progress: OnProgress,
) -> Path:
    from fishjax.training.corrections import CorrectedFrame, fine_tune  # It is slow to import.

    examples = []
    for index, (file, frame) in enumerate(frames):
        on_progress("Reading the confirmed frames", index / len(frames))
        image, plate = _image_and_plate(file, frame)
        boxes = frame.instances.resized(frame.size, image.shape[:2]).boxes
        examples.append(CorrectedFrame(image, plate, np.float32(boxes)))
    return fine_tune(
        settings,
        model,
        examples,
        scratch,
        lambda share: on_progress("Fine-tuning the model", share),
    )


def _process_again(
    settings: Settings, session: Session, model: Path, target: Store, on_progress: OnProgress
) -> None:
    predictor, footage = load(model), list(session.files.values())
    sizes = np.cumsum([0, *(max(file.seconds, 0.2) for file in footage)])
    for file, done in zip(footage, sizes, strict=False):
        on_progress("Counting again with the new model", done / sizes[-1])
        if not results.is_finished(target, file.content):
            process_file(predictor, settings, target, file.path, file.content)


def _unused_folder(workdir: Path) -> str:
    numbers = (int(path.name) for path in workdir.glob("learned/*") if path.name.isdecimal())
    return f"learned/{max(numbers, default=0) + 1}/model"


def _replace_model(store: Store, source: Store, model: Path) -> None:
    """Makes the results in `source` the survey's. All its tracks get new numbers."""
    old, new = store.get("settings"), model_folder.weights_digest(model)
    settings = model_folder.read_settings(model)
    ancestors = [*store.get("learned", {}).get("ancestors", ()), old["--model"]]
    folder = model.relative_to(store.path.parent).as_posix()
    with store.transaction():
        results.replace_all(source, store)
        files.renumber_tracks(store)
        records.forget_measurements(store)
        kept = {name: old[name] for name in ("video.fps", "model.variant")}
        store.set("settings", kept | {"--model": new} | dataclasses.asdict(settings))
        store.set("model_digest", new)
        store.set("learned", {"folder": folder, "ancestors": ancestors})
        store.query("DELETE FROM properties WHERE name = 'learning'")


def _check_footage(session: Session) -> None:
    sources = files.read_sources(session.store)
    for row in (row for row in files.read_rows(session.store) if row.present and row.first_track):
        if (
            row.name not in session.files
            or files.identify(sources, row.path).content != row.content
        ):
            raise InputError(
                f"{row.path} has moved or changed. Learning needs all the footage, so run the "
                "survey again with --data=ITS_FOLDER first."
            )


def learn(store: Store, given: Settings, on_progress: OnProgress) -> Path:
    """Returns the folder of the new model, once the survey has its results.

    Names and edits stay as they are. The caller holds the workdir's lock, and then recounts.
    """
    session, workdir = Session(store), store.path.parent
    settings, old_model = reopening.last_settings(store, given), reopening.find_model(store)
    frames = [
        (file, next(session.survey.read_frames(file, 0, number, number, outlines=False)))
        for file, number in evenly_spaced(confirmed_frames(session), _MAX_FRAMES)
    ]
    if not any(len(frame.instances) for _, frame in frames):
        raise InputError("Confirm some frames with fish first: the model learns from those.")
    _check_footage(session)

    scratch = workdir / WORKDIR_MARK / "learning"
    boxes = (repr((file.content, one.number, one.instances.boxes.tolist())) for file, one in frames)
    inputs = digest(store.get("settings")["--model"], *boxes)
    begun = store.get("learning", {})
    if begun.get("inputs") != inputs:
        shutil.rmtree(scratch, ignore_errors=True)
        begun = {"inputs": inputs, "folder": _unused_folder(workdir)}
        store.set("learning", begun)
    model = workdir / begun["folder"]
    if not model.exists():
        scratch.mkdir(parents=True, exist_ok=True)
        tuned = _fine_tune(settings, frames, old_model, scratch, on_progress)
        model.parent.mkdir(parents=True, exist_ok=True)
        tuned.rename(model)
    with open_store(scratch / STORE_NAME) as target:
        _process_again(settings, session, model, target, on_progress)
        _replace_model(store, target, model)
    shutil.rmtree(scratch, ignore_errors=True)
    log.info("To use what was learned in another survey, give it --model=%s", model)
    return model
