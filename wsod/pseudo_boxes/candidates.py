"""An image's candidate boxes, from the box prior, the class maps and SAM 2. Boxes are in shares of the image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wsod.artifacts.records import RecordView
from wsod.boxes import area, as_boxes, pairwise_iou
from wsod.kernels.nms import nms
from wsod.linear.ring_pooling import rectangles, ring_divisor
from wsod.matching.training_set import TaggedImage
from wsod.pseudo_boxes.map_boxes import MapBoxes
from wsod.runtime.sampling import sampled

LOOK_WIDTH = 96
"""Each of a look's three parts has this many numbers."""
PROJECTED_IMAGES, PROJECTED_ROWS = 120, 150
SAME_MASK, MOST_MASKS = 0.85, 60
PRIOR, MAP, MASK = range(3)


@dataclass(frozen=True)
class Projection:
    """Onto the main directions of some vectors, half whitened, and at a mean squared length of 1."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, records: Sequence[RecordView], field: str) -> "Projection":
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


class Candidates:
    """A box that the prior did not give borrows the prior's outputs from the one most like it."""

    def __init__(
        self, image: TaggedImage, prior: RecordView, maps: Mapping[int, MapBoxes], projections: Sequence[Projection]
    ) -> None:
        """`projections` are for the prior's embeddings and for the backbone's cells."""
        self.image, self.maps, self.projections, self.grid = image, maps, projections, image.features["grids"]
        self.mask_boxes, self.stability = as_boxes([]), np.empty(0, np.float32)
        if image.masks is not None:
            kept = nms(image.masks["boxes"].copy(), image.masks["stability"].copy(), SAME_MASK, MOST_MASKS)
            self.mask_boxes, self.stability = (
                image.in_shares(image.masks["boxes"][kept]),
                image.masks["stability"][kept],
            )
        mapped = as_boxes([box for found in maps.values() for box in (*found.from_masks, *found.from_cells)])
        suggested, mapped = image.in_shares(prior["boxes"]), np.unique(mapped[area(mapped) > 0], axis=0)
        self.boxes = np.concatenate([suggested, mapped, self.mask_boxes])
        self.sources = np.repeat([PRIOR, MAP, MASK], [len(suggested), len(mapped), len(self.mask_boxes)])
        overlaps = pairwise_iou(self.boxes[len(suggested) :], suggested)
        nearest = np.r_[np.arange(len(suggested)), overlaps.argmax(axis=1)]
        self.prior_iou = np.r_[np.ones(len(suggested)), overlaps.max(axis=1)]
        self.prior = {name: prior[name][nearest] for name in ("embeddings", "cues")}

    @cached_property
    def looks(self) -> np.ndarray:
        """(n_boxes, 3 LOOK_WIDTH): the prior's embedding, the mean cell inside, and the mean cell of a ring around."""
        of_embeddings, of_cells = self.projections
        cells = of_cells(self.image.features["cells"]).reshape(*self.grid[::-1], -1)
        return np.hstack([of_embeddings(self.prior["embeddings"]), *self.means(cells)])

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a map (rows, columns, n), inside each box and in the linear model's ring. Each is (n_boxes, n)."""
        inner, outer = rectangles(self.boxes * np.tile(self.grid, 2), *self.grid)[..., :4].transpose(1, 0, 2)
        sums = np.atleast_3d(cv2.integral(values, sdepth=cv2.CV_64F))
        inside, grown = _box_sums(sums, inner), _box_sums(sums, outer)
        sizes, ring_sizes = area(inner)[:, None], ring_divisor(area(inner), area(outer))[:, None]
        return (inside / sizes).astype(np.float32), ((grown - inside) / ring_sizes).astype(np.float32)


def _box_sums(sums: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """From an integral image (rows + 1, columns + 1, n), which is bilinear between its corners."""

    def at(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        x, y = np.minimum(xs.astype(int), sums.shape[1] - 2), np.minimum(ys.astype(int), len(sums) - 2)
        across, down = (xs - x)[:, None], (ys - y)[:, None]
        upper, lower = (sums[row, x] + across * (sums[row, x + 1] - sums[row, x]) for row in (y, y + 1))
        return upper + down * (lower - upper)

    x0, y0, x1, y1 = boxes.T
    return at(x1, y1) - at(x0, y1) - at(x1, y0) + at(x0, y0)
