"""Detection records as one flat set of boxes."""

import numpy as np

from wsod.artifacts.records import Records
from wsod.datasets.detections import Detections


def stored_detections(records: Records) -> Detections:
    arrays = records.arrays
    return Detections(
        records.catalogue.images,
        records.header.classes,
        np.repeat(np.arange(len(records)), np.diff(arrays["offsets"])),
        arrays["box_classes"],
        arrays["boxes"],
        arrays["scores"],
        arrays["class_scores"],
    )


def thresholds_of(records: Records) -> np.ndarray:
    """(n_classes,): the score from which each class's boxes are confident."""
    settings = records.header.settings
    return np.array(settings.get("thresholds") or [settings["threshold"]] * len(records.header.classes))


def confident_detections(
    records: Records, min_score: float | None = None, labels: np.ndarray | None = None
) -> Detections:
    """The boxes that reach `min_score`, by default the model's threshold.

    Where tags say which classes are there, the default also keeps each one's best box, however unsure.
    Tags are those that the file was made with, or `labels` (n_images, n_classes): 1 present, −1 absent, 0 unknown.
    """
    detections, settings = stored_detections(records), records.header.settings
    kept = detections.scores >= (thresholds_of(records)[detections.box_classes] if min_score is None else min_score)
    tags = np.full(len(kept), settings["labelled"], np.int8)
    if labels is not None:
        tags = labels[detections.box_images, detections.box_classes]
    if min_score is None:
        kept |= (tags > 0) & argmax_boxes(detections)
    return detections.where(kept & (tags >= 0))


def argmax_boxes(detections: Detections) -> np.ndarray:
    """Which stored boxes are the best of their image and class. They are stored class by class, best first."""
    return np.diff(detections.box_images * len(detections.classes) + detections.box_classes, prepend=-1) != 0
