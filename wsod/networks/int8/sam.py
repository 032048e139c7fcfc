"""Swap the layers of transformers' SAM 2 for faster ones."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from wsod.networks.int8.attention import attend
from wsod.networks.int8.integers import IntegerLinear, IntegerMlp, add, by_head
from wsod.networks.int8.packed import pack_linears

INTEGER_DEPTH = 12
"""The tiny encoder's, the only one whose pseudo-boxes were checked in 8 bits."""


def speed_up(model: Any) -> None:
    """The model is in float32, and must then be turned to bfloat16."""
    encoder = model.vision_encoder
    if len(encoder.backbone.blocks) == INTEGER_DEPTH:
        encoder.backbone.blocks = nn.ModuleList(map(IntegerHieraBlock, encoder.backbone.blocks))
    else:
        pack_linears(encoder)
    encoder.neck.position_encoding.forward = lambda *_: torch.empty(0, 0, 0)  # only video uses them
    pack_linears(model.mask_decoder.transformer)


def attention(_: object, queries: Tensor, keys: Tensor, values: Tensor, *, scaling: float, **__: object) -> Any:
    """As transformers calls it. With no target embedding given, SAM 2 masks nothing."""
    return attend(queries, keys, values, scaling), None


class IntegerHieraBlock(nn.Module):
    """Attention within windows, then an MLP. The first block of a stage halves the map and widens it."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.window, self.n_heads, self.scale = block.window_size, block.attn.num_attention_heads, block.attn.scale
        self.qkv, self.padding = IntegerLinear(block.attn.qkv, block.layer_norm1), block.attn.qkv.bias
        # All that earlier blocks found passes through the shortcut, so 8 bits are too few for it.
        self.shortcut = nn.Sequential(block.layer_norm1, block.proj) if block.query_stride else None
        self.proj = IntegerLinear(block.attn.proj)
        self.mlp = IntegerMlp(block.layer_norm2, block.mlp.proj_in, block.mlp.proj_out)

    def forward(self, cells: Tensor, **_: object) -> Tensor:
        """cells: (1, side, side, width)."""
        cells, side = cells.contiguous(), cells.shape[1]
        window, width = self.window or side, len(self.padding) // 3 // self.n_heads
        heads = by_head(self.qkv.of_normalised(cells), side, width)
        if side % window:
            # The model pads with zeros before this layer, which turns them into its bias.
            padded = self.padding.view(-1, 1, 1, width).repeat(1, *[side + -side % window] * 2, 1)
            padded[:, :side, :side] = heads
            heads = padded
        queries, keys, values = heads.chunk(3)
        keys, values = _windows(keys, window), _windows(values, window)
        if self.shortcut:
            cells = _halved(self.shortcut(cells))
            queries, window, side = _halved(queries), window // 2, side // 2
        else:
            cells = cells.clone()  # the last stage's output is still needed
        mixed, across = attend(_windows(queries, window), keys, values, self.scale), queries.shape[1] // window
        mixed = mixed.view(across, across, window, window, -1).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        add(self.proj.of(mixed[:side, :side].contiguous()), cells)
        self.mlp.add_to(cells)
        return cells


def _windows(heads: Tensor, window: int) -> Tensor:
    """From (n_heads, side, side, width) to (n_windows, n_heads, window², width)."""
    tiles = heads.unflatten(2, (-1, window)).unflatten(1, (-1, window)).permute(1, 3, 0, 2, 4, 5).contiguous()
    return tiles.flatten(3, 4).flatten(0, 1)


def _halved(maps: Tensor) -> Tensor:
    return max_pool2d(maps.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1).contiguous()
