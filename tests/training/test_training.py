import json
import shutil
import time

import jax
import numpy as np
import optax
import pytest

import fishjax
from fishjax.data.frames import Frame, MaskedFrame
from fishjax.media.images import encode_image
from fishjax.models.layers import TrainContext
from fishjax.training import checkpoints
from fishjax.training.batches.sampling import shuffled
from fishjax.training.batches.segmenter import CropSettings, labelled_frame, segmenter_batch
from fishjax.training.objectives.segmentation import IGNORED, segmentation_loss
from tests.helpers import losses, run, start, weights

MIT = ("model.encoder=tiny_mit", "model.height=64", "model.width=96", "train.learning_rate=0.001")
LEARNED = 30  # The IoU of a tiny model on few frames. Calling every pixel fish scores under 10.


def iou(workdir, key="iou"):
    return json.loads((workdir / "metrics.json").read_text())[key]


def loss_of(logits, labels, weights=(1, 1)):
    return segmentation_loss(logits, labels, TrainContext(None, np.float32(weights), lambda x: x))


@pytest.mark.parametrize("label", [0, IGNORED])
def test_the_loss_is_finite_with_no_fish_or_no_pixels(label):
    value, grad = jax.value_and_grad(loss_of)(
        np.zeros((2, 4, 4), np.float32), np.full((2, 4, 4), label)
    )
    assert np.isfinite(value) and np.isfinite(grad).all()


def test_the_loss_is_entropy_plus_dice_without_padding():
    logits = np.float32(np.random.default_rng(0).normal(size=(2, 6, 6)))
    labels = np.int8(np.random.default_rng(1).random((2, 6, 6)) < 0.4)
    x, y = logits[0].ravel(), np.float32(labels[0].ravel())
    found = jax.nn.sigmoid(x)
    wanted = (
        optax.sigmoid_binary_cross_entropy(x, y).mean()
        + 1
        - (2 * found @ y + 1) / (found.sum() + y.sum() + 1)
    )
    np.testing.assert_allclose(loss_of(logits, labels, (1, 0)), wanted, atol=1e-5)


def test_each_epoch_takes_every_frame_once():
    first, second = np.reshape(shuffled(0, 9, range(18)), (2, 9)).tolist()
    assert sorted(first) == sorted(second) == list(range(9))
    assert first != second


@pytest.mark.parametrize("shape", [(90, 160), (160, 90)])
def test_a_view_keeps_its_image_and_mask_together(shape):
    mask = np.zeros(shape, bool)
    mask[20:50, 10:40] = True
    png = encode_image(mask, ".png")
    frame = MaskedFrame(Frame("a", lambda: png), lambda: png)
    batch = segmenter_batch([labelled_frame(frame)], CropSettings((28, 42), 3), 0, range(20))
    np.testing.assert_array_equal(batch["frame"][..., 0], batch["confidence"])
    assert batch["confidence"].any((1, 2)).all()


def test_stage1_learns_and_leaves_a_model_scores_curves_and_pictures(trained):
    curve = losses(trained)
    assert len(curve) == 150 and curve[-10:].mean() < 0.6 * curve[0]
    assert iou(trained) > 50
    assert {"predictions.png", "pr_curve.png"} <= {path.name for path in trained.iterdir()}
    assert list(trained.glob("batches/stage1_*.jpg"))


def test_a_killed_run_ends_as_an_unbroken_one(dataset, trained, tmp_path):
    flags = {"dataset": "masks", "data": dataset, "workdir": tmp_path}
    process = start("train.checkpoint_seconds=0", **flags)
    while process.poll() is None and not any(tmp_path.glob("checkpoints/stage1/[3-9]")):
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert not (tmp_path / "model").exists()
    assert run(**flags) == 0
    assert weights(tmp_path) == weights(trained)
    assert len(list(tmp_path.glob("checkpoints/stage1/*"))) == 1


def test_four_devices_give_the_losses_of_one_and_a_checkpoint_for_it(dataset, tmp_path):
    settings, flags = (*MIT, "train.steps=5"), {"dataset": "masks", "data": dataset}
    process = start(
        *settings, workdir=tmp_path / "four", devices=4, **flags
    )  # 4 into a batch of 6.
    assert run(*settings, workdir=tmp_path / "one", **flags) == 0
    assert process.wait() == 0
    np.testing.assert_allclose(losses(tmp_path / "four"), losses(tmp_path / "one"), rtol=2e-4)
    before = weights(tmp_path / "four")
    shutil.rmtree(tmp_path / "four" / "model")
    assert run(*settings, workdir=tmp_path / "four", **flags) == 0
    assert weights(tmp_path / "four") == before


def test_no_mask_influences_unsupervised_training(dataset, tmp_path):
    bare = shutil.copytree(dataset, tmp_path / "bare", ignore=shutil.ignore_patterns("masks"))
    for name, data in (("with", dataset), ("without", bare)):
        flags = {"stage": "unsupervised", "dataset": "masks", "data": data}
        assert run("student.steps=150", "train.adapt=True", workdir=tmp_path / name, **flags) == 0
    assert weights(tmp_path / "with") == weights(tmp_path / "without")
    assert iou(tmp_path / "with") > 50
    assert iou(tmp_path / "with", "fast_iou") > LEARNED
    assert len(list(tmp_path.glob("with/pseudo_labels/student/**/*.png"))) == 8
    model, still = fishjax.load(tmp_path / "with"), dataset / "val/images/fish/13.png"
    fast = model.using("fast").probability(still)
    assert fast.shape == (80, 120) and (fast != model.probability(still)).any()
    assert not (tmp_path / "without" / "metrics.json").exists()
    assert (tmp_path / "without" / "predictions.png").exists()


def test_the_baseline_stops_when_its_pseudo_labels_settle(dataset, trained, tmp_path):
    settings = "stage2.paste=False", "stage2.rounds=5", "stage2.settled=0.3"
    assert (
        run(
            *settings,
            stage="stage2",
            model=trained,
            dataset="masks",
            data=dataset,
            workdir=tmp_path,
        )
        == 0
    )
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["stage2_round1"]
    assert weights(tmp_path) != weights(trained)


def test_stage2_of_a_supervised_model_uses_masks_where_they_exist(dataset, tmp_path):
    assert run(stage="supervised", dataset="masks", data=dataset, workdir=tmp_path / "first") == 0
    assert iou(tmp_path / "first") > LEARNED
    data = shutil.copytree(dataset, tmp_path / "data")
    (data / "train/masks/fish/1.png").unlink()
    flags = {"stage": "stage2", "model": tmp_path / "first", "dataset": "masks", "data": data}
    assert run("stage2.rounds=1", workdir=tmp_path / "second", **flags) == 0
    assert [path.name for path in tmp_path.glob("second/pseudo_labels/**/*.png")] == ["1.png.png"]
    assert fishjax.load(tmp_path / "second").settings.supervised


def test_footage_with_no_empty_frame_gives_a_usable_model(dataset, tmp_path):
    assert run(data=dataset / "train/images/fish", workdir=tmp_path) == 0
    assert (
        run(stage="evaluate", model=tmp_path, dataset="masks", data=dataset, workdir=tmp_path) == 0
    )
    assert iou(tmp_path) > LEARNED


@pytest.mark.slow
def test_the_papers_segformer_b4_takes_a_step(dataset, tmp_path):
    small = (
        "model.height=32",
        "model.width=64",
        "train.batch_size=2",
        "train.steps=1",
        "model.pretrained=False",
    )
    flags = {"config": "paper/deepsalmon", "stage": "stage1", "data": dataset}
    assert run(*small, workdir=tmp_path, **flags) == 0
    assert np.isfinite(losses(tmp_path)).all()
    assert fishjax.load(tmp_path).settings.encoder == "mit_b4"


def test_a_nan_loss_stops_the_run_and_spares_the_checkpoint(dataset, tmp_path, capsys):
    settings = "train.learning_rate=1e30", "train.checkpoint_seconds=0"
    assert run(*settings, dataset="masks", data=dataset, workdir=tmp_path) == 1
    assert "learning_rate below" in capsys.readouterr().err
    assert len(list(tmp_path.glob("checkpoints/stage1/*"))) == 1
    assert not (tmp_path / "model").exists()


def test_a_damaged_checkpoint_is_named(tmp_path):
    state = {"x": np.ones(3, np.float32)}
    checkpoints.save(tmp_path, 7, state)
    assert checkpoints.restore(tmp_path, state)[0] == 7
    shutil.rmtree(tmp_path / "7" / "state")
    with pytest.raises(fishjax.InputError, match="damaged"):
        checkpoints.restore(tmp_path, state)
