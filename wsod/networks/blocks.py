"""The layers of a transformer block, whichever library named them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Block(NamedTuple):
    """x += gains[0] * proj(attention(qkv(norm1(x)))), then x += gains[1] * fc2(activation(fc1(norm2(x))))."""

    norm1: nn.LayerNorm
    qkv: nn.Linear
    proj: nn.Linear
    norm2: nn.LayerNorm
    fc1: nn.Linear
    fc2: nn.Linear
    gains: tuple[Tensor | float, Tensor | float] = (1.0, 1.0)

    @classmethod
    def of_dinov2(cls, block: Any) -> Block:
        gains = block.ls1.gamma, block.ls2.gamma
        return cls(block.norm1, block.attn.qkv, block.attn.proj, block.norm2, block.mlp.fc1, block.mlp.fc2, gains)

    @classmethod
    def of_owl(cls, layer: Any) -> Block:
        attention, qkv = layer.self_attn, nn.Linear(1, 1)
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        qkv.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        qkv.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        return cls(layer.layer_norm1, qkv, attention.out_proj, layer.layer_norm2, layer.mlp.fc1, layer.mlp.fc2)
