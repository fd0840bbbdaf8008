"""The app's slow work, one job at a time, in a thread with its own connection to the store."""

import functools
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
from fishjax.survey.store import edits
from fishjax.survey.store.database import Store, open_store
from fishjax.survey.store.files import read_files

_POLL_SECONDS = 0.2
# Tables are written once no edit has come for this long: in any survey, and for each track.
_IDLE_SECONDS = 2, 0.001


class Worker(threading.Thread):
    """Keeps the suggestions and the tables up to date with the edits, and learns on request.

    Attributes:
        embeddings: by track number; None until they are ready.
        task: what it is doing and the share that is done, if it is busy.
        errors: why a job failed the last time, by the job's name.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(daemon=True)
        self.embeddings: dict[int, np.ndarray] | None = None
        self.task: tuple[str, float | None] | None = None
        self.errors: dict[str, str] = {}
        self.wants_tables = self.wants_learning = False
        self.guessed_edit = -1  # The id of the newest edit that the suggestions know of.
        self._path, self._settings = path, settings
        self._stopping = threading.Event()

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
        self.task = None

    def _read_embeddings(self, store: Store) -> None:
        self.embeddings, embeddings = None, {}
        files = list(read_files(store).values()) if len(store.get("classes")) == 1 else []
        total, done = sum(file.track_count for file in files), 0
        embed = reopening.embed_with_model(store)

        def embed_and_report(crops: list[Rgb]) -> np.ndarray:
            nonlocal done
            self._report("Comparing tracks", done / total)
            done += 1
            return embed(crops)

        for file, end in zip(files, np.cumsum([file.track_count for file in files]), strict=True):
            embeddings |= tracks.file_embeddings(store, file, embed_and_report)
            done = int(end)
        self.embeddings = embeddings

    def _guess(self, store: Store) -> None:
        failed = store.get("last_run")["failed"]
        files = [file for name, file in read_files(store).items() if name not in failed]
        given = Corrections(store, files, edits.read(store)).given
        given = naming.respelt(given, store.get("classes"))
        tracks.guess_species(store, files, given, lambda: self.embeddings or {})

    def _write_tables(self, store: Store) -> None:
        self._report("Writing the tables")
        with lock_workdir(self._path.parent):
            reopening.write_outputs(store, self._settings, reopening.embed_with_model(store))

    def _learn(self, store: Store) -> None:
        with lock_workdir(self._path.parent):
            learning.learn(store, self._settings, self._report)
        self.wants_tables = True

    def _work(self, store: Store) -> None:
        known_files, tried_edit, edited_at = None, -1, 0.0
        while not self._stopping.wait(_POLL_SECONDS):
            last_edit = edits.last_id(store)
            files = store.query("SELECT first_track FROM files WHERE present")
            idle_seconds = _IDLE_SECONDS[0] + _IDLE_SECONDS[1] * store.get("next_track")
            is_due = last_edit != tried_edit and time.monotonic() > edited_at + idle_seconds
            if files != known_files:
                self._attempt("suggestions", functools.partial(self._read_embeddings, store))
                known_files, self.guessed_edit = files, -1
            elif last_edit != self.guessed_edit:
                if self.embeddings is not None:
                    self._attempt("suggestions", functools.partial(self._guess, store))
                self.guessed_edit, edited_at = last_edit, time.monotonic()
            elif self.wants_learning:
                self._attempt("learning", functools.partial(self._learn, store))
                self.wants_learning = False
            elif self.wants_tables or (is_due and not reopening.outputs_are_current(store)):
                self._attempt("tables", functools.partial(self._write_tables, store))
                self.wants_tables, tried_edit = False, last_edit

    def run(self) -> None:
        with open_store(self._path) as store:
            self._work(store)

    def stop(self) -> None:
        """Returns once the present step is over. An unfinished job resumes in the next run."""
        self._stopping.set()
        self.join()
