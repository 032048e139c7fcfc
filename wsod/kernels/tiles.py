"""Lanes four at a time, and matrices laid out for them."""

from typing import Any

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.lanes import LANES, load, multiply_add, store, total

Four = tuple[Any, Any, Any, Any]


@njit()
def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


@njit()
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix that starts on a cache line. A load that straddles two takes twice as long."""
    flat = np.zeros(rows * columns + LANES, np.float32)
    start = -np.intp(flat.ctypes.data) // 4 % LANES
    return flat[start : start + rows * columns].reshape(rows, columns)


@njit(forceinline=True)
def add_times(sums: Four, values: Four, factor: Any) -> Four:
    return (
        multiply_add(values[0], factor, sums[0]),
        multiply_add(values[1], factor, sums[1]),
        multiply_add(values[2], factor, sums[2]),
        multiply_add(values[3], factor, sums[3]),
    )


@njit(forceinline=True)
def totals(sums: Four) -> tuple[float, float, float, float]:
    return total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])


@njit(forceinline=True)
def load_four(matrix: np.ndarray, row: int, column: int) -> Four:
    return (
        load(matrix, row, column),
        load(matrix, row, column + LANES),
        load(matrix, row, column + 2 * LANES),
        load(matrix, row, column + 3 * LANES),
    )


@njit(forceinline=True)
def store_four(matrix: np.ndarray, row: int, column: int, values: Four) -> None:
    store(matrix, row, column, values[0])
    store(matrix, row, column + LANES, values[1])
    store(matrix, row, column + 2 * LANES, values[2])
    store(matrix, row, column + 3 * LANES, values[3])
