"""Scalar steps that compiled loops can vectorise. Numba has no bfloat16, so those numbers travel as uint16."""

import numpy as np
import torch

from wsod.kernels.jit import njit
from wsod.kernels.reductions import IN_ORDER

kernel = njit(fastmath=IN_ORDER, error_model="numpy")
"""Rounding to 8 bits can turn a difference in the last bit into one of a percent."""

LOG2_E = np.float32(np.log2(np.e))
GELU_RATES = {
    "Gelu": np.float32(-np.sqrt(8 / np.pi) * LOG2_E) * np.array([1, 0.044715], np.float32),
    "QuickGelu": -LOG2_E * np.array([1.702, 0], np.float32),
}
"""Each is x / (1 + 2^(a x + b x³)) for these a and b. The first is within 5e-4 of the exact GELU."""


def bits_of(values: torch.Tensor) -> np.ndarray:
    """A view (n_rows, width) of a contiguous bfloat16 tensor (..., width)."""
    return values.view(-1, values.shape[-1]).view(torch.uint16).numpy()


@njit(inline="always")
def from_bfloat16(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@njit(inline="always")
def to_bfloat16(value: np.float32) -> np.uint16:
    return np.uint16(np.uint32(np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> 16)


@kernel
def power_of_two(power: np.float32) -> np.float32:
    """To 1e-4, far finer than bfloat16, for a power within ±126."""
    whole = np.floor(power)
    part = power - whole
    value = np.float32(1) + part * (np.float32(0.69511) + part * (np.float32(0.22764) + part * np.float32(0.07707)))
    return np.int32(np.float32(value).view(np.int32) + np.int32(np.int32(whole) << 23)).view(np.float32)


@kernel
def gelu(value: np.float32, linear: np.float32, cubic: np.float32) -> np.float32:
    power = value * (linear + cubic * value * value)
    return value / (np.float32(1) + power_of_two(min(max(power, np.float32(-60)), np.float32(60))))
