"""Sums and maxima that vectorise, and yet give the same bits in every process."""

import numpy as np

from wsod.kernels.jit import njit

IN_ORDER = {"nnan", "ninf", "nsz", "contract"}
"""A loop that writes takes its vector or its scalar form by where its arrays lie, so it may not reorder arithmetic."""


@njit(fastmath={"reassoc"})
def sum_of(values: np.ndarray) -> np.float32:
    total = np.float32(0)
    for k in range(len(values)):
        total += values[k]
    return total


@njit(inline="always")
def sortable(bits: np.int32) -> np.int32:
    """From a float32's bits to an integer that orders the same way, and back. Only such a maximum vectorises."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
