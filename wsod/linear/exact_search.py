"""The best of all the boxes on a feature grid, under the score that `MapRegions` gives a window."""

from functools import cache
from itertools import combinations

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.overlap import Corners, box_at, shared_and_union
from wsod.kernels.reductions import sortable
from wsod.linear.ring_pooling import ring_divisor, ring_span

kernel = njit(fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")


def best_boxes(cell_scores: np.ndarray, top: int, overlap: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each class, up to `top` boxes (n, 4) in cells and their scores (n,), best first.

    cell_scores: (rows, columns, n_classes). The result is that of NMS at `overlap` over every box of whole cells.
    """
    rows, columns, _ = cell_scores.shape
    xs, ys = spans(columns), spans(rows)
    scores = np.empty((len(ys), len(xs)), np.float32)
    lines, found = np.empty((2, rows + 1, len(xs))), []
    for values in np.moveaxis(cell_scores, 2, 0):
        _score_all(integral(values), xs, ys, lines, scores)
        kept = np.empty((min(top, scores.size), 5), np.float32)
        count = _suppress(scores, xs.T.astype(np.float32, "C"), ys.astype(np.float32), float(overlap), kept)
        found.append((kept[:count, :4].copy(), kept[:count, 4].copy()))
    return found


@cache
def spans(n_cells: int) -> np.ndarray:
    """Every side of a box along one axis. Returns (n_spans, 4): its start and stop, then those of its ring."""
    sides = combinations(range(n_cells + 1), 2)
    return np.array([(start, stop, *ring_span(start, stop, n_cells)) for start, stop in sides], np.float64)


def integral(values: np.ndarray) -> np.ndarray:
    """values: (rows, columns). Returns (rows + 1, columns + 1): the sums above and left of each corner."""
    sums = np.zeros((len(values) + 1, values.shape[1] + 1))
    sums[1:, 1:] = values.cumsum(0, np.float64).cumsum(1)
    return sums


@kernel
def _between(position: float, n_cells: int) -> tuple[int, float]:
    """The grid line before a position, and how far past it the position is."""
    line = min(int(position), n_cells - 1)
    return line, position - line


@kernel
def _score_all(sums: np.ndarray, xs: np.ndarray, ys: np.ndarray, lines: np.ndarray, scores: np.ndarray) -> None:
    """Fill scores (n_y_spans, n_x_spans). `lines` first gets the integral image, pooled over each x span."""
    rows, columns = sums.shape[0] - 1, sums.shape[1] - 1
    inner, outer = lines[0], lines[1]
    widths, ring_widths = np.empty(len(xs)), np.empty(len(xs))
    for x in range(len(xs)):
        widths[x], ring_widths[x] = xs[x, 1] - xs[x, 0], xs[x, 3] - xs[x, 2]
        (left, past_left), (right, past_right) = _between(xs[x, 2], columns), _between(xs[x, 3], columns)
        for y in range(rows + 1):
            inner[y, x] = sums[y, int(xs[x, 1])] - sums[y, int(xs[x, 0])]
            outer[y, x] = sums[y, right] + past_right * (sums[y, right + 1] - sums[y, right])
            outer[y, x] -= sums[y, left] + past_left * (sums[y, left + 1] - sums[y, left])
    for y in range(len(ys)):
        (top, past_top), (bottom, past_bottom) = _between(ys[y, 2], rows), _between(ys[y, 3], rows)
        y0, y1, ring_height = int(ys[y, 0]), int(ys[y, 1]), ys[y, 3] - ys[y, 2]
        for x in range(len(xs)):
            inside, area = inner[y1, x] - inner[y0, x], widths[x] * (y1 - y0)
            grown = (1 - past_bottom) * outer[bottom, x] + past_bottom * outer[bottom + 1, x]
            grown -= (1 - past_top) * outer[top, x] + past_top * outer[top + 1, x]
            ring_area = ring_divisor(area, ring_widths[x] * ring_height)
            scores[y, x] = (inside * ring_area - (grown - inside) * area) / (area * ring_area)


@kernel
def _peak(values: np.ndarray) -> int:
    """The highest float32, as `sortable` gives it."""
    bits, highest = values.view(np.int32), np.int32(-(2**31))
    for x in range(len(bits)):
        highest = max(highest, sortable(bits[x]))
    return int(highest)


@kernel
def _strike(row: np.ndarray, xs: np.ndarray, y0: float, y1: float, box: Corners, overlap: float) -> None:
    """Set to −inf the scores of the boxes in a row that overlap `box` by more than `overlap`."""
    for x in range(len(row)):
        shared, union = shared_and_union(box, (xs[0, x], y0, xs[1, x], y1))
        row[x] = -np.inf if shared > overlap * union else row[x]


@kernel
def _first_highest(values: np.ndarray) -> int:
    best = 0
    for place in range(len(values)):
        if values[place] > values[best]:
            best = place
    return best


@kernel
def _suppress(scores: np.ndarray, xs: np.ndarray, ys: np.ndarray, overlap: float, kept: np.ndarray) -> int:
    """Greedy NMS without a sort: take the best box, and strike out its neighbours. xs: (4, n), ys: (n, 4).

    A row of boxes is struck only when its best score is the highest left, which most rows never reach.
    Fills `kept` (top, 5) with boxes and their scores, and returns how many.
    """
    peaks, struck = np.empty(len(ys), np.int64), np.empty(len(ys), np.int64)
    for y in range(len(ys)):
        peaks[y], struck[y] = _peak(scores[y]), 0
    n_kept = 0
    while n_kept < len(kept):
        y = _first_highest(peaks)
        row, y0, y1 = scores[y], ys[y, 0], ys[y, 1]
        if struck[y] == n_kept:
            x, box = _first_highest(row), kept[n_kept]
            if not row[x] > -np.inf:
                break
            box[0], box[1], box[2], box[3], box[4], row[x] = xs[0, x], y0, xs[1, x], y1, row[x], -np.inf
            n_kept += 1
        for better in range(struck[y], n_kept):
            if min(y1, kept[better, 3]) > max(y0, kept[better, 1]):
                _strike(row, xs, y0, y1, box_at(kept, better), overlap)
        peaks[y], struck[y] = _peak(row), n_kept
    return n_kept
