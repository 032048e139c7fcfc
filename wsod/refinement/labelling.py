"""Label a whole data set with pseudo-boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsod.boxes import as_boxes, rescale
from wsod.parallel import thread_map
from wsod.progress import track
from wsod.refinement.candidates import Candidates
from wsod.refinement.class_maps import ClassMapper, Image
from wsod.refinement.pseudo_boxes import MaskSet, boxes_from_map, boxes_from_masks, cover

SOLID_STABILITY = 0.68
"""A class whose point masks are on average less stable than this falls to pieces at a point, as a bicycle does."""


@dataclass(frozen=True)
class PseudoLabels:
    boxes: np.ndarray
    """(n_boxes, 4), in cells."""
    classes: np.ndarray
    """(n_boxes,)"""
    regions: dict[int, np.ndarray]
    """For each class in the picture, the cells (rows, columns) that its map claims, boxed or not."""


@dataclass(frozen=True)
class _Readings:
    """Two ways to box one class in one picture."""

    region: np.ndarray
    apart: np.ndarray
    """From point prompts, which keep neighbours apart but break up open or cluttered things."""
    whole: np.ndarray
    """With box prompts too, which keep things whole but merge neighbours."""
    stability: float | None = None


def label_images(
    mapper: ClassMapper, images: Sequence[Image], labels: np.ndarray, candidates: Sequence[Candidates] | None
) -> list[PseudoLabels]:
    """labels: (n_images, n_classes). Each class tagged in an image gets at least one box there."""
    calibration = mapper.calibrate(images, labels)

    def read(index: int) -> dict[int, _Readings]:
        classes = np.flatnonzero(labels[index] > 0)
        maps = mapper.evidence(images[index], classes, calibration) if len(classes) else []
        found = _read_masks(maps, images[index], candidates[index]) if candidates else map(_read_map, maps)
        return dict(zip(classes.tolist(), found, strict=True))

    readings = list(track(thread_map(read, range(len(images))), len(images), "pseudo-boxes"))
    stabilities: list[list[float]] = [[] for _ in labels.T]
    for image in readings:
        for column, reading in image.items():
            if reading.stability is not None:
                stabilities[column].append(reading.stability)
    solid = [not values or np.mean(values) >= SOLID_STABILITY for values in stabilities]

    def settle(image: dict[int, _Readings]) -> PseudoLabels:
        boxes = [reading.apart if solid[column] else reading.whole for column, reading in image.items()]
        classes = np.repeat(np.array(list(image), int), [len(own) for own in boxes])
        regions = {column: reading.region for column, reading in image.items()}
        return PseudoLabels(np.concatenate([as_boxes([]), *boxes]), classes, regions)

    return [settle(image) for image in readings]


def _read_map(evidence: np.ndarray) -> _Readings:
    boxes = boxes_from_map(evidence)
    return _Readings(evidence > 0, boxes, boxes)


def _read_masks(maps: Sequence[np.ndarray], image: Image, candidates: Candidates) -> list[_Readings]:
    boxes = rescale(candidates.boxes, image["sizes"], image["grids"])
    masks = MaskSet(boxes, candidates.coverage(*image["grids"]), candidates.stability)
    readings = []
    for evidence in maps:
        apart, whole = cover(evidence, masks.where(~candidates.from_box)), cover(evidence, masks)
        stability = np.average(apart.stability, weights=apart.coverage.sum(axis=1)) if len(apart.boxes) else None
        readings.append(_Readings(evidence > 0, boxes_from_masks(evidence, apart), boxes_from_masks(evidence, whole), stability))
    return readings
