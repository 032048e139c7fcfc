"""Attention whose maps are made, exponentiated in place and used a few at a time, while they are in the cache."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wsod.kernels.jit import njit
from wsod.networks.int8.numbers import LOG2_E, bits_of, from_bfloat16, kernel, power_of_two, to_bfloat16

CACHED_NUMBERS = 2**19


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, watch: Callable[[Tensor], object] = id
) -> Tensor:
    """The inputs are bfloat16 (n_images, n_heads, n_tokens, width), the result (n_images, n_queries, n_heads, width).

    `watch` is shown the maps (1, n_maps, n_queries, n_keys), unnormalised.
    """
    n_images, n_heads, n_queries, width = queries.shape
    mixed, totals = queries.new_empty(n_images * n_heads, n_queries, width), torch.empty(n_images * n_heads, n_queries)
    at_once = max(1, CACHED_NUMBERS // (n_queries * keys.shape[2]))
    parts = (*(heads.flatten(0, 1).contiguous() for heads in (queries, keys, values)), mixed, totals)
    maps = queries.new_empty(min(at_once, len(mixed)), n_queries, keys.shape[2])
    for some_queries, some_keys, some_values, out, sums in zip(*(part.split(at_once) for part in parts), strict=True):
        weights = _multiply(some_queries, some_keys.mT, maps[: len(out)])
        _exponentiate(bits_of(weights), np.float32(scale), sums.flatten().numpy())
        watch(weights[None])
        _multiply(weights, some_values, out)
    result = mixed.new_empty(n_images, n_queries, n_heads, width)
    _join_heads(bits_of(mixed), totals.view(n_images, n_heads, n_queries).numpy(), bits_of(result))
    return result


def _multiply(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    if len(out) == 1:
        torch.mm(left[0], right[0], out=out[0])  # a sixth faster than a batch of one
        return out
    return torch.bmm(left, right, out=out)


@njit(fastmath=True, error_model="numpy")
def _exponentiate(logits: np.ndarray, scale: np.float32, totals: np.ndarray) -> None:
    """Replace each row x of logits (n, m) by exp(scale (x − max x)), and put its sum in totals (n,)."""
    rate = scale * LOG2_E
    for index in range(len(logits)):
        row, peak, total = logits[index], np.int16(-32768), np.float32(0)
        for k in range(len(row)):
            bits = np.int16(row[k])
            peak = max(peak, np.int16(bits ^ ((bits >> 15) & 0x7FFF)))  # `sortable`, in twice the lanes
        top = from_bfloat16(np.uint16(peak ^ ((peak >> 15) & 0x7FFF)))
        for k in range(len(row)):
            value = power_of_two(max((from_bfloat16(row[k]) - top) * rate, np.float32(-60)))
            total += value
            row[k] = to_bfloat16(value)
        totals[index] = total


@kernel
def _join_heads(mixed: np.ndarray, totals: np.ndarray, result: np.ndarray) -> None:
    """Divide the rows of `mixed` by totals (n_images, n_heads, n_queries), and order them by query, then head."""
    _, n_heads, n_queries = totals.shape
    for image, head, query in np.ndindex(totals.shape):
        source = mixed[(image * n_heads + head) * n_queries + query]
        target, share = result[(image * n_queries + query) * n_heads + head], np.float32(1) / totals[image, head, query]
        for k in range(len(source)):
            target[k] = to_bfloat16(from_bfloat16(source[k]) * share)
