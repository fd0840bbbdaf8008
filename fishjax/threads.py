"""Iterators that use threads, so that Python works on one item while XLA or FFmpeg has another."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any


def threaded_map[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int = 2,
    ahead: int = 0,
    warm_up: bool = True,
) -> Generator[R]:
    """`map`, in order, on `threads` threads, and at least `ahead` items ahead of the caller.

    With `warm_up` the first item runs alone, since it may have to compile something.
    """
    pending: collections.deque[Future[R]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for index, item in enumerate(items):
            pending.append(pool.submit(function, item))
            if warm_up and index == 0:
                wait(pending)
            if len(pending) > max(threads, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch[T](items: Iterator[T], ahead: int) -> Iterator[T]:
    """The same items, and then the same error if any, read `ahead` on another thread."""
    end: Any = object()
    fetched = threaded_map(lambda _: next(items, end), itertools.count(), 1, ahead)
    yield from itertools.takewhile(lambda item: item is not end, fetched)
