"""Non-maximum suppression, compiled: it runs for every image and class.

torchvision's cannot stop after a number of boxes, and takes longer both to import and to run.
"""

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.overlap import box_at, shared_and_union


@njit(error_model="numpy")
def nms(boxes: np.ndarray, scores: np.ndarray, overlap: float, limit: int) -> np.ndarray:
    """Indices of at most `limit` boxes, best first, none with IoU above `overlap` with a better one kept."""
    kept = np.empty(min(limit, len(boxes)), np.int64)
    n_kept = 0
    for box in np.argsort(-scores, kind="mergesort"):
        for better in kept[:n_kept]:
            shared, union = shared_and_union(box_at(boxes, box), box_at(boxes, better))
            if shared > overlap * union:
                break
        else:
            kept[n_kept] = box
            n_kept += 1
            if n_kept == limit:
                break
    return kept[:n_kept]
