"""Choose the masks that make up one class in one picture. All boxes here are in cells."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from wsod.refinement.candidates import span_coverage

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

    def where(self, kept: np.ndarray) -> "MaskSet":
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
