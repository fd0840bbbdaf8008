"""Timing fishjax and its peers, which are other libraries that do the same work, on one input."""

import concurrent.futures
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

Runner = Callable[[], Any]
_ROUNDS = 4
_SLICE = 0.1  # Each round calls a runner for this many seconds.
_SLOW = 3.0  # A runner that takes more seconds than this is timed only once.
_POOL = concurrent.futures.ThreadPoolExecutor(cv2.getNumberOfCPUs())


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """One piece of work on one input. `difference(ours, theirs)` must be at most `tolerance`.

    With no `difference`, the outputs come from different models and are not compared. A peer's name
    may end in `; setting`, and only its fastest setting is reported.
    """

    work: str
    case: str
    ours: Runner
    peers: dict[str, Runner]
    difference: Callable[[Any, Any], float] | None = None
    tolerance: float = 0
    unit: str = ""


class Result(NamedTuple):
    work: str
    case: str
    first_s: float  # Our first call, which compiles.
    ours_ms: float
    peer: str
    peer_ms: float
    speed_up: float
    difference: str
    agrees: bool


def _timed(runner: Runner) -> tuple[float, Any]:
    start = time.perf_counter()
    made = jax.block_until_ready(runner())
    return time.perf_counter() - start, made


def _median_seconds(runner: Runner) -> float:
    times: list[float] = []
    while sum(times) < _SLICE:
        times.append(_timed(runner)[0])
    return statistics.median(times)


def run(benchmark: Benchmark) -> Iterator[Result]:
    """Yields a result for each peer. The runners alternate, so that load affects all alike."""
    runners = {"": benchmark.ours} | benchmark.peers
    firsts = {name: _timed(runner) for name, runner in runners.items()}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(_ROUNDS):
        for name, runner in runners.items():
            if not times[name] or times[name][-1] < _SLOW:
                times[name].append(_median_seconds(runner))
    best = {name: 1e3 * min(taken) for name, taken in times.items()}
    for peer in dict.fromkeys(name.partition(";")[0] for name in benchmark.peers):
        name = min(
            (n for n in benchmark.peers if n.partition(";")[0] == peer), key=best.__getitem__
        )
        difference = (
            benchmark.difference(firsts[""][1], firsts[name][1]) if benchmark.difference else None
        )
        yield Result(
            benchmark.work,
            benchmark.case,
            firsts[""][0],
            best[""],
            name,
            best[name],
            best[name] / best[""],
            difference="" if difference is None else f"{difference:.2g} {benchmark.unit}",
            agrees=difference is None or difference <= benchmark.tolerance,
        )


def per_image(name: str, function: Callable[..., Any], *batches: Any) -> dict[str, Runner]:
    """Returns runners of a peer that takes one image: with its own threads, or one per core."""

    def pooled() -> list[Any]:
        cv2.setNumThreads(1)
        made = list(_POOL.map(function, *batches))
        cv2.setNumThreads(-1)
        return made

    settings: dict[str, Runner] = {name: lambda: list(map(function, *batches))}
    return settings | ({f"{name}; a thread a core": pooled} if len(batches[0]) > 1 else {})


def mean_abs_difference(ours: Any, theirs: Any) -> float:
    """Returns the mean absolute difference of two batches, in levels of 255."""
    a, b = (np.asarray(x.cpu() if hasattr(x, "cpu") else x) for x in (ours, theirs))
    a, b = (x * np.float32(1 if x.dtype == np.uint8 else 255) for x in (a, b))
    return float(np.abs(a - b).mean())
