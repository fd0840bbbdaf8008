"""tests/golden/survey_0_3 was written by fishjax 0.3.0, and is never rewritten.

`a.mp4` was added after the first run, so it has track 5. The last run was given `--names`.
"""

import shutil

import pytest

from fishjax.survey.store import migration, results
from tests.helpers import ROOT, table
from tests.survey.scenes import labels, outputs

GOLDEN = ROOT / "tests/golden/survey_0_3"


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(GOLDEN / "footage", tmp_path / "data")


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(GOLDEN / "workdir", tmp_path / "out")


def assert_as_before(out):
    assert labels(out) == {5: "cod", 1: "cod", 2: "cod", 3: "not a fish", 4: "wrasse"}
    for name in ("detections.csv", "individuals.csv", "counts.csv", "maxn.csv", "tracks.csv"):
        old = table(GOLDEN / "workdir" / name)
        new = [row for row in table(out / name) if row["label"] != "not a fish"]
        assert [{column: row[column] for column in old[0]} for row in new] == old
    assert outputs(out).keys() >= outputs(GOLDEN / "workdir").keys() - {"survey.json"}


def test_a_survey_is_migrated_whole_without_processing(survey, out, predictions):
    label = next(out.glob("exports/dataset/labels/train/*"))
    label.write_text("corrected")
    assert survey("survey.export_frames=3") == 0
    assert_as_before(out)
    assert not predictions and label.read_text() == "corrected"
    assert (out / "edited/maxn.csv").read_bytes() == (GOLDEN / "workdir/maxn.csv").read_bytes()
    assert not list(out.rglob("*.jsonl"))
    assert survey("video.fps=2") == 1


@pytest.mark.parametrize(("module", "step"), [(results, "finish"), (migration.shutil, "rmtree")])
def test_a_kill_during_migration_loses_nothing(survey, out, predictions, monkeypatch, module, step):
    def kill(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(module, step, kill)
        assert survey() == 130
    assert survey("survey.export_frames=3") == 0
    assert_as_before(out)
    assert not predictions


def test_a_half_processed_video_resumes(survey, out, predictions):
    receipt = next(p for p in out.glob(".fishjax/survey/*") if "b.mp4" in p.read_text())
    lines = out / ".fishjax/sightings" / receipt.stem / "frames.jsonl"
    *whole, cut = lines.read_bytes().splitlines(keepends=True)[:4]
    content = migration.read_json(receipt)["content"]
    lines.with_name(f"{content}.partial").write_bytes(b"".join(whole) + cut[:20])
    lines.unlink()
    receipt.unlink()
    assert survey() == 0
    assert len(predictions) == 8 - 3
    assert [r["frames"] for r in table(out / "tracks.csv") if r["file"] == "b.mp4"] == ["8", "3"]
