"""Write clearer copies of pictures and video, and score the pictures."""

import functools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from fishjax.config.settings import Settings
from fishjax.data.datasets import Dataset
from fishjax.errors import InputError
from fishjax.inference.each_file import Task
from fishjax.inference.enhancing import enhance_image
from fishjax.media import images, video
from fishjax.media.discovery import is_video
from fishjax.media.files import digest, file_digest, find_files, write_json
from fishjax.media.workdir import check_run_settings, lock_workdir
from fishjax.metrics import quality
from fishjax.progress import log, progress
from fishjax.threads import prefetch

_SCORED_SIDE = 1280  # UIQM and UCIQE are measured on a copy of at most this size.


def _output(workdir: Path, name: str) -> Path:
    renamed = is_video(Path(name)) and not name.lower().endswith(".mp4")
    return workdir / "enhanced" / (name + ".mp4" * renamed)


def _references(folder: str, files: dict[str, Path]) -> dict[str, Path]:
    """Returns each picture's reference: the file of that name in `folder`, whatever its suffix."""
    if not folder:
        return {}
    found = find_files(Path(folder).expanduser())
    by_stem = {name.rpartition(".")[0]: path for name, path in found.items()}
    paired = {}
    for name in (name for name in files if not is_video(Path(name))):
        if not (path := found.get(name) or by_stem.get(name.rpartition(".")[0])):
            raise InputError(f"{folder} has no reference picture for {files[name]}.")
        paired[name] = path
    return paired


def _enhanced_frames(method: str, path: Path) -> Iterator[tuple[Fraction, images.Rgb]]:
    """Yields each frame's time and enhanced picture, at the size of the first frame."""
    state, previous_time, size = None, Fraction(0), None
    for frame in progress(video.read_frames(path), path.name, video.read_header(path).frames):
        image = frame.image()
        size = size or image.shape[:2]
        elapsed = float(frame.time - previous_time)
        result, state = enhance_image(method, images.resize(image, size), state, elapsed)
        previous_time = frame.time
        yield frame.time, result


def _enhance_file(
    method: str, references: dict[str, Path], workdir: Path, name: str, path: Path
) -> dict[str, float]:
    if is_video(Path(name)):
        frames = prefetch(_enhanced_frames(method, path), 4)
        video.write_video(_output(workdir, name), frames, video.read_header(path), keep_size=True)
        return {}
    result = enhance_image(method, images.decode_image(path.read_bytes(), path))[0]
    small = images.shrink(result, _SCORED_SIDE)
    scores = {"uiqm": quality.uiqm(small), "uciqe": quality.uciqe(small)}
    if source := references.get(name):
        reference = images.decode_image(source.read_bytes(), source)
        if reference.shape != result.shape:
            raise InputError(f"{path} and its reference {source} differ in size.")
        scores |= {"psnr": quality.psnr(result, reference), "ssim": quality.ssim(result, reference)}
    images.write_image(_output(workdir, name), result)
    return scores


def _write_scores(task: Task, files: dict[str, Path]) -> None:
    if scored := [r["result"] for r in task.records() if r["result"] and r["name"] in files]:
        means = {key: round(float(np.mean([s[key] for s in scored])), 4) for key in scored[0]}
        write_json(task.workdir / "metrics.json", means | {"pictures": len(scored)})
        log.info("%s", ", ".join(f"{key.upper()} {value:.3f}" for key, value in means.items()))


def run(
    settings: Settings,
    dataset: Dataset,
    workdir: Path,
    split: str | None = None,
    shard: tuple[int, int] | None = None,
) -> None:
    config, files = settings.enhance, dataset.files(split)
    references = _references(config.reference, files)
    if len({_output(workdir, name) for name in files}) < len(files):
        raise InputError(
            "Two videos, named like a.mov and a.mov.mp4, would get one output. Rename one."
        )
    used = {
        "enhance.method": config.method,
        "enhance.reference": references and digest(*map(file_digest, references.values())),
    }
    with lock_workdir(workdir, shard):
        check_run_settings(workdir / "enhance.json", used)
        work = functools.partial(_enhance_file, config.method, references, workdir)
        task = Task("enhance", workdir, lambda name: [_output(workdir, name)], work, shard)
        task.run(files, lambda: _write_scores(task, files))
