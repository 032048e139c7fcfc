"""Order proposals so that any first N of them keep as much recall as they can."""

from typing import NamedTuple

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.overlap import box_at, shared_and_union

MIN_NOVELTY = 0.0795
"""Between two thousandths, so that float32 and float64 agree on which boxes reach it."""


class Ranking(NamedTuple):
    min_side: float
    """Boxes with a shorter side are dropped."""
    full_side: float
    """Boxes with a shorter side rank lower."""
    novelty_power: int
    """The higher it is, the less room goes to near-repeats of large boxes."""


FOR_LARGE_OBJECTS = Ranking(6, 40, 1)
FOR_ALL_SIZES = Ranking(3.7, 14, 3)


def rank(boxes: np.ndarray, depths: np.ndarray, ranking: Ranking) -> np.ndarray:
    """Drop slivers and near-repeats. Put first the boxes high in a hierarchy and unlike those above them.

    boxes: (n_boxes, 4), depths: (n_boxes,). The box of least depth stays, and stays first.
    """
    order = np.argsort(depths, kind="stable")
    solid = (boxes[order, 2:] - boxes[order, :2]).min(axis=1) >= ranking.min_side
    solid[0] = True
    boxes, depths = boxes[order[solid]], depths[order[solid]]
    novelty = _novelty(boxes)
    kept = np.flatnonzero(novelty >= MIN_NOVELTY)
    boxes, depths, novelty = boxes[kept], depths[kept], novelty[kept]
    sides = np.minimum((boxes[:, 2:] - boxes[:, :2]).min(axis=1), ranking.full_side)
    return boxes[np.argsort(depths / (novelty**ranking.novelty_power * sides**2), kind="stable")]


@njit(fastmath=True, error_model="numpy")
def _novelty(boxes: np.ndarray) -> np.ndarray:
    """1 − each box's highest IoU with an earlier box that was novel enough to keep. Returns (n_boxes,)."""
    kept = np.empty((4, len(boxes)), np.float32)
    novelty = np.empty(len(boxes), np.float32)
    n_kept = 0
    for index in range(len(boxes)):
        box = box_at(boxes, index)
        highest = np.int32(0)  # in thousandths: a maximum over integers compiles to vector code
        for other in range(n_kept):
            shared, union = shared_and_union(box, (kept[0, other], kept[1, other], kept[2, other], kept[3, other]))
            highest = max(highest, np.int32(np.float32(1000) * shared / union))
        novelty[index] = 1 - highest / 1000
        if novelty[index] >= MIN_NOVELTY:
            kept[:, n_kept] = boxes[index]
            n_kept += 1
    return novelty
