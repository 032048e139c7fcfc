"""A trained detector, for use from Python."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import overload

import numpy as np
from PIL import Image

from wsod.datasets.images import as_loaded, image_of_array
from wsod.detectors.loading import AnyModel, ImageDetector, Source, open_model
from wsod.detectors.result import Detection, Result
from wsod.detectors.selection import confident_rows
from wsod.errors import UserError
from wsod.runtime.threads import thread_map
from wsod.settings import DEFAULT_DEVICE, DetectSettings

ImageLike = str | PathLike[str] | Image.Image | np.ndarray


class Model:
    """Made by `load_model`. It keeps its backbone loaded."""

    def __init__(self, stored: AnyModel, settings: DetectSettings, device: str, backbone: str | None) -> None:
        self.classes: list[str] = stored.header.classes
        self.thresholds: dict[str, float] = dict(zip(self.classes, stored.thresholds.tolist(), strict=True))
        """The score from which each class's boxes are confident. Set one to see more or fewer of its boxes."""
        self.threshold: float = stored.threshold
        """The one score that serves all classes best."""
        self._detector = ImageDetector(stored, settings, device, backbone)

    @overload
    def detect(self, image: ImageLike, min_score: float | None = None) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def detect(self, image: list | tuple, min_score: float | None = None) -> list[Result]: ...
    @overload
    def detect(self, image: Iterable[ImageLike], min_score: float | None = None) -> Iterator[Result]: ...
    def detect(
        self, image: ImageLike | Iterable[ImageLike], min_score: float | None = None
    ) -> Result | list[Result] | Iterator[Result]:
        """Find the confident boxes of one image, or of many on all cores.

        image: a path, a PIL image, or an array (height, width) in grey or (height, width, 3 or 4) in RGB or RGBA.
            A list or other collection of those gives a list of results. An iterator gives an iterator, which reads
            only a few images ahead.
        min_score: takes the place of the classes' thresholds; 0 keeps every box.
        """
        if isinstance(image, str | PathLike | Image.Image | np.ndarray) or not isinstance(image, Iterable):
            with self._detector.sharing_cores(1):
                return self._result(_source_of(image), min_score)
        results = self._results(image, min_score)
        return list(results) if isinstance(image, Sized) else results

    def _results(self, images: Iterable[ImageLike], min_score: float | None) -> Iterator[Result]:
        with self._detector.sharing_cores(len(images) if isinstance(images, Sized) else None):
            # Pixels are copied as they come, since a reader of frames may use one buffer for all.
            yield from thread_map(lambda source: self._result(source, min_score), map(_source_of, images))

    def _result(self, source: Source, min_score: float | None) -> Result:
        found = self._detector(source)
        rows = confident_rows(found, np.array([self.thresholds[name] for name in self.classes]), min_score)
        fields = (found[name][rows].tolist() for name in ("box_classes", "scores", "boxes"))
        kept = [Detection(self.classes[column], score, tuple(box)) for column, score, box in zip(*fields, strict=True)]
        return Result(sorted(kept, key=lambda detection: -detection.score), self.classes, source)


def _source_of(image: object) -> Source:
    if isinstance(image, str | PathLike):
        return Path(image).absolute()
    if isinstance(image, Image.Image):
        return as_loaded(image)
    if isinstance(image, np.ndarray):
        return image_of_array(image)
    raise UserError(
        f"A value of type {type(image).__name__} is no picture.\nPass a path, a PIL image or a NumPy array."
    )


def load_model(
    path: str | PathLike[str],
    settings: DetectSettings = DetectSettings(),
    device: str = DEFAULT_DEVICE,
    backbone: str | None = None,
    *,
    size: int | None = None,
    tile: int | None = None,
) -> Model:
    """Load a detector.

    path: a model.h5, or a model.onnx, which runs without torch.
    settings: how boxes are chosen.
    device: cpu, cuda, cuda:1 and so on; auto takes a GPU if there is one.
    backbone: where the model's backbone is now, if it was a local folder that has moved.
    size, tile: short for the settings of these names.
    """
    settings = replace(
        settings, size=settings.size if size is None else size, tile=settings.tile if tile is None else tile
    )
    return Model(open_model(Path(path), settings), settings, device, backbone)
