"""Which files a survey covers.

A file is known by its content, so its results, track numbers and names follow it when it is
renamed or moved. Identical files that are in the footage together each get a row.
"""

import collections
import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fishjax.errors import InputError
from fishjax.media.files import file_digest
from fishjax.progress import log
from fishjax.survey.store.database import Store, storable


class Source(NamedTuple):
    """What a path held when it was read.

    Attributes:
        stamp: changes whenever the file may have.
        content: the digest of its bytes, unless it could not be read.
        failure: why it has no result.
    """

    path: Path
    stamp: str
    content: str | None
    failure: str | None = None


@dataclasses.dataclass
class FileRow:
    """A row of the `files` table. `id` is None until it is saved."""

    id: int | None
    name: str
    path: Path
    content: str | None
    first_track: int | None = None
    present: bool = True
    former_names: list[str] = dataclasses.field(default_factory=list)

    @property
    def root(self) -> Path:
        """The `--data` folder in which it was last found."""
        depth = min(len(PurePosixPath(self.name).parts), len(self.path.parents))
        return self.path.parents[depth - 1]


class SurveyFile(NamedTuple):
    """A file of the survey that has a result.

    Attributes:
        name: its path under `--data`.
        first_track: the survey's number for its track 0.
        interval: the mean time between its sampled frames; 0 for a still.
    """

    name: str
    path: Path
    content: str
    first_track: int
    former_names: list[str]
    is_video: bool
    seconds: float
    interval: float
    track_count: int

    @property
    def track_numbers(self) -> range:
        return range(self.first_track, self.first_track + self.track_count)


def absolute(path: Path) -> Path:
    """The path by which a file is recorded. Links are kept: two links to a file are two files."""
    return Path(os.path.abspath(path))


def _stamp(path: Path) -> str:
    with contextlib.suppress(OSError):
        stat = path.stat()
        return json.dumps([stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    return "null"


def read_sources(store: Store) -> dict[Path, Source]:
    sources = (
        Source(Path(os.fsdecode(path)), stamp, content, failure and os.fsdecode(failure))
        for path, stamp, content, failure in store.query("SELECT * FROM sources")
    )
    return {source.path: source for source in sources}


def save_source(store: Store, source: Source) -> None:
    failure = source.failure and storable(source.failure)
    store.query(
        "REPLACE INTO sources VALUES (?, ?, ?, ?)",
        *(storable(source.path), source.stamp, source.content, failure),
    )


def unchanged_source(sources: dict[Path, Source], path: Path) -> Source | None:
    """What is known of a path, unless the file may have changed since."""
    source = sources.get(path)
    return source if source and source.stamp == _stamp(path) else None


def identify(sources: dict[Path, Source], path: Path) -> Source:
    """What a path holds now. It is read only if it may have changed, as that is slow for video."""
    known = unchanged_source(sources, path)
    if known and known.content:
        return known._replace(failure=None)
    stamp = _stamp(path)
    try:
        return Source(path, stamp, file_digest(path))
    except (FileNotFoundError, PermissionError) as error:
        return Source(path, stamp, None, str(error))


def read_rows(store: Store) -> list[FileRow]:
    """Every file that the survey has ever covered."""
    rows = store.query("SELECT * FROM files ORDER BY id")
    return [
        FileRow(
            id_,
            os.fsdecode(name),
            Path(os.fsdecode(path)),
            content,
            first,
            present,
            json.loads(former),
        )
        for id_, name, path, content, first, present, former in rows
    ]


def save_row(store: Store, row: FileRow) -> None:
    store.query(
        "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(row.id, storable(row.name), storable(row.path), row.content),
        *(row.first_track, row.present, json.dumps(row.former_names)),
    )


def _select_files(store: Store, condition: str, *values: object) -> list[SurveyFile]:
    rows = store.query(
        f"""SELECT name, path, content, first_track, former_names,
            is_video, seconds, interval, track_count
        FROM files JOIN results USING (content) WHERE {condition}""",
        *values,
    )
    return [
        SurveyFile(
            os.fsdecode(name), Path(os.fsdecode(path)), content, first, json.loads(former), *result
        )
        for name, path, content, first, former, *result in rows
    ]


def read_files(store: Store) -> dict[str, SurveyFile]:
    """The files that are present and have a result, in name order."""
    files = _select_files(store, "present AND first_track NOT NULL")
    return {file.name: file for file in sorted(files, key=lambda file: file.name)}


def file_of_track(store: Store, number: int) -> SurveyFile | None:
    """The file that has the track of this number, even if that file has been removed."""
    files = _select_files(
        store, "first_track <= ? AND track_count ORDER BY first_track DESC LIMIT 1", number
    )
    return files[0] if files and number < files[0].first_track + files[0].track_count else None


def refuse_name_clashes(store: Store, paths: dict[str, Path]) -> None:
    """Refuses a file whose name belongs to another file of the survey, which is still elsewhere."""
    sources, current = read_sources(store), set(paths.values())
    for row in read_rows(store):
        if not row.present or row.name not in paths or row.path in current:
            continue
        if row.path.exists() and identify(sources, paths[row.name]).content != row.content:
            raise InputError(
                f"{store.path.parent} holds the result of another {row.name}, from {row.path}. "
                "Give --data a folder that holds both, or use another --workdir."
            )


def refuse_other_footage(store: Store, paths: Collection[Path]) -> None:
    """Refuses `paths` if they are plainly other footage than the survey's.

    They are the same footage if one file is unchanged in its place, or if the two have half of the
    smaller one in common. One logo or test card in both is not enough.
    """
    sources = read_sources(store)
    rows = [row for row in read_rows(store) if row.present]
    if not sources or any(unchanged_source(sources, path) for path in paths):
        return
    if any(path in sources and sources[path].failure for path in paths):  # It may be repaired.
        return
    known = {row.content for row in rows} or {source.content for source in sources.values()}
    given = {identify(sources, path).content for path in paths}
    if 2 * len(known & given) < min(len(known), len(given)):
        workdir, root = store.path.parent, rows[0].root if rows else next(iter(sources)).parent
        raise InputError(
            f"{workdir} holds a survey of other footage, from {root}. For another site, give a new "
            f"--workdir. To add this footage to that survey, under its model, give "
            f"--workdir={workdir}."
        )


def _match_rows(rows: list[FileRow], footage: dict[str, Source]) -> dict[str, FileRow]:
    """The row of each file that the survey knows. Identical files each keep their own row."""
    keys: list[Callable[[str, Path, str | None], object]] = [
        lambda name, path, content: (content, path, name),
        lambda name, path, content: (content, path),
        lambda name, path, content: (content, name),
        lambda name, path, content: (content, path.name),
        lambda name, path, content: content or path,
    ]
    matched: dict[str, FileRow] = {}
    for key in keys:
        taken = {row.id for row in matched.values()}
        free: dict[object, collections.deque[FileRow]] = collections.defaultdict(collections.deque)
        for row in sorted(rows, key=lambda row: (not row.present, row.name)):
            if row.id not in taken:
                free[key(row.name, row.path, row.content)].append(row)
        for name, source in footage.items():
            candidates = free[key(name, source.path, source.content)]
            if name not in matched and candidates:
                matched[name] = candidates.popleft()
    return matched


def _number_tracks(store: Store) -> None:
    """Gives the tracks of new files the next numbers, in name order. None is ever given again."""
    next_track = store.get("next_track", 1)
    new = store.query(
        """SELECT name, id, track_count FROM files JOIN results USING (content)
        WHERE present AND first_track IS NULL"""
    )
    for _, id_, track_count in sorted(new, key=lambda row: os.fsdecode(row[0])):
        store.query("UPDATE files SET first_track = ? WHERE id = ?", next_track, id_)
        next_track += track_count
    store.set("next_track", next_track)


def renumber_tracks(store: Store) -> None:
    """Gives new numbers to the tracks of all files, whose results have been replaced."""
    store.query("UPDATE files SET first_track = NULL")
    _number_tracks(store)


def is_in_place(store: Store, path: Path) -> bool:
    """Whether a file is where it was read, with the size that it had. This reads none of it."""
    stamp = json.loads(
        store.value("SELECT stamp FROM sources WHERE path = ?", storable(path)) or "0"
    )
    return path.is_file() and (not stamp or path.stat().st_size == stamp[0])


def find_moved(store: Store, paths: Collection[Path]) -> int:
    """Records the new place of each missing file that is among `paths`, and returns how many."""
    sources, found = read_sources(store), 0
    missing = [row for row in read_rows(store) if row.present and not is_in_place(store, row.path)]
    stamps = (json.loads(sources[row.path].stamp) for row in missing if row.path in sources)
    sizes = {stamp[0] for stamp in stamps if stamp}
    alike = [absolute(path) for path in paths if path.is_file() and path.stat().st_size in sizes]
    moved = {source.content: source for source in (identify(sources, path) for path in alike)}
    with store.transaction():
        for row in (row for row in missing if row.content and row.content in moved):
            save_source(store, moved[row.content])
            save_row(store, dataclasses.replace(row, path=moved[row.content].path))
            found += 1
    return found


def _warn_of_copies(footage: dict[str, Source]) -> None:
    first: dict[str, str] = {}
    for name, source in footage.items():
        if source.content and first.setdefault(source.content, name) != name:
            log.warning("%s is a copy of %s. Both are counted.", name, first[source.content])


def update_files(store: Store, footage: dict[str, Source], root: Path) -> dict[str, str]:
    """Brings the survey's files in line with the footage, and numbers the new tracks.

    A file that was surveyed from another folder stays in the survey while it is there. A removed
    file leaves the outputs, but keeps its results and names in case it comes back.

    Args:
        store: the survey.
        footage: every file that is now under `--data`, by name.
        root: `--data`, as `absolute` gives it.

    Returns:
        Why each file that is in the survey cannot be counted, by name.
    """
    _warn_of_copies(footage)
    failures = {name: source.failure for name, source in footage.items() if source.failure}
    rows, sources = read_rows(store), read_sources(store)
    matched = _match_rows(rows, footage)
    matched_ids = {row.id for row in matched.values()}
    moved_roots = {row.root for name, row in matched.items() if row.path != footage[name].path}
    others = [row for row in rows if row.present and row.id not in matched_ids]
    paths = {source.path.resolve() for source in footage.values()} if others else set()
    with store.transaction():
        for row in others:
            if row.name in footage or row.path.resolve() in paths:  # Another row has taken over.
                row.present = False
            elif row.path.exists():
                source = identify(sources, row.path)
                if source.content == row.content and row.first_track is not None:
                    save_source(store, source)
                else:
                    failures[row.name] = f"{row.path} has no result. Run with --data={row.root}."
            elif row.path.is_relative_to(root) or row.root.exists() or row.root in moved_roots:
                row.present = False
                log.warning("%s has been removed, and is no longer counted.", row.path)
            else:
                failures[row.name] = (
                    f"{row.path} was surveyed before, and cannot be found now. Connect its disk; "
                    f"or, to drop it from the survey, make {row.root} an empty folder."
                )
            save_row(store, row)
        for name, source in footage.items():
            row = matched.get(name) or FileRow(None, name, source.path, source.content)
            if row.name != name and row.name not in row.former_names:
                row.former_names.append(row.name)
            save_row(store, dataclasses.replace(row, name=name, path=source.path, present=True))
        _number_tracks(store)
    return failures
