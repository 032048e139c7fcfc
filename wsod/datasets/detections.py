"""Scored boxes for a set of images, whichever tool made them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Detections:
    images: list[str]
    classes: list[str]
    box_images: np.ndarray
    """(n_boxes,) indices into `images`."""
    box_classes: np.ndarray
    """(n_boxes,) indices into `classes`."""
    boxes: np.ndarray
    scores: np.ndarray
    class_scores: np.ndarray | None = None
    """(n_images, n_classes): how likely each image is to hold each class, where the tool says."""
    by_person: np.ndarray | None = None
    """(n_boxes,) bool: which boxes a person drew or accepted. None stands for none of them."""

    def where(self, kept: np.ndarray | slice) -> Detections:
        """Some of the boxes, by mask or index."""
        if isinstance(kept, np.ndarray) and kept.dtype != bool:
            boxes = self.boxes.take(kept, axis=0)  # several times faster than indexing
        else:
            boxes = self.boxes[kept]
        return replace(
            self,
            box_images=self.box_images[kept],
            box_classes=self.box_classes[kept],
            boxes=boxes,
            scores=self.scores[kept],
            by_person=None if self.by_person is None else self.by_person[kept],
        )

    def by_image(self) -> Iterator[Detections]:
        """Each image's boxes in turn. They must be in order of image, as stored ones are."""
        starts = np.searchsorted(self.box_images, np.arange(len(self.images) + 1)).tolist()
        return (self.where(slice(start, end)) for start, end in pairwise(starts))

    def boxes_of(self, rows: Sequence[int]) -> np.ndarray:
        """The indices of the boxes of these images, image by image. The boxes must be in order of image."""
        starts = np.searchsorted(self.box_images, np.arange(len(self.images) + 1)).tolist()
        return np.concatenate([np.empty(0, np.int64), *(np.arange(starts[row], starts[row + 1]) for row in rows)])

    def of_images(self, rows: Sequence[int]) -> Detections:
        """Only these images, in this order. One may come twice."""
        counts = np.bincount(self.box_images, minlength=len(self.images))[list(rows)]
        return replace(
            self.where(self.boxes_of(rows)),
            images=[self.images[row] for row in rows],
            box_images=np.repeat(np.arange(len(rows)), counts),
            class_scores=None if self.class_scores is None else self.class_scores[list(rows)],
        )

    def renumbered(
        self, places: np.ndarray, columns: np.ndarray, images: Sequence[str], classes: Sequence[str]
    ) -> Detections:
        """For other lists of images and classes. `places` and `columns` give the new numbers, or −1 to drop."""
        class_scores = None
        if self.class_scores is not None:
            class_scores = np.full((len(images) + 1, len(classes) + 1), -np.inf)
            class_scores[np.ix_(places, columns)] = self.class_scores
            class_scores = class_scores[:-1, :-1]
        box_images, box_classes = places[self.box_images], columns[self.box_classes]
        moved = Detections(
            [*images], [*classes], box_images, box_classes, self.boxes, self.scores, class_scores, self.by_person
        )
        kept = (box_images >= 0) & (box_classes >= 0)
        return moved if kept.all() else moved.where(kept)
