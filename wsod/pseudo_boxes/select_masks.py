"""Choose SAM 2's masks of one class in one picture, and join the pieces of each object. Boxes are in cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wsod.boxes import area, as_boxes, clip, hull, intersection, pairwise_iou
from wsod.networks.masks import span_coverage
from wsod.pseudo_boxes.blobs import boxes_from_map
from wsod.pseudo_boxes.class_cells import ClassCells, cosines

SHARPNESS = 12
BACKGROUND_COST = 0.6
LEFT_IN_BOX = 0.45
"""What remains of the class's mass in a chosen mask's box: it is more often a missed part than another object."""
MIN_GAIN = 0.1
"""Of the first mask's gain."""
MAX_PIECES = 12


@dataclass(frozen=True)
class MaskSet:
    """Candidates on the feature grid: boxes (n, 4), coverage (n, n_cells) and stability (n,)."""

    boxes: np.ndarray
    coverage: np.ndarray
    stability: np.ndarray

    def where(self, kept: np.ndarray) -> MaskSet:
        return MaskSet(self.boxes[kept], self.coverage[kept], self.stability[kept])


def cover(evidence: np.ndarray, masks: MaskSet) -> MaskSet:
    """Greedily choose the masks that cover the most of the class and the least of everything else."""
    rows, columns = evidence.shape
    left = expit(SHARPNESS * evidence).ravel()
    costs, areas = BACKGROUND_COST * masks.coverage @ (1 - left), masks.coverage.sum(axis=1)
    covered, least = np.zeros_like(left), 0.0
    chosen: list[int] = []
    while len(chosen) < min(MAX_PIECES, len(areas)):
        gains = np.where(masks.coverage @ covered > areas / 2, -np.inf, masks.coverage @ left - costs)
        gains[chosen] = -np.inf
        best = int(gains.argmax())
        if gains[best] <= least:
            break
        least = least or MIN_GAIN * gains[best]
        chosen.append(best)
        x0, y0, x1, y1 = masks.boxes[best, :, None]
        in_box = np.outer(span_coverage(y0, y1, rows), span_coverage(x0, x1, columns)).ravel()
        covered = np.maximum(covered, masks.coverage[best])
        left = left * (1 - masks.coverage[best]) * (1 - (1 - LEFT_IN_BOX) * in_box)
    return masks.where(np.array(chosen, int))


LIKENESS_WEIGHT = 2.0
"""Parts of one object look different from each other; whole objects of a class look the same."""
MAX_COST = 1.7
"""Low, as the head learns past a stray piece more easily than past two objects in one box."""
TINY_AREA = 12
RIM = 0.15
"""In cells. Masks stop about this far short of where people draw a box."""


def boxes_from_masks(cells: ClassCells, separations: np.ndarray, pieces: MaskSet) -> np.ndarray:
    """One box for each object that the pieces make up."""
    shares = pieces.coverage[:, cells.cells] * cells.heights + 1e-9
    return _join(shares, cells.looks(shares), separations, pieces.stability, _steadied(pieces.boxes, cells))


def _join(
    shares: np.ndarray, looks: np.ndarray, separations: np.ndarray, stability: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """Join the cheapest two groups while they attend alike, look unlike, overlap or have unsure outlines.

    shares: (n_pieces, n_cells). Returns the groups' boxes (n_groups, 4).
    """
    sizes, summed = shares.sum(axis=1), shares @ separations @ shares.T
    members, boxes = np.eye(len(shares)), boxes.copy()
    while len(members) > 1:
        means = members / (members @ sizes)[:, None]
        sureness, areas = means @ (stability * sizes), area(boxes)
        costs = (
            means @ summed @ means.T
            + LIKENESS_WEIGHT * cosines(members @ looks)
            + np.minimum(sureness[:, None], sureness)
            - intersection(boxes[:, None], boxes) / np.minimum(areas[:, None], areas)
        )
        costs[np.tril_indices(len(costs))] = np.inf
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        if costs[first, second] > MAX_COST:
            break
        members[first], boxes[first] = members[first] + members[second], hull(boxes[[first, second]])
        members, boxes = np.delete(members, second, axis=0), np.delete(boxes, second, axis=0)
    return boxes


def _steadied(boxes: np.ndarray, cells: ClassCells) -> np.ndarray:
    """Neither a mask nor the map is sure of an object of a few cells. Their mean is near both."""
    boxes = clip(boxes + RIM * np.array([-1, -1, 1, 1]), cells.map.heights.shape[::-1])
    blobs = boxes_from_map(cells.map.evidence)
    overlaps = pairwise_iou(boxes, blobs)
    nearest = blobs[overlaps.argmax(axis=1)]
    tiny = (area(nearest) <= TINY_AREA) & (overlaps.max(axis=1) > 0)
    return as_boxes(np.where(tiny[:, None], (boxes + nearest) / 2, boxes))
