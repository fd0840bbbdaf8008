"""The demo's footage: procedural fish swim past fixed cameras."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import jax
import numpy as np

from fishjax.data.caches import cache_folder
from fishjax.media import video
from fishjax.media.images import Rgb, resize
from fishjax.synth.fish import SIZE, fish_bank
from fishjax.synth.habitats import procedural_habitat

_CLIPS, _FISH, _SECONDS, _RATE = 3, 7, 20, 15
_SIZE = 360, 640


def _frames(clip: int) -> Iterator[tuple[Fraction, Rgb]]:
    habitat_key, fish_key = jax.random.split(jax.random.key(0xD1FE + clip))
    water = jax.jit(procedural_habitat, static_argnums=(1, 2))(habitat_key, *_SIZE).astype(
        np.float32
    )
    rng, light, sprites = np.random.default_rng(clip), water.mean((0, 1)), []
    for fish, length in zip(
        fish_bank(fish_key, _FISH), np.sort(rng.uniform(70, 170, _FISH)), strict=True
    ):
        sprite = fish.astype(np.float32) / 255
        sprite[..., :3] = (0.25 * light + sprite[..., :3] * (light + 70)) * sprite[..., 3:]
        sprite = cv2.GaussianBlur(resize(sprite, (round(length),) * 2), (0, 0), 0.6)
        speed = rng.choice([-1, 1]) * rng.uniform(45, 100)
        sprites.append((sprite, speed, rng.uniform(0.1, 0.9) * _SECONDS, rng.uniform(60, 300)))
    for number in range(_SECONDS * _RATE):
        time, frame = Fraction(number, _RATE), water + rng.normal(0, 1.5, (*_SIZE, 1))
        for sprite, speed, crossing_time, depth in sprites:
            since = float(time) - crossing_time
            centre = np.array([_SIZE[1] / 2 + speed * since, depth + 18 * np.sin(since)])
            if abs(speed * since) < (_SIZE[1] + SIZE) / 2:
                linear = np.array(
                    [
                        [-np.sign(speed) * (0.96 + 0.04 * np.sin(7 * since)), 0],
                        [-18 * np.cos(since) / abs(speed), 1],
                    ]
                )
                matrix = np.column_stack([linear, centre - linear.sum(1) * len(sprite) / 2])
                layer = cv2.warpAffine(sprite, matrix, _SIZE[::-1])
                frame = frame * (1 - layer[..., 3:]) + layer[..., :3]
        yield time, np.clip(frame, 0, 255).astype(np.uint8)


def demo_videos() -> Path:
    """The folder of the demo's videos in the cache. Missing ones are rendered first."""
    folder = cache_folder() / "demo_videos"
    for clip in range(_CLIPS):
        if not (path := folder / f"dive{clip + 1}.mp4").exists():
            video.write_video(path, _frames(clip), video.VideoHeader(Fraction(_RATE)))
    return folder
