"""What is wrong with a data set, as far as its annotations and the pictures' headers show."""

from wsod.datasets.images import picture_size
from wsod.datasets.model import Dataset, Entry
from wsod.errors import UserError, some_of
from wsod.parallel import thread_map
from wsod.progress import track
from wsod.stages.joins import check_trainable
from wsod.stages.truth import resized, sideways

OVERHANG = 2
"""Pixels. Tools that count from 0 and from 1 differ by less."""


def problems_of(dataset: Dataset) -> list[str]:
    entries = dataset.entries
    read = track(thread_map(lambda entry: picture_size(dataset.root / entry.path), entries), len(entries), "check")
    sizes = {index: size for index, size in enumerate(read) if size}
    turned = set(sideways(dataset, sizes))
    upright = {index: size for index, size in sizes.items() if index not in turned and entries[index].instances}
    faults = {
        "cannot be opened": [index for index in range(len(entries)) if index not in sizes],
        "have width and height swapped in their annotations, which may ignore EXIF orientation": sorted(turned),
        "have another size than their annotations state": resized(dataset, sizes),
        "have boxes that reach outside, and are clipped": [
            index for index, size in upright.items() if _overhangs(entries[index], size)
        ],
        "have boxes with no area": [index for index in upright if _has_empty_box(entries[index])],
    }
    problems = dataset.problems + [
        f"{len(found)} pictures {fault}: {some_of([entries[index].path for index in found])}."
        for fault, found in faults.items()
        if found
    ]
    tags = dataset.tags()
    try:
        check_trainable(dataset.source, tags.classes, tags.labels)
    except UserError as error:
        problems.append("It cannot be trained on. " + " ".join(str(error).splitlines()))
    return problems


def _overhangs(entry: Entry, size: tuple[int, int]) -> bool:
    boxes = (instance.box for instance in entry.instances or ())
    return any(max(-x0, -y0, x1 - size[0], y1 - size[1]) > OVERHANG for x0, y0, x1, y1 in boxes)


def _has_empty_box(entry: Entry) -> bool:
    return any(x1 <= x0 or y1 <= y0 for x0, y0, x1, y1 in (instance.box for instance in entry.instances or ()))
