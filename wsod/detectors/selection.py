"""From every candidate's scores to the boxes that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from wsod.artifacts.records import Record
from wsod.settings import DetectSettings

Classes = Sequence[int] | None
"""The columns to keep boxes of; None for all."""


@dataclass(frozen=True)
class Scored:
    """Every candidate box of one image: boxes (n_boxes, 4), scores (n_boxes, n_classes), class_scores (n_classes,)."""

    boxes: np.ndarray
    scores: np.ndarray
    class_scores: np.ndarray


class Detector(Protocol):
    min_score: float
    """Boxes below this are dropped, but for each class's best."""

    def score(self, image: Record) -> Scored: ...


def find_boxes(
    detector: Detector, image: Record, settings: DetectSettings, classes: Classes = None, n_tiles: int = 1
) -> Record:
    """The argmax box of each of `classes` and its further instances, class by class, best first.

    `image` is a features record, whose map was stitched from `n_tiles` tiles.
    """
    from wsod.kernels.nms import nms  # exported models use this module too, and need no numba

    scored, limit = detector.score(image), settings.most_boxes(n_tiles)
    found = []
    for column in range(len(scored.class_scores)) if classes is None else classes:
        scores = scored.scores[:, column]
        likely = np.flatnonzero(scores >= min(detector.min_score, scores.max()))
        found += [
            (row, column) for row in likely[nms(scored.boxes[likely], scores[likely], float(settings.nms), limit)]
        ]
    rows, columns = np.array(found, np.int32).reshape(-1, 2).T
    boxes, scores = scored.boxes[rows], scored.scores[rows, columns]
    return detection_record(image["sizes"], boxes, scores, columns, scored.class_scores)


def detection_record(
    size: ArrayLike, boxes: np.ndarray, scores: np.ndarray, columns: np.ndarray, class_scores: np.ndarray
) -> Record:
    """What a detections file holds of an image of `size`: its boxes go class by class, best first."""
    return {
        "boxes": boxes,
        "scores": scores,
        "box_classes": columns.astype(np.int32),
        "class_scores": class_scores,
        "sizes": np.asarray(size, np.int64),
    }


def confident_rows(found: Record, thresholds: np.ndarray, min_score: float | None) -> np.ndarray:
    """The boxes of a detections record that reach `min_score`, or else their class's entry in `thresholds`."""
    return np.flatnonzero(found["scores"] >= (thresholds[found["box_classes"]] if min_score is None else min_score))
