"""The log, and progress bars with the time left."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

import tqdm

log = logging.getLogger("fishjax")


def progress(
    items: Iterable[Any] | None, title: str, total: int | None = None, done: int = 0
) -> tqdm.tqdm:
    """A progress bar over `items`, starting at `done`. In a log file it updates every 30 s."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm.tqdm(
        items,
        title,
        total,
        initial=done,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.05,
        delay=1,
    )
