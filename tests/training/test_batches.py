import numpy as np

from fishjax.data.frames import Frame, MaskedFrame
from fishjax.media.images import encode_image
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
