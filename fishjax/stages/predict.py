"""Write a mask for each picture. Running again does only the added or changed ones."""

import dataclasses
from pathlib import Path

from fishjax.data import images, pictures, saved_model
from fishjax.data.files import (
    VIDEO_SUFFIXES,
    WORKDIR_MARK,
    digest,
    find_files,
    read_json,
    write_json,
)
from fishjax.data.frames import Frame, evenly
from fishjax.errors import InputError
from fishjax.inference.model import Model
from fishjax.progress import log, progress
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed


def _mask_path(workdir: Path, frame: Frame) -> Path:
    return workdir / "masks" / f"{frame.name}.png"


def _update(model: Model, frame: Frame, source: str, workdir: Path) -> bool:
    """Writes the frame's mask unless it is up to date, and says whether it did."""
    mask, receipt = (
        _mask_path(workdir, frame),
        workdir / WORKDIR_MARK / f"{digest(frame.name)}.json",
    )
    content = frame.read_image()
    now = {"source": source, "content": digest(content)}
    if mask.exists() and receipt.exists():
        before = read_json(receipt)
        if before["content"] == now["content"]:
            return False
        if before["source"] != source:
            raise InputError(
                f"{mask} is the mask of another {frame.name}, from {before['source']}. "
                "Use another --workdir."
            )
        mask.unlink()  # It must not outlive its picture, even if the new one cannot be read.
    images.write_image(mask, model.predict(images.decode_image(content, frame.name)))
    write_json(receipt, now)
    return True


def run(job: Job) -> None:
    assert job.model
    frames, model, root = (
        job.dataset.unchecked(job.split),
        job.load_model(),
        job.dataset.root.resolve(),
    )
    if job.dataset.name == "footage" and (videos := find_files(root, VIDEO_SUFFIXES)):
        log.warning(
            "Video is not read, so %d files are left out, such as %s.", len(videos), min(videos)
        )
    facts = {"--model": saved_model.weights_digest(job.model), **dataclasses.asdict(model.settings)}
    source = str(root.parent if root.is_file() else root)
    with claimed(job, "predict.json", facts) as workdir:
        done, written = [], 0
        for frame in progress(frames, "Predicting", len(frames)):
            try:
                written += _update(model, frame, source, workdir)
                done.append(frame)
            except (InputError, FileNotFoundError, PermissionError) as error:
                log.error("%s", error)
        tiles = [
            pictures.outlined(
                f.image(), images.decode_mask(_mask_path(workdir, f).read_bytes(), f.name)
            )
            for f in evenly(done, pictures.SHEET)
        ]
        if tiles:
            images.write_image(workdir / "masks.png", pictures.contact_sheet(tiles))
    log.info("%d masks are in %s; %d are new.", len(done), workdir / "masks", written)
    if failed := len(frames) - len(done):
        raise InputError(f"{failed} of {len(frames)} pictures, named above, got no mask.")
