"""What `Model.detect` gives for one image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, SupportsIndex, overload

import numpy as np
from PIL import Image

from wsod.boxes import as_boxes
from wsod.datasets.detections import Detections
from wsod.datasets.images import FULL_SIZE
from wsod.datasets.model import Box
from wsod.detectors.loading import Source, loaded
from wsod.report.drawing import Canvas
from wsod.report.fonts import labels_for


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box
    """x0, y0, x1, y1, in pixels of the upright image."""


class Result(list[Detection]):
    """The detections of one image, best first. It is a list, and gives its content as arrays too."""

    def __init__(self, detections: Iterable[Detection], classes: Sequence[str], source: Source) -> None:
        super().__init__(detections)
        self.classes = list(classes)
        """The model's class names, which `class_id` indexes."""
        self._source = source

    @overload
    def __getitem__(self, index: SupportsIndex) -> Detection: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: slice | np.ndarray) -> Result: ...
    def __getitem__(self, index: Any) -> Detection | Result:
        """A slice, a mask or an array of indices gives a result again."""
        if not isinstance(index, slice) and np.ndim(index) == 0:
            return super().__getitem__(index)
        return Result([self[row] for row in np.arange(len(self))[index]], self.classes, self._source)

    @property
    def xyxy(self) -> np.ndarray:
        """(n_boxes, 4) float32."""
        return as_boxes([detection.box for detection in self])

    @property
    def confidence(self) -> np.ndarray:
        """(n_boxes,), from 0 to 1."""
        return np.array([detection.score for detection in self], np.float64)

    @property
    def class_id(self) -> np.ndarray:
        """(n_boxes,) indices into `classes`."""
        return np.array([self.classes.index(detection.label) for detection in self], np.int64)

    def draw(self, font: str | PathLike[str] | None = None) -> Image.Image:
        """A copy of the image, upright and at its own size, with the labelled boxes. A file is read again.

        `font` is a font file, for class names in a script that no installed font has.
        """
        image = loaded(self._source, FULL_SIZE)
        found = Detections([""], self.classes, np.zeros(len(self), np.int64), self.class_id, self.xyxy, self.confidence)
        return Canvas(image.image, image.size).with_boxes(found, labels_for(self.classes, font))

    def to_supervision(self) -> Any:
        """As a `supervision.Detections`, with the names in `data["class_name"]`. It needs that package."""
        import supervision

        names = np.array([detection.label for detection in self], str)
        return supervision.Detections(
            self.xyxy, confidence=self.confidence, class_id=self.class_id, data={"class_name": names}
        )
