"""A light detection head on frozen feature maps: class scores and a box at every cell."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize, pad

DILATIONS = 1, 2, 4, 8
N_PROTOTYPES = 8
GATE_SLOPE = 40
"""How fast a logit falls as a cell's cosine to the class's prototypes sinks below the floor."""


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """Returns (rows * columns, 2): x and y."""
    xs, ys = torch.arange(columns, device=device), torch.arange(rows, device=device)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).flatten(0, 1) + 0.5


class Head(nn.Module):
    mean: Tensor
    deviation: Tensor
    prototypes: Tensor | None
    floors: Tensor | None
    """These two as `fit_gate` gives them, once the head is trained."""

    def __init__(self, n_features: int, n_classes: int, width: int, split: int = 1) -> None:
        """Each cell has `split` × `split` anchors, so that it can hold several small objects."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("deviation", torch.ones(n_features))
        self.register_buffer("prototypes", None)
        self.register_buffer("floors", None)
        self.n_classes, self.width, self.split = n_classes, width, split
        # Beside the hidden channels, the stem gives class scores that skip the convolutions.
        self.stem = nn.Linear(n_features, width + n_classes)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in DILATIONS)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in DILATIONS)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, split**2 * (n_classes + 4))
        with torch.no_grad():
            self.stem.weight[width:] *= 0.1
            self.output.weight *= 0.1
            biases = self.output.bias.view(split**2, -1)
            biases[:, :n_classes], biases[:, n_classes:] = -4, 1.5 if split == 1 else 0.5

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Head:
        """From the arrays of a stored model."""
        width = len(arrays["norm.bias"])
        n_classes = len(arrays["stem.bias"]) - width
        head = cls(len(arrays["mean"]), n_classes, width, math.isqrt(len(arrays["output.bias"]) // (n_classes + 4)))
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        head.prototypes, head.floors = tensors.get("prototypes"), tensors.get("floors")
        head.load_state_dict(tensors)
        return head.eval()

    def forward(self, cells: Tensor, dtype: torch.dtype, gains: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """cells: (n_images, rows, columns, n_features), as `head_input` gives them. `dtype` is for the large products.
        `gains` (n_images, n_features) scales each image's channels, for dropout.

        Returns logits (n_images, n_anchors, n_classes) and boxes (n_images, n_anchors, 4) in shares of the picture.
        """
        rows, columns = cells.shape[1:3]
        centres, scale = (
            cell_centres(self.split * rows, self.split * columns, cells.device) / self.split,
            1 / self.deviation,
        )
        gate = self._gate(cells)
        if gains is not None:
            scale = scale * gains[:, None, None]
        cells = torch.addcmul((-self.mean * scale).to(dtype), cells.to(dtype), scale.to(dtype))
        with torch.autocast(cells.device.type, dtype, enabled=dtype != torch.float32):
            hidden, direct = self.stem(cells).split([self.width, self.n_classes], dim=-1)
            for norm, convolution in zip(self.norms, self.convolutions, strict=True):
                hidden = hidden + convolution(gelu(norm(hidden)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            hidden = gelu(self.norm(hidden))
        outputs = self.output(hidden.float()).unflatten(-1, (self.split, self.split, -1))
        outputs = outputs + pad(direct.float() + gate, (0, 4))[:, :, :, None, None]
        logits, sides = outputs.transpose(2, 3).flatten(1, 4).split([self.n_classes, 4], dim=-1)
        sides = sides.clamp(max=6).exp()
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=-1)
        return logits, boxes / boxes.new_tensor([columns, rows] * 2)

    def _gate(self, cells: Tensor) -> Tensor | float:
        """What each cell's logits lose for being unlike the class: (n_images, rows, columns, n_classes)."""
        if self.prototypes is None or self.floors is None:
            return 0.0
        cosines = normalize(cells[..., : self.prototypes.shape[2]].float(), dim=-1) @ self.prototypes.flatten(0, 1).T
        return GATE_SLOPE * (cosines.unflatten(-1, (-1, N_PROTOTYPES)).amax(dim=-1) - self.floors).clamp(max=0)
