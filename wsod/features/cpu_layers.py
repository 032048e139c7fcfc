"""Faster forms of a transformer's layers, for bfloat16 on a CPU. Results change by rounding alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wsod.compiled.jit import njit

LOG2_E = np.float32(np.log2(np.e))
USUAL_ROWS = 768
CACHED_NUMBERS = 2**19


class PackedLinear(nn.Module):
    """Weights laid out once as oneDNN wants them, and not again at each call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), USUAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


class CachedAttention(nn.Module):
    """timm's plain attention, through `attend`."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.n_heads, self.scale = (
            attention.qkv,
            attention.proj,
            attention.num_heads,
            attention.scale,
        )
        self.attn_drop = nn.Identity()
        """Sees the maps, though unnormalised, as timm's layer of this name does."""

    @staticmethod
    def suits(attention: Any) -> bool:
        from timm.layers import Attention

        extras = (getattr(attention, name, None) for name in ("q_norm", "k_norm", "norm", "gate"))
        return type(attention) is Attention and all(own is None or isinstance(own, nn.Identity) for own in extras)

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        """tokens: (n_images, n_tokens, width)."""
        queries, keys, values = self.qkv(tokens).unflatten(2, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        return self.proj(attend(queries, keys, values, self.scale, self.attn_drop).flatten(2))


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, watch: Callable[[Tensor], object] = id
) -> Tensor:
    """Attention whose maps are made, exponentiated in place and used a few at a time, while they are in the cache.

    The inputs are (n_images, n_heads, n_tokens, width), and the result (n_images, n_queries, n_heads, width).
    """
    n_images, n_heads, n_queries, width = queries.shape
    mixed, totals = queries.new_empty(n_images * n_heads, n_queries, width), torch.empty(n_images * n_heads, n_queries)
    at_once = max(1, CACHED_NUMBERS // (n_queries * keys.shape[2]))
    parts = (*(own.flatten(0, 1).contiguous() for own in (queries, keys, values)), mixed, totals)
    for some_queries, some_keys, some_values, out, sums in zip(*(part.split(at_once) for part in parts), strict=True):
        weights = some_queries @ some_keys.mT
        exponentiate(weights.flatten(0, 1).view(torch.uint16).numpy(), np.float32(scale), sums.flatten().numpy())
        watch(weights[None])
        torch.bmm(weights, some_values, out=out)
    mixed, totals = (own.unflatten(0, (n_images, n_heads)).transpose(1, 2) for own in (mixed, totals))
    return torch.div(mixed, totals[..., None], out=mixed.new_empty(mixed.shape))


@njit(fastmath=True, error_model="numpy")
def exponentiate(logits: np.ndarray, scale: np.float32, totals: np.ndarray) -> None:
    """Replace each row x of bfloat16 bits (n, m) by exp(scale (x − max x)), and put its sum in totals (n,)."""
    rate = scale * LOG2_E
    for index in range(len(logits)):
        row, peak, total = logits[index], np.int16(-32768), np.float32(0)
        for k in range(len(row)):
            bits = np.int16(row[k])
            peak = max(peak, np.int16(bits ^ ((bits >> 15) & 0x7FFF)))  # these integers order as the numbers do
        top = np.uint32(np.uint32(np.uint16(peak ^ ((peak >> 15) & 0x7FFF))) << 16).view(np.float32)
        for k in range(len(row)):
            power = max((np.uint32(np.uint32(row[k]) << 16).view(np.float32) - top) * rate, np.float32(-60))
            whole = np.floor(power)
            part = power - whole
            # 2^part to 1e-4, far finer than bfloat16; 2^whole is then a matter of the exponent's bits.
            value = np.float32(1) + part * (
                np.float32(0.69511) + part * (np.float32(0.22764) + part * np.float32(0.07707))
            )
            exact = np.int32(np.float32(value).view(np.int32) + np.int32(np.int32(whole) << 23))
            total += exact.view(np.float32)
            row[k] = np.int32(exact + 0x8000) >> 16
        totals[index] = total


def pack_linears(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, PackedLinear(child))


def speed_up(model: Any) -> None:
    """For a timm model."""
    for module in list(model.modules()):
        if CachedAttention.suits(getattr(module, "attn", None)) and module in getattr(model, "blocks", ()):
            module.attn = CachedAttention(module.attn)
            pack_linears(module)
        elif hasattr(module, "fused_attn"):
            module.fused_attn = False  # torch's fused CPU attention misses the bfloat16 instructions
