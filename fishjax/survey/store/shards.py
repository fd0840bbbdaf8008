"""Filling a store from files, in one process or in several.

SQLite's locks cannot be trusted between machines. So each shard writes a store of its own, and
merges it into the survey's when it ends, while it holds the workdir's lock.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path

from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK
from fishjax.progress import log, progress
from fishjax.survey.store import files, results
from fishjax.survey.store.database import Store, open_store

type Process = Callable[[Store, Path, str], None]  # Stores the result of a path and its digest.
type Shard = tuple[int, int]  # (i, n) takes every nth file, from the ith.


def _merge(store: Store, path: Path) -> None:
    """Moves all that a shard's store holds into `store`. After a kill it can be run again."""
    with open_store(path) as shard:
        for (content,) in shard.query("SELECT DISTINCT content FROM frames"):
            results.copy_result(shard, store, content)
        sources = shard.query("SELECT * FROM sources")
        store.execute_many("REPLACE INTO sources VALUES (?, ?, ?, ?)", sources)
    path.unlink()


def _finished(store: Store) -> set[str]:
    return {content for (content,) in store.query("SELECT content FROM results")}


def _process_files(
    target: Store,
    paths: list[Path],
    process: Process,
    sources: dict[Path, files.Source],
    finished: set[str],
) -> int:
    """Processes each file whose content is not `finished`, and returns how many failed."""
    failed = new = 0
    for path in progress(paths, "Survey"):
        source = files.identify(sources, path)
        if source != sources.get(path):
            files.save_source(target, source)
        if source.content and source.content not in finished:
            try:
                process(target, path, source.content)
                finished.add(source.content)
                new += 1
            except (InputError, FileNotFoundError, PermissionError) as error:
                source = source._replace(failure=str(error))
                files.save_source(target, source)
        if source.failure:
            log.error("%s", source.failure)
            failed += 1
    log.info("%d files are done, %d of them just now.", len(paths) - failed, new)
    return failed


def process_footage(
    store: Store,
    paths: list[Path],
    process: Process,
    shard: Shard | None,
    lock: contextlib.AbstractContextManager[object],
) -> int:
    """Gives `store` the results of the files that it lacks, and returns how many of them failed.

    Args:
        store: the survey's.
        paths: all the footage.
        process: does one file, and raises `InputError` if that file is faulty.
        shard: this process's share of `paths`; None for all of them.
        lock: is held while `store` is used. Only shards of the same number may be running.
    """
    folder = store.path.parent / WORKDIR_MARK / "shards"
    index, count = shard or (0, 1)
    own_path = folder / f"{index}-of-{count}.sqlite"
    with lock:
        for path in sorted(folder.glob("*.sqlite")):  # Those that were killed left these.
            if not shard or path == own_path or not path.stem.endswith(f"-of-{count}"):
                _merge(store, path)
        sources, finished = files.read_sources(store), _finished(store)
    own = paths[index::count]
    if not shard:
        return _process_files(store, own, process, sources, finished)
    with open_store(own_path) as target:
        with lock:
            for content in {sources[path].content for path in own if path in sources} - finished:
                if content:
                    results.copy_result(store, target, content)
        failed = _process_files(target, own, process, sources, finished)
    with lock:
        _merge(store, own_path)
    return failed


def outcomes(store: Store, paths: dict[str, Path], wait: bool) -> dict[str, files.Source] | None:
    """What became of each file, by name. With `wait`, it is None while other shards have work."""
    sources, finished = files.read_sources(store), _finished(store)
    if wait:
        current = (files.unchanged_source(sources, path) for path in paths.values())
        left = sum(not (one and (one.failure or one.content in finished)) for one in current)
        if left:
            log.info("%d files are left to other shards. The last to end writes the tables.", left)
            return None
    return {name: sources[path] for name, path in paths.items()}
