"""Linear layers in 8-bit integers, whose products take half the time of bfloat16's.

Each token has a range of its own, and so has each output's weights. That needs no calibration, and keeps a
picture's result apart from other pictures. All else is done in float32, a row at a time, between two products.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wsod.kernels.reductions import sortable, sum_of
from wsod.networks.int8.numbers import GELU_RATES, bits_of, from_bfloat16, gelu, kernel, to_bfloat16


class Coded(NamedTuple):
    """Row i stands for codes[i] * ranges[i, 0] + ranges[i, 1]."""

    codes: np.ndarray
    ranges: np.ndarray


class Sums(NamedTuple):
    """A layer's outputs, not yet scaled."""

    products: np.ndarray
    """(n_tokens, n_outputs) int32"""
    ranges: np.ndarray
    """The input's."""
    columns: np.ndarray
    """(3, n_outputs): the step of each output's weights, their sum, and its bias."""


class IntegerLinear:
    @torch.no_grad()
    def __init__(self, linear: nn.Linear, norm: nn.LayerNorm | None = None, gains: Tensor | float = 1.0) -> None:
        """gains * linear(norm(x)), from float32 layers."""
        weights, bias = linear.weight, linear.bias
        if norm is not None:
            # Channels differ widely in size. Tokens and weights each take half of that (Xiao et al., SmoothQuant).
            sizes = (norm.weight.hypot(norm.bias).clamp(min=1e-3) / weights.norm(dim=0).clamp(min=1e-6)).sqrt()
            self.norm = torch.stack([norm.weight, norm.bias]).div(sizes).numpy(), np.float32(norm.eps)
            weights = weights * sizes
        steps = weights.abs().amax(1).clamp(min=1e-20) / 127
        codes = weights.div(steps[:, None]).round_()
        self.codes = codes.to(torch.int8).T
        self.columns = torch.stack([gains * column for column in (steps, steps * codes.sum(1), bias)]).numpy()

    def __call__(self, inputs: Coded) -> Sums:
        return Sums(torch._int_mm(torch.from_numpy(inputs.codes), self.codes).numpy(), inputs.ranges, self.columns)

    def of_normalised(self, tokens: Tensor) -> Sums:
        """tokens: bfloat16 (..., n_inputs), before the norm."""
        return self(_code_normalised(bits_of(tokens), *self.norm))

    def of(self, tokens: Tensor) -> Sums:
        return self(_code(bits_of(tokens)))


class IntegerMlp:
    def __init__(
        self,
        norm: nn.LayerNorm,
        first: nn.Linear,
        second: nn.Linear,
        gains: Tensor | float = 1.0,
        activation: str = "Gelu",
    ) -> None:
        self.rates = GELU_RATES[activation]
        self.first, self.second = IntegerLinear(first, norm), IntegerLinear(second, gains=gains)

    def add_to(self, tokens: Tensor) -> None:
        """tokens += gains * second(gelu(first(norm(tokens))))"""
        add(self.second(_code_gelu(self.first.of_normalised(tokens), *self.rates)), tokens)


def add(sums: Sums, tokens: Tensor) -> None:
    """In place, to contiguous bfloat16 tokens."""
    _add(sums, bits_of(tokens))


def by_head(sums: Sums, n_images: int, width: int) -> Tensor:
    """As bfloat16 (n_outputs / width, n_images, n_tokens, width)."""
    n_rows, n_outputs = sums.products.shape
    heads = torch.empty(n_outputs // width, n_images, n_rows // n_images, width, dtype=torch.bfloat16)
    _split(sums, bits_of(heads))
    return heads


@kernel
def _empty(shape: tuple[int, int]) -> tuple[Coded, np.ndarray]:
    return Coded(np.empty(shape, np.int8), np.empty((shape[0], 2), np.float32)), np.empty(shape[1], np.float32)


@kernel
def _put(values: np.ndarray, coded: Coded, row: int) -> None:
    bits, low, high = values.view(np.int32), np.int32(2**31 - 1), np.int32(-(2**31))
    for k in range(len(bits)):
        low, high = min(low, sortable(bits[k])), max(high, sortable(bits[k]))
    least, most = np.int32(sortable(low)).view(np.float32), np.int32(sortable(high)).view(np.float32)
    step, middle = max((most - least) / np.float32(254), np.float32(1e-20)), (most + least) / np.float32(2)
    codes, rate = coded.codes[row], np.float32(1) / step
    for k in range(len(values)):
        codes[k] = np.int32(np.rint((values[k] - middle) * rate))
    coded.ranges[row, 0], coded.ranges[row, 1] = step, middle


@kernel
def _get(sums: Sums, row: int, values: np.ndarray) -> None:
    products, step, middle = sums.products[row], sums.ranges[row, 0], sums.ranges[row, 1]
    steps, totals, biases = sums.columns[0], sums.columns[1], sums.columns[2]
    for k in range(len(values)):
        values[k] = np.float32(products[k]) * steps[k] * step + middle * totals[k] + biases[k]


@kernel
def _code(tokens: np.ndarray) -> Coded:
    coded, values = _empty(tokens.shape)
    for row in range(len(tokens)):
        for k in range(len(values)):
            values[k] = from_bfloat16(tokens[row, k])
        _put(values, coded, row)
    return coded


@kernel
def _code_normalised(tokens: np.ndarray, affine: np.ndarray, eps: np.float32) -> Coded:
    (coded, values), width = _empty(tokens.shape), np.float32(tokens.shape[1])
    squares = np.empty_like(values)
    for row in range(len(tokens)):
        for k in range(len(values)):
            values[k] = from_bfloat16(tokens[row, k])
        mean = sum_of(values) / width
        for k in range(len(values)):
            values[k] -= mean
            squares[k] = values[k] * values[k]
        rate = np.float32(1) / np.sqrt(sum_of(squares) / width + eps)
        for k in range(len(values)):
            values[k] = values[k] * rate * affine[0, k] + affine[1, k]
        _put(values, coded, row)
    return coded


@kernel
def _code_gelu(sums: Sums, linear: np.float32, cubic: np.float32) -> Coded:
    coded, values = _empty(sums.products.shape)
    for row in range(len(sums.products)):
        _get(sums, row, values)
        for k in range(len(values)):
            values[k] = gelu(values[k], linear, cubic)
        _put(values, coded, row)
    return coded


@kernel
def _add(sums: Sums, tokens: np.ndarray) -> None:
    values = np.empty(tokens.shape[1], np.float32)
    for row in range(len(tokens)):
        _get(sums, row, values)
        for k in range(len(values)):
            tokens[row, k] = to_bfloat16(from_bfloat16(tokens[row, k]) + values[k])


@kernel
def _split(sums: Sums, heads: np.ndarray) -> None:
    (n_rows, n_outputs), width = sums.products.shape, heads.shape[1]
    values = np.empty(n_outputs, np.float32)
    for row in range(n_rows):
        _get(sums, row, values)
        for head in range(n_outputs // width):
            source, target = values[head * width :], heads[head * n_rows + row]
            for k in range(width):
                target[k] = to_bfloat16(source[k])
