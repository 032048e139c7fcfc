import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsod.boxes import area, as_boxes, mirror, pairwise_iou, rescale
from wsod.detectors.thresholds import best_threshold, squash
from wsod.kernels.nms import nms

box = st.tuples(*[st.integers(0, 50)] * 2, *[st.integers(1, 50)] * 2).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)
box_sets = st.lists(box, max_size=12).map(as_boxes)


@given(box, box)
def test_iou_equals_counted_pixels(a, b):
    masks = np.zeros((2, 100, 100), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, (a, b), strict=True):
        mask[y0:y1, x0:x1] = True
    assert pairwise_iou(as_boxes(a), as_boxes(b))[0, 0] == pytest.approx(masks.all(0).sum() / masks.any(0).sum())


@given(box_sets)
def test_mirroring_and_rescaling_can_be_undone(boxes):
    assert np.array_equal(mirror(mirror(boxes, 100), 100), boxes)
    assert np.array_equal(area(mirror(boxes, 100)), area(boxes))
    assert rescale(rescale(boxes, (100, 100), (7, 333)), (7, 333), (100, 100)) == pytest.approx(boxes, abs=1e-4)


@given(box_sets)
def test_nms_keeps_distinct_boxes_that_explain_the_rest(boxes):
    scores = np.random.default_rng(0).random(len(boxes))
    kept, overlaps = nms(boxes, scores, 0.3, 99), pairwise_iou(boxes, boxes)
    for index in range(len(boxes)):
        suppressed = any(overlaps[index, other] > 0.3 and scores[other] > scores[index] for other in kept)
        assert (index in kept) != suppressed
    assert nms(boxes, scores, 0.3, 2).tolist() == kept[:2].tolist()


def test_squashed_scores_keep_their_order_far_out():
    scores = squash(np.array([-1001, -1000, 0, 40, 41, 1000, 1000.01], np.float32))
    assert (np.diff(scores) > 0).all() and scores[0] > 0 and scores[-1] < 1


def test_the_threshold_falls_between_the_classes():
    assert best_threshold(np.array([0.1, 0.9, 0.3, 0.7]), np.array([False, True, False, True])) == pytest.approx(0.5)
