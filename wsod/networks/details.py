"""What a ViT's earlier blocks see. They keep the edges and textures that its last one has abstracted away."""

import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

N_TAPPED = 3
"""Blocks at even distances, without the last."""
STEPS = 16
"""To a standard deviation of a token's channels, which lets 8 bits hold them."""


class DetailTap:
    """Keeps the outputs of some of a model's blocks as it runs. Each thread sees only its own."""

    def __init__(self, model: Any) -> None:
        self.local, self.n_prefix = threading.local(), getattr(model, "num_prefix_tokens", 0)
        blocks = list(getattr(model, "blocks", ()))
        depths = [len(blocks) * number // (N_TAPPED + 1) for number in range(1, N_TAPPED + 1)]
        self.indices = [depth - 1 for depth in depths] if all(depths) else []
        for index in self.indices:
            blocks[index].register_forward_hook(lambda _, __, tokens: self.read(tokens))

    def start(self) -> None:
        self.local.parts = []

    def read(self, tokens: Tensor) -> None:
        """tokens: (n_images, n_tokens, width). A later block may write over them."""
        if (parts := getattr(self.local, "parts", None)) is not None:
            gains = tokens.new_full(tokens.shape[2:], STEPS)
            parts.append(layer_norm(tokens[:, self.n_prefix :], gains.shape, gains).clamp(-127, 127))

    def finish(self, rows: int, columns: int) -> Tensor | None:
        """Returns (n_images, rows, columns, N_TAPPED * width), or None if the model has no such blocks."""
        parts, self.local.parts = self.local.parts, None
        return torch.cat(parts, dim=-1).unflatten(1, (rows, columns)) if parts else None
