"""Region features as the learners see them: window scores from weights, and the adjoint."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from wsod.kernels.lanes import loadable
from wsod.kernels.products import adjoint_product, product
from wsod.linear.ring_pooling import look_ups, pool, unpool
from wsod.linear.scaling import Scaling
from wsod.networks.devices import as_tensor

BLAS_CLASSES = math.inf if torch.backends.cpu.get_cpu_capability() == "AVX512" else 12
"""From this many classes, a float32 copy and BLAS beat the compiled products, whose tiles need AVX-512's registers.

On an AVX2 core, a map's scores and their adjoint take 3 ms in place of 9 with 200 classes, but longer with 5.
"""


class Regions(Protocol):
    """The windows of one image: a matrix (n_windows, n_features) that need not exist.

    The arrays are NumPy's, in float32. Each call to torch hands over the interpreter lock, which stalls the threads.
    """

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """weights: (n_features, n_classes). Returns (n_windows, n_classes)."""

    def adjoint(self, coefficients: np.ndarray) -> np.ndarray:
        """coefficients: (n_windows, n_classes). Returns (n_features, n_classes)."""

    def vectors(self, indices: np.ndarray) -> np.ndarray:
        """The rows of these windows: (n, n_features)."""


@dataclass(frozen=True)
class DenseRegions:
    """Windows with a stored vector each: (n_windows, n_features)."""

    matrix: Tensor

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return (self.matrix @ as_tensor(weights)).numpy()

    def adjoint(self, coefficients: np.ndarray) -> np.ndarray:
        return (as_tensor(coefficients.T) @ self.matrix).numpy().T

    def vectors(self, indices: np.ndarray) -> np.ndarray:
        return self.matrix.numpy()[indices]


class StoredRegions:
    """`DenseRegions(scaling(stored))`, without keeping that copy. stored: (n_windows, n_features), as in a file."""

    def __init__(self, stored: np.ndarray, scaling: Scaling) -> None:
        if stored.shape[1:] != scaling.mean.shape:
            raise ValueError(f"expected {len(scaling.mean)} features, got the shape {stored.shape}")
        self.stored, self.scaling = stored, scaling
        matrix = loadable(stored).view()
        matrix.flags.writeable = False  # as a mapped file is, so that one compiled version serves both
        self._operands = matrix, scaling.mean, 1 / float(scaling.norm)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        rows = by_class(weights, len(self.scaling.mean))
        if len(rows) >= BLAS_CLASSES:  # torch's copy is aligned, so that BLAS always adds in the same order
            return (torch.tensor(rows) @ self.scaling(self.stored).T).numpy().T
        return product(*self._operands, rows).T

    def adjoint(self, coefficients: np.ndarray) -> np.ndarray:
        rows = by_class(coefficients, len(self.stored))
        if len(rows) >= BLAS_CLASSES:
            return (torch.tensor(rows) @ self.scaling(self.stored)).numpy().T
        return adjoint_product(*self._operands, rows).T

    def vectors(self, indices: np.ndarray) -> np.ndarray:
        return self.scaling(self.stored[indices]).numpy()


class MapRegions:
    """Windows on a feature map. Each one's vector is the mean cell inside less the mean cell of a ring around it.

    That is linear in the map, so the cells are scored first and the scores are pooled.
    cells: rows * columns of them, in float32. boxes: (n_windows, 4), in cells.
    """

    def __init__(self, cells: Tensor | StoredRegions, columns: int, rows: int, boxes: np.ndarray) -> None:
        self.cells = DenseRegions(cells) if isinstance(cells, Tensor) else cells
        self.columns, self.rows = columns, rows
        self.places, self.shares = look_ups(boxes, columns, rows)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        cell_scores = by_class(self.cells.scores(weights), self.columns * self.rows)
        return pool(cell_scores, self.columns, self.rows, self.places, self.shares).T

    def adjoint(self, coefficients: np.ndarray) -> np.ndarray:
        return self._adjoint(by_class(coefficients, len(self.places)), self.places, self.shares)

    def vectors(self, indices: np.ndarray) -> np.ndarray:
        return self._adjoint(np.eye(len(indices), dtype=np.float32), self.places[indices], self.shares[indices]).T

    def _adjoint(self, coefficients: np.ndarray, places: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self.cells.adjoint(unpool(coefficients, self.columns, self.rows, places, shares).T)


def by_class(values: np.ndarray, length: int | None = None) -> np.ndarray:
    """(length, n_classes) as the kernels take it, a row for each class. They check no bounds, so this does."""
    rows = np.ascontiguousarray(values.T, np.float32)
    if length is not None and rows.shape[1:] != (length,):
        raise ValueError(f"expected {length} rows, got the shape {values.shape}")
    return rows
