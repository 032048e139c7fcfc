"""A transformer's blocks as one ONNX Runtime graph with 8-bit products, for CPUs that `int8` does not serve."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wsod.networks.onnx_graph import Graph


class Block(NamedTuple):
    """x += gains[0] * proj(attention(norm1(x))), then x += gains[1] * fc2(activation(fc1(norm2(x))))."""

    norm1: nn.LayerNorm
    qkv: Sequence[nn.Linear]
    """One layer for all three, or a layer each."""
    proj: nn.Linear
    norm2: nn.LayerNorm
    fc1: nn.Linear
    fc2: nn.Linear
    gains: tuple[Tensor | float, Tensor | float] = (1.0, 1.0)


class OnnxBlocks:
    """`activation` is Gelu or QuickGelu. The queries and keys of the last `n_watched` blocks are given back too."""

    @torch.no_grad()
    def __init__(self, blocks: Sequence[Block], n_heads: int, activation: str, n_watched: int = 0) -> None:
        graph, watched = Graph(), []
        tokens = graph.input("tokens", [1, None, blocks[0].proj.out_features])
        for index, block in enumerate(blocks):
            weights, biases = (torch.cat([getattr(part, name) for part in block.qkv]) for name in ("weight", "bias"))
            normed, weights, biases = graph.equalised(tokens, block.norm1, weights, biases)
            queries, keys, values = map(graph.linear, [normed] * 3, weights.chunk(3), biases.chunk(3))
            mixed = graph.attention(queries, keys, values, n_heads)
            tokens = graph.add("Add", tokens, graph.linear(mixed, *_scaled(block.proj, block.gains[0])))
            tokens = graph.with_mlp(tokens, block.norm2, block.fc1, activation, *_scaled(block.fc2, block.gains[1]))
            if index >= len(blocks) - n_watched:
                watched += [queries, keys]
        self.program = graph.program([tokens, *watched])

    def __call__(self, tokens: Tensor) -> list[Tensor]:
        """tokens: (n_images, n_tokens, width). Returns the new tokens, then each watched block's queries and keys.

        Images go one at a time, since the range of the 8 bits is that of a whole call.
        """
        results = [self.program({"tokens": one}) for one in tokens.split(1)]
        return results[0] if len(results) == 1 else [torch.cat(parts) for parts in zip(*results, strict=True)]


def _scaled(linear: nn.Linear, gains: Tensor | float) -> tuple[Tensor, Tensor]:
    return (linear.weight.T * gains).T, linear.bias * gains
