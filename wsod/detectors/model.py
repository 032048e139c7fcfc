"""A trained detector, for use from Python."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from wsod.artifacts.models import StoredModel, read_model
from wsod.datasets.images import as_loaded, image_of_array, load_image
from wsod.datasets.model import Box
from wsod.detectors.loading import image_detector
from wsod.settings import DEFAULT_DEVICE, DetectSettings


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box
    """x0, y0, x1, y1, in pixels of the upright picture."""


class Model:
    """Made by `load_model`. It keeps its backbone loaded."""

    def __init__(self, stored: StoredModel, settings: DetectSettings, device: str, backbone: str | None) -> None:
        self.classes: list[str] = stored.header.classes
        self.threshold: float = stored.threshold
        self._find = image_detector(stored, settings, device, backbone)

    def detect(
        self, image: str | os.PathLike[str] | Image.Image | np.ndarray, min_score: float | None = None
    ) -> list[Detection]:
        """The boxes that reach `min_score`, by default the model's threshold, best first.

        An array is (height, width) grey, or (height, width, 3 or 4) in the order RGB or RGBA.
        """
        if isinstance(image, str | os.PathLike):
            found = self._find(partial(load_image, Path(image)), None)
        else:
            picture = as_loaded(image) if isinstance(image, Image.Image) else image_of_array(image)
            found = self._find(lambda _: picture, None)
        fields = zip(found["box_classes"].tolist(), found["scores"].tolist(), found["boxes"].tolist(), strict=True)
        floor = self.threshold if min_score is None else min_score
        kept = [Detection(self.classes[column], score, tuple(box)) for column, score, box in fields if score >= floor]
        return sorted(kept, key=lambda detection: -detection.score)


def load_model(
    path: str | os.PathLike[str],
    settings: DetectSettings = DetectSettings(),
    device: str = DEFAULT_DEVICE,
    backbone: str | None = None,
) -> Model:
    """`backbone` says where the model's backbone is now, if it was a local folder that has moved."""
    return Model(read_model(Path(path)), settings, device, backbone)
