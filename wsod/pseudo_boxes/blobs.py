"""The connected regions of a map."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsod.boxes import as_boxes, boxes_of_stats

UPSAMPLING = 4
MIN_BLOB_MASS = 0.1
"""Of the picture's most massive blob."""
HALO = 0.4
"""A map reaches about this many cells past an object's edge."""
TINY_SIDE = 3.0
"""In cells. A blob this small is as fine as the map can resolve, and has no halo to take off."""


@dataclass(frozen=True)
class Blobs:
    boxes: np.ndarray
    """(n_blobs, 4), in cells, the most massive first."""
    masses: np.ndarray
    """(n_blobs,): the map's sum over each blob."""


def find_blobs(evidence: np.ndarray) -> Blobs:
    """The regions where a map (rows, columns), interpolated, is positive. Its peak always lies in one."""
    fine = cv2.resize(evidence, None, fx=UPSAMPLING, fy=UPSAMPLING)
    fine = fine - min(0, fine.max() - 0.05)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((fine > 0).astype(np.uint8))
    masses = np.bincount(labels.ravel(), fine.ravel())[1:]
    order = np.argsort(-masses, kind="stable")
    return Blobs(boxes_of_stats(stats[1:][order]) / UPSAMPLING, masses[order])


def boxes_from_map(evidence: np.ndarray) -> np.ndarray:
    """The boxes of the map's larger blobs, less their halo. evidence: (rows, columns)."""
    blobs = find_blobs(evidence)
    boxes = blobs.boxes[blobs.masses >= MIN_BLOB_MASS * blobs.masses[0]]
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    off_border = boxes != [0, 0, *evidence.shape[::-1]]
    return as_boxes(boxes + np.clip((sides - TINY_SIDE) / 4, 0, HALO) * off_border * [1, 1, -1, -1])
