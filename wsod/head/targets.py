"""The boxes to learn in one picture, and what each cell should predict of them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from wsod.boxes import area, as_boxes, mirror

CENTRE_SHARE = 0.6
"""The cells in this central share of a box's width and height learn to predict it."""


@dataclass(frozen=True)
class Targets:
    boxes: np.ndarray
    """(n_boxes, 4), in shares of the picture."""
    classes: np.ndarray
    """(n_boxes,)"""
    difficult: np.ndarray
    """(n_boxes,) bool. Such a box is neither learned nor taken for background."""

    def mirrored(self, width: float = 1) -> Targets:
        return replace(self, boxes=mirror(self.boxes, width))

    def scaled(self, factors: ArrayLike) -> Targets:
        """factors: for x and for y."""
        return replace(self, boxes=as_boxes(self.boxes * np.tile(factors, 2)))

    def where(self, kept: np.ndarray) -> Targets:
        return Targets(self.boxes[kept], self.classes[kept], self.difficult[kept])


def assign(targets: Targets, tags: np.ndarray, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's box (n_cells, 4), that box's weight (n_cells,), and labels (n_cells, n_classes).

    A label is 1 for the class of the cell's box, −1 for an absent class and 0 if in doubt. A cell near the
    centres of several boxes takes the smallest. A box's n cells weigh n^-½ each.
    """
    boxes, n_cells = targets.boxes, rows * columns
    labels = np.tile(-np.abs(tags), (n_cells, 1))
    if not len(boxes):
        return np.tile(as_boxes([0, 0, 1, 1]), (n_cells, 1)), np.zeros(n_cells, np.float32), labels
    middles = (boxes[:, 2:] + boxes[:, :2]) * [columns, rows] / 2
    halves = (boxes[:, 2:] - boxes[:, :2]) * [columns, rows] / 2
    reach = np.maximum(np.where(targets.difficult, 1, CENTRE_SHARE)[:, None] * halves, 0.5)
    across, down = (
        np.abs(np.arange(n)[:, None] + 0.5 - middles[:, axis]) <= reach[:, axis]
        for axis, n in enumerate((columns, rows))
    )
    within = (down[:, None] & across).reshape(n_cells, -1)
    doubted, by = np.nonzero(within & targets.difficult)
    labels[doubted, targets.classes[by]] = 0
    central = within & ~targets.difficult
    owners, positive = np.where(central, area(boxes), np.inf).argmin(axis=1), central.any(axis=1)
    labels[positive, targets.classes[owners[positive]]] = 1
    counts = np.maximum(np.bincount(owners[positive], minlength=len(boxes)), 1)
    return boxes[owners], (positive * counts[owners] ** -0.5).astype(np.float32), labels
