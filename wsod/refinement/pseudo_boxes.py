"""Turn one class's map of one picture into boxes to train on. All boxes here are in cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wsod.boxes import area, as_boxes, pairwise_iou
from wsod.refinement.blobs import find_blobs
from wsod.refinement.candidates import span_coverage

MIN_BLOB_MASS = 0.1
"""Of the picture's most massive blob."""
HALO = 0.4
"""A map reaches about this many cells past an object's edge."""
TINY_SIDE = 3.0
"""In cells. A blob this small is as fine as the map can resolve, and has no halo to take off."""

SHARPNESS = 12
BACKGROUND_COST = 0.6
LEFT_IN_BOX = 0.45
"""What remains of the class's mass in a chosen mask's box: it is more often a missed part than another object."""
MIN_GAIN = 0.18
"""Of the first mask's gain."""
MAX_INSTANCES = 8
TINY_AREA = 12


@dataclass(frozen=True)
class MaskSet:
    """Candidates on the feature grid: boxes (n, 4), coverage (n, n_cells) and stability (n,)."""

    boxes: np.ndarray
    coverage: np.ndarray
    stability: np.ndarray

    def where(self, kept: np.ndarray) -> "MaskSet":
        return MaskSet(self.boxes[kept], self.coverage[kept], self.stability[kept])


def boxes_from_map(evidence: np.ndarray) -> np.ndarray:
    """The boxes of the map's larger blobs, less their halo. evidence: (rows, columns)."""
    blobs = find_blobs(evidence)
    boxes = blobs.boxes[blobs.masses >= MIN_BLOB_MASS * blobs.masses[0]][:MAX_INSTANCES]
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    off_border = boxes != [0, 0, *evidence.shape[::-1]]
    return as_boxes(boxes + np.clip((sides - TINY_SIDE) / 4, 0, HALO) * off_border * [1, 1, -1, -1])


def cover(evidence: np.ndarray, masks: MaskSet) -> MaskSet:
    """Greedily choose the masks that cover the most of the class and the least of everything else."""
    rows, columns = evidence.shape
    left = expit(SHARPNESS * evidence).ravel()
    costs, areas = BACKGROUND_COST * masks.coverage @ (1 - left), masks.coverage.sum(axis=1)
    covered, least = np.zeros_like(left), 0.0
    chosen: list[int] = []
    while len(chosen) < min(MAX_INSTANCES, len(areas)):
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


def boxes_from_masks(evidence: np.ndarray, chosen: MaskSet) -> np.ndarray:
    """The chosen masks' boxes, or the map's own boxes if no mask was worth choosing."""
    own = boxes_from_map(evidence)
    if not len(chosen.boxes):
        return own
    boxes = chosen.boxes
    # Neither a mask nor the map is sure of an object of a few cells. Their mean is near both.
    overlaps = pairwise_iou(boxes, own)
    nearest = own[overlaps.argmax(axis=1)]
    tiny = (area(nearest) <= TINY_AREA) & (overlaps.max(axis=1) > 0)
    return as_boxes(np.where(tiny[:, None], (boxes + nearest) / 2, boxes))
