"""Swap the blocks of timm's DINOv2 for an ONNX Runtime graph."""

from typing import Any

from torch import Tensor, nn

from wsod.networks.attention import AttentionTap
from wsod.networks.blocks import Block
from wsod.networks.onnx_blocks import OnnxBlocks


class OnnxVitBlocks(nn.Module):
    """Stands for all of a model's `blocks`, and shows `tap` the queries and keys that it reads."""

    def __init__(self, blocks: Any, tap: AttentionTap) -> None:
        super().__init__()
        self.tap, self.n_heads = tap, blocks[0].attn.num_heads
        self.blocks = OnnxBlocks(list(map(Block.of_dinov2, blocks)), self.n_heads, "Gelu", tap.n_watched)

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens: (n_images, n_tokens, width)."""
        tokens, *watched = self.blocks(tokens)
        for queries, keys in zip(watched[::2], watched[1::2], strict=True):
            self.tap.read_products(queries, keys, self.n_heads)
        return tokens
