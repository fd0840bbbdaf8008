"""Choosing what to paste into a scene, and where: lone fish, shoals of one species, and clutter."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fishjax.synth.clutter import Clutter, Kind, log_uniform
from fishjax.synth.sprites import Pose, Sprite

_NEAR = 0.5  # The share of large fish that are close to the camera, and have almost no haze.


@dataclasses.dataclass(frozen=True)
class ShoalSettings:
    """What a synthetic scene holds.

    Attributes:
        length: the range of a fish's length, in pixels.
        groups: the mean number of groups.
        shoal_share: the share of groups that are not a lone fish.
        largest_shoal: the most fish in a group.
        coverage: no group is added once fish cover about this share of the picture.
        clutter: the mean number of things that are not fish.
        own_share: the share of groups that are made of the site's own fish, if there are any.
        blur: the footage's own blur, as a sigma in pixels.
    """

    length: tuple[float, float] = (12, 240)
    groups: float = 6
    shoal_share: float = 0.5
    largest_shoal: int = 100
    coverage: float = 0.25
    clutter: float = 3
    own_share: float = 0.4
    blur: float = 0.6


class SpriteBank(NamedTuple):
    """All that can be pasted. `own_fish` are cut from the footage."""

    fish: Sequence[Sprite]
    clutter: Clutter
    own_fish: Sequence[Sprite] = ()


class Lighting(NamedTuple):
    """How the water changes an object's colour.

    Attributes:
        brightness: the object's, over that of what is behind it.
        clarity: the share of its own light that reaches the camera. The rest is haze.
        greying: how much of its own colour is lost.
        whiteness: how much whiter its light is than the water's.
        distance: how much its haze has the colour of open water, and not of what is behind it.
        sunlit: how much it is lit as the picture's bright parts are, and not as what is behind it.
    """

    brightness: float
    clarity: float
    greying: float
    whiteness: float
    distance: float
    sunlit: float = 0


class Item(NamedTuple):
    """One thing to paste. The `nearness` orders them, and `clutter` is None for a fish."""

    nearness: float
    sprite: Sprite
    pose: Pose
    lighting: Lighting
    clutter: Kind | None = None


def _lighting(rng: np.random.Generator, brightness: tuple[float, float] = (0.25, 1.6)) -> Lighting:
    return Lighting(
        brightness=log_uniform(rng, *brightness),
        clarity=rng.uniform(0.12, 1),
        greying=rng.uniform(0, 0.8),
        whiteness=0.7 * rng.random() ** 2,
        distance=0.8 * rng.random() ** 2,
    )


def _shoal(
    rng: np.random.Generator,
    species: Sequence[Sprite],
    count: int,
    length: float,
    size: tuple[int, int],
) -> Iterator[Item]:
    """Yields fish that swim together. Those that are farther away are smaller and hazier."""
    is_own = species[0].water is not None  # Such a fish is already turned and bent.
    first, is_mixed = species[int(rng.integers(len(species)))], rng.random() < 0.4
    heading = rng.normal(0, 0.25) if is_own or rng.random() < 0.7 else rng.uniform(-1.6, 1.6)
    facing, disorder = float(rng.choice([-1, 1])), rng.uniform(0.05, 0.5)
    depth = 1.0 if is_own else log_uniform(rng, 0.65, 1.1 if count > 1 else 1.5)
    x, y = rng.uniform(0, size[1]), rng.uniform(0, size[0])
    spread = length * math.sqrt(count - 1) * log_uniform(rng, 0.2, 1)
    shared = _lighting(rng)
    if rng.random() < _NEAR * min(length / (0.15 * max(size)), 1):
        shared = shared._replace(clarity=rng.uniform(0.85, 1), sunlit=rng.random())
    for _ in range(count):
        nearness = log_uniform(rng, 0.7, 1.4)
        is_turned = not is_own and rng.random() < disorder
        width = rng.uniform(0.35, 1) if is_turned else rng.uniform(0.88, 1.1)
        pose = Pose(
            centre=(rng.normal(x, spread), rng.normal(y, 0.6 * spread)),
            length=length * nearness,
            angle=rng.normal(heading, disorder),
            stretch=(width * (facing if rng.random() > disorder else -facing), depth),
            bend=rng.normal(0, 0.12 if is_own else 0.3),
        )
        lighting = shared._replace(
            brightness=shared.brightness * rng.uniform(0.85, 1.15),
            clarity=min(
                shared.clarity * nearness ** (1 - shared.sunlit) * rng.uniform(0.85, 1.15), 1
            ),
        )
        sprite = species[int(rng.integers(len(species)))] if is_mixed else first
        yield Item(pose.length * rng.uniform(0.8, 1.2), sprite, pose, lighting)


def arrange(
    rng: np.random.Generator, bank: SpriteBank, settings: ShoalSettings, size: tuple[int, int]
) -> list[Item]:
    """Returns what to paste into a picture of `size` (height, width), the farthest first."""
    items: list[Item] = []
    room = settings.coverage * size[0] * size[1]
    for _ in range(rng.poisson(settings.groups)):
        if room <= 0:
            break
        length = log_uniform(rng, *settings.length)
        area, count = 0.22 * length**2, 1
        if rng.random() < settings.shoal_share:
            count = int(min(log_uniform(rng, 2, settings.largest_shoal), max(room / area, 2)))
        room -= count * area
        is_own = bank.own_fish and rng.random() < settings.own_share
        items += _shoal(rng, bank.own_fish if is_own else bank.fish, count, length, size)
    for _ in range(rng.poisson(settings.clutter)):
        kind, sprite = bank.clutter[rng.integers(len(bank.clutter))]
        length = log_uniform(rng, *kind.length)
        lighting = _lighting(rng, (0.7, 2.5)) if kind.is_bright else _lighting(rng)
        for _ in range(rng.integers(kind.most) + 1):
            centre = rng.uniform(0, size[1]), rng.uniform(0, size[0])
            pose = Pose(centre, length * log_uniform(rng, 0.7, 1.4), rng.uniform(-np.pi, np.pi))
            items.append(Item(log_uniform(rng, *settings.length), sprite, pose, lighting, kind))
    return sorted(items, key=lambda item: item.nearness)
