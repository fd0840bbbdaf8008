"""The app's slow work, one job at a time, in a thread with its own connection to the store."""

import functools
import itertools
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.media.images import Rgb
from fishjax.media.workdir import lock_workdir
from fishjax.progress import log
from fishjax.survey import learning, naming, reopening, tracks
from fishjax.survey.corrections import Corrections
from fishjax.survey.store import edits, results
from fishjax.survey.store.database import Store, open_store
from fishjax.survey.store.files import SurveyFile, read_files

_POLL_SECONDS = 0.1
_NO_SPECIES = naming.UNNAMED, naming.NOT_A_FISH
_IDLE_SECONDS_PER_TRACK = 0.001


class Worker(threading.Thread):
    """Keeps the suggestions and the tables up to date with the edits, and learns on request.

    Attributes:
        embeddings: by track number, for the files that have been compared so far.
        extents: for the same tracks, what `results.read_track_extents` gives.
        idle_seconds: tables are written once no edit has come for this long, or longer in a
            large survey.
        task: what it is doing and the share that is done, if it is busy.
        errors: why a job failed the last time, by the job's name.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(daemon=True)
        self.embeddings: dict[int, np.ndarray] = {}
        self.extents: dict[int, tuple[int, float]] = {}
        self.idle_seconds = 2.0
        self.task: tuple[str, float | None] | None = None
        self.errors: dict[str, str] = {}
        self.wants_tables = self.wants_learning = False
        self.guessed_edit = -1  # The id of the newest edit that the suggestions know of.
        self._path, self._settings = path, settings
        self._stopping = threading.Event()
        self._uncompared: list[SurveyFile] = []
        self._track_count = 0

    def _report(self, title: str, share: float | None = None) -> None:
        if self._stopping.is_set():
            raise SystemExit
        self.task = title, share

    def _attempt(self, name: str, job: Callable[[], object]) -> None:
        try:
            job()
            self.errors.pop(name, None)
        except (InputError, OSError) as error:
            self.errors[name] = str(error)
            log.error("%s", error)
        except Exception as error:  # The app must go on saving edits.
            self.errors[name] = f"{error!r}. The terminal has the details."
            log.exception("The job %r failed.", name)
        if not self._uncompared or name in self.errors:
            self.task = None

    def _start_comparing(self, store: Store) -> None:
        can_guess = len(store.get("classes")) == 1
        self._uncompared = list(read_files(store).values())[::-1] if can_guess else []
        self._track_count = sum(file.track_count for file in self._uncompared)
        self._embed = reopening.embed_with_model(store)
        self.embeddings, self.extents, self.guessed_edit = {}, {}, -1

    def _compare_file(self, store: Store) -> None:
        file, done = self._uncompared[-1], itertools.count(len(self.extents))

        def embed(crops: list[Rgb]) -> np.ndarray:
            self._report("Comparing tracks", min(next(done) / self._track_count, 1))
            return self._embed(crops)

        vectors = tracks.file_embeddings(store, file, embed)
        for track, extent in results.read_track_extents(store, file.content).items():
            self.extents[file.first_track + track] = extent
        self.embeddings |= vectors
        self._uncompared.pop()

    def _guess(self, store: Store) -> None:
        failed = store.get("last_run")["failed"]
        files = [file for name, file in read_files(store).items() if name not in failed]
        given = Corrections(store, files, edits.read(store)).given
        given = naming.respelt(given, store.get("classes"))
        tracks.guess_species(store, files, given, lambda: self.embeddings)

    def _write_tables(self, store: Store) -> None:
        self._report("Writing the tables")
        with lock_workdir(self._path.parent):
            reopening.write_outputs(store, self._settings, reopening.embed_with_model(store))

    def _learn(self, store: Store) -> None:
        with lock_workdir(self._path.parent):
            learning.learn(store, self._settings, self._report)
        self.wants_tables = True

    def _work(self, store: Store) -> None:
        known_files, seen_edit, tried_edit, edited_at, pause = None, -1, -1, 0.0, 0.0
        while not self._stopping.wait(pause):
            last_edit, pause = edits.last_id(store), 0.0
            if last_edit != seen_edit:
                seen_edit, edited_at = last_edit, time.monotonic()
            files = store.query("SELECT first_track FROM files WHERE present")
            idle = self.idle_seconds + _IDLE_SECONDS_PER_TRACK * store.get("next_track")
            is_due = last_edit != tried_edit and time.monotonic() > edited_at + idle
            can_compare = self._uncompared and "suggestions" not in self.errors
            if files != known_files:
                self._start_comparing(store)
                known_files = files
            elif self.wants_learning:
                self._attempt("learning", functools.partial(self._learn, store))
                self.wants_learning = False
            elif can_compare and edits.has_species_besides(store, _NO_SPECIES):  # Tables need it.
                self._attempt("suggestions", functools.partial(self._compare_file, store))
            elif not self._uncompared and last_edit != self.guessed_edit:
                self._attempt("suggestions", functools.partial(self._guess, store))
                self.guessed_edit = last_edit
            elif self.wants_tables or (is_due and not reopening.outputs_are_current(store)):
                self._attempt("tables", functools.partial(self._write_tables, store))
                self.wants_tables, tried_edit = False, last_edit
            elif can_compare:
                self._attempt("suggestions", functools.partial(self._compare_file, store))
            else:
                pause = _POLL_SECONDS

    def run(self) -> None:
        with open_store(self._path) as store:
            self._work(store)

    def stop(self) -> None:
        """Returns once the present step is over. An unfinished job resumes in the next run."""
        self._stopping.set()
        self.join()
