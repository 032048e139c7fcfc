"""An image's candidate boxes, from the box prior, the two kinds of map and SAM 2. They are in shares of the image."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import cv2
import numpy as np

from wsod.artifacts.records import RecordView
from wsod.boxes import area, as_boxes, pairwise_iou
from wsod.kernels.nms import nms
from wsod.linear.ring_pooling import rectangles, ring_divisor
from wsod.matching.training_set import TaggedImage
from wsod.pseudo_boxes.contrast import ContrastMap
from wsod.pseudo_boxes.map_boxes import MapBoxes
from wsod.pseudo_boxes.projection import Projection

SAME_MASK, MOST_MASKS = 0.85, 60
PRIOR, MAP, MASK = range(3)


class Candidates:
    """A box that the prior did not give borrows the prior's outputs from the one most like it."""

    def __init__(
        self,
        image: TaggedImage,
        prior: RecordView,
        maps: Mapping[int, MapBoxes],
        contrasts: Mapping[int, ContrastMap],
        projections: Sequence[Projection],
    ) -> None:
        """`projections` are for the prior's embeddings and for the backbone's cells."""
        self.image, self.maps, self.contrasts, self.projections = image, maps, contrasts, projections
        self.mask_boxes, self.stability = as_boxes([]), np.empty(0, np.float32)
        if image.masks is not None:
            kept = nms(image.masks["boxes"].copy(), image.masks["stability"].copy(), SAME_MASK, MOST_MASKS)
            self.mask_boxes, self.stability = (
                image.in_shares(image.masks["boxes"][kept]),
                image.masks["stability"][kept],
            )
        mapped = as_boxes(
            [
                box
                for k, found in maps.items()
                for some in (found.from_masks, found.from_cells, *contrasts[k].boxes)
                for box in some
            ]
        )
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
        cells = of_cells(self.image.finest["cells"]).reshape(*self.image.finest["grids"][::-1], -1)
        return np.hstack([of_embeddings(self.prior["embeddings"]), *self.means(cells)])

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a map (rows, columns, n), inside each box and in the linear model's ring. Each is (n_boxes, n)."""
        grid = values.shape[1::-1]
        inner, outer = rectangles(self.boxes * np.tile(grid, 2), *grid)[..., :4].transpose(1, 0, 2)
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
