"""Compiled products of a stored matrix, centred and scaled on the way, with a few classes' weights.

BLAS would need a float32 copy of the matrix first, and is slow when one side is this thin. Here a block of rows is
converted into the cache, and multiplied a tile at a time: 5 classes by 4 rows, or by 4 × LANES features.
"""

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.lanes import LANES, load, multiply_add, prefetch, repeat, store
from wsod.kernels.tiles import add_times, aligned_zeros, load_four, round_up, store_four, totals

BLOCK_ROWS = 32
TILE_CLASSES = 5
TILE_FEATURES = 4 * LANES
CACHE_LINE = 64


@njit()
def product(matrix: np.ndarray, mean: np.ndarray, scale: float, weights: np.ndarray) -> np.ndarray:
    """weights @ ((matrix − mean) · scale).T

    matrix: (n_rows, n_features), from `loadable`. weights: (n_classes, n_features). Returns (n_classes, n_rows).
    """
    n_rows, n_classes = len(matrix), len(weights)
    block, shift = _workspace(mean, scale)
    padded = aligned_zeros(round_up(n_classes, TILE_CLASSES), block.shape[1])
    for k in range(n_classes):
        for feature in range(len(mean)):
            padded[k, feature] = weights[k, feature]
    scores, tile = np.empty((n_classes, n_rows), np.float32), np.empty((TILE_CLASSES, 4), np.float32)
    for start in range(0, n_rows, BLOCK_ROWS):
        filled = _fill(block, matrix[start : start + BLOCK_ROWS], shift, scale)
        for k in range(0, n_classes, TILE_CLASSES):
            for row in range(0, filled, 4):
                # Each tile asks for one row ahead, so that the next block arrives while this one is multiplied.
                _prefetch_row(matrix, start + BLOCK_ROWS + (k // TILE_CLASSES * BLOCK_ROWS + row) // 4)
                zeros = repeat(0), repeat(0), repeat(0), repeat(0)
                a = b = c = d = e = zeros
                for f in range(0, block.shape[1], LANES):
                    x = load(block, row, f), load(block, row + 1, f), load(block, row + 2, f), load(block, row + 3, f)
                    a = add_times(a, x, load(padded, k, f))
                    b = add_times(b, x, load(padded, k + 1, f))
                    c = add_times(c, x, load(padded, k + 2, f))
                    d = add_times(d, x, load(padded, k + 3, f))
                    e = add_times(e, x, load(padded, k + 4, f))
                for i, sums in enumerate((totals(a), totals(b), totals(c), totals(d), totals(e))):
                    tile[i, 0], tile[i, 1], tile[i, 2], tile[i, 3] = sums
                for i in range(min(TILE_CLASSES, n_classes - k)):
                    for j in range(min(4, filled - row)):
                        scores[k + i, start + row + j] = tile[i, j]
    return scores


@njit()
def adjoint_product(matrix: np.ndarray, mean: np.ndarray, scale: float, coefficients: np.ndarray) -> np.ndarray:
    """coefficients @ ((matrix − mean) · scale). coefficients: (n_classes, n_rows). Returns (n_classes, n_features)."""
    n_classes = len(coefficients)
    block, shift = _workspace(mean, scale)
    sums = aligned_zeros(round_up(n_classes, TILE_CLASSES), block.shape[1])
    factors = np.zeros((BLOCK_ROWS, len(sums)), np.float32)
    for start in range(0, len(matrix), BLOCK_ROWS):
        filled = _fill(block, matrix[start : start + BLOCK_ROWS], shift, scale)
        for k in range(n_classes):
            for row in range(filled):
                factors[row, k] = coefficients[k, start + row]
        for f in range(0, block.shape[1], TILE_FEATURES):
            for k in range(0, n_classes, TILE_CLASSES):
                a, b, c = load_four(sums, k, f), load_four(sums, k + 1, f), load_four(sums, k + 2, f)
                d, e = load_four(sums, k + 3, f), load_four(sums, k + 4, f)
                for row in range(filled):
                    x, by_class = load_four(block, row, f), factors[row, k:]
                    a = add_times(a, x, repeat(by_class[0]))
                    b = add_times(b, x, repeat(by_class[1]))
                    c = add_times(c, x, repeat(by_class[2]))
                    d = add_times(d, x, repeat(by_class[3]))
                    e = add_times(e, x, repeat(by_class[4]))
                store_four(sums, k, f, a)
                store_four(sums, k + 1, f, b)
                store_four(sums, k + 2, f, c)
                store_four(sums, k + 3, f, d)
                store_four(sums, k + 4, f, e)
    return sums[:n_classes, : len(mean)]


@njit()
def _workspace(mean: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """An empty block, and what to add to a scaled row to centre it. Both are padded to whole tiles."""
    width = round_up(len(mean), TILE_FEATURES)
    shift = aligned_zeros(1, width)
    for feature in range(len(mean)):
        shift[0, feature] = -mean[feature] * scale
    return aligned_zeros(BLOCK_ROWS, width), shift


@njit(forceinline=True)
def _prefetch_row(matrix: np.ndarray, row: int) -> None:
    if row < len(matrix):
        for feature in range(0, matrix.shape[1], CACHE_LINE // matrix.itemsize):
            prefetch(matrix, row, feature)


@njit()
def _fill(block: np.ndarray, rows: np.ndarray, shift: np.ndarray, scale: float) -> int:
    n_features = rows.shape[1]
    whole, rest = n_features - n_features % LANES, np.zeros((1, LANES), rows.dtype)
    for row in range(len(rows)):
        for f in range(0, whole, LANES):
            store(block, row, f, multiply_add(load(rows, row, f), repeat(scale), load(shift, 0, f)))
        if whole < n_features:
            for f in range(whole, n_features):
                rest[0, f - whole] = rows[row, f]
            store(block, row, whole, multiply_add(load(rest, 0, 0), repeat(scale), load(shift, 0, whole)))
    return len(rows)
