"""A light detection head on frozen feature maps: class scores and a box at every cell."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

DILATIONS = 1, 2, 4, 8


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """Returns (rows * columns, 2): x and y."""
    xs, ys = torch.arange(columns, device=device), torch.arange(rows, device=device)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).flatten(0, 1) + 0.5


class Head(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, n_features: int, n_classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("deviation", torch.ones(n_features))
        self.n_classes, self.width = n_classes, width
        # Beside the hidden channels, the stem gives class scores that skip the convolutions.
        self.stem = nn.Linear(n_features, width + n_classes)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in DILATIONS)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in DILATIONS)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, n_classes + 4)
        with torch.no_grad():
            self.stem.weight[width:] *= 0.1
            self.output.weight *= 0.1
            self.output.bias[:n_classes], self.output.bias[n_classes:] = -4, 1.5

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        """From the arrays of a stored model."""
        head = cls(len(arrays["mean"]), len(arrays["output.bias"]) - 4, len(arrays["norm.bias"]))
        head.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return head.eval()

    def forward(self, cells: Tensor, dtype: torch.dtype, gains: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """cells: (n_images, rows, columns, n_features), as stored. `dtype` is for the large products.
        `gains` (n_images, n_features) scales each image's channels, for dropout.

        Returns logits (n_images, n_cells, n_classes) and boxes (n_images, n_cells, 4) in shares of the picture.
        """
        rows, columns = cells.shape[1:3]
        centres, scale = cell_centres(rows, columns, cells.device), 1 / self.deviation
        if gains is not None:
            scale = scale * gains[:, None, None]
        cells = torch.addcmul((-self.mean * scale).to(dtype), cells.to(dtype), scale.to(dtype))
        with torch.autocast(cells.device.type, dtype, enabled=dtype != torch.float32):
            hidden, direct = self.stem(cells).split([self.width, self.n_classes], dim=-1)
            for norm, convolution in zip(self.norms, self.convolutions, strict=True):
                hidden = hidden + convolution(gelu(norm(hidden)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            hidden = gelu(self.norm(hidden))
        logits, sides = self.output(hidden.flatten(1, 2).float()).split([self.n_classes, 4], dim=-1)
        sides = sides.clamp(max=6).exp()
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=-1)
        return logits + direct.flatten(1, 2), boxes / boxes.new_tensor([columns, rows] * 2)
