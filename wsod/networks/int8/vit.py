"""Swap the layers of a timm model for faster ones."""

from functools import lru_cache
from typing import Any

from timm.layers import Attention
from torch import Size, Tensor, nn

from wsod.networks.blocks import Block
from wsod.networks.int8.attention import attend
from wsod.networks.int8.integers import IntegerLinear, IntegerMlp, add, by_head
from wsod.networks.int8.packed import pack_linears


def speed_up(model: Any, integers: bool) -> None:
    """The model is in float32, and must then be turned to bfloat16. Only a DINOv2 can have `integers`."""
    if integers:
        model.blocks = nn.Sequential(*(IntegerBlock(Block.of_dinov2(b), b.attn.num_heads) for b in model.blocks))
        _remember_positions(model)
    for module in list(model.modules()):
        if _is_plain(getattr(module, "attn", None)) and module in getattr(model, "blocks", ()):
            module.attn = CachedAttention(module.attn)
            pack_linears(module)
        elif hasattr(module, "fused_attn"):
            module.fused_attn = False  # torch's fused CPU attention misses the bfloat16 instructions


def _is_plain(attention: Any) -> bool:
    extras = (getattr(attention, name, None) for name in ("q_norm", "k_norm", "norm", "gate"))
    return type(attention) is Attention and all(isinstance(extra, nn.Identity | None) for extra in extras)


class CachedAttention(nn.Module):
    """timm's plain attention, through `attend`."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj
        self.n_heads, self.scale = attention.num_heads, attention.scale
        self.attn_drop = nn.Identity()
        """Sees the maps, though unnormalised, as timm's layer of this name does."""

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        """tokens: (n_images, n_tokens, width)."""
        queries, keys, values = self.qkv(tokens).unflatten(2, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        return self.proj(attend(queries, keys, values, self.scale, self.attn_drop).flatten(2))


class IntegerBlock(nn.Module):
    """It writes over its input."""

    def __init__(self, block: Block, n_heads: int, activation: str = "Gelu") -> None:
        super().__init__()
        self.width = block.proj.in_features // n_heads
        self.scale = self.width**-0.5
        self.qkv = IntegerLinear(block.qkv, block.norm1)
        self.proj = IntegerLinear(block.proj, gains=block.gains[0])
        self.mlp = IntegerMlp(block.norm2, block.fc1, block.fc2, block.gains[1], activation)
        self.attn = nn.ModuleDict({"attn_drop": nn.Identity()})

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens: (n_images, n_tokens, width)."""
        heads = by_head(self.qkv.of_normalised(tokens), len(tokens), self.width).transpose(0, 1)
        queries, keys, values = heads.chunk(3, dim=1)
        add(self.proj.of(attend(queries, keys, values, self.scale, self.attn["attn_drop"]).flatten(2)), tokens)
        self.mlp.add_to(tokens)
        return tokens


def _remember_positions(model: Any) -> None:
    """timm would interpolate them anew for each picture."""
    embed, n_prefix = model._pos_embed, model.num_prefix_tokens

    @lru_cache(16)
    def blank(shape: Size) -> Tensor:
        return embed(model.pos_embed.new_zeros(shape))

    def with_positions(patches: Tensor) -> Tensor:
        tokens = blank(patches.shape).clone()
        tokens[:, n_prefix:] += patches.flatten(1, 2)
        return tokens

    model._pos_embed = with_positions
