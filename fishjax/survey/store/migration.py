"""Moving a survey of fishjax 0.3, which was kept as JSON lines, into a store.

The store is built under another name and then renamed, and only then are the old files removed.
So a kill leaves either the old survey or the new one, whole.
"""

import base64
import contextlib
import itertools
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from fishjax.errors import InputError
from fishjax.media.files import WORKDIR_MARK, atomic_path, digest, file_digest, read_json
from fishjax.progress import log, progress
from fishjax.survey.store import caches, edits, files, results
from fishjax.survey.store.database import STORE_NAME, Store, open_store
from fishjax.survey.store.outputs import record_output
from fishjax.survey.track_scores import blend_with_track

OLD_SETTINGS = "survey.json"
_FRAMES_PER_BATCH = 256
# The suffixes that 0.3 took for stills. All else that it surveyed was video.
_STILL_SUFFIXES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"


def _read_lines(path: Path) -> Iterator[results.Frame]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
            except ValueError as error:
                if path.suffix == ".partial":  # A kill cut its last line.
                    return
                raise InputError(
                    f"{path}, line {number}, is damaged. Delete it to process its file again."
                ) from error
            detections = [
                results.Detection(
                    fish["box"],
                    fish["votes"],
                    np.array(fish["outline"]) if "outline" in fish else None,
                    fish.get("area"),
                    fish.get("length"),
                    fish["track"],
                    base64.b64decode(fish.get("portrait", "")),
                )
                for fish in record["fish"]
            ]
            yield results.Frame(record["frame"], record["time"], record["size"], detections)


def _add_lines(store: Store, content: str, path: Path) -> None:
    for frames in itertools.batched(_read_lines(path), _FRAMES_PER_BATCH):  # noqa: B911
        results.add_frames(store, content, frames)


def _scores_of_0_3(found: np.ndarray, _: np.ndarray, interval: float, seconds: float) -> np.ndarray:
    return blend_with_track(found["model_score"], found["track"], interval, seconds)


def _add_files(store: Store, workdir: Path) -> None:
    mark = workdir / WORKDIR_MARK
    numbers_path = mark / "track_numbers.json"
    first_tracks = read_json(numbers_path) if numbers_path.exists() else {"next": 1}
    store.set("next_track", first_tracks["next"])
    receipts = sorted(map(read_json, mark.glob("survey/[!.]*.json")), key=lambda r: r["name"])
    for receipt in progress(receipts, "Migrating"):
        name, path, content = receipt["name"], Path(receipt["source"]), receipt["content"]
        files.save_source(store, files.Source(path, json.dumps(receipt["stamp"]), content))
        first_track = first_tracks.get(digest(name, content))
        files.save_row(store, files.FileRow(None, name, path, content, first_track))

        folder = mark / "sightings" / digest(name)
        if (folder / "frames.jsonl").exists() and not results.is_finished(store, content):
            _add_lines(store, content, folder / "frames.jsonl")
            is_video = not name.lower().endswith(_STILL_SUFFIXES)
            results.finish(store, content, is_video, _scores_of_0_3)
            if np.any(np.diff(results.read_frame_times(store, content)["time"]) < 0):
                log.warning(
                    "fishjax 0.3 misread the times of %s. Survey it in a new workdir.", name
                )
        for preview in folder.glob("[0-9]*.jpg"):
            caches.save_preview(store, content, int(preview.stem), preview.read_bytes())
        mask, overlay = f"masks/{name}.png", f"overlays/{name}.mp4"
        if (workdir / mask).exists():
            store.query("REPLACE INTO masks VALUES (?, ?)", content, (workdir / mask).read_bytes())
        for output in (mask, overlay):
            if (workdir / output).exists():
                record_output(store, output, file_digest(workdir / output))
    for partial in mark.glob("sightings/*/[!.]*.partial"):
        is_stored = store.query("SELECT 1 FROM frames WHERE content = ? LIMIT 1", partial.stem)
        # A still has one line, and its mask may be missing, so it is simply processed again.
        if not is_stored and partial.read_bytes().count(b"\n") > 1:
            _add_lines(store, partial.stem, partial)


def _add_exports(store: Store, workdir: Path) -> None:
    """0.3 listed every export that it ever wrote, even those that it then removed itself."""
    path = workdir / WORKDIR_MARK / "exported.jsonl"
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # A kill may have cut it.
            name, content = json.loads(line)
            picture = PurePosixPath(name.replace("/labels/", "/images/", 1)).with_suffix(".jpg")
            if (workdir / name).exists() or (workdir / picture).exists():
                record_output(store, name, content)


def _add_names(store: Store, workdir: Path) -> None:
    """0.3 kept the names of its last run in the report alone."""
    report = workdir / "report.html"
    page = report.read_text("utf-8", "replace") if report.exists() else ""
    if found := re.search(r"^ *const names = (\{.*\});$", page, re.MULTILINE):
        names = {int(number): species for number, species in json.loads(found[1]).items()}
        edits.compare_names(store, names).save(store)


def _warn_of_tables(workdir: Path) -> None:
    maxn = workdir / "maxn.csv"
    used = {
        "deployments": maxn.exists() and b",deployment," in maxn.read_bytes().partition(b"\n")[0],
        "manual": (workdir / "comparison.csv").exists(),
    }
    for kind in (kind for kind, was_used in used.items() if was_used):
        log.warning("fishjax 0.3 did not keep your table. Give --%s once more.", kind)


def _migrate(workdir: Path) -> None:
    """Makes the store of a 0.3 survey, with its track numbers and names. Other workdirs stay."""
    settings = workdir / OLD_SETTINGS
    if not settings.exists():
        return
    if not (workdir / STORE_NAME).exists():
        log.info("Moving the survey in %s into %s", workdir, STORE_NAME)
        with atomic_path(workdir / STORE_NAME) as partial:
            partial.unlink(missing_ok=True)
            with open_store(partial) as store, store.transaction():
                store.set("settings", read_json(settings))
                _add_files(store, workdir)
                _add_exports(store, workdir)
                _add_names(store, workdir)
        _warn_of_tables(workdir)
    mark = workdir / WORKDIR_MARK
    for folder in ("sightings", "survey"):
        shutil.rmtree(mark / folder, ignore_errors=True)
    for path in (mark / "track_numbers.json", mark / "exported.jsonl", settings):
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def open_survey(workdir: Path, lock: contextlib.AbstractContextManager[object]) -> Iterator[Store]:
    """Opens a workdir's store. It is first created or migrated if need be, with `lock` held."""
    with contextlib.ExitStack() as opened:
        with lock:
            _migrate(workdir)
            store = opened.enter_context(open_store(workdir / STORE_NAME))
        yield store
