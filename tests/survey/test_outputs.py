"""No output that a user has changed is ever lost."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.helpers import table
from tests.survey.scenes import labels, outputs

ALL_FRAMES = "survey.export_frames=100"


def edit(path, old, new):
    """Replaces the first `old` in a file, and returns its new content."""
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
    return path.read_bytes()


def label_of(out, frame):
    (path,) = out.glob(f"exports/dataset/labels/*/[az]_*_{frame:06}.txt")
    return path


def picture_of(label):
    return label.parents[2] / "images" / label.parent.name / f"{label.stem}.jpg"


def test_every_edited_table_and_report_is_kept(survey, out, caplog):
    assert survey() == 0
    before = outputs(out)
    first = {name: edit(out / name, "fish", "mine") for name in ("tracks.csv", "report.html")}
    assert survey() == 0
    second = edit(out / "tracks.csv", "fish", "again")
    assert survey("model.threshold=0.72") == survey() == 0
    kept = first | {"tracks-2.csv": second}
    assert outputs(out) == before | {f"edited/{name}": content for name, content in kept.items()}
    assert "tracks.csv has been edited" in caplog.text


def test_an_edited_maxn_table_is_read_as_typed_every_time(survey, out, capsys):
    assert survey() == 0
    assert survey(manual=out / "maxn.csv") == 1
    assert "just as fishjax wrote it" in capsys.readouterr().err
    typed = edit(out / "maxn.csv", "a.mp4,fish,2", "a.mp4,fish,7")
    for _ in range(2):
        assert survey(manual=out / "maxn.csv") == 0
        assert [row["difference"] for row in table(out / "comparison.csv")] == ["-5", "0", "0"]
    assert (out / "edited/maxn.csv").read_bytes() == typed


def test_an_edited_maxn_table_of_deployments_is_compared_by_deployment(survey, out, tmp_path):
    (tmp_path / "plan.csv").write_text("files,deployment\nstill.png|a.mp4,Drop 1\n")
    assert survey(deployments=tmp_path / "plan.csv") == 0
    edit(out / "maxn.csv", "fish,2", "fish,7")
    assert survey(manual=out / "maxn.csv") == 0
    assert {r["file"]: r["difference"] for r in table(out / "comparison.csv")}["Drop 1"] == "-5"


def test_names_typed_into_the_table_of_tracks_are_read(survey, out):
    assert survey() == 0
    edit(out / "tracks.csv", "2,fish", "2,cod")
    assert survey(names=out / "tracks.csv") == survey(names=out / "tracks.csv") == 0
    assert labels(out) == {1: "fish", 2: "cod", 3: "fish", 4: "fish"}

    assert survey("model.threshold=0.72") == 0  # Track 2 is now not listed.
    edit(out / "tracks.csv", "survey_key", "survey_key,species")
    edit(out / "tracks.csv", "\r\nstill.png", ",wrasse\r\nstill.png")
    assert survey(names=out / "tracks.csv") == 0
    assert (labels(out)[1], labels(out)[2]) == ("wrasse", "cod")


def test_corrected_exports_stay_and_the_rest_is_updated(survey, out):
    assert survey(ALL_FRAMES, "model.threshold=0.72") == 0
    one_fish = label_of(out, 30).read_bytes()
    assert survey(ALL_FRAMES) == 0
    label_of(out, 30).write_bytes(one_fish)  # As fishjax once wrote it, but now the user's edit.
    (deleted := label_of(out, 36)).unlink()
    picture_of(dropped := label_of(out, 42)).unlink()
    (out / "exports/viame/a.mp4.csv").write_text("corrected")
    for settings, fish in (["model.threshold=0.72"], 1), ([], 2):
        assert survey(ALL_FRAMES, *settings) == 0
        assert label_of(out, 30).read_bytes() == one_fish
        assert not deleted.exists() and not picture_of(dropped).exists()
        assert dropped.stem not in (out / "exports/dataset/annotations.json").read_text()
        assert len(label_of(out, 48).read_text().splitlines()) == fish
        assert (out / "exports/viame/a.mp4.csv").read_text() == "corrected"
        assert len((out / "exports/mot/a.mp4.txt").read_text().splitlines()) == 10 + 5 * fish

    assert survey("survey.export_frames=1") == 0
    assert picture_of(label_of(out, 30)).exists()
    assert len(list(out.glob("exports/dataset/images/*/*"))) == 2
    shutil.rmtree(out / "exports/dataset")
    assert survey(ALL_FRAMES) == 0 and deleted.exists()


def test_a_corrected_label_keeps_its_classes_and_outlives_a_rename(survey, data, out, tmp_path):
    def classes():
        return list(yaml.safe_load(description.read_text())["names"].values())

    names, description = tmp_path / "names.csv", out / "exports/dataset/data.yaml"
    names.write_text("track,species\n1,wrasse\n")
    assert survey(ALL_FRAMES, names=names) == 0
    label_of(out, 0).write_text("1 0.5 0.5 0.1 0.1\n")
    edit(description, "1: wrasse\n", "1: wrasse\n  2: eel\n")
    names.write_text("track,species\n1,cod\n")
    (data / "a.mp4").rename(data / "z.mp4")
    assert survey(ALL_FRAMES, names=names) == 0
    assert classes() == ["fish", "wrasse", "eel", "cod"]
    assert label_of(out, 0).read_text().startswith("1 0.5")
    assert label_of(out, 6).read_text().startswith("3 ")


@pytest.mark.parametrize("survivors", [0, 3, 9])
def test_a_kill_never_makes_an_output_look_edited(survey, out, tmp_path, monkeypatch, survivors):
    assert survey() == survey(workdir=tmp_path / "whole") == 0
    replace, moved = Path.replace, []

    def replace_or_die(self, target):
        if ".fishjax" not in Path(target).parts:
            if len(moved) == survivors:
                raise KeyboardInterrupt
            moved.append(target)
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        assert survey("model.threshold=0.72", ALL_FRAMES) == 130
    assert survey() == 0
    assert outputs(out) == outputs(tmp_path / "whole")
