"""Non-maximum suppression, compiled: it runs for every image and class."""

import numpy as np

from wsod.compiled.jit import njit


@njit(error_model="numpy")
def nms(boxes: np.ndarray, scores: np.ndarray, overlap: float, limit: int) -> np.ndarray:
    """Indices of at most `limit` boxes, best first, none with IoU above `overlap` with a better one kept."""
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    kept = np.empty(min(limit, len(boxes)), np.int64)
    n_kept = 0
    for box in np.argsort(-scores, kind="mergesort"):
        for better in kept[:n_kept]:
            width = min(boxes[box, 2], boxes[better, 2]) - max(boxes[box, 0], boxes[better, 0])
            height = min(boxes[box, 3], boxes[better, 3]) - max(boxes[box, 1], boxes[better, 1])
            shared = max(width, 0) * max(height, 0)
            if shared > overlap * (areas[box] + areas[better] - shared):
                break
        else:
            kept[n_kept] = box
            n_kept += 1
            if n_kept == limit:
                break
    return kept[:n_kept]
