"""Write pictures with synthetic fish, as a COCO or YOLO dataset."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from fishjax.config.settings import Settings
from fishjax.data.cutouts import read_cutouts
from fishjax.data.datasets import Dataset
from fishjax.data.frames import Frame
from fishjax.formats import coco, masks, yolo
from fishjax.media.files import digest
from fishjax.media.images import Mask, Rgb, write_image
from fishjax.media.workdir import check_run_settings, lock_workdir
from fishjax.progress import log, progress
from fishjax.synth.compositor import Composite, FishBank, composite_batch
from fishjax.synth.fish import fish_bank
from fishjax.threads import threaded_map
from fishjax.training.batches.segmenter import CropSettings, TrainingFrame, segmenter_batch
from fishjax.viz import drawing

_BATCH = 4


def _composites(
    settings: Settings, cutouts: FishBank | None, habitats: list[TrainingFrame]
) -> Iterator[tuple[Rgb, list[Mask]]]:
    """Each picture, with a mask for each fish that shows in it."""
    count = settings.generate.count
    views = CropSettings(
        (settings.generate.height, settings.generate.width), settings.train.crop_zoom
    )
    if cutouts is None:
        cutouts = fish_bank(jax.random.key(settings.seed), settings.train.fish)
    bank = jax.device_put(cutouts)
    keys = jax.random.split(jax.random.key(settings.seed + 1), (-(-count // _BATCH), _BATCH))

    def batch(first: int) -> Composite:
        frames = segmenter_batch(habitats, views, settings.seed, range(first, first + _BATCH))[
            "frame"
        ]
        no_fish = np.zeros(frames.shape[:3], np.float32)
        return jax.device_get(
            composite_batch(keys[first // _BATCH], frames, no_fish, bank, settings.stage1.pasting)
        )

    firsts = range(0, count, _BATCH)
    for first, made in zip(firsts, threaded_map(batch, firsts), strict=True):
        for image, ids in zip(made.image[: count - first], made.instances, strict=False):
            yield image, [ids == k for k in np.flatnonzero(np.bincount(ids.ravel())) if k]


def run(settings: Settings, dataset: Dataset, workdir: Path, cutouts: Path | None = None) -> None:
    bank = read_cutouts(cutouts) if cutouts else None
    if "train.fish" in settings.auto:
        fish_count = min(2 * settings.generate.count, settings.train.fish)
        settings = settings.updated({"train.fish": fish_count})
    config, split = settings.generate, dataset.open_frames("train")
    habitats = [TrainingFrame(frame) for frame in split.frames if frame.empty]
    habitats += [TrainingFrame(Frame(f.name, f.read_plate)) for f in split.frames if f.read_plate]
    if not habitats:
        log.warning("No frame is in a folder called `empty`, so all are taken to be free of fish.")
    used = ("stage", "seed", "generate.", "train.crop_zoom", "stage1.")
    facts = {
        "the training data": split.digest,
        "--cutouts": None if bank is None else digest(bank.tobytes()),
        **{k: v for k, v in settings.flat().items() if k.startswith(used)},
    }
    with lock_workdir(workdir):
        check_run_settings(workdir / "run.json", facts)
        tiles: list[Rgb] = []
        made = _composites(
            settings, bank, habitats or [TrainingFrame(frame) for frame in split.frames]
        )

        def write_images() -> Iterator[coco.Image]:
            for number, (image, fish) in enumerate(progress(made, "Generating", config.count), 1):
                name = f"{number:06}.jpg"
                if config.format == "yolo":
                    name = f"{'val' if number % 10 == 2 else 'train'}/{name}"
                write_image(workdir / "images" / name, image)
                if len(tiles) < drawing.MAX_TILES:
                    tiles.append(drawing.draw_masks(image, label=np.any(fish, 0) if fish else None))
                yield coco.Image(name, image.shape[:2], masks.to_instances(fish), masks=fish)

        if config.format == "yolo":
            for name, size, instances, *_ in write_images():
                yolo.write_labels((workdir / "labels" / name).with_suffix(".txt"), instances, size)
            splits = ("train", "val")[: config.count]
            yolo.write_description(workdir / "data.yaml", ["fish"], splits)
        else:
            coco.write(workdir / "annotations.json", write_images(), ["fish"], "Made by fishjax")
        write_image(workdir / "contact_sheet.png", drawing.contact_sheet(tiles))
    log.info("%d pictures with %s labels are in %s", config.count, config.format.upper(), workdir)
