"""Detection records as one flat set of boxes."""

import numpy as np

from wsod.artifacts.records import Records
from wsod.detections import Detections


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


def confident_detections(records: Records, min_score: float | None = None) -> Detections:
    """The boxes that reach `min_score`, by default the model's threshold.

    Where tags said which classes are there, the default also keeps each one's best box, however unsure.
    """
    detections, settings = stored_detections(records), records.header.settings
    kept = detections.scores >= (settings["threshold"] if min_score is None else min_score)
    if settings["labelled"] and min_score is None:
        # An image's boxes are stored class by class, best first.
        kept |= np.diff(detections.box_images * len(detections.classes) + detections.box_classes, prepend=-1) != 0
    return detections.where(kept)
