import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fishjax.metrics.segmentation import count_pixels, scores


@given(st.integers(0, 2**32 - 1))
def test_scores_are_pooled_and_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(3000) < np.linspace(0, 0.4, 3000)
    probability = np.float32(rng.random(3000) ** np.where(truth, 0.4, 3)).clip(1e-4)
    found = scores(
        count_pixels(probability[:500], truth[:500], 0.3).plus(
            count_pixels(probability[500:], truth[500:], 0.3)
        )
    )
    assert found["iou"] == pytest.approx(
        100 * metrics.jaccard_score(truth, probability > 0.3), abs=1e-3
    )
    assert found["dice"] == pytest.approx(
        100 * metrics.f1_score(truth, probability > 0.3), abs=1e-3
    )
    assert found["ap"] == pytest.approx(
        100 * metrics.average_precision_score(truth, probability), abs=0.02
    )
    best = 100 * metrics.jaccard_score(truth, probability >= found["best_threshold"] - 1e-5)
    assert found["best_iou"] == pytest.approx(best, abs=0.2)
    assert found["best_iou"] >= found["iou"] - 0.1


@pytest.mark.parametrize("truth", [np.eye(4, dtype=bool), np.zeros((4, 4), bool)])
def test_finding_nothing_scores_zero(truth):
    assert set(scores(count_pixels(np.zeros((4, 4)), truth, 0.5)).values()) == {0}


def test_a_perfect_mask_scores_100():
    found = scores(count_pixels(np.eye(4), np.eye(4, dtype=bool), 0.5))
    assert found["iou"] == found["dice"] == found["ap"] == 100
