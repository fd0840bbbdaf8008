"""The store: results follow their files, and what people decided is remembered."""

import contextlib
import errno
import json
import os
import re
import shutil
import sqlite3
import sys

import pytest

from fishjax.media import images
from fishjax.survey.store import files, results
from fishjax.survey.store.database import open_store
from tests.helpers import record, table
from tests.survey.scenes import ODD, RATE, dive, labels, maxn, outputs, scene


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def query(out, sql):
    with contextlib.closing(sqlite3.connect(out / "survey.sqlite")) as connection:
        return connection.execute(sql).fetchall()


def test_the_store_records_the_run_and_finds_one_frame_or_track(survey, out):
    assert survey() == 0
    with open_store(out / "survey.sqlite") as store:
        assert store.get("fishjax_version") and store.get("model_digest")
        assert (store.get("settings")["video.fps"], store.get("classes")) == (5, ["fish"])
        file = files.file_of_track(store, 2)
        assert (file.name, files.file_of_track(store, 3).name) == ("a.mp4", "still.png")
        assert files.file_of_track(store, 5) is None
        track = results.read_track(store, file.content, 2 - file.first_track)
        assert [frame for frame, _, _ in track] == [30, 36, 42, 48, 54]
        (frame,) = results.read_frames(store, file.content, first=36, last=36)
        assert frame.instances.track_ids.tolist() == [0, 1] and len(frame.instances.outlines) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 99", "newer fishjax"), ("PRAGMA user_version = 0", "not written by")],
)
def test_a_store_of_another_version_is_refused(survey, out, capsys, change, cause):
    assert survey() == 0
    query(out, change)
    assert survey() == 1
    assert cause in capsys.readouterr().err


def test_a_damaged_store_is_named(survey, out, capsys):
    assert survey() == 0
    (out / "survey.sqlite").write_bytes(b"not a database" * 100)
    assert survey() == 1
    assert "survey.sqlite is damaged" in capsys.readouterr().err


def test_a_full_store_is_a_full_disk_and_keeps_what_it_had(tmp_path):
    with pytest.raises(OSError) as raised, open_store(tmp_path / "survey.sqlite") as store:
        store.set("small", 1)
        store.query("PRAGMA max_page_count = 1")  # SQLite raises this to the present size.
        store.set("large", "x" * 100_000)
    assert raised.value.errno == errno.ENOSPC
    with open_store(tmp_path / "survey.sqlite") as store:
        assert (store.get("small"), store.get("large")) == (1, None)


def test_tables_are_remembered_until_replaced_or_cleared(survey, out, write):
    given = {
        "names": write("names.csv", "track,species\n1,cod\n3,wrasse\n"),
        "deployments": write("plan.csv", "files,site,end\na.mp4,Reef,0.5\n"),
        "manual": write("manual.csv", "file,maxn\na.mp4,4\n"),
    }
    assert survey(**given) == 0
    before = outputs(out)
    for path in given.values():
        path.unlink()
    assert survey() == 0
    assert outputs(out) == before and table(out / "maxn.csv")[0]["site"] == "Reef"

    assert survey(names=write("bad.csv", "track,species\n99,eel\n")) == 1
    assert survey(manual=write("bad.csv", "file,frame,count\na.mp4,900,1\n")) == 1
    assert survey(names=write("names.csv", "track,species\n3,eel\n")) == 0
    assert (labels(out)[1], labels(out)[3]) == ("fish", "eel")
    assert survey(names="none", deployments="none", manual="none") == survey() == 0
    assert set(labels(out).values()) == {"fish"} and "site" not in table(out / "maxn.csv")[0]
    assert not (out / "comparison.csv").exists()

    history = query(out, "SELECT kind, species, author, time FROM edits")
    assert [species for kind, species, *_ in history if kind == "name"] == ["cod", "wrasse", "eel"]
    assert [kind for kind, *_ in history].count("undo") == 3 and all(history[0])
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        query(out, "DELETE FROM edits")


def test_a_file_counts_once_under_nested_roots(survey, data, out, predictions, write):
    (data / "day1").mkdir()
    (data / "a.mp4").rename(data / "day1/a.mp4")
    plan = write("plan.csv", "files,site\n*.*,Reef\n")
    assert survey(data=data / "day1", deployments=plan) == survey() == 0
    rows = [(row["file"], row["site"]) for row in table(out / "maxn.csv")]
    assert rows == [(ODD, ""), ("day1/a.mp4", "Reef"), ("still.png", "")]
    assert survey(data=data / "day1") == 0
    assert len(maxn(out)) == 3 and len(predictions) == 15 + 5 + 1


def test_a_remembered_pattern_takes_in_an_added_chapter(survey, data, out, write):
    assert survey(deployments=write("plan.csv", "files,deployment\na*.mp4,Drop\n")) == 0
    record(data / "a2.mp4", dive(20), RATE)
    assert survey() == 0
    assert [row["deployment"] for row in table(out / "maxn.csv")] == ["Drop", ODD, "still.png"]
    (data / "a.mp4").unlink()
    assert survey() == 1
    assert "has been removed" in (out / "report.html").read_text("utf-8")


def test_identical_files_are_both_counted_and_processed_once(
    survey, data, out, predictions, caplog
):
    shutil.copy(data / "a.mp4", data / "copy.mp4")
    assert survey() == 0
    assert maxn(out)["a.mp4", "fish"] == maxn(out)["copy.mp4", "fish"] == 2
    assert list(labels(out)) == [1, 2, 3, 4, 5, 6] and len(predictions) == 15 + 5 + 1
    assert "copy.mp4 is a copy of a.mp4" in caplog.text


def test_another_site_in_the_default_workdir_is_refused(
    survey, data, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (other := tmp_path / "other").mkdir()
    record(other / "z.mp4", dive(20), RATE)
    assert survey(workdir=None) == 0
    before = outputs(tmp_path / "runs/survey")
    assert survey(workdir=None, data=other) == 1
    assert "give a new --workdir" in capsys.readouterr().err
    assert outputs(tmp_path / "runs/survey") == before
    assert survey(workdir=None, data=data.rename(tmp_path / "moved")) == 0
    assert survey(workdir="runs/survey", data=other) == 0
    assert len(maxn(tmp_path / "runs/survey")) == 4


def test_two_files_of_one_name_are_never_confused(survey, tmp_path, capsys):
    (other := tmp_path / "other").mkdir()
    record(other / "a.mp4", dive(20), RATE)
    assert survey() == 0 and survey(data=other) == 1
    assert "the result of another a.mp4" in capsys.readouterr().err


def test_saved_names_are_tied_to_their_survey(survey, data, out, tmp_path, write, capsys):
    assert survey() == 0
    keys = json.loads(re.search("surveyKeys = (.*);", (out / "report.html").read_text("utf-8"))[1])
    saved = write("names.csv", f"track,species,survey_key\n1,cod,{keys['1']}\n")
    assert survey(names=saved) == 0 and labels(out)[1] == "cod"

    images.write_image(data / "0.png", scene((20, 10, 250)))
    for names in (saved, out / "tracks.csv"):
        assert survey(names=names, workdir=tmp_path / "other") == 1
        assert "saved from another survey" in capsys.readouterr().err


def test_results_names_and_deployments_follow_a_file(
    survey, data, out, tmp_path, predictions, write
):
    tables = {
        "names": write("names.csv", "track,species\n2,cod\n3,eel\n"),
        "deployments": write("plan.csv", "files,site\na.mp4,Reef\n"),
        "manual": write("manual.csv", "file,maxn\na.mp4,4\n"),
    }
    assert survey("survey.overlay=True", **tables) == 0
    before, count = labels(out), len(predictions)
    moved = data.rename(tmp_path / "moved")
    (moved / "a.mp4").rename(moved / "z.mp4")
    (moved / "still.png").rename(moved / "y.png")
    assert survey(data=moved) == survey(data=moved, names=tables["names"]) == 0
    assert labels(out) == before and len(predictions) == count
    assert {r["site"] for r in table(out / "maxn.csv") if r["file"] == "z.mp4"} == {"Reef"}
    assert table(out / "comparison.csv")[0]["file"] == "z.mp4"
    assert (out / "masks/y.png.png").exists()
    assert not [name for name in outputs(out) if re.search(r"/a[._]|/still[._]", name)]


def test_a_removed_file_leaves_the_outputs_and_can_come_back(survey, data, out, tmp_path, write):
    names = write("names.csv", "track,species\n3,eel\n")
    assert survey(names=names) == 0
    (data / "still.png").rename(tmp_path / "still.png")
    images.write_image(data / "new.png", scene((20, 10, 250)))
    assert survey(names=names) == 0
    assert list(labels(out)) == [1, 2, 5] and not (out / "masks/still.png.png").exists()
    (tmp_path / "still.png").rename(data / "still.png")
    assert survey() == 0 and labels(out)[3] == "eel"


def test_a_changed_file_gets_new_track_numbers(survey, data, out, write):
    assert survey(names=write("names.csv", "track,species\n3,eel\n")) == 0
    images.write_image(data / "still.png", scene((20, 10, 250)))
    assert survey() == 0
    assert labels(out) == {1: "fish", 2: "fish", 5: "fish"}


def test_a_disk_that_is_not_connected_is_an_error(survey, data, out, tmp_path):
    (other := tmp_path / "other").mkdir()
    record(other / "z.mp4", dive(20), RATE)
    assert survey(data=other) == 0
    other.rename(tmp_path / "unplugged")
    assert survey() == 1 and "cannot be found now" in (out / "report.html").read_text("utf-8")
    (tmp_path / "unplugged").rename(other)
    assert survey() == 0 and maxn(out)["z.mp4", "fish"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_name_that_is_not_utf_8_is_kept(survey, data, out):
    (data / "still.png").rename(data / os.fsdecode(b"r\xe9cif.png"))
    assert survey() == survey() == 0
    assert b"r\xe9cif.png,fish,2" in (out / "maxn.csv").read_bytes()


def test_the_work_of_a_killed_shard_is_kept(survey, out, predictions, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(results, "finish", kill)
        assert survey(shard="0/2") == 130
    assert len(predictions) == 15
    assert survey() == 0
    assert len(predictions) == 15 + 5 + 1 and maxn(out)["a.mp4", "fish"] == 2
