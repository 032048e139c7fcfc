"""The connected regions of a map."""

from dataclasses import dataclass

import cv2
import numpy as np

UPSAMPLING = 4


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
    return Blobs(corner_boxes(stats[1:][order]) / UPSAMPLING, masses[order])


def corner_boxes(stats: np.ndarray) -> np.ndarray:
    """Boxes from OpenCV's rows of left, top, width, height and area."""
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(np.float32)
