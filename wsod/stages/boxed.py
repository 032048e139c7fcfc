"""Which of the tagged images the structured method can train on."""

from collections.abc import Sequence

import numpy as np

from wsod.artifacts.records import Records
from wsod.datasets.model import NO_OBJECTS, Dataset, Objects
from wsod.errors import UserError, some_of
from wsod.progress import log
from wsod.stages.joins import Labelled
from wsod.stages.truth import true_objects


def boxed_images(data: Dataset, records: Records, labelled: Labelled, classes: Sequence[str]) -> dict[int, Objects]:
    """The objects of each image that has a box for all of its tags, by its place in `labelled`."""
    found, truths = true_objects(data, records, classes), {}
    for index, (row, labels) in enumerate(zip(labelled.rows, labelled.labels, strict=True)):
        objects = found.get(row, NO_OBJECTS)
        if np.isin(np.flatnonzero(labels >= 0), objects.classes).all():
            truths[index] = objects
    counted = {column for own in truths.values() for column in own.classes[~own.difficult].tolist()}
    if lacking := [repr(name) for column, name in enumerate(classes) if column not in counted]:
        raise UserError(
            f"--method structured trains on true boxes, and {data.source} has none of {some_of(lacking)}.\n"
            "Pass data with boxes (VOC, COCO, YOLO or a table of boxes), or use a method that needs only tags."
        )
    if left_out := len(labelled.rows) - len(truths):
        log.warning("%d pictures have a tag with no box, and are left out.", left_out)
    return truths
