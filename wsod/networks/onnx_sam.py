"""SAM 2's image encoder with its blocks as one ONNX Runtime graph in 8 bits.

Tokens are kept in Z-order inside each cell of the third stage. The early windows and every 2 × 2 pooling are then
runs of neighbouring tokens, which need no copy. The later windows are gathered by indices that are inputs of the
graph, so that one graph serves every size.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn.functional import linear, pad

from wsod.networks.onnx_graph import Graph

NESTED_SIDE = 8
"""How many of the first stage's cells lie along one of the last stage's. Every input is whole such cells."""


class OnnxEncoder:
    """Called as the model's `get_image_embeddings`, with one picture."""

    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        self.model, self.hiera, self.graph = model, model.vision_encoder.backbone, Graph()
        self.gathered: set[tuple[int, int]] = set()
        tokens, stage, ends = self.graph.input("tokens", [None, self.hiera.blocks[0].dim]), 0, []
        for index, block in enumerate(self.hiera.blocks):
            tokens, stage = self._block(block, tokens, stage), stage + bool(block.query_stride)
            ends += [tokens] * (index in self.hiera.stage_ends)
        self.program = self.graph.program(ends)
        del self.graph

        # Two 1 × 1 convolutions in a row are one.
        convs, decoder = model.vision_encoder.neck.convs[::-1], model.mask_decoder
        self.necks = [(conv.weight.flatten(1), conv.bias) for conv in convs]
        for stage, conv in enumerate([decoder.conv_s0, decoder.conv_s1]):
            weights, biases = self.necks[stage]
            self.necks[stage] = conv.weight.flatten(1) @ weights, conv.weight.flatten(1) @ biases + conv.bias

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """pixels: (1, 3, size, size). Returns three maps (1, width, side, side), the finest first."""
        cells = self.hiera.patch_embed(pixels)
        side = cells.shape[1]
        tokens = (cells + self.hiera._get_pos_embed((side, side))).flatten(0, 2)
        inputs = {"tokens": tokens.index_select(0, _places(side, 0).flatten().argsort())}
        for stage, window in self.gathered:
            inputs[f"windows {stage} {window}"], inputs[f"back {stage} {window}"] = _windows(side, stage, window)
        fine, middle, coarse, top = (
            torch.embedding(linear(tokens, *self.necks[stage]), _places(side, stage))
            for stage, tokens in enumerate(self.program(inputs))
        )
        coarse += top.repeat_interleave(2, 0).repeat_interleave(2, 1) + self.model.no_memory_embedding
        return [level.permute(2, 0, 1)[None] for level in (fine, middle, coarse)]

    def _block(self, block: Any, tokens: str, stage: int) -> str:
        """tokens: (n_tokens, width). The first block of a stage halves the map and widens it."""
        graph, attention, width = self.graph, block.attn, block.dim_out
        normed, weights, biases = graph.equalised(tokens, block.layer_norm1, attention.qkv.weight, attention.qkv.bias)
        queries, keys, values = map(graph.linear, [normed] * 3, weights.chunk(3), biases.chunk(3), strict=True)
        # The model pads with zeros before this layer, which turns them into its bias.
        window, padding = block.window_size, attention.qkv.bias.view(3, 1, width)
        keys, values = self._parted(keys, stage, window, padding[1]), self._parted(values, stage, window, padding[2])
        if block.query_stride:
            # All that earlier blocks found passes through the shortcut, so 8 bits are too few for it.
            norm = block.layer_norm1
            tokens = graph.add("LayerNormalization", tokens, norm.weight, norm.bias, epsilon=norm.eps)
            tokens = self._halved(graph.add("MatMul", tokens, block.proj.weight.T), width)
            tokens = graph.add("Add", tokens, block.proj.bias)
            queries, stage, window = self._halved(queries, width), stage + 1, window // 2
        queries = self._parted(queries, stage, window, padding[0])
        mixed = graph.attention(queries, keys, values, attention.num_attention_heads)
        mixed = graph.add("Reshape", mixed, np.array([-1, width]))
        if (stage, window) in self.gathered:
            mixed = graph.add("Gather", mixed, graph.input(f"back {stage} {window}", [None], TensorProto.INT64))
        tokens = graph.add("Add", tokens, graph.linear(mixed, attention.proj.weight, attention.proj.bias))
        mlp = block.mlp
        return graph.with_mlp(tokens, block.layer_norm2, mlp.proj_in, "Gelu", mlp.proj_out.weight, mlp.proj_out.bias)

    def _parted(self, tokens: str, stage: int, window: int, padding: Tensor) -> str:
        """As (n_windows, window², width). A window of 0 is the whole map."""
        graph, width = self.graph, padding.shape[1]
        if not window or (NESTED_SIDE >> stage) % window == 0:
            return graph.add("Reshape", tokens, np.array([-1, window**2, width] if window else [1, -1, width]))
        self.gathered.add((stage, window))
        indices = graph.input(f"windows {stage} {window}", [None, window**2], TensorProto.INT64)
        return graph.add("Gather", graph.add("Concat", tokens, padding, axis=0), indices)

    def _halved(self, tokens: str, width: int) -> str:
        quarters = self.graph.add("Reshape", tokens, np.array([-1, 4, width]))
        return self.graph.add("ReduceMax", quarters, np.array([1]), keepdims=0)


@lru_cache(16)
def _places(first_side: int, stage: int) -> Tensor:
    """Each cell's place among a stage's tokens, (side, side)."""
    side = first_side >> stage
    if NESTED_SIDE >> stage == 1:
        return torch.arange(side**2).view(side, side)
    return (4 * _places(first_side, stage + 1)[:, None, :, None] + torch.arange(4).view(2, 1, 2)).view(side, side)


@lru_cache(16)
def _windows(first_side: int, stage: int, window: int) -> tuple[Tensor, Tensor]:
    """The tokens of each window (n_windows, window²), with padding after the last token, and each token's place."""
    places = _places(first_side, stage)
    places = pad(places, (0, -len(places) % window) * 2, value=(n_tokens := places.numel()))
    windows = places.unfold(0, window, window).unfold(1, window, window).reshape(-1, window**2)
    return windows, windows.flatten().argsort()[:n_tokens]
