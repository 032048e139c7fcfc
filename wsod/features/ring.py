"""Compiled pooling of a score map over boxes: the mean inside less the mean of a surrounding ring.

The map is constant within each cell, so its integral image is bilinear and pooling is exact for any box.
"""

import numpy as np
from numba import njit

RING_WIDTH = 0.2
"""Of the box's side, on each side."""
MIN_RING_CELLS = 0.5
RING_SLACK = 0.05
"""This share of the box's area joins the ring's divisor, so a ring clipped to nothing counts for nothing."""


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def corners(boxes: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Write each window as 32 weighted look-ups in the flattened (rows + 1, columns + 1) integral image.

    boxes: (n_windows, 4), in cells. Returns places and weights, each (n_windows, 32).
    """
    places = np.empty((len(boxes), 32), np.int32)
    weights = np.empty((len(boxes), 32), np.float32)
    for window in range(len(boxes)):
        x0, y0, x1, y1 = boxes[window]
        grow_x, grow_y = (max(RING_WIDTH * (x1 - x0), MIN_RING_CELLS), max(RING_WIDTH * (y1 - y0), MIN_RING_CELLS))
        left, top = max(x0 - grow_x, 0.0), max(y0 - grow_y, 0.0)
        right, bottom = min(x1 + grow_x, columns), min(y1 + grow_y, rows)
        inside = (x1 - x0) * (y1 - y0)
        per_ring = 1 / ((right - left) * (bottom - top) - (1 - RING_SLACK) * inside)
        for slot, edges, weight in (
            (0, (np.float64(x0), np.float64(y0), np.float64(x1), np.float64(y1)), 1 / inside + per_ring),
            (16, (left, top, right, bottom), -per_ring),
        ):
            xs, x_shares = _span(edges[0], edges[2], columns)
            ys, y_shares = _span(edges[1], edges[3], rows)
            for i in range(4):
                for j in range(4):
                    places[window, slot + 4 * i + j] = ys[i] * (columns + 1) + xs[j]
                    weights[window, slot + 4 * i + j] = weight * y_shares[i] * x_shares[j]
    return places, weights


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _span(start: float, stop: float, n_cells: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """The grid lines and weights that interpolate integral(stop) − integral(start)."""
    first, last = min(int(start), n_cells - 1), min(int(stop), n_cells - 1)
    return (first, first + 1, last, last + 1), (start - first - 1, first - start, 1 - stop + last, stop - last)


@njit(cache=True, nogil=True, fastmath=True)
def integral_image(values: np.ndarray) -> np.ndarray:
    """values: (rows, columns, n). Returns (rows + 1, columns + 1, n): the sums above and left of each corner."""
    rows, columns, n = values.shape
    sums = np.zeros((rows + 1, columns + 1, n), np.float32)
    running = np.empty(n, np.float32)
    for y in range(rows):
        running[:] = 0
        for x in range(columns):
            for k in range(n):
                running[k] += values[y, x, k]
                sums[y + 1, x + 1, k] = sums[y, x + 1, k] + running[k]
    return sums


@njit(cache=True, nogil=True, fastmath=True)
def spread(places: np.ndarray, weights: np.ndarray, coefficients: np.ndarray, n_places: int) -> np.ndarray:
    """The adjoint of the look-ups. coefficients: (n_windows, n). Returns (n_places, n)."""
    n = coefficients.shape[1]
    sums = np.zeros((n_places, n), np.float32)
    for window in range(len(places)):
        for slot in range(0, 32, 2):
            # Look-ups come in pairs of neighbouring places.
            place, first, second = (np.uint32(places[window, slot]), weights[window, slot], weights[window, slot + 1])
            for k in range(n):
                sums[place, k] += first * coefficients[window, k]
                sums[place + np.uint32(1), k] += second * coefficients[window, k]
    return sums
