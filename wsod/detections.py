"""Scored boxes for a set of pictures, whichever tool made them."""

from dataclasses import dataclass, replace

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

    def where(self, kept: np.ndarray) -> "Detections":
        """Some of the boxes, by mask or index."""
        return replace(
            self,
            box_images=self.box_images[kept],
            box_classes=self.box_classes[kept],
            boxes=self.boxes[kept],
            scores=self.scores[kept],
        )
