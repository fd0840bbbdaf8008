"""Keeping the cores busy: Python works on one item while XLA or FFmpeg has another."""

import collections
import concurrent.futures
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetch[T](items: Iterator[T], most: int) -> Iterator[T]:
    """The same items, and then the same error if any, made on another thread."""
    made: queue.Queue[tuple[Any, Exception | None]] = queue.Queue(most)
    stop = threading.Event()

    def make() -> None:
        try:
            while not stop.is_set():
                made.put((next(items), None))
        except Exception as error:
            made.put((None, error))

    threading.Thread(target=make, daemon=True).start()
    try:
        while not (entry := made.get())[1]:
            yield entry[0]
        if not isinstance(entry[1], StopIteration):
            raise entry[1]
    finally:
        stop.set()
        while not made.empty():
            made.get()


def threaded_map[T, R](work: Callable[[T], R], items: Iterable[T], threads: int = 2) -> Iterator[R]:
    """`map`, on some items at once. The first goes alone, as it may have to compile something."""
    waiting: collections.deque[concurrent.futures.Future[R]] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for number, item in enumerate(items):
            waiting.append(pool.submit(work, item))
            if not number:
                concurrent.futures.wait(waiting)
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
