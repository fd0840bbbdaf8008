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
    settings: Settings, bank: FishBank, backgrounds: list[TrainingFrame]
) -> Iterator[tuple[Rgb, list[Mask]]]:
    """Yields each picture, with a mask for each fish that shows in it."""
    config, count = settings.generate, settings.generate.count
    crops = CropSettings((config.height, config.width), settings.train.crop_zoom)
    bank = jax.device_put(bank)
    keys = jax.random.split(jax.random.key(settings.seed + 1), (-(-count // _BATCH), _BATCH))

    def batch(first: int) -> Composite:
        numbers = range(first, first + _BATCH)
        frames = segmenter_batch(backgrounds, crops, settings.seed, numbers)["frame"]
        no_fish = np.zeros(frames.shape[:3], np.float32)
        return jax.device_get(
            composite_batch(keys[first // _BATCH], frames, no_fish, bank, settings.stage1.pasting)
        )

    firsts = range(0, count, _BATCH)
    for first, made in zip(firsts, threaded_map(batch, firsts), strict=True):
        pictures, id_maps = np.asarray(made.image), np.asarray(made.instances)
        for image, ids in zip(pictures[: count - first], id_maps, strict=False):
            yield image, [ids == k for k in np.flatnonzero(np.bincount(ids.ravel())) if k]


def run(settings: Settings, dataset: Dataset, workdir: Path, cutouts: Path | None = None) -> None:
    config, split = settings.generate, dataset.open_frames("train")
    backgrounds = [frame for frame in split.frames if frame.empty]
    backgrounds += [Frame(f.name, f.read_plate) for f in split.frames if f.read_plate]
    if not backgrounds:
        log.warning("No frame is in a folder called `empty`, so all are taken to be free of fish.")
        backgrounds = split.frames
    given_fish = None if "train.fish" in settings.auto else settings.train.fish
    if cutouts:
        bank = read_cutouts(cutouts)
    else:
        count = given_fish or min(2 * config.count, settings.train.fish)
        bank = fish_bank(jax.random.key(settings.seed), count)
    prefixes = "stage", "seed", "generate.", "train.crop_zoom"
    used = {name: value for name, value in settings.flat().items() if name.startswith(prefixes)}
    used |= {"the training data": split.digest, "train.fish": given_fish}
    used["--cutouts"] = cutouts and digest(bank.tobytes())
    with lock_workdir(workdir):
        check_run_settings(workdir / "run.json", used)
        tiles: list[Rgb] = []
        made = _composites(settings, bank, [TrainingFrame(frame) for frame in backgrounds])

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
