"""The two areas of `boxes.iou` for one pair of boxes, inside a compiled loop."""

import numpy as np

from wsod.kernels.jit import njit

Corners = tuple[np.float32, np.float32, np.float32, np.float32]


@njit(inline="always")
def box_at(boxes: np.ndarray, row: int) -> Corners:
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@njit(inline="always")
def shared_and_union(a: Corners, b: Corners) -> tuple[np.float32, np.float32]:
    width = max(min(a[2], b[2]) - max(a[0], b[0]), np.float32(0))
    height = max(min(a[3], b[3]) - max(a[1], b[1]), np.float32(0))
    return width * height, (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
