"""SAM 2's mask decoder with less copying and less arithmetic, for the CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear


def decode(model: Any, levels: list[Tensor], prompts: Tensor) -> tuple[Tensor, Tensor]:
    """What the model gives for one picture's maps and embedded prompts (1, n_prompts, n_tokens, width).

    Returns logits (n_prompts, 4, side, side) and their predicted IoUs (n_prompts, 4). The first of the four is the
    mask for a prompt that is not ambiguous. The model's own decoder copies every map for each prompt, in a
    layout that makes all sums with them slow.
    """
    decoder, (fine, middle, coarse) = model.mask_decoder, levels
    n_prompts, side = prompts.shape[1], coarse.shape[-1]
    outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
    tokens = torch.cat([outputs.expand(1, n_prompts, -1, -1), prompts.to(outputs.dtype)], dim=2)
    no_mask = model.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1)
    coarse, places = (
        maps.contiguous(memory_format=torch.channels_last)
        for maps in (coarse + no_mask, model.get_image_wide_positional_embeddings())
    )
    tokens, cells = decoder.transformer(tokens, coarse.expand(n_prompts, -1, -1, -1), places, None)
    layers = decoder.output_hypernetworks_mlps
    weights = torch.stack([layer(tokens[0, :, 2 + mask]) for mask, layer in enumerate(layers)], dim=1)

    # Each transposed convolution makes 2 × 2 cells of one. They stay together until the masks are known.
    middle = middle.reshape(-1, side, 2, side, 2).permute(1, 3, 2, 4, 0).contiguous()
    fine = fine.reshape(-1, side, 2, 2, side, 2, 2).permute(1, 4, 2, 5, 3, 6, 0).contiguous()
    norm, logits = decoder.upscale_layer_norm, []
    for grid, mask_weights in zip(cells.view(n_prompts, side, side, -1), weights, strict=True):
        grid = _quartered(decoder.upscale_conv1, grid).add_(middle)
        grid = gelu(layer_norm(grid, norm.weight.shape, norm.weight, norm.bias, norm.eps))
        logits.append(mask_weights @ gelu(_quartered(decoder.upscale_conv2, grid).add_(fine)).flatten(0, -2).T)
    masks = torch.stack(logits).view(-1, side, side, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return masks.reshape(n_prompts, -1, 4 * side, 4 * side), decoder.iou_prediction_head(tokens[0, :, 1])


def _quartered(convolution: Any, cells: Tensor) -> Tensor:
    """From (..., n_inputs) to (..., 2, 2, n_outputs)."""
    weights = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2)
    return linear(cells, weights, convolution.bias.repeat(4)).unflatten(-1, (2, 2, -1))


class FoldedTransformer(nn.Module):
    """The decoder's two-way transformer at half the arithmetic.

    A prompt has eight tokens and a map a thousand cells. So each projection of the cells is moved to the other
    side of its product, where it applies to the tokens: (W c) · t = c · (Wᵀ t).
    """

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.plain = transformer

    def forward(self, prompts: Tensor, maps: Tensor, places: Tensor, _: None) -> tuple[Tensor, Tensor]:
        """prompts: (1, n_prompts, n_tokens, width). maps: (n_prompts, width, side, side), all the same."""
        tokens, cells, places = prompts, maps[:1].flatten(2).mT, places.flatten(2).mT
        for layer in self.plain.layers:
            if layer.skip_first_layer_pe:
                tokens = layer.self_attn(tokens, tokens, tokens)[0]
            else:
                tokens = tokens + layer.self_attn(tokens + prompts, tokens + prompts, tokens)[0]
            tokens, placed = layer.layer_norm1(tokens), cells + places
            tokens = layer.layer_norm2(tokens + _read(layer.cross_attn_token_to_image, tokens + prompts, placed, cells))
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            written = _write(layer.cross_attn_image_to_token, placed, tokens + prompts, tokens)
            cells = layer.layer_norm4(written.add_(cells))
        tokens = tokens + _read(self.plain.final_attn_token_to_image, tokens + prompts, cells + places, cells)
        return self.plain.layer_norm_final_attn(tokens), cells


def _read(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Tokens attend to cells. The keys' bias adds the same to all of a token's logits, and drops out."""
    heads = attention.num_attention_heads, -1
    queries = attention.q_proj(queries[0]).unflatten(2, heads) * attention.scaling
    queries = torch.einsum("pthd,hdw->pthw", queries, attention.k_proj.weight.unflatten(0, heads))
    mixed = ((queries.flatten(1, 2) @ keys.mT).softmax(-1) @ values).view(queries.shape)
    mixed = torch.einsum("pthw,hdw->pthd", mixed, attention.v_proj.weight.unflatten(0, heads))
    return attention.o_proj(mixed.flatten(2) + attention.v_proj.bias)


def _write(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Cells attend to tokens. Each head's weights sum to one, so it can carry a share of the output's bias."""
    heads = attention.num_attention_heads, -1
    keys = attention.k_proj(keys[0]).unflatten(2, heads) * attention.scaling
    offsets = (keys * attention.q_proj.bias.view(heads)).sum(-1, keepdim=True)
    keys = torch.einsum("pthd,hdw->pthw", keys, attention.q_proj.weight.unflatten(0, heads))
    weights = (keys.flatten(1, 2) @ queries.mT).unflatten(1, keys.shape[1:3]).add_(offsets).softmax(1)
    values = attention.v_proj(values[0]).unflatten(2, heads)
    values = torch.einsum("pthd,whd->pthw", values, attention.o_proj.weight.unflatten(1, heads))
    return weights.flatten(1, 2).mT @ (values + attention.o_proj.bias / heads[0]).flatten(1, 2)
