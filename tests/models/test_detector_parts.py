"""The pieces of the detector and its feature module, one at a time."""

import dataclasses

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fishjax import ops
from fishjax.data.frames import BoxedFrame, Frame
from fishjax.errors import InputError
from fishjax.media.images import encode_image
from fishjax.media.workdir import refuse_changes
from fishjax.models import parts
from fishjax.models.detector import DetectorSettings, anchors, merge_detections
from fishjax.models.layers import TrainContext, l2_normalise
from fishjax.structures import UNKNOWN, Annotations
from fishjax.training.batches.detector import PADDING, DetectorAugmentation, DetectorBatches
from fishjax.training.loop import Phase
from fishjax.training.objectives import clustering
from fishjax.training.objectives import detection_loss as losses

seeds = st.integers(0, 2**32 - 1)
ONE_DEVICE = TrainContext(None, np.ones(1, np.float32), lambda x: x)
nms, layout = jax.jit(ops.nms), jax.jit(losses.layout_weights)


def random_boxes(seed, count=40):
    return np.float32(
        np.random.default_rng(seed).uniform([0, 0, 8, 8], [40, 40, 30, 30], (count, 4))
    )


@given(seeds)
def test_nms_matches_opencv(seed):
    boxes, scores = random_boxes(seed), np.float32(np.random.default_rng(seed).permutation(40) + 1)
    wanted = cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, 0.3)
    assert np.flatnonzero(nms(boxes, scores, 0.3)).tolist() == sorted(wanted)


def test_decoding_inverts_encoding():
    boxes, bases = random_boxes(0), random_boxes(1)
    np.testing.assert_allclose(
        ops.decode_boxes(ops.encode_boxes(boxes, bases), bases), boxes, atol=1e-4
    )


def test_roi_align_reads_the_centre_of_each_bin():
    found = ops.roi_align(ops.pixel_grid(20, 30) + 0.5, jnp.array([[4.0, 2.5, 12.0, 6.0]]), 3)[0]
    np.testing.assert_allclose(found[0, :, 0], [6, 10, 14], atol=1e-5)
    np.testing.assert_allclose(found[:, 0, 1], [3.5, 5.5, 7.5], atol=1e-5)


@given(seeds)
def test_layout_weights_grow_with_nearness_whichever_way_up(seed):
    boxes, real = random_boxes(seed, 3), np.ones(3, bool)
    weights = layout(boxes, real, 100)
    assert layout(boxes, np.arange(3) == 0, 100)[0] == 1
    assert (layout(boxes * 0.9, real, 100) >= weights - 1e-6).all() and weights.max() <= 3
    mirrored = boxes.copy()
    mirrored[:, 0] = -boxes[:, 0] - boxes[:, 2]
    for same in (mirrored, mirrored[:, [1, 0, 3, 2]]):
        np.testing.assert_allclose(layout(same, real, 100), weights, atol=1e-5)


@jax.jit
def proposal_loss(boxes, labels):
    targets = losses.Targets(boxes, labels, labels >= 0, jnp.ones(len(labels)))
    matched = jax.tree.map(lambda x: x[None], losses.match_anchors(anchors((64, 64)), targets))
    logits = jnp.sin(jnp.arange(matched.fish.size))[None]
    return losses.proposal_loss(logits, jnp.zeros((*logits.shape, 4)), matched, ONE_DEVICE), matched


def test_padding_changes_nothing_and_an_empty_picture_has_a_finite_loss():
    boxes = random_boxes(0, 3)
    alone, matched = proposal_loss(boxes[:1], np.int32([0]))
    assert matched.fish.any()
    np.testing.assert_allclose(
        proposal_loss(boxes, np.int32([0, PADDING, PADDING]))[0], alone, rtol=1e-6
    )
    assert np.isfinite(proposal_loss(0 * boxes, np.int32([PADDING] * 3))[0])
    ignored = proposal_loss(boxes[:1], np.int32([UNKNOWN]))[1]
    assert not ignored.fish.any() and not (ignored.background & matched.fish).any()


def test_a_crop_keeps_its_boxes_on_its_fish_and_its_plate_in_register():
    image, plate = np.zeros((2, 120, 200, 3), np.uint8)
    plate[:, ::20, 2] = image[:, ::20, 2] = 255
    cv2.ellipse(image, (60, 50), (24, 12), 0, 0, 360, (255, 0, 0), -1)
    truth = Annotations(np.float32([[36, 38, 49, 25]]), np.zeros(1, int), np.zeros(1, bool))
    files = [lambda x=x: encode_image(x, ".png") for x in (image, plate)]
    frame = BoxedFrame(Frame("a", files[0], read_plate=files[1]), truth, (120, 200))
    batch = DetectorBatches(
        [frame], DetectorAugmentation((60, 100), (64, 96), (0.7, 1.4), 90, 0.5, 0.5), 0
    ).batch(range(30))
    whole = (batch["boxes"][:, 0, :2] > 0).all(1) & (
        batch["boxes"][:, 0].reshape(-1, 2, 2).sum(1) < (96, 64)
    ).all(1)
    assert whole.sum() > 10
    for view, box in zip(batch["frame"][whole], batch["boxes"][whole, 0], strict=True):
        np.testing.assert_allclose(cv2.boundingRect(np.uint8(view[..., 0] > 127)), box, atol=2)
    water = batch["frame"][..., 0] == 0
    np.testing.assert_allclose(batch["frame"][water][:, 2], batch["plate"][water][:, 2], atol=1)


def planted_parts():
    """Boxes with four squares of distinct vectors, and where those squares are."""
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(rng.normal(size=(32, 4)))[0].T
    centres = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4 + rng.uniform(-0.1, 0.1, (60, 4, 2))
    sides = rng.choice([0.2, 0.3, 0.4], (60, 4))
    inside = np.abs((np.arange(14) + 0.5) / 14 - centres[..., None]) < sides[..., None, None] / 2
    cells = np.einsum("nky,nkx,kc->nyxc", inside[:, :, 1], inside[:, :, 0], vectors)
    return (
        jax.vmap(parts.normalise_cells)(np.float32(cells + rng.normal(0, 0.1, cells.shape))),
        centres,
        sides,
    )


def test_mean_shift_finds_planted_parts():
    seen, centres, sides = planted_parts()
    prototypes = jax.jit(parts.fit)(seen)[0]
    start, end = (jax.vmap(lambda x, n=n: parts.locate(x, prototypes, n))(seen) for n in (0, 5))
    before, after = (14 * np.linalg.norm(w.centres - centres, axis=-1).mean() for w in (start, end))
    assert after < 0.45 < 0.9 < before
    assert abs(end.sides.mean() - sides.mean()) < 0.04
    assert np.corrcoef(end.sides.ravel(), sides.ravel())[0, 1] > 0.6
    assert (np.abs(end.centres - 0.5) + end.sides[..., None] / 2 <= 0.5 + 1e-6).all()


def test_refitting_never_raises_the_cost():
    seen, prototypes = (
        planted_parts()[0],
        l2_normalise(np.float32(np.random.default_rng(1).normal(size=(4, 32)))),
    )
    windows = jax.vmap(lambda x: parts.locate(x, prototypes))(seen)
    mean, cost = (
        jax.vmap(parts.appearance)(seen, windows).mean(0),
        jax.jit(jax.vmap(parts.cost, (0, None, 0))),
    )
    costs = []
    for _ in range(4):
        costs.append(cost(seen, prototypes, windows).mean())
        prototypes = parts.refit(prototypes, mean)
    assert costs[1] < costs[0] and (np.diff(costs) < 1e-6).all()


def test_each_stage_merges_a_twentieth_splits_none_and_keeps_blobs_pure():
    blob, plan = np.arange(100) % 5, clustering.MergeSchedule(100, 10, 20)
    members = l2_normalise(
        np.float32(np.eye(16)[blob] + np.random.default_rng(0).normal(0, 0.05, (100, 16)))
    )
    owner, merge = np.arange(100, dtype=np.int32), jax.jit(clustering.merge, static_argnums=2)
    for stage, _ in enumerate(plan.merge_steps, 1):
        clusters = jax.device_get(merge(members, owner, plan.merged))
        np.testing.assert_array_equal(clusters["owner"][owner], clusters["owner"])
        owner = clusters["owner"]
        assert len(set(owner)) == 100 - 5 * stage
    assert len(set(owner)) == 10
    np.testing.assert_array_equal(blob[owner], blob)
    np.testing.assert_allclose(np.linalg.norm(clusters["table"][owner], axis=1), 1, atol=1e-5)


def test_equal_logits_cost_the_log_of_the_number_of_clusters():
    v = jnp.array([[1.0, 0.0]])
    clusters = {"table": v.repeat(5, 0), "owner": jnp.array([0, 0, 2, 2, 4])}
    assert float(clustering.cluster_loss(v, jnp.array([2]), clusters)[0]) == pytest.approx(
        np.log(3), abs=1e-5
    )


def test_the_papers_schedule_and_gradient_accumulation():
    phase = Phase(
        "x", 4 * 140_000, 4, 1e-3, 0, 0, accumulate=4, rule="sgd", lr_multipliers=(("fixed", 0),)
    )
    rates = [phase.schedule()(step) for step in (0, 79_999, 80_000, 109_999, 110_000)]
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 1e-4, 1e-4, 1e-5], rtol=1e-5)
    params, optimiser = {"free": jnp.zeros(()), "fixed": jnp.zeros(())}, phase.optimiser()
    state, seen = optimiser.init(params), []
    for grad in (1.0, 2.0, 3.0, 6.0):
        steps, state = optimiser.update(dict.fromkeys(params, jnp.array(grad)), state, params)
        params = optax.apply_updates(params, steps)
        seen.append(params["free"])
    np.testing.assert_allclose([*seen, params["fixed"]], [0, 0, 0, -3e-3, 0], atol=1e-8)


def test_post_processing_follows_the_saved_settings():
    boxes = jnp.array([[0.0, 0, 10, 10], [0, 0, 10, 5]])  # Their IoU is 0.5.
    probabilities = jnp.array([[0.6, 0.3], [0.1, 0.7]])
    default = merge_detections(DetectorSettings(), boxes, probabilities)
    np.testing.assert_allclose(default.scores, [0.9 * (2 / 3) ** 0.75, 0.3, 0, 0], atol=1e-6)
    settings = DetectorSettings(nms_iou=0.6, top_labels=1, top_label_power=1)
    changed = merge_detections(settings, boxes, probabilities)
    np.testing.assert_allclose(changed.scores, [0.6, 0.7], atol=1e-6)


def test_a_workdir_from_before_post_processing_was_saved_still_resumes(tmp_path):
    before = {"head": {"plates": True, "parts": False, "shifts": 5, "proposals": 100}}
    refuse_changes(tmp_path, before, {"head": dataclasses.asdict(DetectorSettings())})
    with pytest.raises(InputError, match="head was"):
        refuse_changes(tmp_path, before, {"head": dataclasses.asdict(DetectorSettings(parts=True))})
