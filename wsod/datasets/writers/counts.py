"""A table of how many objects of each class each image holds."""

from typing import TextIO

import numpy as np

from wsod.datasets.detections import Detections
from wsod.datasets.readers.text import guard_formula
from wsod.datasets.results import write_rows


def write_counts(detections: Detections, stream: TextIO) -> None:
    """A row for every image and a column for every class, zeros included."""
    counts = np.zeros((len(detections.images), len(detections.classes)), np.int32)
    np.add.at(counts, (detections.box_images, detections.box_classes), 1)
    write_rows([["image", *map(guard_formula, detections.classes)]], stream)
    write_rows(
        ([guard_formula(path), *row.tolist()] for path, row in zip(detections.images, counts, strict=True)), stream
    )
