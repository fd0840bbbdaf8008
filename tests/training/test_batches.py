import numpy as np

from fishjax.data.frames import Frame, MaskedFrame
from fishjax.media.images import encode_image
from fishjax.training.batches.sampling import Crop, sample_centre
from fishjax.training.batches.segmenter import labelled_frame
from fishjax.training.batches.student import StudentBatches


def test_a_patch_keeps_its_frame_plate_and_label_together():
    mask = np.zeros((180, 240), bool)
    mask[60:120, 40:130] = True
    png = encode_image(mask, ".png")
    patches = StudentBatches(
        [labelled_frame(MaskedFrame(Frame("a", lambda: png), lambda: png))],
        lambda _, x: [x],
        (64, 96),
        (64, 64),
        3,
    )
    batch = patches.batch(0, range(40))
    assert 20 < batch["plated"].sum() < 40
    for name in ("frame", "plate"):
        assert np.mean((batch[name][..., 0] > 127) != (batch["confidence"] > 127)) < 0.015


def test_a_crop_stays_in_its_frame_and_near_the_fish_that_it_aims_at():
    rng, frame, span = np.random.default_rng(0), np.array([200, 100]), np.array([40, 120])
    fish = np.array([[170.0, 10]])
    aimed, free = (
        np.array([sample_centre(rng, frame, span, fish, aim, 0.5) for _ in range(200)])
        for aim in (1, 0)
    )
    assert 150 <= aimed[:, 0].min() < 155 and aimed[:, 0].max() == 180
    assert (free[:, 0].min(), free[:, 0].max()) == (20, 180)
    assert (aimed[:, 1] == 50).all()  # The crop is taller than the frame.


def test_a_crop_moves_points_as_it_moves_pixels_at_any_resolution():
    turn = np.array([[0.0, -2], [2, 0]])
    crop = Crop(np.array([60, 40]), np.array([32, 24]), np.array([20.0, 15]), turn)
    for scale in (1, 2):
        image = np.zeros((40 * scale, 60 * scale), np.uint8)
        image[10 * scale : 14 * scale, 20 * scale : 24 * scale] = 255
        centroid = np.argwhere(crop.read(image) > 127).mean(0)[::-1] + 0.5
        np.testing.assert_allclose(centroid, crop.move(np.array([22, 12])), atol=0.01)
