"""Images stacked on a device, and their window scores as batched products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsod.linear.ring_pooling import rectangles
from wsod.linear.scorer import ImageFeatures, boxes_on_grid, stored_field
from wsod.networks.devices import as_tensor

BATCH_NUMBERS = 2**28
"""The most numbers in a batch's features and pooling matrices together."""


class Shape(NamedTuple):
    grid: tuple[int, int]
    """The columns and rows that windows are pooled from; zeros where the stored rows are the windows."""
    n_rows: int
    n_windows: int

    @classmethod
    def of(cls, image: ImageFeatures, over_cells: bool) -> Shape:
        if "vectors" in image:
            return cls((0, 0), len(image["boxes"]), len(image["boxes"]))
        columns, rows = image["grids"].tolist()
        if over_cells:
            return cls((0, 0), columns * rows, columns * rows)
        return cls((columns, rows), columns * rows, len(image["boxes"]))


@dataclass(frozen=True)
class ImageStack:
    features: Tensor
    """(n_images, n_views, n_rows, n_features), as stored. The second view is the mirror image."""
    real: Tensor
    """(n_images, n_windows): false where a window only pads."""
    rectangles: Tensor | None
    """(n_images, n_windows, 2, 5), from `ring_pooling.rectangles`. None where the rows are the windows."""
    grid: tuple[int, int]

    @classmethod
    def of(cls, images: Sequence[ImageFeatures], n_views: int, over_cells: bool, device: torch.device) -> ImageStack:
        """Maps must have one grid, unless their cells are the windows."""
        shapes = [Shape.of(image, over_cells) for image in images]
        first = as_tensor(images[0][stored_field(images[0])])
        n_rows, n_windows = np.array([shape[1:] for shape in shapes]).T
        dtype = torch.float16 if first.dtype == torch.float16 else torch.float32
        features = torch.zeros(len(images), n_views, n_rows.max(), first.shape[1], dtype=dtype, device=device)
        for index, image in enumerate(images):
            for view in range(n_views):
                features[index, view, : n_rows[index]] = as_tensor(image[stored_field(image, view == 1)]).to(dtype)
        real = torch.from_numpy(np.arange(n_windows.max()) < n_windows[:, None]).to(device)
        if not any(grid := shapes[0].grid):
            return cls(features, real, None, grid)
        boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (*real.shape, 1))
        for index, image in enumerate(images):
            boxes[index, : n_windows[index]] = boxes_on_grid(image)
        sums = rectangles(boxes.reshape(-1, 4), *grid).astype(np.float32).reshape(*real.shape, 2, 5)
        return cls(features, real, torch.from_numpy(sums).to(device), grid)

    def scores(self, mean: Tensor, weights: Tensor) -> Tensor:
        """weights: (n_features, n_classes). Returns (n_images, n_views, n_classes, n_windows)."""
        by_row = ((self.features - mean) @ weights).transpose(2, 3)
        if self.rectangles is None:
            return by_row
        # Mirrored boxes on the mirror image's map are the same boxes on that map turned back.
        maps = by_row.unflatten(3, self.grid[::-1])
        maps = torch.cat([maps[:, :1], maps[:, 1:].flip(4)], dim=1).flatten(3).flatten(1, 2)
        return (maps @ _pooling_matrix(self.rectangles, self.grid).transpose(1, 2)).unflatten(1, by_row.shape[1:3])


def plan_batches(
    images: Mapping[int, ImageFeatures], n_views: int, n_features: int, over_cells: bool
) -> list[list[int]]:
    """Group the images by grid, and cut the groups to size."""
    shapes = {index: Shape.of(image, over_cells) for index, image in images.items()}
    batches = []
    for grid, members in groupby(sorted(shapes, key=shapes.__getitem__), lambda index: shapes[index].grid):
        group = list(members)
        _, n_rows, n_windows = shapes[group[-1]]
        size = max(1, BATCH_NUMBERS // (n_rows * (n_views * n_features + n_windows * any(grid))))
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


def _pooling_matrix(sums: Tensor, grid: tuple[int, int]) -> Tensor:
    """Each window's weight on each cell, (n_images, n_windows, rows * columns), from its two rectangles.

    A product with it keeps a GPU busy, and unlike scattered look-ups it always adds in the same order.
    """

    def covered(axis: int) -> Tensor:
        edges = torch.arange(grid[axis], dtype=sums.dtype, device=sums.device)
        return (sums[..., axis + 2, None] - edges).clamp(0, 1) - (sums[..., axis, None] - edges).clamp(0, 1)

    across, down = covered(0)[..., None, :], (covered(1) * sums[..., 4:])[..., None]
    return (down[:, :, 0] * across[:, :, 0]).addcmul_(down[:, :, 1], across[:, :, 1]).flatten(2)
