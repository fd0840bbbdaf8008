"""Reviews a copy of a survey with a script that answers from people's labels, and scores it.

    python -m benchmarks.review truth.csv runs/survey --names=60

`truth.csv` has a row `file,frame,label,x,y,w,h` for each fish. The script uses the page's own
calls, and looks only at the tracks and frames that they offer. It makes no mistakes, so a person
will do worse. An action is one name, one change to a frame, or one confirmation.
"""

import argparse
import collections
import itertools
import math
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.naming import Truth, read_truth
from fishjax.config.loading import default_settings
from fishjax.media.tables import csv_bytes
from fishjax.review.api import CALLS
from fishjax.review.app import App, Json, Request
from fishjax.review.server import open_app
from fishjax.survey import naming, reopening
from fishjax.survey.corrections import match_boxes
from fishjax.survey.store import decisions, results
from fishjax.survey.store.database import STORE_NAME, open_store
from fishjax.survey.store.files import read_files


class ScriptedReviewer:
    """Uses the app as a person would who knows the `truth`.

    Attributes:
        actions: how many it has taken, by deployment.
        frames: how many it has confirmed, by deployment and species.
    """

    def __init__(self, app: App, truth: Truth) -> None:
        self.app, self.truth = app, truth
        self.actions: collections.Counter[str] = collections.Counter()
        self.frames: collections.Counter[tuple[str, str]] = collections.Counter()

    def call(self, name: str, **values: Any) -> Json:
        self.app.session.refresh()
        return CALLS[name](self.app, Request(self.app, values))

    def wait_for_suggestions(self) -> None:
        while (state := self.call("state"))["isGuessing"]:
            assert not state["errors"], state["errors"]
            time.sleep(0.01)
        self.app.session.refresh()

    def species_of(self, file: str, views: list[Json]) -> str:
        """The commonest label of the true fish that these frames and boxes show, if any."""
        labels = [
            true[index][0]
            for view in views
            for true in [self.truth[file].get(view["frame"], [])]
            for _, index in match_boxes([view["box"]], [box for _, box in true])
        ]
        return statistics.mode(labels or [""])

    def name_tracks(self, count: int) -> None:
        """Answers questions. A track that the labellers did not name is unidentifiable."""
        while count > 0:
            self.wait_for_suggestions()
            if not (cards := self.call("questions")["cards"][:count]):
                return
            for card in cards:
                species = self.species_of(card["file"], card["clip"] + card["crops"])
                self.call("name", tracks=[card["track"]], species=species or naming.UNIDENTIFIABLE)
            count -= len(cards)

    def check_suggestions(self) -> tuple[int, int]:
        """Renames the wrong tracks of each page and accepts the rest. Returns how many of each."""
        pages = renamed = 0
        while True:
            self.wait_for_suggestions()
            groups = [one for one in self.call("species_groups")["groups"] if one["suggested"]]
            if not groups:
                return renamed, pages
            species = max(groups, key=lambda group: group["suggested"])["species"]
            rest = []
            for card in self.call("species_tracks", species=species, page=0)["cards"]:
                true = self.species_of(card["file"], card["clip"] + card["crops"])
                if true == species:
                    rest.append(card["track"])
                else:
                    self.call("name", tracks=[card["track"]], species=true or naming.UNIDENTIFIABLE)
                    renamed += 1
            if rest:
                self.call("name", tracks=rest, species=species)
            pages += 1

    def _act(self, name: str, **values: Any) -> Json:
        self.actions[values["deployment"]] += 1
        return self.call(name, **values)

    def _correct(self, task: Json, place: Json, listed: set[str]) -> int:
        """Corrects the task's species in a frame, and marks any that the deployment lacks."""
        self.wait_for_suggestions()  # So that a run does not depend on the speed of the machine.
        where = task | {"file": place["file"], "frame": place["frame"]}
        label, fish = task["species"], self.call("frame", **where)["fish"]
        true = self.truth[place["file"]].get(place["frame"], [])
        if len(self.app.session.survey.tracks.classes) == 1:
            true = [(label, box) for _, box in true]
        pairs = match_boxes([box for _, box in true], [one["box"] for one in fish])
        matched = {row: fish[column] for row, column in pairs}
        for one in (one for one in fish if one["species"] == label and one not in matched.values()):
            self._act("edit", **where, action="delete", track=one["track"])
        for index, (species, box) in enumerate(true):
            marked = matched.get(index)
            is_wanted = species == label or species not in listed
            listed.add(species)
            if not marked and is_wanted:
                self._act("edit", **where | {"species": species}, action="add", place=box)
            elif (
                marked
                and marked["species"] != species
                and (is_wanted or marked["species"] == label)
            ):
                tracks = [marked["track"]]
                self._act("edit", **where | {"species": species}, action="rename", tracks=tracks)
        self.wait_for_suggestions()
        return sum(one["species"] == label for one in self.call("frame", **where)["fish"])

    def verify(self, most_frames: int) -> None:
        """Verifies every MaxN that the app lists, on `most_frames` frames at most."""
        task = self.call("next_task")
        while task:
            plan, key = self.call("plan", **task), (task["deployment"], task["species"])
            while not plan["verifiedBy"] and self.frames[key] < most_frames and plan["candidates"]:
                place = plan["candidates"][0]
                count = self._correct(task, place, {row["label"] for row in plan["species"]})
                self.frames[key] += 1
                plan = self._act(
                    "confirm",
                    **task,
                    file=place["file"],
                    frame=place["frame"],
                    count=count,
                    isFinal=self.frames[key] == most_frames,
                )
            if not plan["verifiedBy"]:
                self._act("verify", **task)
            task = self.call("next_task", **task)


def score_names(reviewer: ScriptedReviewer) -> str:
    """Of the counted tracks that are a labelled fish, how many get its species."""
    reviewer.wait_for_suggestions()
    session, outcomes = reviewer.app.session, []
    for deployment in session.deployments.values():
        for counted in session.recording(deployment).files:
            file = counted.file
            for span in counted.tracks:
                track = results.read_track(
                    session.store, file.content, span.number - file.first_track
                )
                views = [{"frame": frame, "box": box} for frame, _, box in track]
                if species := reviewer.species_of(file.name, views):
                    name = session.survey.tracks.name(span.number)
                    outcomes.append((species == (name.label or name.suggestion), bool(name.label)))
    right, is_applied = np.array(outcomes).T
    return (
        f"{right.mean():.1%} of {len(right)} tracks are named or suggested rightly. "
        f"{is_applied.mean():.1%} have a name; {right[is_applied].mean():.1%} of those are right."
    )


def score_maxn(reviewer: ScriptedReviewer) -> str:
    """How many MaxN are exactly right, of the species that a deployment has or is said to have."""
    session, rows = reviewer.app.session, []
    is_named = len(session.survey.tracks.classes) > 1
    for deployment in session.deployments.values():
        recording = session.recording(deployment)
        sampled: collections.Counter[str] = collections.Counter()
        every: collections.Counter[str] = collections.Counter()
        for counted in recording.files:
            for frame, fish in reviewer.truth[counted.file.name].items():
                counts = collections.Counter(x if is_named else naming.UNNAMED for x, _ in fish)
                every |= counts
                sampled |= counts if frame in counted.frames else collections.Counter()
        ours = {label: peak.maxn for label, peak in recording.peaks.items()}
        no_species = {naming.UNIDENTIFIABLE, naming.UNNAMED} if is_named else set()
        for label in {*every, *ours} - no_species:
            rows.append((ours.get(label, 0), sampled[label], every[label]))
    maxn, sampled_maxn, true_maxn = np.array(rows).T
    return (
        f"{np.mean(maxn == true_maxn):.1%} of {len(rows)} MaxN are exactly right; "
        f"{np.mean(maxn == sampled_maxn):.1%} against the sampled frames alone. "
        f"{np.sum((maxn == 0) & (sampled_maxn > 0))} species of those frames are missed."
    )


def join_files(path: Path, count: int) -> None:
    """Makes one deployment of each `count` files, to show how the work grows with its length."""
    with open_store(path) as store:
        groups = itertools.batched(read_files(store), count, strict=False)
        table = csv_bytes([["files"], *(["|".join(group)] for group in groups)])
        decisions.save_table(store, "deployments", decisions.UserTable(Path("joined.csv"), table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("workdir", type=Path, help="of a survey that no one has edited")
    parser.add_argument("--names", type=int, default=60, help="0 counts all fish together")
    parser.add_argument("--frames", type=int, default=5, help="the most for one MaxN")
    parser.add_argument("--join", type=int, default=1, help="files in each deployment")
    parser.add_argument("--suggestions", action="store_true", help="check every page of them")
    args = parser.parse_args()
    with reopening.reopen(args.workdir) as store:
        model = reopening.find_model(store)
    with tempfile.TemporaryDirectory() as copy:
        Path(copy, ".fishjax").mkdir()
        shutil.copy(args.workdir / STORE_NAME, copy)
        if args.join > 1:
            join_files(Path(copy, STORE_NAME), args.join)
        with (
            reopening.reopen(Path(copy), model) as store,
            open_app(store, default_settings()) as app,
        ):
            app.worker.idle_seconds = math.inf  # No tables are needed.
            reviewer = ScriptedReviewer(app, read_truth(args.truth))
            if args.names:
                reviewer.name_tracks(args.names)
                print(f"After {args.names} names: {score_names(reviewer)}")
            if args.suggestions:
                print("Renamed {} tracks on {} pages.".format(*reviewer.check_suggestions()))
            print(f"Before verifying: {score_maxn(reviewer)}", flush=True)
            if not args.frames:
                return
            reviewer.verify(args.frames)
            print(f"After verifying: {score_maxn(reviewer)}")
            deployments = len(app.session.deployments)
            print(
                f"For each deployment: {len(reviewer.frames) / deployments:.1f} species checked, "
                f"{reviewer.frames.total() / deployments:.1f} frames and "
                f"{reviewer.actions.total() / deployments:.1f} actions."
            )


if __name__ == "__main__":
    main()
