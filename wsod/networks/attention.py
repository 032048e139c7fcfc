"""Where each cell of a ViT looks. Cells of one object look at the same place, which tells neighbours apart."""

import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

LAST_SHARE = 3
"""The last third of the blocks is read. Earlier ones attend by position and texture."""
MIN_VARIANCE = 0.1
MAP_NUMBERS = 2**17
"""How much of a map `read_products` holds at once."""


class AttentionTap:
    """Sums up the attention maps of a model's later blocks as it runs. Each thread sees only its own."""

    def __init__(self, model: Any) -> None:
        self.local, self.n_prefix = threading.local(), getattr(model, "num_prefix_tokens", 0)
        blocks = list(getattr(model, "blocks", ()))
        self.n_watched = len(blocks) // LAST_SHARE
        for block in blocks[len(blocks) - self.n_watched :]:
            if (attention := getattr(block, "attn", None)) is not None and hasattr(attention, "attn_drop"):
                attention.fused_attn = False  # the fused kernel never builds the map
                attention.attn_drop.register_forward_hook(self._read)

    def start(self, columns: int, rows: int, like: Tensor, wanted: bool = True) -> None:
        """Call before a pass over pictures with this grid. Unless it is `wanted`, nothing is summed up."""
        cells = torch.arange(rows * columns, device=like.device)
        lines = torch.cat([one_hot(cells % columns, columns), one_hot(cells // columns, rows)], dim=1)
        self.local.lines = pad(lines, (0, 0, self.n_prefix, 0)).to(like.dtype)
        self.local.grid, self.local.profiles, self.local.wanted = (columns, rows), [], wanted

    @property
    def wanted(self) -> bool:
        """Whether this thread is between a wanted `start` and its `finish`."""
        return getattr(self.local, "wanted", False)

    def read_products(self, queries: Tensor, keys: Tensor, n_heads: int) -> None:
        """For a block that builds no maps: its queries and keys, (n_images, n_tokens, n_heads * width) each."""
        if not self.wanted:
            return
        (columns, rows), profiles = self.local.grid, []
        queries, keys = (
            part[:, self.n_prefix :].unflatten(2, (n_heads, -1)).transpose(1, 2).flatten(0, 1)
            for part in (queries, keys)
        )
        for head_queries, head_keys in zip(queries * queries.shape[-1] ** -0.5, keys.mT.contiguous(), strict=True):
            for some in head_queries.split(max(64, MAP_NUMBERS // len(head_queries))):
                maps = (some @ head_keys).softmax(-1).view(-1, rows, columns)
                profiles.append(torch.cat([maps.sum(1), maps.sum(2)], dim=1))
        self.local.profiles.append(torch.cat(profiles).view(-1, n_heads, rows * columns, columns + rows))

    def finish(self) -> Tensor | None:
        """Returns (n_images, n_cells, n_heads, 4), or None if the model has no attention over the whole grid.

        The four are the x and y of the attention's centre less the cell's own, and the logs of its
        standard deviations in x and y, all in cells.
        """
        (columns, rows), profiles = self.local.grid, self.local.profiles
        self.local.wanted = False
        if not profiles:
            return None
        across, down = torch.cat(profiles, dim=1).float().split([columns, rows], dim=-1)
        cells = torch.arange(rows * columns, device=across.device)
        (x, x_spread), (y, y_spread) = _moments(across), _moments(down)
        return torch.stack([x - cells % columns, y - cells // columns, x_spread, y_spread], dim=-1).transpose(1, 2)

    def _read(self, module: object, inputs: object, attention: Tensor) -> None:
        # Sums over columns and rows keep their precision in bfloat16; sums of x and x² would not.
        if self.wanted and attention.ndim == 4 and attention.shape[-2:] == (len(self.local.lines),) * 2:
            self.local.profiles.append((attention @ self.local.lines)[:, :, self.n_prefix :])


def _moments(profile: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the log of the deviation of unnormalised distributions (..., n) over 0 to n − 1."""
    places = torch.arange(profile.shape[-1], device=profile.device).float()
    total, first, second = (profile @ torch.stack([places**0, places, places**2], dim=1)).unbind(-1)
    total = total.clamp(min=1e-30)
    mean = first / total
    return mean, ((second / total - mean**2).clamp(min=0) + MIN_VARIANCE).log() / 2
