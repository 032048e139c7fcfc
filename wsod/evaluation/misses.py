"""Say why a box missed."""

import numpy as np

from wsod.boxes import HIT_IOU, area, intersection
from wsod.evaluation.matching import Truth, best_matches, pairs_in_same_image

KINDS = ("hit", "part", "merged", "too_large", "wrong_class", "background")
LOOSE_IOU = 0.1


def kinds_of(images: np.ndarray, boxes: np.ndarray, same_class: Truth, others: Truth) -> np.ndarray:
    """Index into KINDS for each box, given the true boxes of its own class and of all others.

    The first that holds wins:
    hit          IoU ≥ 0.5 with an object of the class
    merged       it holds most of two or more objects of the class
    part         most of it lies in a larger object of the class
    wrong_class  IoU ≥ 0.5 with an object of another class
    too_large    it holds most of one object, or overlaps one loosely (IoU ≥ 0.1)
    background   anything else
    """
    box, true = pairs_in_same_image(images, same_class)
    shared, box_area, true_area = (
        intersection(boxes[box], same_class.boxes[true]),
        area(boxes[box]),
        area(same_class.boxes[true]),
    )
    held = np.bincount(box, shared > true_area / 2, len(boxes))
    within = np.bincount(box, (shared > box_area / 2) & (box_area < true_area), len(boxes))
    overlaps = best_matches(images, boxes, same_class)[0]
    tests = {
        "hit": overlaps >= HIT_IOU,
        "merged": held >= 2,
        "part": within >= 1,
        "wrong_class": best_matches(images, boxes, others)[0] >= HIT_IOU,
        "too_large": (held == 1) | (overlaps >= LOOSE_IOU),
    }
    return np.select(list(tests.values()), [KINDS.index(kind) for kind in tests], KINDS.index("background"))


def shares(kinds: np.ndarray) -> dict[str, float]:
    return dict(zip(KINDS, (np.bincount(kinds, minlength=len(KINDS)) / max(len(kinds), 1)).tolist(), strict=True))
