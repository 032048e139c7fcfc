"""Branch and bound over the boxes of a grid (Lampert et al., 2008): the alternative to `features.exact`."""

import heapq

import numpy as np
from numba import njit

from wsod.linear.exact_search import integral
from wsod.linear.ring_pooling import MIN_RING_CELLS, RING_SLACK, RING_WIDTH


def best_box(values: np.ndarray) -> tuple[float, int]:
    """The highest score on a map (rows, columns), and how many sets of boxes were split to find it."""
    return _search(integral(np.maximum(values, 0)), integral(np.maximum(-values, 0)))


@njit(cache=True, fastmath=True, inline="always")
def _at(sums, x, y):
    column, row = min(int(x), sums.shape[1] - 2), min(int(y), len(sums) - 2)
    across, down = x - column, y - row
    upper = sums[row, column] * (1 - across) + sums[row, column + 1] * across
    return upper * (1 - down) + (sums[row + 1, column] * (1 - across) + sums[row + 1, column + 1] * across) * down


@njit(cache=True, fastmath=True)
def _pooled(positive, negative, x0, y0, x1, y1):
    """The positive mass, the negative mass and the area of a box, then the same of the box with its ring."""
    if x1 <= x0 or y1 <= y0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    grow_x, grow_y = max(RING_WIDTH * (x1 - x0), MIN_RING_CELLS), max(RING_WIDTH * (y1 - y0), MIN_RING_CELLS)
    left, top = max(x0 - grow_x, 0.0), max(y0 - grow_y, 0.0)
    right, bottom = min(x1 + grow_x, positive.shape[1] - 1), min(y1 + grow_y, len(positive) - 1)
    return (
        positive[y1, x1] - positive[y0, x1] - positive[y1, x0] + positive[y0, x0],
        negative[y1, x1] - negative[y0, x1] - negative[y1, x0] + negative[y0, x0],
        float((x1 - x0) * (y1 - y0)),
        _at(positive, right, bottom)
        - _at(positive, left, bottom)
        - _at(positive, right, top)
        + _at(positive, left, top),
        _at(negative, right, bottom)
        - _at(negative, left, bottom)
        - _at(negative, right, top)
        + _at(negative, left, top),
        (right - left) * (bottom - top),
    )


@njit(cache=True, fastmath=True)
def _bound(positive, negative, ranges):
    """No box whose x0, y0, x1 and y1 are in these four inclusive ranges scores higher. Exact for a single box."""
    x0, x0_last, y0, y0_last, x1, x1_last, y1, y1_last = ranges
    plus, _, area, _, ring_minus, ring_area = _pooled(positive, negative, x0, y0, x1_last, y1_last)
    small = _pooled(positive, negative, x0_last, y0_last, x1, y1)
    inside, least = plus - small[1], max(small[2], 1.0)
    ring = max(small[3] - plus, 0.0) - (ring_minus - small[1])
    narrowest = max(small[5] - area, 0.0) + RING_SLACK * least
    widest = ring_area - (1 - RING_SLACK) * least
    return inside / (least if inside > 0 else area) - ring / (widest if ring > 0 else narrowest)


@njit(cache=True)
def _search(positive, negative):
    rows, columns = len(positive) - 1, positive.shape[1] - 1
    heap, splits = [(-np.inf, (0, columns - 1, 0, rows - 1, 1, columns, 1, rows))], 0
    while True:
        bound, (a, b, c, d, e, f, g, h) = heapq.heappop(heap)
        widest = max(b - a, d - c, f - e, h - g)
        if widest == 0:
            return -bound, splits
        splits += 1
        if widest == b - a:
            halves = (a, (a + b) // 2, c, d, e, f, g, h), ((a + b) // 2 + 1, b, c, d, e, f, g, h)
        elif widest == d - c:
            halves = (a, b, c, (c + d) // 2, e, f, g, h), (a, b, (c + d) // 2 + 1, d, e, f, g, h)
        elif widest == f - e:
            halves = (a, b, c, d, e, (e + f) // 2, g, h), (a, b, c, d, (e + f) // 2 + 1, f, g, h)
        else:
            halves = (a, b, c, d, e, f, g, (g + h) // 2), (a, b, c, d, e, f, (g + h) // 2 + 1, h)
        for half in halves:
            if half[0] < half[5] and half[2] < half[7]:
                heapq.heappush(heap, (-_bound(positive, negative, half), half))
