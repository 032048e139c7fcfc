"""Compiled pooling of a score map over boxes: the mean inside less the mean of a surrounding ring.

The map is constant within each cell, so its integral image is bilinear and pooling is exact for any box.
The exact search and the GPU path take the ring's shape from here, and only add up its cells in their own ways.
"""

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.lanes import LANES, load, multiply_add, repeat, store
from wsod.kernels.tiles import aligned_zeros

RING_WIDTH = 0.2
"""Of the box's side, on each side."""
MIN_RING_CELLS = 0.5
RING_SLACK = 0.05
"""This share of the box's area joins the ring's divisor, so a ring clipped to nothing counts for nothing."""
TRANSPOSED_ROWS = 64
"""At a time, so that they stay in the first cache."""


@njit(error_model="numpy")
def onto_grid(boxes: np.ndarray, width: int, height: int, columns: int, rows: int, mirrored: bool) -> np.ndarray:
    """`boxes.rescale` from pixels to cells, then perhaps `boxes.mirror`, in place. Training does it at every pass."""
    for box in range(len(boxes)):
        for corner in (0, 2):
            boxes[box, corner] = min(max(0.0, boxes[box, corner] * (columns / width)), columns)
            boxes[box, corner + 1] = min(max(0.0, boxes[box, corner + 1] * (rows / height)), rows)
        if mirrored:
            boxes[box, 0], boxes[box, 2] = columns - boxes[box, 2], columns - boxes[box, 0]
    return boxes


@njit(inline="always")
def ring_span(start: float, stop: float, n_cells: int) -> tuple[float, float]:
    """Where the ring around a box starts and stops along one axis."""
    grow = max(RING_WIDTH * (stop - start), MIN_RING_CELLS)
    return max(start - grow, 0.0), min(stop + grow, n_cells)


@njit(inline="always")
def ring_divisor(area: float, grown_area: float) -> float:
    """What the sum over a ring is divided by, from the areas of its box without it and with it."""
    return grown_area - (1 - RING_SLACK) * area


@njit(fastmath=True, error_model="numpy")
def rectangles(boxes: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """Write each window as weighted sums over two rectangles: its box, and the box with its ring.

    boxes: (n_windows, 4), in cells. Returns (n_windows, 2, 5): x0, y0, x1, y1 and the weight of each.
    """
    found = np.empty((len(boxes), 2, 5))
    for window in range(len(boxes)):
        x0, y0, x1, y1 = boxes[window, 0], boxes[window, 1], boxes[window, 2], boxes[window, 3]
        (left, right), (top, bottom) = ring_span(x0, x1, columns), ring_span(y0, y1, rows)
        area = (x1 - x0) * (y1 - y0)
        per_ring = 1 / ring_divisor(area, (right - left) * (bottom - top))
        box, grown = found[window, 0], found[window, 1]
        box[0], box[1], box[2], box[3], box[4] = x0, y0, x1, y1, 1 / area + per_ring
        grown[0], grown[1], grown[2], grown[3], grown[4] = left, top, right, bottom, -per_ring
    return found


@njit(fastmath=True, error_model="numpy")
def look_ups(boxes: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Write each window as 32 weighted look-ups in the flattened (rows + 1, columns + 1) integral image.

    They come in pairs of neighbours. boxes: (n_windows, 4), in cells.
    Returns the first place of each pair (n_windows, 16), and the weights (n_windows, 32).
    """
    sums = rectangles(boxes, columns, rows)
    places = np.empty((len(boxes), 16), np.int32)
    weights = np.empty((len(boxes), 32), np.float32)
    for window in range(len(boxes)):
        for part in range(2):
            xs, x_shares = _span(sums[window, part, 0], sums[window, part, 2], columns)
            ys, y_shares = _span(sums[window, part, 1], sums[window, part, 3], rows)
            weight = sums[window, part, 4]
            for i in range(4):
                for j in range(2):
                    places[window, 8 * part + 2 * i + j] = ys[i] * (columns + 1) + xs[2 * j]
                for j in range(4):
                    weights[window, 16 * part + 4 * i + j] = weight * y_shares[i] * x_shares[j]
    return places, weights


@njit(fastmath=True, inline="always")
def _span(start: float, stop: float, n_cells: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """The grid lines and weights that interpolate integral(stop) − integral(start)."""
    first, last = min(int(start), n_cells - 1), min(int(stop), n_cells - 1)
    return (first, first + 1, last, last + 1), (start - first - 1, first - start, 1 - stop + last, stop - last)


@njit()
def pool(cell_scores: np.ndarray, columns: int, rows: int, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """cell_scores: (n_classes, rows * columns). Returns the windows' scores, (n_classes, n_windows)."""
    scores = np.empty((len(cell_scores), len(places)), np.float32)
    by_window = aligned_zeros(len(places), LANES)
    for first in range(0, len(scores), LANES):
        table, group = aligned_zeros((rows + 1) * (columns + 1), LANES), scores[first : first + LANES]
        for y in range(rows):
            _transpose(cell_scores[first:, y * columns :], table[(y + 1) * (columns + 1) + 1 :], len(group), columns)
        _integrate(table, columns + 1, rows + 1, 1)
        for window in range(len(places)):
            inside = ring = repeat(0)
            for pair in range(8):
                near, far = places[window, pair], places[window, pair + 8]
                for side in range(2):
                    slot, column = 2 * pair + side, side * LANES  # a column past the last is in the next row
                    inside = multiply_add(load(table, near, column), repeat(weights[window, slot]), inside)
                    ring = multiply_add(load(table, far, column), repeat(weights[window, slot + 16]), ring)
            store(by_window, window, 0, multiply_add(inside, repeat(1), ring))
        _transpose(by_window, group, len(places), len(group))
    return scores


@njit()
def unpool(coefficients: np.ndarray, columns: int, rows: int, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The adjoint of `pool`. coefficients: (n_classes, n_windows). Returns (n_classes, rows * columns)."""
    per_cell = np.empty((len(coefficients), rows * columns), np.float32)
    for first in range(0, len(coefficients), LANES):
        table, group = aligned_zeros((rows + 1) * (columns + 1), LANES), coefficients[first : first + LANES]
        by_window = aligned_zeros(len(places), LANES)
        _transpose(group, by_window, len(group), len(places))
        for window in range(len(places)):
            values = load(by_window, window, 0)
            for pair in range(16):
                place = places[window, pair]
                left = multiply_add(values, repeat(weights[window, 2 * pair]), load(table, place, 0))
                right = multiply_add(values, repeat(weights[window, 2 * pair + 1]), load(table, place, LANES))
                store(table, place, 0, left)
                store(table, place, LANES, right)
        _integrate(table, columns + 1, rows + 1, -1)
        for y in range(rows):
            _transpose(table[(y + 1) * (columns + 1) + 1 :], per_cell[first:, y * columns :], columns, len(group))
    return per_cell


@njit(forceinline=True)
def _transpose(source: np.ndarray, target: np.ndarray, n_rows: int, n_columns: int) -> None:
    """target[:n_columns, :n_rows] = source[:n_rows, :n_columns].T"""
    for start in range(0, n_rows, TRANSPOSED_ROWS):
        part, out = source[start : min(n_rows, start + TRANSPOSED_ROWS)], target[:, start:]
        for column in range(n_columns):
            for row in range(len(part)):
                out[column, row] = part[row, column]


@njit()
def _integrate(table: np.ndarray, width: int, height: int, step: int) -> None:
    """Sum a (height * width, LANES) table in place: from the top left for step 1, from the bottom right for −1."""
    place = 0 if step > 0 else len(table) - 1
    for y in range(height):
        running = repeat(0)
        for _ in range(width):
            running = multiply_add(load(table, place, 0), repeat(1), running)
            before = load(table, place - step * width, 0) if y else repeat(0)
            store(table, place, 0, multiply_add(running, repeat(1), before))
            place += step
