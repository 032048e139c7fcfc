"""Shorten cells and embeddings, so that they are quick to compare."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsod.artifacts.records import RecordView
from wsod.runtime.sampling import sampled

LOOK_WIDTH = 96
"""The length of a projected vector."""
PROJECTED_IMAGES, PROJECTED_ROWS = 120, 150


@dataclass(frozen=True)
class Projection:
    """Onto the main directions of some vectors, half whitened, and at a mean squared length of 1."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, records: Sequence[RecordView], field: str) -> Projection:
        parts = [record[field] for record in sampled(records, PROJECTED_IMAGES)]
        vectors = np.concatenate(
            [part[sampled(range(len(part)), PROJECTED_ROWS)] for part in parts if len(part)]
        ).astype(np.float32)
        centred = vectors - (mean := vectors.mean(axis=0))
        variances, directions = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(centred))
        deviations = np.sqrt(variances[::-1][:LOOK_WIDTH].clip(min=1e-4 * variances.max() + 1e-12))
        matrix = directions[:, ::-1][:, :LOOK_WIDTH] / np.sqrt(deviations * deviations.sum())
        return cls(mean, np.pad(matrix, [(0, 0), (0, LOOK_WIDTH - len(deviations))]).astype(np.float32))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors.astype(np.float32) - self.mean) @ self.matrix
