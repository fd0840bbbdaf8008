"""A survey that is open for editing. It keeps its labels in memory, and follows the store."""

import collections
import functools
from collections.abc import Sequence

import numpy as np

from fishjax.errors import InputError
from fishjax.formats.label_files import FileIndex
from fishjax.survey import editing, naming, tracks
from fishjax.survey.corrections import Corrections
from fishjax.survey.counting import Survey
from fishjax.survey.deployments import Deployment
from fishjax.survey.recordings import Recording
from fishjax.survey.recount import list_recordings
from fishjax.survey.store import edits, results, user_tables
from fishjax.survey.store.database import Store
from fishjax.survey.store.edits import Edit
from fishjax.survey.store.files import SurveyFile, read_files

_CACHED_FILES, _CACHED_RECORDINGS = 16, 8


class Session:
    """Saves edits, and keeps `survey` up to date with them and with other processes.

    It never runs a model, so it uses the guesses that were last stored.

    Attributes:
        deployments: what gets a MaxN, by name: deployments, and the files that are in none.
        revision: rises whenever `survey` changes.
    """

    def __init__(self, store: Store, threshold: float | None = None) -> None:
        """`threshold` is by default that of the survey's last run."""
        self.store, self._threshold, self.revision = store, threshold, 0
        self._seen: tuple[object, ...] = ()
        self._changes: tuple[int, ...] = ()
        self._generation = 0  # It rises with each change that may affect all deployments.
        self._last_edit, self._guess_inputs = -1, None
        self._recordings: collections.OrderedDict[str, Recording] = collections.OrderedDict()
        self.refresh()

    def _load(self) -> None:
        last_run = self.store.get("last_run")
        files = read_files(self.store).items()
        self.files = {name: file for name, file in files if name not in last_run["failed"]}
        self.file_index = FileIndex({name: file.path for name, file in self.files.items()})
        own = user_tables.load(self.store, {})
        self.species_list = own.species
        deployments, uncounted = list_recordings(self.files, own.deployments)
        self.deployments = {deployment.name: deployment for deployment in deployments}
        self.failed: dict[str, str] = uncounted | last_run["failed"]
        self._model_labels = tracks.read_model_labels(self.store, self.files.values())
        self._places: dict[str, dict[str, np.ndarray]] = {}
        self._read_boxes = functools.lru_cache(_CACHED_FILES)(results.read_boxes)

    def _follow_edits(self, is_reloaded: bool) -> None:
        if is_reloaded or edits.has_undo(self.store, after=self._last_edit):
            self._corrections = Corrections(self.store, self.files.values(), edits.read(self.store))
            self._generation += 1
        else:
            self._corrections.extend(edits.read(self.store, after=self._last_edit))

    def refresh(self) -> None:
        """Takes in whatever has changed in the store. That is quick if nothing has."""
        store = self.store
        changes = store.value("PRAGMA data_version"), store.connection.total_changes
        if changes == self._changes:
            return
        with store.transaction("DEFERRED"):
            seen = (
                *store.query("SELECT value FROM properties WHERE name IN ('last_run', 'settings')"),
                *store.query("SELECT max(id) FROM user_tables"),
                *store.query("SELECT name, path, first_track, present FROM files"),
            )
            last_edit, guess_inputs = (
                edits.last_id(store),
                store.value("SELECT inputs FROM guesses"),
            )
            self._changes = changes
            if (seen, last_edit, guess_inputs) == (self._seen, self._last_edit, self._guess_inputs):
                return
            if is_reloaded := seen != self._seen:
                self._load()
            if is_reloaded or guess_inputs != self._guess_inputs:
                self._guesses = tracks.read_guesses(store)[1]
                self._generation += 1
            self._follow_edits(is_reloaded)
            self._seen, self._last_edit, self._guess_inputs = seen, last_edit, guess_inputs
            self._relabel()

    def _relabel(self) -> None:
        store, classes = self.store, self.store.get("classes")
        model_labels = self._model_labels.copy()
        model_labels.resize(store.get("next_track"))
        given = naming.respelt(self._corrections.given, classes)
        others = self._corrections.frame_species()
        labels = tracks.label_tracks(classes, model_labels, given, self._guesses, others)
        threshold = self._threshold
        if threshold is None:
            threshold = store.get("last_run")["settings"]["model.threshold"]
        self.survey = Survey(store, labels, threshold, self._corrections, self._read_boxes)
        self._recordings.clear()
        self.revision += 1

    def version(self, deployment: Deployment) -> tuple[object, ...]:
        """Changes whenever a deployment's counts may have. It starts with its newest edit's id."""
        contents = (self.files[name].content for name in deployment.files)
        newest = max(self._corrections.newest.get(content, 0) for content in contents)
        return newest, self._generation, self.survey.tracks.classes

    def recording(self, deployment: Deployment) -> Recording:
        """The counts of one of `deployments`."""
        if deployment.name not in self._recordings:
            self._recordings[deployment.name] = self.survey.count(deployment, self.files)
            if len(self._recordings) > _CACHED_RECORDINGS:
                self._recordings.popitem(last=False)
        return self._recordings[deployment.name]

    def counted_places(self, deployment: Deployment) -> dict[str, np.ndarray]:
        """The numbers of the frames that count, by file. No edit changes them."""
        if deployment.name not in self._places:
            files = self.recording(deployment).files
            self._places[deployment.name] = {one.file.name: one.frames for one in files}
        return self._places[deployment.name]

    def deployment_of(self, file: SurveyFile, frame: int) -> Deployment:
        """The deployment that counts this frame."""
        for deployment in (one for one in self.deployments.values() if file.name in one.files):
            if frame in self.counted_places(deployment)[file.name]:
                return deployment
        raise InputError(f"Frame {frame} of {file.name} is not in the part that counts.")

    def save(self, new: Sequence[Edit], origin: str, author: str, action: int | None = None) -> int:
        """Saves edits as one action, or as more of `action`, and returns the action's number."""
        action = edits.save(self.store, new, origin, author, action)
        self.refresh()
        return action

    def verify(
        self, deployment: Deployment, label: str, origin: str, author: str, action: int | None
    ) -> None:
        """Makes the highest confirmed count of a label its MaxN."""
        edit = editing.verify(self.recording(deployment), self.survey, label)
        self.save([edit], origin, author, action)

    def set_undone(self, action: int, is_undone: bool, origin: str, author: str) -> None:
        edits.set_undone(self.store, action, is_undone, origin, author)
        self.refresh()
