"""Choosing from lists, and ordering names."""

import re
from collections.abc import Sequence


def evenly_spaced[T](items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def natural_key(name: str) -> list[str | int]:
    """A sort key that puts `img2` before `img10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]
