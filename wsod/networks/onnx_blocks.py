"""A transformer's blocks as one ONNX Runtime graph with 8-bit products, for CPUs that `int8` does not serve."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wsod.networks.blocks import Block
from wsod.networks.onnx_graph import Graph


class OnnxBlocks:
    """`activation` is Gelu or QuickGelu. `n_watched` and `tapped` say of which blocks more is given back."""

    @torch.no_grad()
    def __init__(
        self, blocks: Sequence[Block], n_heads: int, activation: str, n_watched: int = 0, tapped: Sequence[int] = ()
    ) -> None:
        graph, earlier, watched = Graph(), [], []
        tokens = graph.input("tokens", [1, None, blocks[0].proj.out_features])
        for index, block in enumerate(blocks):
            normed, weights, biases = graph.equalised(tokens, block.norm1, block.qkv.weight, block.qkv.bias)
            queries, keys, values = map(graph.linear, [normed] * 3, weights.chunk(3), biases.chunk(3), strict=True)
            mixed = graph.attention(queries, keys, values, n_heads)
            tokens = graph.add("Add", tokens, graph.linear(mixed, *_scaled(block.proj, block.gains[0])))
            second = _scaled(block.fc2, block.gains[1])
            tokens = graph.with_mlp(tokens, block.norm2, block.fc1, activation, *second, by_token=True)
            if index in tapped:
                earlier.append(tokens)
            if index >= len(blocks) - n_watched:
                watched += [queries, keys]
        self.program = graph.program([tokens, *earlier, *watched])

    def __call__(self, tokens: Tensor) -> list[Tensor]:
        """tokens: (n_images, n_tokens, width). Returns the new tokens and those after each tapped block.

        The queries and keys of each of the last `n_watched` blocks follow.
        Images go one at a time, since the range of the 8 bits is that of a whole call.
        """
        results = [self.program({"tokens": one}) for one in tokens.split(1)]
        return results[0] if len(results) == 1 else [torch.cat(parts) for parts in zip(*results, strict=True)]


def _scaled(linear: nn.Linear, gains: Tensor | float) -> tuple[Tensor, Tensor]:
    return (linear.weight.T * gains).T, linear.bias * gains
