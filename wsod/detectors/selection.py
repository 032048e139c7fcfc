"""From every candidate's scores to the boxes that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wsod.artifacts.records import Record
from wsod.kernels.nms import nms
from wsod.settings import DetectSettings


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
    detector: Detector,
    image: Record,
    settings: DetectSettings,
    classes: Sequence[int] | None = None,
) -> Record:
    """The argmax box of each of `classes` (default: all) and its further instances, class by class, best first."""
    scored = detector.score(image)
    found = []
    for column in range(len(scored.class_scores)) if classes is None else classes:
        scores = scored.scores[:, column]
        likely = np.flatnonzero(scores >= min(detector.min_score, scores.max()))
        found += [
            (row, column)
            for row in likely[nms(scored.boxes[likely], scores[likely], float(settings.nms), settings.top)]
        ]
    rows, columns = np.array(found, np.int32).reshape(-1, 2).T
    return detection_record(image, scored.boxes[rows], scored.scores[rows, columns], columns, scored.class_scores)


def detection_record(
    image: Record, boxes: np.ndarray, scores: np.ndarray, columns: np.ndarray, class_scores: np.ndarray
) -> Record:
    return {
        "boxes": boxes,
        "scores": scores,
        "box_classes": columns,
        "class_scores": class_scores,
        "sizes": image["sizes"],
    }
