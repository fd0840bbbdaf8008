"""What `run.json` says of a run, and which reruns a workdir refuses."""

import json
import shutil

import numpy as np
import pytest

from fishjax import InputError
from fishjax.config.loading import load_config, to_settings
from fishjax.main import main
from fishjax.media import images
from fishjax.training.survey_model import fit_model_once
from tests.helpers import ROOT, run, weights


def record(workdir):
    return json.loads((workdir / "run.json").read_text())


def test_run_json_holds_the_settings_as_they_ran(dataset, tmp_path):
    settings = "train.adapt=True", "train.steps=2", "train.learning_rate=auto"
    assert (
        run(*settings, "stage1.compression=0", data=dataset / "train/images", workdir=tmp_path) == 0
    )
    saved = record(tmp_path)
    assert saved["stage1.softness"] > 0 and saved["requested"]["stage1.softness"] == "Auto(0.0)"
    assert saved["stage1.compression"] == saved["requested"]["stage1.compression"] == 0
    assert saved["train.learning_rate"] == saved["phases"]["stage1"]["learning_rate"] == 3e-3
    assert saved["phases"]["stage1"]["paste"]["softness"] == saved["stage1.softness"]


def test_a_run_json_of_version_0_3_resumes_and_still_refuses(dataset, trained, tmp_path, capsys):
    workdir = shutil.copytree(trained, tmp_path / "old")
    old = {
        "the training data": record(trained)["the training data"],
        "train.steps": 150,
        "model.freeze": None,
        "stage1.softness": 0.0,
    }
    (workdir / "run.json").write_text(json.dumps(old))
    shutil.rmtree(workdir / "model")
    flags = {"dataset": "masks", "data": dataset, "workdir": workdir}
    assert run(**flags) == 0
    assert weights(workdir) == weights(trained)
    for change in ("train.steps=auto", "model.freeze=False", "stage1.softness=0.01"):
        assert run(change, **flags) == 1
        assert f"{change.partition('=')[0]} was" in capsys.readouterr().err


def test_a_fitted_survey_refuses_new_cutouts_or_empty_frames(dataset, tmp_path):
    settings = to_settings(load_config(str(ROOT / "tests/tiny.py")))
    settings = settings.updated({"train.steps": 2})
    files = {f"fish/{p.name}": p for p in sorted(dataset.glob("train/images/fish/*"))[:2]}
    empty, workdir = dataset / "train/images/empty", tmp_path / "out"
    (tmp_path / "fish").mkdir()
    cutout = np.pad(np.full((20, 50, 4), 255, np.uint8), ((5, 5), (5, 5), (0, 0)))
    images.Image.fromarray(cutout).save(tmp_path / "fish/a.png")

    folder = fit_model_once(settings, files, workdir, empty=empty)
    written = (folder / "weights.safetensors").stat().st_mtime_ns
    assert fit_model_once(settings, files, workdir, empty=empty) == folder
    assert fit_model_once(settings, files, workdir) == folder
    for flag, path in (("cutouts", tmp_path / "fish"), ("empty", dataset / "val/images/empty")):
        with pytest.raises(InputError, match=f"without this --{flag}"):
            fit_model_once(settings, files, workdir, **{flag: path})
    assert (folder / "weights.safetensors").stat().st_mtime_ns == written


@pytest.mark.parametrize("store", ["survey.sqlite", "survey.json"])
def test_predict_refuses_a_surveys_workdir(dataset, trained, tmp_path, capsys, store):
    (tmp_path / store).touch()
    assert run(stage="predict", model=trained, data=dataset / "val/images", workdir=tmp_path) == 1
    assert "holds a survey" in capsys.readouterr().err


def test_a_command_names_the_files_that_it_leaves_out(tmp_path, caplog):
    images.write_image(tmp_path / "data/a.png", np.zeros((32, 32, 3), np.uint8))
    (tmp_path / "data/b.CR2").write_bytes(b"raw")
    assert main(["--stage=enhance", f"--data={tmp_path}/data", f"--workdir={tmp_path}/out"]) == 0
    assert "b.CR2" in caplog.text
