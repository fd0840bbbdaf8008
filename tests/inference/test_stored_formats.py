"""What any release stored must still open and predict the same.

The files in tests/golden/format_* are never rewritten. The `detections.npz` of formats 1 and 2
come from version 0.3.0.
"""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest

import fishjax
import tests.tiny  # noqa: F401 (It registers the tiny encoders.)
from fishjax.inference import model_folder
from fishjax.training import checkpoints
from tests.helpers import picture, run, weights
from tests.parity import GOLDEN


def scene():
    """Plain water with three ovals in it, of which two touch."""
    image = picture(0, (80, 120, 3)) // 32 + np.uint8([90, 130, 140])
    y, x = np.indices(image.shape[:2])
    for row, column, colour in ((20, 30, (30, 40, 20)), (52, 70, (220, 200, 90)), (60, 95, 50)):
        image[((y - row) / 9) ** 2 + ((x - column) / 20) ** 2 < 1] = colour
    return image


def test_a_model_of_format_1_gives_the_probabilities_of_its_release():
    found = fishjax.load(GOLDEN / "format_1").probability(picture(0, (28, 42, 3)))
    # Not exactly, since that release resized pictures in another way.
    assert np.abs(found - np.load(GOLDEN / "format_1/expected.npy")).mean() < 0.003


def test_a_model_of_format_2_gives_the_probabilities_of_its_release():
    model = fishjax.load(GOLDEN / "format_2")
    found = [model.using(name).probability(picture(0, (28, 42, 3))) for name in model.variants]
    np.testing.assert_allclose(found, np.load(GOLDEN / "format_2/expected.npy"), atol=1e-3)


@pytest.mark.parametrize("version", range(1, model_folder.FORMAT_VERSION + 1))
def test_a_model_of_each_format_gives_its_stored_detections(version):
    model = fishjax.load(GOLDEN / f"format_{version}")
    expected = np.load(GOLDEN / f"format_{version}/detections.npz")
    (boxes, scores, _), _, areas, lengths = model.outline(scene())
    assert len(boxes)
    np.testing.assert_allclose(model.probability(scene())[::4, ::4], expected["fish"], atol=1e-3)
    np.testing.assert_allclose(boxes, expected["boxes"], atol=0.3)
    np.testing.assert_allclose(scores, expected["scores"], atol=2e-3)
    np.testing.assert_allclose([areas, lengths], expected["sizes"], rtol=0.01)


@pytest.mark.parametrize("variant", ["accurate", "fast"])
def test_an_instance_segmenter_of_format_3_gives_its_stored_detections(variant):
    folder = GOLDEN / "format_3_instances"
    with jax.default_matmul_precision("highest"):  # Some CPUs would use bfloat16.
        found = fishjax.load(folder).using(variant).detect(scene())
    expected = np.load(folder / "detections.npz")
    np.testing.assert_allclose(found.boxes[:2], expected[f"{variant}_boxes"], atol=0.5)
    np.testing.assert_allclose(found.scores[:2], expected[f"{variant}_scores"], atol=5e-3)


def test_formats_1_and_2_keep_the_constants_of_their_release():
    """Format 3's fixture holds the same constants, except for these."""
    changed = {"min_contrast": 2.0, "score_power": 2.0}
    new = model_folder.read_settings(GOLDEN / "format_3")
    for version in (1, 2):
        old = model_folder.read_settings(GOLDEN / f"format_{version}")
        assert dataclasses.replace(old.splitting, **changed) == new.splitting != old.splitting
        assert dataclasses.replace(old.zoom_crops, crop_weight=0.4) == new.zoom_crops
        assert (old.teacher_weight, new.teacher_weight) == (0.5, 0.8)


@pytest.mark.parametrize("version", [2, 3])
def test_a_saved_model_keeps_its_constants_and_opens_without_tracing(
    version, tmp_path, monkeypatch
):
    source = GOLDEN / f"format_{version}"
    settings = model_folder.read_settings(source)
    model_folder.save_model(tmp_path, settings, model_folder.read_variables(source))
    monkeypatch.delattr(model_folder, "variable_shapes")
    assert fishjax.load(tmp_path).settings == settings


@pytest.mark.parametrize("edit", [{"min_side": "large"}, {"min_size": 3}])
def test_a_mistyped_constant_is_refused(edit, tmp_path):
    path = shutil.copytree(GOLDEN / "format_3/model", tmp_path / "model") / "model.json"
    saved = json.loads(path.read_text())
    saved["settings"]["splitting"] |= edit
    path.write_text(json.dumps(saved))
    with pytest.raises(fishjax.InputError, match=r"Cannot use .*(large|min_size)"):
        fishjax.load(tmp_path)


def test_a_checkpoint_of_format_1_is_restored_whole_and_not_trained_again(
    dataset, tmp_path, monkeypatch
):
    shutil.copytree(GOLDEN / "format_1/checkpoints", tmp_path / "checkpoints")
    restore, calls = checkpoints.restore, []

    def recording_restore(folder, initial):
        calls.append((initial, *restore(folder, initial)))
        return calls[-1][1:]

    monkeypatch.setattr(checkpoints, "restore", recording_restore)
    monkeypatch.setattr(checkpoints, "save", lambda *_: pytest.fail("It trained again."))
    assert run("train.steps=60", dataset="masks", data=dataset, workdir=tmp_path) == 0
    assert weights(tmp_path) == weights(GOLDEN / "format_1")
    initial, step, state = calls[-1]
    assert step == state.step == 60
    moments = [x for x in jax.tree.leaves(state.optimiser) if x.size > 1]
    assert moments and all(x.any() for x in moments)
    assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, initial)
