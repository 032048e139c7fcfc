"""The cells that one class's map claims in one picture, and how they relate to each other."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wsod.artifacts.records import RecordView
from wsod.linear.scaling import Scaling
from wsod.pseudo_boxes.class_maps import ClassMap
from wsod.pseudo_boxes.separation import Probe, gazes_of, sample_pairs

ALIKE = 0.6
"""Blobs whose mean cells have this cosine are two objects rather than two parts of one."""
MIN_BLOB_CELLS = 4


@dataclass(frozen=True)
class ClassCells:
    image: RecordView
    map: ClassMap
    scaling: Scaling

    @cached_property
    def cells(self) -> np.ndarray:
        """(n_cells,): indices into the flattened grid."""
        return np.flatnonzero(self.map.evidence > 0)

    @cached_property
    def heights(self) -> np.ndarray:
        return self.map.heights.ravel()[self.cells]

    @cached_property
    def blobs(self) -> np.ndarray:
        """(n_cells,): the connected region that each lies in, from 0."""
        return cv2.connectedComponents((self.map.evidence > 0).view(np.uint8))[1].ravel()[self.cells] - 1

    @cached_property
    def places(self) -> np.ndarray:
        return np.argwhere(self.map.evidence > 0)[:, ::-1].astype(np.float32)

    def looks(self, shares: np.ndarray) -> np.ndarray:
        """Sum the cells' features with each row of shares (n, n_cells). Returns (n, n_features)."""
        return shares.astype(np.float32) @ self.scaling(self.image["cells"][self.cells]).numpy()

    def separations(self, probe: Probe | None) -> np.ndarray:
        """(n_cells, n_cells): above 0 where two cells seem to lie on two objects. All 0 without a probe."""
        if probe is None:
            return np.zeros((len(self.cells),) * 2, np.float32)
        return probe.separations(gazes_of(self.image["attention"], self.cells, self.places))

    def probe_sample(self) -> np.ndarray:
        """Pairs of cells to fit a probe on. Blobs that look like the largest one stand in for objects."""
        members = self.blobs == np.arange(self.blobs.max() + 1)[:, None]
        sizes = members.sum(axis=1)
        kept = ((cosines(self.looks(members))[sizes.argmax()] > ALIKE) & (sizes >= MIN_BLOB_CELLS))[self.blobs]
        kept &= len(set(self.blobs[kept])) > 1
        places = self.places[kept]
        return sample_pairs(gazes_of(self.image["attention"], self.cells[kept], places), places, self.blobs[kept])


def cosines(vectors: np.ndarray) -> np.ndarray:
    unit = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit @ unit.T
