"""TensorBoard summaries of one phase of training."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from fishjax.media.images import Rgb


class Summaries:
    """Writes synchronously. `SummaryWriter`'s thread would die on a full disk, and then block."""

    def __init__(self, writer: EventsWriter) -> None:
        self._writer = writer

    def event(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()

    def scalar(self, name: str, value: float, step: int) -> None:
        self.event(step, summary=summary.scalar(name, value))

    def picture(self, name: str, image: Rgb, step: int) -> None:
        self.event(step, summary=summary.image(name, image, dataformats="HWC"))


@contextlib.contextmanager
def open_summaries(folder: Path, step: int) -> Iterator[Summaries]:
    """Yields a writer. TensorBoard discards what an earlier run wrote from `step` on."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(EventsWriter(str(folder / "events"))) as writer:
        summaries = Summaries(writer)
        summaries.event(step, session_log=SessionLog(status=SessionLog.START))
        yield summaries
