"""Write stage 1 composites as a COCO or YOLO dataset."""

from collections.abc import Iterator

import jax
import numpy as np

from fishjax.config import settings
from fishjax.config.defaults import BUDGET
from fishjax.data.frames import Frame
from fishjax.formats import coco, masks, yolo
from fishjax.media.files import digest
from fishjax.media.images import Mask, Rgb, write_image
from fishjax.progress import log, progress
from fishjax.stages.job import Job
from fishjax.stages.workdir import claimed
from fishjax.synth.compositor import Composite, composite_batch
from fishjax.threads import threaded_map
from fishjax.training.batches.segmenter import CropSettings, TrainingFrame, segmenter_batch
from fishjax.viz import drawing

_BATCH = 4


def _composites(job: Job, habitats: list[TrainingFrame]) -> Iterator[tuple[Rgb, list[Mask]]]:
    """Each picture, with a mask for each fish that shows in it."""
    config, count = job.config, job.config.generate.count
    views = CropSettings((config.generate.height, config.generate.width), config.train.crop_zoom)
    bank = jax.device_put(job.bank(config.train.fish or min(2 * count, BUDGET["fish"])))
    keys = jax.random.split(jax.random.key(config.seed + 1), (-(-count // _BATCH), _BATCH))

    def batch(first: int) -> Composite:
        frames = segmenter_batch(habitats, views, config.seed, range(first, first + _BATCH))[
            "frame"
        ]
        no_fish = np.zeros(frames.shape[:3], np.float32)
        return jax.device_get(
            composite_batch(keys[first // _BATCH], frames, no_fish, bank, job.recipe("stage1"))
        )

    firsts = range(0, count, _BATCH)
    for first, made in zip(firsts, threaded_map(batch, firsts), strict=True):
        for image, ids in zip(made.image[: count - first], made.instances, strict=False):
            yield image, [ids == k for k in np.flatnonzero(np.bincount(ids.ravel())) if k]


def run(job: Job) -> None:
    config, split = job.config.generate, job.dataset.open_frames("train")
    habitats = [TrainingFrame(frame) for frame in split.frames if frame.empty]
    habitats += [TrainingFrame(Frame(f.name, f.read_plate)) for f in split.frames if f.read_plate]
    if not habitats:
        log.warning("No frame is in a folder called `empty`, so all are taken to be free of fish.")
    used = ("stage", "seed", "generate.", "train.fish", "train.crop_zoom")
    facts = {
        "the training data": split.digest,
        "--cutouts": None if job.cutouts is None else digest(job.cutouts.tobytes()),
        **{k: v for k, v in settings.flatten(job.config).items() if k.startswith(used)},
    }
    with claimed(job, "run.json", facts) as workdir:
        tiles: list[Rgb] = []
        made = _composites(job, habitats or [TrainingFrame(frame) for frame in split.frames])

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
