"""True boxes, lined up with the pictures of an artifact."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wsod.artifacts.records import Records
from wsod.datasets.images import image_size
from wsod.datasets.model import NO_OBJECTS, Dataset, Objects, Sizes
from wsod.errors import UserError, some_of
from wsod.matching.rows import Labelled, rows_of_data
from wsod.runtime.progress import log


def true_objects(truth: Dataset, records: Records, classes: Sequence[str]) -> dict[int, Objects]:
    """The true boxes of each boxed picture, by its row in `records`: in pixels, and clipped to the picture.

    Objects of other classes than `classes` have the index −1.
    """
    boxed = replace(truth, entries=[entry for entry in truth.entries if entry.instances is not None])
    rows = rows_of_data(records, boxed)
    objects = fitted_objects(boxed, classes, sizes_in(records, rows))
    return {row: found for index, row in rows.items() if (found := objects[index]) is not None}


def sizes_in(records: Records, rows: Mapping[int, int]) -> Sizes:
    """`rows` maps the truth's pictures to those of `records`."""
    sizes = records.arrays["sizes"].tolist()
    return {index: tuple(sizes[row]) for index, row in rows.items()}


def sizes_on_disk(truth: Dataset) -> Sizes:
    """Of the pictures that have boxes. For one that is not there, the size that its annotation states."""
    sizes = {
        index: image_size(truth.root / entry.path) or entry.stated_size
        for index, entry in enumerate(truth.entries)
        if entry.instances
    }
    return {index: size for index, size in sizes.items() if size}


def sideways(truth: Dataset, sizes: Sizes) -> list[int]:
    """The boxed pictures whose annotations have width and height swapped."""
    return [
        index
        for index, (width, height) in sizes.items()
        if width != height and truth.entries[index].instances and truth.entries[index].stated_size == (height, width)
    ]


def resized(truth: Dataset, sizes: Sizes) -> list[int]:
    """The boxed pictures whose annotations state some other size."""
    return [
        index
        for index, size in sizes.items()
        if truth.entries[index].instances and truth.entries[index].stated_size not in (None, size, size[::-1])
    ]


def fitted_objects(truth: Dataset, classes: Sequence[str], sizes: Sizes) -> list[Objects | None]:
    """Clipped boxes. Those that were drawn on a picture turned sideways are refused."""
    if turned := sideways(truth, sizes):
        width, height = sizes[turned[0]]
        raise UserError(
            f"{truth.source} gives {truth.entries[turned[0]].path} as {height}×{width}, "
            f"but upright it is {width}×{height}.\n"
            "Its boxes may ignore the EXIF orientation. Draw them on the upright picture, or mend the size."
        )
    if others := [truth.entries[index].path for index in resized(truth, sizes)]:
        log.warning(
            "%s states other sizes than these have, so its boxes may not fit: %s.", truth.source, some_of(others)
        )
    return truth.objects(classes, sizes)


def exact_objects(truth: Dataset, classes: Sequence[str], sizes: Sizes) -> list[Objects | None]:
    """`fitted_objects` in float64, for scoring: float32 moves an IoU of exactly a half to either side."""
    objects, counts = fitted_objects(truth, classes, sizes), [len(entry.instances or ()) for entry in truth.entries]
    limits = np.repeat([sizes.get(index, (np.inf, np.inf)) * 2 for index in range(len(counts))], counts, axis=0)
    boxes = np.reshape([instance.box for entry in truth.entries for instance in entry.instances or ()], (-1, 4))
    parts = np.split(np.clip(boxes, 0, limits).astype(np.float64).round(11), np.cumsum(counts)[:-1])
    return [found and replace(found, boxes=part) for found, part in zip(objects, parts, strict=True)]


def boxed_images(data: Dataset, records: Records, labelled: Labelled, classes: Sequence[str]) -> dict[int, Objects]:
    """The objects of each image that has a box for all of its tags, by its place in `labelled`."""
    found, truths = true_objects(data, records, classes), {}
    for index, (row, labels) in enumerate(zip(labelled.rows, labelled.labels, strict=True)):
        objects = found.get(row, NO_OBJECTS)
        if np.isin(np.flatnonzero(labels >= 0), objects.classes).all():
            truths[index] = objects
    counted = {column for objects in truths.values() for column in objects.classes[~objects.difficult].tolist()}
    if lacking := [repr(name) for column, name in enumerate(classes) if column not in counted]:
        raise UserError(
            f"--method structured trains on true boxes, and {data.source} has none of {some_of(lacking)}.\n"
            "Pass data with boxes (VOC, COCO, YOLO or a table of boxes), or use a method that needs only tags."
        )
    if left_out := len(labelled.rows) - len(truths):
        log.warning("%d pictures have a tag with no box, and are left out.", left_out)
    return truths
