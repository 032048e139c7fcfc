"""Pseudo-boxes without a segmenter: split a class's cells into objects by where they attend. Boxes are in cells."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from wsod.boxes import as_boxes, hull
from wsod.pseudo_boxes.blobs import boxes_from_map
from wsod.pseudo_boxes.class_cells import ClassCells

MAX_SEPARATION = 0.0
GAP_SEPARATION = 0.4
"""Added between cells of two blobs. With no probe, each blob is thus one object."""
MIN_MASS = 0.05
"""Of the picture's most massive object."""
MIN_PEAK = 0.7
"""On the scale of 0 at a map's floor and 1 at its peak. What never reaches it is mostly context."""
MAX_INSTANCES = 8


def boxes_from_cells(cells: ClassCells, separations: np.ndarray) -> np.ndarray:
    """One box for each object, the most massive first."""
    owners, evidence = (
        _cluster(separations + GAP_SEPARATION * (cells.blobs[:, None] != cells.blobs)),
        cells.map.evidence,
    )
    strong = np.bincount(owners, cells.heights >= MIN_PEAK) > 0
    masses = np.bincount(owners, evidence.ravel()[cells.cells]) * strong
    boxes = []
    for owner in np.argsort(-masses, kind="stable")[:MAX_INSTANCES]:
        if masses[owner] >= MIN_MASS * masses.max():
            alone = evidence.copy()
            alone.ravel()[cells.cells[owners != owner]] *= -1
            boxes.append(hull(boxes_from_map(alone)))
    return as_boxes(boxes)


def _cluster(separations: np.ndarray) -> np.ndarray:
    """Join groups of cells while their mean separation is low. Returns each cell's group."""
    if len(separations) == 1:
        return np.zeros(1, int)
    floor = separations.min()  # SciPy wants distances from 0
    tree = linkage(squareform(separations - floor, checks=False), "average")
    return fcluster(tree, MAX_SEPARATION - floor, "distance")
