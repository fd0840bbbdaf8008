"""The survey around a model that calls whatever is red a fish, so that every count is known."""

import errno
import json
import shutil
from fractions import Fraction

import filelock
import motmetrics
import numpy as np
import pytest
import supervision
import yaml

import fishjax
from fishjax.data.datasets import Dataset
from fishjax.inference.segmenter import SegmenterPredictor
from fishjax.media import images, video
from fishjax.survey import naming
from tests.helpers import picture, record, run, table, weights
from tests.survey.scenes import ODD, RATE, dive, labels, maxn, outputs, scene


def test_tables_give_the_known_counts(survey, out):
    assert survey() == 0
    assert maxn(out) == {("a.mp4", "fish"): 2, (ODD, "fish"): 0, ("still.png", "fish"): 2}
    counts = [row for row in table(out / "counts.csv") if row["file"] == "a.mp4"]
    assert [(int(r["frame"]), int(r["count"])) for r in counts] == [
        (n, 1 + (30 <= n < 60)) for n in range(0, 90, 6)
    ]
    peak = table(out / "maxn.csv")[0]
    assert (peak["frame"], peak["time_s"], peak["mean_count"]) == ("30", "1.001", "1.3333")
    assert [row["track"] for row in table(out / "tracks.csv")] == ["1", "2", "3", "4"]
    first = table(out / "individuals.csv")[-2]
    np.testing.assert_allclose(
        [float(first[k]) for k in ("x", "y", "w", "h", "area_px", "length_px")],
        [10, 10, 24, 12, 288, 26.8],
        rtol=0.05,
    )
    assert images.decode_mask((out / "masks/still.png.png").read_bytes(), "").sum() == 576
    assert (
        (out / "detections.csv")
        .read_text()
        .startswith("file,frame,time_s,track,label,score,x,y,w,h\n")
    )


def test_a_recount_and_added_files_redo_nothing(survey, data, out, predictions):
    assert survey() == 0
    before, count = outputs(out), len(predictions)
    assert survey("model.threshold=0.72") == 0
    assert maxn(out)["a.mp4", "fish"] == 1
    assert survey() == 0
    assert outputs(out) == before and len(predictions) == count

    images.write_image(data / "0.png", scene((20, 10, 250), (90, 50, 250)))
    assert survey() == 0
    assert len(predictions) == count + 1
    assert [row["track"] for row in table(out / "tracks.csv")] == ["5", "6", "1", "2", "3", "4"]
    assert survey("video.fps=2") == 1


def test_an_interrupted_survey_resumes_within_a_video(
    survey, out, tmp_path, predictions, monkeypatch
):
    assert survey(workdir=tmp_path / "whole") == 0
    count, probability_maps = len(predictions), SegmenterPredictor.probability_maps

    def failing(self, image, plate=None):
        if len(predictions) >= count + 8:
            raise OSError(errno.ENOSPC, "No space left on device")
        return probability_maps(self, image, plate)

    monkeypatch.setattr(SegmenterPredictor, "probability_maps", failing)
    assert survey() == 1
    monkeypatch.setattr(SegmenterPredictor, "probability_maps", probability_maps)
    assert survey() == 0
    assert 2 * count <= len(predictions) < 2 * count + 5  # A few frames are in hand at once.
    assert outputs(out) == outputs(tmp_path / "whole")


@pytest.mark.parametrize("stage", ["survey", "predict"])
def test_shards_end_as_one_process_does(survey, data, out, tmp_path, predictions, stage):
    (data / "bad.mp4").write_bytes(b"no video")
    assert survey(stage=stage, workdir=tmp_path / "whole") == 1
    count = len(predictions)
    (out / ".fishjax").mkdir(parents=True)
    with filelock.FileLock(out / ".fishjax/lock.1.3"):  # As if that shard were at work.
        assert survey(stage=stage) == survey(stage=stage, shard="0/2") == 1
        assert len(predictions) == count
        assert [survey(stage=stage, shard=f"{i}/3") for i in (2, 0)] == [1, 0]
    assert not (out / "detections.csv").exists()
    assert survey(stage=stage, shard="1/3") == 1  # The last one answers for every file.
    assert outputs(out) == outputs(tmp_path / "whole") and len(predictions) == 2 * count


def test_a_variable_rate_keeps_its_frames_and_times_in_every_export(survey, data, out):
    times = [Fraction(n, 20) for n in (0, 1, 2, 9, 10, 12, 13, 30)]
    video.write_video(
        data / "a.mp4", zip(times, dive(8), strict=True), video.VideoHeader(Fraction(20))
    )
    assert survey() == 0
    rows = [row for row in table(out / "counts.csv") if row["file"] == "a.mp4"]
    assert [(r["frame"], r["time_s"]) for r in rows] == [
        ("0", "0.0"),
        ("3", "0.45"),
        ("5", "0.6"),
        ("7", "1.5"),
    ]
    viame, mot = (
        [line.split(",") for line in (out / "exports" / name).read_text().splitlines()]
        for name in ("viame/a.mp4.csv", "mot/a.mp4.txt")
    )
    assert [row[0] for row in mot] == ["1", "4", "6", "8"]
    assert [(float(row[1][6:]), int(row[2])) for row in viame[2:]] == [
        (0, 0),
        (0.45, 2),
        (0.6, 3),
        (1.5, 7),
    ]


def test_a_cut_file_is_named_and_never_reads_as_no_fish(survey, data, out, tmp_path):
    path = record(data / "cut.mkv", dive())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert survey() == 1
    assert "cut.mkv is cut short" in (out / "report.html").read_text("utf-8")
    assert not any("cut.mkv" in path.read_text("utf-8") for path in out.glob("*.csv"))
    (tmp_path / "plan.csv").write_text("files\na.mp4|cut.mkv\n")
    assert survey(deployments=tmp_path / "plan.csv") == 1
    assert ("a.mp4", "fish") not in maxn(out)


def test_a_deployment_joins_files_and_leaves_out_times_and_regions(survey, data, out, tmp_path):
    shutil.copy(data / "a.mp4", data / "a2.mp4")
    plan = tmp_path / "plan.csv"
    plan.write_text(
        "Files;Site;Start;End;Ignore\r\nA*.MP4;=reef;2,5;0:00:05;0 0 160 30\r\n", "utf-8-sig"
    )
    assert survey(deployments=plan) == 0
    row = table(out / "maxn.csv")[0]
    assert [row[k] for k in ("file", "maxn", "frame", "site")] == ["a2.mp4", "1", "30", "'=reef"]
    frames = [
        (r["file"], int(r["frame"])) for r in table(out / "counts.csv") if r["file"][0] == "a"
    ]
    assert frames == [("a.mp4", 78), ("a.mp4", 84), *(("a2.mp4", n) for n in range(0, 60, 6))]


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("deployments", "file,site\na.mp4,x", "first row names: files"),
        ("deployments", "files\nb.mp4", "line 2: there is no file 'b.mp4'"),
        ("deployments", "files\na.mp4\na.mp4", "line 3: a.mp4 is already in"),
        ("deployments", "files,start\na.mp4,5:30", "hours:minutes:seconds"),
        ("deployments", "files,start_time\na.mp4,5", "just start, end or ignore"),
        ("deployments", "files,ignore\na.mp4,1,2,3,4", "more cells than columns"),
        ("names", "track,species\n1,a\n1,b", "both a and b"),
        ("names", "track,species\n99,a", "track 99"),
        ("manual", "file,label,maxn\na.mp4,cod,1", "no label 'cod'"),
        ("manual", "file,frame,count\na.mp4,900,1", "was not counted"),
        ("manual", "Dive 3\n\nfile,Time (s),count\na.mp4,900,1", "was not counted"),
        ("manual", "file,seconds,count\na.mp4,1,1", "frame or time_s"),
    ],
)
def test_a_faulty_table_is_named(survey, tmp_path, capsys, flag, text, cause):
    (tmp_path / "own.csv").write_text(text)
    assert survey(**{flag: tmp_path / "own.csv"}) == 1
    assert cause in capsys.readouterr().err


def test_names_give_counts_by_species_to_compare_with_manual_ones(survey, out, tmp_path):
    (tmp_path / "names.csv").write_text(
        "track,species\n1,<b>x</b>\n2,=1+1\n3,Not a fish\n4,<B>X</B>\n"
    )
    (tmp_path / "manual.csv").write_text(
        "file,label,time_s,count\na.mp4,,1.25,3\nstill.png,<b>x</b>,,1\n"
    )
    assert survey(names=tmp_path / "names.csv", manual=tmp_path / "manual.csv") == 0
    assert {key for key, count in maxn(out).items() if count == 1} == {
        ("a.mp4", "<b>x</b>"),
        ("a.mp4", "'=1+1"),
        ("still.png", "<b>x</b>"),
    }
    assert [(r["frame"], r["difference"]) for r in table(out / "comparison.csv")] == [
        ("36", "-1"),
        ("", "0"),
    ]
    page = (out / "report.html").read_text("utf-8")
    assert "<b>x" not in page and "&lt;b&gt;x" in page and "=b&amp;amp;" in page
    classes = tuple(
        yaml.safe_load((out / "exports/dataset/data.yaml").read_text())["names"].values()
    )
    assert classes == ("fish", "<b>x</b>", "=1+1")

    (tmp_path / "names.csv").write_text("track,species\n3,cod\n")
    assert survey(names=tmp_path / "names.csv") == 0
    assert {(r["track"], r["label"], r["named_by"]) for r in table(out / "tracks.csv")} >= {
        ("3", "cod", "user"),
        ("4", "fish", "model"),
    }


def test_other_readers_and_our_own_agree_with_the_exports(survey, data, out):
    assert survey("survey.overlay=True", "survey.export_frames=100") == 0
    mot = motmetrics.io.loadtxt(out / "exports/mot/a.mp4.txt", "mot15-2D")
    assert len(mot) == 20
    np.testing.assert_allclose(
        mot.loc[31, 1][["X", "Y", "Width", "Height"]], [30, 12, 24, 12], atol=1.1
    )

    root, read = out / "exports/dataset", supervision.DetectionDataset
    coco = read.from_coco(str(root / "images"), str(root / "annotations.json"), force_masks=True)
    areas = {path: found.mask.sum() for path, _, found in coco if len(found)}
    assert len(areas) == 16
    for folder in (root / "images").iterdir():
        yolo = read.from_yolo(
            str(folder),
            str(root / "labels" / folder.name),
            str(root / "data.yaml"),
            force_masks=True,
        )
        assert all(
            found.mask.sum() == pytest.approx(areas[p], rel=0.1)
            for p, _, found in yolo
            if len(found)
        )

    viame = (out / "exports/viame/a.mp4.csv").read_text().splitlines()
    assert viame[1] == "# metadata,fps: 5" and viame[7].startswith("1,00:00:01.001000,5,")
    shutil.copytree(out / "exports/viame", data, dirs_exist_ok=True)
    for name, place in (("coco", root), ("yolo", root), ("viame", data)):
        dataset = Dataset(name, place)
        frames = [f for split in dataset.splits() for f in dataset.open_masks(split).masked]
        assert sum(frame.mask().any() for frame in frames) == 16
        assert (
            sum(np.sum(f.mask() != (f.frame.image()[..., 0] > 125)) for f in frames)
            < 0.1 * 22 * 288
        )

    shots = list(video.read_frames(out / "overlays/a.mp4.mp4"))
    assert [shot.time for shot in shots] == [n / RATE for n in range(0, 90, 6)]


def test_a_rejected_track_stays_visible_and_does_not_count(survey, out, tmp_path):
    (tmp_path / "names.csv").write_text("track,species\n2,not a fish\n")
    assert survey(names=tmp_path / "names.csv") == 0
    assert labels(out) == {1: "fish", 2: "not a fish", 3: "fish", 4: "fish"}
    assert maxn(out) == {("a.mp4", "fish"): 1, (ODD, "fish"): 0, ("still.png", "fish"): 2}
    assert {row["track"] for row in table(out / "individuals.csv")} == {"1", "3", "4"}
    assert (out / "report.html").read_text("utf-8").count('<figure class="rejected"') == 1


def test_guessed_names_are_marked_and_suggestions_are_listed(survey, out, tmp_path, monkeypatch):
    guesses = naming.Guesses(["cod"], np.array([2, 3]), np.array([0, 0]), np.array([0.95, 0.4]))
    monkeypatch.setattr(naming, "guess", lambda *_: guesses)
    (tmp_path / "names.csv").write_text("track,species\n1,cod\n")
    assert survey(names=tmp_path / "names.csv") == 0
    columns = "label", "named_by", "suggestion", "suggestion_score"
    assert [[row[k] for k in columns] for row in table(out / "tracks.csv")][1:3] == [
        ["cod", "likeness", "cod", "0.95"],
        ["fish", "model", "cod", "0.4"],
    ]
    found = {(r["label"], r["maxn"], r["guessed"]) for r in table(out / "maxn.csv")}
    assert {row for row in found if row[1] != "0"} == {("cod", "2", "1"), ("fish", "2", "0")}


def test_tracks_keep_to_the_counted_window(survey, out, tmp_path):
    (tmp_path / "plan.csv").write_text("files,start,end\na.mp4,1.5,2.5\n")
    assert survey(deployments=tmp_path / "plan.csv") == 0
    spans = [(r["start_s"], r["end_s"], r["frames"]) for r in table(out / "tracks.csv")]
    assert spans[:2] == [("1.6016", "2.4024", "5"), ("1.6016", "1.8018", "2")]


def test_the_report_names_files_that_are_left_out(survey, data, out):
    (data / "R&D.LRV").write_bytes(b"a preview")
    assert survey() == 0
    page = (out / "report.html").read_text("utf-8")
    assert "R&amp;D.LRV" in page and "low-resolution copy" in page


def test_a_survey_fits_raw_video_once_and_finds_its_fish(dataset, tmp_path, out, capsys):
    name = "fish/1.png"
    fish, mask = (
        images.decode_image((dataset / "train" / kind / name).read_bytes(), "")
        for kind in ("images", "masks")
    )
    water = picture(1, fish.shape) // 8 + np.uint8(np.median(fish, (0, 1)) - 16)
    frames = [
        np.where(np.roll(mask, 2 * n, 1) * (n % 60 < 30), np.roll(fish, 2 * n, 1), water)
        for n in range(120)
    ]
    (data := tmp_path / "raw").mkdir()
    record(data / "a.mp4", frames)
    (data / "bad.mp4").write_bytes(b"no video")
    settings, flags = (
        ("student.steps=150", "stage2.frames=12", "train.adapt=True"),
        {"stage": "survey", "data": data, "workdir": out},
    )
    assert run(*settings, **flags) == 1
    counts = table(out / "counts.csv")
    assert np.mean([(int(r["count"]) > 0) == (int(r["frame"]) % 60 < 30) for r in counts]) > 0.9
    assert json.loads((out / "model/model.json").read_text())["settings"]["student"]

    before = weights(out)
    record(data / "bad.mp4", [water] * 60)
    assert run(*settings, "model.threshold=0.6", **flags) == 0
    assert weights(out) == before and maxn(out)["bad.mp4", "fish"] == 0
    assert fishjax.load(out).settings.threshold == 0.5

    assert run(*settings, empty=dataset / "train/images/empty", **flags) == 1
    assert "fitted without this --empty" in capsys.readouterr().err


def test_footage_with_no_fish_is_fitted_and_counts_none(dataset, tmp_path, out):
    water = images.decode_image((dataset / "train/images/empty/0.png").read_bytes(), "")
    clip = record(tmp_path / "a.mp4", [water + picture(1, water.shape) // 16] * 60)
    assert run("stage2.frames=6", stage="survey", data=clip, workdir=out) == 0
    assert maxn(out) == {("a.mp4", "fish"): 0}
    assert json.loads((out / "exports/dataset/annotations.json").read_text())["annotations"] == []
