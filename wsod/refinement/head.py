"""A light detection head on frozen feature maps: class scores and a box at every cell."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

WIDTH = 96
DILATIONS = 1, 2, 4, 8
GROUPING_WIDTH = 28


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """Returns (rows * columns, 2): x and y."""
    xs, ys = torch.arange(columns, device=device), torch.arange(rows, device=device)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).flatten(0, 1) + 0.5


class Grouping(nn.Module):
    """Describe, for each cell, the spread of the cells that resemble it: a first guess at its object's extent."""

    n_outputs = 8

    def __init__(self) -> None:
        super().__init__()
        self.log_nearness = nn.Parameter(torch.tensor(-4.0))

    def forward(self, embeddings: Tensor, centres: Tensor) -> Tensor:
        """embeddings: (n_images, n_cells, n) float32. centres: (n_cells, 2). Returns (n_images, n_cells, 8)."""
        places = (centres - centres.mean(0)).expand(len(embeddings), -1, -1)
        points = torch.cat([embeddings / 2, places * self.log_nearness.exp()], dim=-1)
        squares, ones = points.square().sum(-1, keepdim=True), torch.ones_like(points[..., :1])
        # Minus the squared distances, as one product. The floor keeps the exponential off denormal numbers.
        closeness = torch.cat([2 * points, -squares, -ones], -1) @ torch.cat([points, ones, squares], -1).mT
        sums = nn.functional.hardtanh_(closeness, -30, 1).exp() @ torch.cat([ones, places, places.square()], -1)
        mean, square = (sums[..., 1:] / sums[..., :1]).split(2, dim=-1)
        shift, spread = mean - places, ((square - mean.square()).clamp(min=0) + 0.1).sqrt()
        to_sides = torch.cat([3**0.5 * spread - shift, 3**0.5 * spread + shift], dim=-1)  # of a uniform box
        return torch.cat([shift / spread, spread.log(), to_sides.clamp(min=0.3).log()], dim=-1)


class Head(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, n_features: int, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("deviation", torch.ones(n_features))
        self.widths = [WIDTH, n_classes, GROUPING_WIDTH]
        self.stem = nn.Linear(n_features, sum(self.widths))
        self.grouping = Grouping()
        self.extent = nn.Linear(Grouping.n_outputs, WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in DILATIONS)
        self.convolutions = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for d in DILATIONS)
        self.norm = nn.LayerNorm(WIDTH)
        self.output = nn.Linear(WIDTH, n_classes + 4)
        with torch.no_grad():
            self.stem.weight[WIDTH : WIDTH + n_classes] *= 0.1
            self.output.weight *= 0.1
            self.output.bias[:n_classes], self.output.bias[n_classes:] = -4, 1.5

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
        fast = torch.autocast(cells.device.type, dtype, enabled=dtype != torch.float32)
        with fast:
            hidden, direct, embeddings = self.stem(cells).split(self.widths, dim=-1)
        extent = self.grouping(embeddings.flatten(1, 2).float(), centres)
        with fast:
            hidden = hidden + self.extent(extent).unflatten(1, (rows, columns))
            for norm, convolution in zip(self.norms, self.convolutions, strict=True):
                hidden = hidden + convolution(gelu(norm(hidden)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            hidden = gelu(self.norm(hidden))
        logits, sides = self.output(hidden.flatten(1, 2).float()).split([self.widths[1], 4], dim=-1)
        sides = sides.clamp(max=6).exp()
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=-1)
        return logits + direct.flatten(1, 2), boxes / boxes.new_tensor([columns, rows] * 2)
