"""Swap the blocks of timm's DINOv2 for an ONNX Runtime graph."""

from typing import Any

from torch import Tensor, nn

from wsod.networks.attention import AttentionTap
from wsod.networks.blocks import Block
from wsod.networks.details import DetailTap
from wsod.networks.onnx_blocks import OnnxBlocks


class OnnxVitBlocks(nn.Module):
    """Stands for all of a model's `blocks`, and shows the taps what they read."""

    def __init__(self, blocks: Any, tap: AttentionTap, detail_tap: DetailTap) -> None:
        super().__init__()
        self.tap, self.detail_tap, self.n_heads = tap, detail_tap, blocks[0].attn.num_heads
        self.blocks = OnnxBlocks(
            list(map(Block.of_dinov2, blocks)), self.n_heads, "Gelu", tap.n_watched, detail_tap.indices
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens: (n_images, n_tokens, width)."""
        (tokens, *outputs), n_tapped = self.blocks(tokens), len(self.detail_tap.indices)
        tapped, watched = outputs[:n_tapped], outputs[n_tapped:]
        for earlier in tapped:
            self.detail_tap.read(earlier)
        for queries, keys in zip(watched[::2], watched[1::2], strict=True):
            self.tap.read_products(queries, keys, self.n_heads)
        return tokens
