"""Boxes are float32 rows x0, y0, x1, y1: continuous, from 0 to the upright picture's width or height."""

import math

import numpy as np
from numpy.typing import ArrayLike

HIT_IOU = 0.5
"""A box with this IoU is taken to be on the object."""
TILE_OVERLAP = 0.2


def as_boxes(rows: ArrayLike) -> np.ndarray:
    """Returns (n_boxes, 4); no rows give (0, 4)."""
    return np.asarray(rows, np.float32).reshape(-1, 4)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Shared area of (..., 4) boxes, broadcast against each other."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of (..., 4) boxes, broadcast against each other. Two empty boxes give 0."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, np.finfo(np.float32).tiny)


def pairwise_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a: (n, 4), b: (m, 4). Returns (n, m)."""
    return iou(a[:, None], b[None])


def clip(boxes: np.ndarray, size: ArrayLike) -> np.ndarray:
    """Keep boxes inside a frame of `size` = (width, height), or each inside its own: (n_boxes, 2)."""
    return np.clip(boxes, 0, np.tile(size, 2)).astype(np.float32)


def rescale(boxes: np.ndarray, old_size: ArrayLike, new_size: ArrayLike) -> np.ndarray:
    """Move boxes from one (width, height) frame to another."""
    return clip(boxes * np.tile(np.divide(new_size, old_size), 2), new_size)


def mirror(boxes: np.ndarray, width: float) -> np.ndarray:
    """The same boxes in the left-right mirror image."""
    return as_boxes(boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0])


def hull(boxes: np.ndarray) -> np.ndarray:
    """The smallest box around all of these."""
    return np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]


def boxes_of_stats(stats: np.ndarray) -> np.ndarray:
    """Boxes from OpenCV's rows of left, top, width, height and area."""
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(np.float32)


def tile_windows(size: tuple[int, int], tile: int) -> np.ndarray:
    """Evenly spread tiles of `tile` pixels, row by row, that cover a frame. Returns (n_tiles, 4) integers.

    Neighbours share at least TILE_OVERLAP of a side. A tile is no larger than the frame.
    """
    spans = []
    for side in size:
        length = min(tile, side)
        starts = np.linspace(0, side - length, 1 + math.ceil((side - length) / (length * (1 - TILE_OVERLAP))))
        spans.append([(round(start), round(start) + length) for start in starts])
    return np.array([(x0, y0, x1, y1) for y0, y1 in spans[1] for x0, x1 in spans[0]])
