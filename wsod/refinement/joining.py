"""Pseudo-boxes from SAM 2's masks: join the pieces that belong to one object. Boxes are in cells."""

import numpy as np

from wsod.boxes import area, as_boxes, clip, intersection, pairwise_iou
from wsod.refinement.blobs import boxes_from_map, hull
from wsod.refinement.claims import Claim, cosines
from wsod.refinement.covering import MaskSet

LIKENESS_WEIGHT = 2.0
"""Parts of one object look different from each other; whole objects of a class look the same."""
MAX_COST = 1.7
"""Low, as the head learns past a stray piece more easily than past two objects in one box."""
TINY_AREA = 12
RIM = 0.15
"""In cells. Masks stop about this far short of where people draw a box."""


def boxes_from_masks(claim: Claim, separations: np.ndarray, pieces: MaskSet) -> np.ndarray:
    """One box for each object that the pieces make up."""
    shares = pieces.coverage[:, claim.cells] * claim.heights + 1e-9
    return _join(shares, claim.looks(shares), separations, pieces.stability, _steadied(pieces.boxes, claim))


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


def _steadied(boxes: np.ndarray, claim: Claim) -> np.ndarray:
    """Neither a mask nor the map is sure of an object of a few cells. Their mean is near both."""
    boxes = clip(boxes + RIM * np.array([-1, -1, 1, 1]), claim.map.heights.shape[::-1])
    own = boxes_from_map(claim.map.evidence)
    overlaps = pairwise_iou(boxes, own)
    nearest = own[overlaps.argmax(axis=1)]
    tiny = (area(nearest) <= TINY_AREA) & (overlaps.max(axis=1) > 0)
    return as_boxes(np.where(tiny[:, None], (boxes + nearest) / 2, boxes))
