"""Edits from files, and how every output follows them."""

import dataclasses
import json
import shutil

import pytest

from fishjax.config.loading import default_settings
from fishjax.main import main
from fishjax.survey import candidates, learning, reopening
from fishjax.survey.session import Session
from fishjax.survey.store import edits, results
from fishjax.survey.store.database import STORE_NAME, open_store
from tests.helpers import ROOT, table
from tests.survey import made_up
from tests.survey.made_up import STILL, TRACKS, VIDEO, Track
from tests.survey.scenes import labels

HEADER = "action,file,frame,x,y,w,h,track,species\n"


@pytest.fixture
def out(tmp_path):
    return made_up.make_survey(tmp_path)


@pytest.fixture
def edit(out, tmp_path):
    def edit(*rows, path=None, flags=()):
        if not path:
            path = tmp_path / "edits.csv"
            path.write_text(HEADER + "\n".join(rows).replace("VIDEO", VIDEO), "utf-8")
        usual = "--stage=edit", f"--workdir={out}", f"--edits={path}", "--config.review.author=Kim"
        return main([*usual, *flags])

    return edit


def maxn(out, label="fish", file=VIDEO):
    (row,) = (r for r in table(out / "maxn.csv") if (r["file"], r["label"]) == (file, label))
    return int(row["maxn"]), int(row["maxn_auto"]), row["verified"], row["verified_by"]


def fish(out, frame, name="individuals.csv"):
    return [r for r in table(out / name) if (r["file"], r["frame"]) == (VIDEO, str(frame))]


def test_every_output_follows_an_added_fish(out, edit):
    assert maxn(out) == (3, 3, "false", "")
    assert edit("add,VIDEO,45,120,20,20,10", "verify,VIDEO,45") == 0
    assert maxn(out) == (4, 3, "true", "Kim")
    assert fish(out, 45, "counts.csv")[0]["count"] == "4"
    assert len(fish(out, 45)) == len(fish(out, 45, "detections.csv")) == 4
    added = fish(out, 45)[-1]
    assert (added["track"], added["x"], added["area_px"], added["outline"]) == (
        "7",
        "120.0",
        "",
        "",
    )
    assert labels(out)[7] == "fish"
    assert "\n46,7,121,21,20,10,1," in (out / f"exports/mot/{VIDEO}.txt").read_text()
    assert "\n7,00:00:01.800000,9,120.0" in (out / f"exports/viame/{VIDEO}.csv").read_text()
    coco = json.loads((out / "exports/dataset/annotations.json").read_text())
    (drawn,) = (one for one in coco["annotations"] if one["bbox"] == [120, 20, 20, 10])
    assert drawn["segmentation"]


def test_a_point_takes_the_box_of_a_faint_detection(out, edit):
    assert edit("add,VIDEO,40,45,80,,,,cod") == 0
    (cod,) = (row for row in fish(out, 40) if row["label"] == "cod")
    assert (cod["track"], cod["x"], cod["area_px"]) == ("4", "35.0", "288.0")


def test_delete_split_and_undo_change_one_frame(out, edit):
    assert edit("delete,VIDEO,40,110,75", "split,VIDEO,45,,,,,2", f"delete,{STILL},,,,,,5") == 0
    assert [len(fish(out, frame)) for frame in (40, 45, 50)] == [2, 4, 3]
    assert [row["w"] for row in fish(out, 45)].count("12.0") == 2
    assert maxn(out, file=STILL)[:2] == (1, 2)
    assert edit("undo", "undo") == 0
    assert [len(fish(out, frame)) for frame in (40, 45, 50)] == [2, 3, 3]


def test_the_same_file_twice_gives_the_same_survey(out, edit):
    rows = (
        "add,VIDEO,0,120,20",
        "add,VIDEO,0,60,60,9,9",
        "split,VIDEO,5,19,16",
        "delete,VIDEO,10,,,,,1",
    )
    assert edit(*rows) == 0
    before = table(out / "individuals.csv")
    assert edit(*rows) == 0
    assert table(out / "individuals.csv") == before


def test_a_corrected_frame_outlives_a_new_threshold(out, edit):
    assert edit("delete,VIDEO,40,,,,,3", "verify,VIDEO,40") == 0
    assert maxn(out) == (2, 3, "true", "Kim")
    for threshold, auto in ((0.2, 4), (0.95, 0)):
        assert edit(flags=[f"--config.model.threshold={threshold}"]) == 0
        assert maxn(out) == (2, auto, "true", "Kim") and len(fish(out, 40)) == 2
    assert edit() == 0
    assert maxn(out)[1] == 0


def test_later_edits_that_contradict_a_verified_maxn_reopen_it(out, edit):
    named = [f"name,,,,,,,{track},cod" for track in (1, 2, 3)]
    assert edit(*named, "verify,VIDEO,40,,,,,,COD") == 0
    assert maxn(out, "cod") == (3, 3, "true", "Kim")
    assert edit("add,VIDEO,50,120,20,9,9,,cod") == 0
    assert maxn(out, "cod") == (4, 3, "false", "")
    assert edit("undo", "rename,VIDEO,55,,,,,2,eel") == 0
    assert maxn(out, "cod")[::2] == (3, "true") and labels(out)[2] == "eel"
    assert edit("name,,,,,,,3,not a fish") == 0
    assert maxn(out, "cod")[::2] == (2, "false")


def test_a_name_from_another_frame_does_not_add_to_a_confirmed_count(out, edit):
    assert edit("name,,,,,,,1,cod", "verify,VIDEO,40,,,,,,cod", "confirm,VIDEO,0,,,,,,cod") == 0
    assert edit("rename,VIDEO,70,,,,,2,cod") == 0
    assert [row["label"] for row in fish(out, 40)] == ["cod", "fish", "fish"]


def test_a_species_can_be_verified_as_absent(out, edit):
    assert edit("verify,VIDEO,0,,,,,,shark") == 0
    assert maxn(out, "shark") == (0, 0, "true", "Kim")
    assert maxn(out, "shark", STILL) == (0, 0, "false", "")


def test_a_verified_maxn_holds_only_for_what_was_counted(out, edit):
    assert edit("verify,VIDEO,40") == 0
    with open_store(out / STORE_NAME) as store:
        session = Session(store)

        def is_verified(**changes):
            deployment = dataclasses.replace(session.deployments[VIDEO], **changes)
            return "fish" in session.survey.count(deployment, session.files).verified

        assert is_verified(name="Bay") and is_verified(start=1, end=2)
        assert not is_verified(start=2) and not is_verified(files=(VIDEO, STILL))
        assert not is_verified(ignored=((0, 0, 160, 30),))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("paint,VIDEO,0", "must be one of add"),
        ("add,other.mp4,0,5,5", "no file 'other.mp4'"),
        ("add,VIDEO,7,5,5", "nearest one that was is frame 5"),
        ("add,VIDEO,5,500,5", "outside the 160x96 picture"),
        ("delete,VIDEO,5,150,90", "No fish that counts"),
        ("name,,,,,,,99,cod", "no track 99"),
        ("name,,,,,,,1", "needs a name"),
    ],
)
def test_a_bad_row_is_named_and_no_edit_is_applied(out, edit, capsys, row, cause):
    assert edit("add,VIDEO,0,120,20", row) == 1
    message = capsys.readouterr().err
    assert "line 3" in message and cause in message
    with open_store(out / STORE_NAME) as store:
        assert not edits.read(store)


def test_a_folder_with_no_survey_is_refused(tmp_path, capsys):
    assert main(["--stage=review", f"--workdir={tmp_path / 'none'}"]) == 1
    assert "There is no survey in" in capsys.readouterr().err and not (tmp_path / "none").exists()


def test_a_viame_file_from_dive_counts_as_edits(out, edit, tmp_path):
    path = tmp_path / "dive <b>&1.csv"
    lines = (out / f"exports/viame/{VIDEO}.csv").read_text().splitlines()
    lines = [line.replace("fish", "cod") if line.startswith("1,") else line for line in lines]
    lines = [line for line in lines if not line.startswith(("3,", "2,00:00:01.0"))]
    lines += [f"0,00:00:0{second}.0,{5 * second},120,20,140,30,1,-1,eel,1" for second in (2, 3)]
    path.write_text("\r\n".join(lines))
    assert edit("add,VIDEO,90,60,60,9,9") == 0  # It is newer than the file.
    assert edit(path=path) == edit(path=path) == 0
    names = labels(out)
    assert [names[track] for track in (1, 2, 3)] == ["cod", "fish", "not a fish"]
    assert list(names.values()).count("eel") == 1
    assert [len(fish(out, frame)) for frame in (20, 25, 45, 50, 75, 90)] == [2, 1, 2, 3, 3, 2]


def test_unchanged_exports_are_no_edits_and_stills_can_be_corrected(out, edit, tmp_path):
    folder = shutil.copytree(out / "exports/viame", tmp_path / "viame")
    assert edit(path=folder) == 0
    with open_store(out / STORE_NAME) as store:
        assert not edits.read(store)
    with (folder / "stills.csv").open("a") as file:
        file.write(f"77,{STILL},0,50,70,70,80,1,-1,fish,1\n")
    assert edit(path=folder) == 0
    assert maxn(out, file=STILL)[:2] == (3, 2)


def test_candidates_start_at_the_peak_and_run_out(out, edit):
    def plan():
        with open_store(out / STORE_NAME) as store:
            session = Session(store)
            recording = session.recording(session.deployments[VIDEO])
            return candidates.plan(session.survey, recording, "fish")

    before = plan()
    frames = [before.timeline.frames[one.position] for one in before.candidates]
    assert 40 <= frames[0] < 60 and len(set(frames)) == 5 and not before.is_settled
    assert edit("add,VIDEO,45,120,20", "add,VIDEO,45,120,40", "confirm,VIDEO,45") == 0
    assert edit("confirm,VIDEO,55") == 0
    assert plan().is_settled


def test_learning_resumes_after_a_kill_and_keeps_names_and_edits(out, edit, monkeypatch):
    """The new model finds the added fish, loses track 3, and lists the others in another order."""
    rows = "name,,,,,,,1,cod", "add,VIDEO,45,120,20,24,12,,eel", "delete,VIDEO,45,,,,,2"
    assert edit(*rows, "verify,VIDEO,45,,,,,,eel") == 0
    found = {VIDEO: [Track(119, 21, range(45, 70)), *TRACKS[VIDEO][1::-1]], STILL: TRACKS[STILL]}
    taught, processed = [], []

    def fine_tune(settings, model, frames, workdir, on_progress):
        taught.append(frames)
        return shutil.copytree(ROOT / "tests/golden/format_2", workdir / "tuned") / "model"

    def process_file(model, settings, store, path, content):
        processed.append(path.name)
        if processed == [VIDEO, STILL]:
            raise KeyboardInterrupt
        made_up.store_result(store, content, found[path.name], path.name == VIDEO)

    monkeypatch.setattr("fishjax.training.corrections.fine_tune", fine_tune)
    monkeypatch.setattr(learning, "process_file", process_file)
    monkeypatch.setattr(learning, "load", lambda folder: None)
    monkeypatch.setattr(reopening, "find_model", lambda store: out)
    monkeypatch.setattr(results, "tracks_with_crops", lambda *_: [])
    with open_store(out / STORE_NAME) as store:
        with pytest.raises(KeyboardInterrupt):
            learning.learn(store, default_settings(), lambda *_: None)
        assert store.get("settings")["--model"] == "first"
        assert learning.learn(store, default_settings(), lambda *_: None) == out / "learned/1/model"
        assert not reopening.outputs_are_current(store)
    ((example,),) = taught
    assert example.image[25, 130, 0] < 125 < example.image[15, 38, 0] and len(example.boxes) == 3
    assert example.plate.shape == example.image.shape and processed == [VIDEO, STILL, STILL]

    assert edit() == 0
    assert maxn(out, "eel") == (1, 1, "true", "Kim")
    assert {(r["track"], r["label"]) for r in fish(out, 45)} == {
        ("10", "cod"),
        ("3", "fish"),
        ("8", "eel"),
    }
    assert [row["label"] for row in fish(out, 0)] == ["cod"]
