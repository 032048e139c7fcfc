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

SOLID_STABILITY = 0.67
SOLID_PIECES = 2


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
    stability: float = 1.0
    n_pieces: int = 0
    """Both are of the point masks chosen."""


def label_images(
    mapper: ClassMapper, images: Sequence[Image], labels: np.ndarray, candidates: Sequence[Candidates] | None
) -> list[PseudoLabels]:
    """labels: (n_images, n_classes). Each class tagged in an image gets at least one box there."""
    calibration = mapper.calibrate(images, labels)

    def read(index: int) -> dict[int, _Readings]:
        classes = np.flatnonzero(labels[index] > 0)
        if not len(classes):
            return {}
        maps = mapper.evidence(images[index], classes, calibration)
        found = _read_masks(maps, images[index], candidates[index]) if candidates else map(_read_map, maps)
        return dict(zip(classes.tolist(), found, strict=True))

    readings = list(track(thread_map(read, range(len(images))), len(images), "pseudo-boxes"))
    solid = [_is_solid([image[column] for image in readings if column in image]) for column in range(labels.shape[1])]

    def settle(image: dict[int, _Readings]) -> PseudoLabels:
        boxes = [reading.apart if solid[column] else reading.whole for column, reading in image.items()]
        classes = np.repeat(np.array(list(image), int), [len(own) for own in boxes])
        regions = {column: reading.region for column, reading in image.items()}
        return PseudoLabels(np.concatenate([as_boxes([]), *boxes]), classes, regions)

    return [settle(image) for image in readings]


def _is_solid(readings: Sequence[_Readings]) -> bool:
    """A class is not, if it takes many unstable point masks to cover, as bicycles and laid tables do."""
    masked = [(reading.stability, reading.n_pieces) for reading in readings if reading.n_pieces]
    stability, n_pieces = np.mean(masked or [(1, 0)], axis=0)
    return bool(stability >= SOLID_STABILITY or n_pieces < SOLID_PIECES)


def _read_map(evidence: np.ndarray) -> _Readings:
    boxes = boxes_from_map(evidence)
    return _Readings(evidence > 0, boxes, boxes)


def _read_masks(maps: np.ndarray, image: Image, candidates: Candidates) -> list[_Readings]:
    boxes = rescale(candidates.boxes, image["sizes"], image["grids"])
    masks = MaskSet(boxes, candidates.coverage(*image["grids"]), candidates.stability)
    readings = []
    for evidence in maps:
        apart, whole = cover(evidence, masks.where(~candidates.from_box)), cover(evidence, masks)
        areas = apart.coverage.sum(axis=1)
        stability = float(apart.stability @ areas / max(areas.sum(), 1e-6))
        readings.append(
            _Readings(
                evidence > 0,
                boxes_from_masks(evidence, apart),
                boxes_from_masks(evidence, whole),
                stability,
                len(areas),
            )
        )
    return readings
