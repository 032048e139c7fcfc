"""Region features as the learners see them: window scores from weights, and the adjoint."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from wsod.features.ring import corners, integral_image, spread


class Regions(Protocol):
    """The windows of one image: a matrix (n_windows, n_features) that need not exist."""

    def scores(self, weights: Tensor) -> Tensor:
        """weights: (n_features, n_classes). Returns (n_windows, n_classes)."""

    def adjoint(self, coefficients: Tensor) -> Tensor:
        """coefficients: (n_windows, n_classes). Returns (n_features, n_classes)."""

    def vectors(self, indices: np.ndarray) -> Tensor:
        """The rows of these windows: (n, n_features)."""


@dataclass(frozen=True)
class DenseRegions:
    """Windows with a stored vector each: (n_windows, n_features)."""

    matrix: Tensor

    def scores(self, weights: Tensor) -> Tensor:
        return self.matrix @ weights

    def adjoint(self, coefficients: Tensor) -> Tensor:
        return (coefficients.T @ self.matrix).T

    def vectors(self, indices: np.ndarray) -> Tensor:
        return self.matrix[torch.tensor(indices, dtype=torch.int64)]


class MapRegions:
    """Windows on a feature map. Each one's vector is the mean cell inside less the mean cell of a ring around it.

    That is linear in the map, so the cells are scored first and the scores are pooled.
    cells: (rows * columns, n_features) float32. boxes: (n_windows, 4), in cells.
    """

    def __init__(self, cells: Tensor, columns: int, rows: int, boxes: np.ndarray) -> None:
        self.cells, self.columns, self.rows = DenseRegions(cells), columns, rows
        self.places, self.shares = corners(boxes, columns, rows)

    def scores(self, weights: Tensor) -> Tensor:
        sums = integral_image(self.cells.scores(weights).numpy().reshape(self.rows, self.columns, -1))
        table = torch.from_numpy(sums).flatten(0, 1)
        return embedding_bag(
            torch.from_numpy(self.places), table, mode="sum", per_sample_weights=torch.from_numpy(self.shares)
        )

    def adjoint(self, coefficients: Tensor) -> Tensor:
        n_places = (self.rows + 1) * (self.columns + 1)
        sums = spread(self.places, self.shares, coefficients.contiguous().numpy(), n_places)
        # The adjoint of summing from the top left is summing from the bottom right.
        backwards = np.ascontiguousarray(sums.reshape(self.rows + 1, self.columns + 1, -1)[:0:-1, :0:-1])
        per_cell = integral_image(backwards)[:0:-1, :0:-1]
        return self.cells.adjoint(torch.from_numpy(per_cell.copy()).flatten(0, 1))

    def vectors(self, indices: np.ndarray) -> Tensor:
        sums = np.zeros((len(indices), (self.rows + 1) * (self.columns + 1)))
        np.add.at(sums, (np.arange(len(indices))[:, None], self.places[indices]), self.shares[indices])
        backwards = sums.reshape(-1, self.rows + 1, self.columns + 1)[:, :0:-1, :0:-1]
        per_cell = backwards.cumsum(1).cumsum(2)[:, ::-1, ::-1].astype(np.float32, order="C")
        return self.cells.adjoint(torch.from_numpy(per_cell).flatten(1).T).T
