"""What holds for the boxes of every format: placeholders are tags, and the unit is the pixel."""

from collections.abc import Callable
from dataclasses import replace

from wsod.datasets.images import image_size
from wsod.datasets.model import Box, Dataset, Entry
from wsod.datasets.readers.shapes import box_of_centre, scaled_box
from wsod.errors import UserError
from wsod.runtime.threads import thread_map

MAX_FRACTION = 1.5
"""A fraction may exceed 1 where a box overhangs its image."""
WHOLE = (0, 0, 1, 1)
"""The whole image in fractions. Among pixels it is a common placeholder."""
SAMPLE_IMAGES = 50
MIN_BOXES_FOR_PERCENT = 10
IN_PIXELS = "Give the boxes in pixels of the pictures as they are, or as fractions of their width and height."

Size = tuple[int, int]


def settle_boxes(dataset: Dataset) -> Dataset:
    """Turn placeholders into tags and fractions into pixels, and refuse boxes in any other unit."""
    notes = []
    count = _drop_boxes(dataset, is_placeholder)
    if _in_fractions(dataset):
        _scale_fractions(dataset)
        dataset = replace(dataset, scaled=True)
        notes.append(f"{dataset.source} gives its boxes as fractions of the pictures' width and height.")
    else:
        count += _drop_boxes(dataset, WHOLE.__eq__)
        _refuse_some_fractions(dataset)
    if count:
        notes.append(f"{dataset.source}: {count} boxes are placeholders with no extent, and count as tags alone.")
    for entry in dataset.entries:
        if entry.tags and not entry.instances:
            entry.instances = None
    return replace(dataset, notes=dataset.notes + notes, problems=dataset.problems + _check_units(dataset))


def check_sides(dataset: Dataset, remedy: str) -> None:
    """Refuse boxes that were read as left, top, width and height, if the images show that they mean something else."""
    fractions = _in_fractions(dataset)
    sample = [(box, (1, 1) if fractions else size) for box, size in _sample(dataset) if not is_placeholder(box)]
    if sum(not _fits(box, size, 0.05) for box, size in sample) < max(2, len(sample) / 4):
        return
    meanings: dict[str, Callable[[float, float, float, float], Box]] = {
        "its last two numbers were the far corner": lambda *corners: corners,
        "its first two numbers were the centre": box_of_centre,
    }
    for meaning, convert in meanings.items():
        if all(_fits(convert(x0, y0, x1 - x0, y1 - y0), size, 0.01) for (x0, y0, x1, y1), size in sample):
            raise UserError(
                f"Boxes of {dataset.source} reach outside their pictures, but each would fit if {meaning}.\n{remedy}"
            )


def is_placeholder(box: Box) -> bool:
    """Such as 0,0,0,0 or −1,−1,−1,−1, which stand in where a format demands a box."""
    x0, y0, x1, y1 = box
    return (x0 == x1 and y0 == y1) or (x1 <= 0 and y1 <= 0)


def _drop_boxes(dataset: Dataset, unwanted: Callable[[Box], bool]) -> int:
    count = 0
    for entry in dataset.entries:
        if entry.instances:
            kept = [instance for instance in entry.instances if not unwanted(instance.box)]
            count += len(entry.instances) - len(kept)
            entry.instances = kept
    return count


def _boxed(dataset: Dataset) -> list[Entry]:
    return [entry for entry in dataset.entries if entry.instances]


def _boxes(entry: Entry) -> list[Box]:
    return [instance.box for instance in entry.instances or ()]


def _size(dataset: Dataset, entry: Entry) -> Size | None:
    return image_size(dataset.root / entry.path) or entry.stated_size


def _sample(dataset: Dataset) -> list[tuple[Box, Size]]:
    """Boxes of some images across the data set, with the size that each box's annotation was made for."""
    boxed = _boxed(dataset)
    sized = [(entry, entry.stated_size or _size(dataset, entry)) for entry in boxed[:: len(boxed) // SAMPLE_IMAGES + 1]]
    return [(box, size) for entry, size in sized if size for box in _boxes(entry)]


def _fits(box: Box, size: Size, slack: float) -> bool:
    x0, y0, x1, y1 = (side / whole for side, whole in zip(box, size * 2, strict=True))
    return -slack <= x0 < x1 <= 1 + slack and -slack <= y0 < y1 <= 1 + slack


def _in_fractions(dataset: Dataset) -> bool:
    boxes = [box for entry in dataset.entries for box in _boxes(entry) if box != WHOLE]
    return bool(boxes) and all(max(box) < MAX_FRACTION for box in boxes)


def _scale_fractions(dataset: Dataset) -> None:
    boxed = _boxed(dataset)
    for entry, size in zip(boxed, thread_map(lambda entry: _size(dataset, entry), boxed), strict=True):
        if size is None:
            raise UserError(
                f"{dataset.source} gives its boxes as fractions, and the size of {entry.path} cannot be read.\n"
                "Say where the pictures are with --images, or replace that one."
            )
        entry.instances = [
            found._replace(box=scaled_box(found.box, size), area=None) for found in entry.instances or ()
        ]


def _refuse_some_fractions(dataset: Dataset) -> None:
    for entry in _boxed(dataset):
        # An image that cannot be read leaves YOLO's fractions as they are. The stage that decodes it reports it.
        if all(max(box) <= 1 for box in _boxes(entry)) and _size(dataset, entry):
            raise UserError(
                f"{dataset.source} gives the boxes of {entry.path} as fractions, and others in pixels.\n"
                "Multiply those by the picture's width and height."
            )


def _check_units(dataset: Dataset) -> list[str]:
    """Refuse boxes that cannot be pixels. Returns the problem, if they only look odd."""
    if not (sample := _sample(dataset)):
        return []
    if sum(box[0] >= size[0] or box[1] >= size[1] for box, size in sample) > len(sample) / 3:
        raise UserError(f"Many boxes of {dataset.source} lie wholly outside their pictures.\n{IN_PIXELS}")
    largest = max(max(box) for entry in dataset.entries for box in _boxes(entry))
    if not dataset.scaled and 50 < largest <= 100.5 and all(min(size) >= 200 for _, size in sample):
        fault = f"All boxes of {dataset.source} lie within 100 pixels of the top left corner, as percentages would."
        if len(sample) >= MIN_BOXES_FOR_PERCENT:
            raise UserError(f"{fault}\nGive the boxes as fractions of the pictures' width and height.")
        return [f"{fault} They are read as pixels."]
    if all(max(box[0], box[1], size[0] - box[2], size[1] - box[3]) <= 1 for box, size in sample):
        return [f"The boxes of {dataset.source} cover their whole pictures. If they stand for tags, remove them."]
    return []
