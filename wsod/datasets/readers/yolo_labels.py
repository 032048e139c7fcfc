"""One image's YOLO labels: rows of `class x y width height`, with the centre and sides as fractions."""

from collections.abc import Mapping
from pathlib import Path

from wsod.datasets.images import image_size
from wsod.datasets.model import Box, Entry, class_key
from wsod.datasets.readers.class_names import NO_CLASS
from wsod.datasets.readers.shapes import box_of_centre, scaled_box
from wsod.datasets.readers.text import MAX_SETTINGS_BYTES, number, read_text
from wsod.errors import UserError, some_of

SLACK = 0.5
"""How far outside 0..1 a value may be and still be a fraction, of a box that overhangs the image."""
CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
MAX_CLASSES = 100_000


def parallel_folder(folder: Path) -> Path:
    """Where the labels of a folder of images are: its last `images` becomes `labels`. With none, they are in it."""
    parts = list(folder.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def label_path(image: Path) -> Path:
    """In the parallel folder, or beside the image if there is no such folder."""
    beside, parallel = image.with_suffix(".txt"), parallel_folder(image.parent)
    return beside if not parallel.is_dir() and beside.is_file() else parallel / beside.name


def read_class_list(path: Path) -> dict[int, str]:
    """A name on each line, in the order of the classes' numbers."""
    names = [line.strip() for line in read_text(path, MAX_SETTINGS_BYTES).rstrip().split("\n")]
    if "" in names:
        raise UserError(f"{path}, line {names.index('') + 1} is empty.\nName a class on every line, or remove it.")
    return dict(enumerate(names))


def read_labels(entry: Entry, path: Path, names: Mapping[int, str] | None, image: Path, keypoints: bool) -> None:
    """Fill in `entry` from its label file, with boxes in pixels of the upright `image`.

    names: of the classes, by number. Without them, the classes are called `class_0` and so on.
    keypoints: whether a longer row is a box and then its points, and not a polygon.
    """
    rows = {}
    for line, cells in enumerate(map(str.split, read_text(path).splitlines()), 1):
        where = f"{path}, line {line}"
        if 0 < len(cells) < 5:
            raise UserError(f"{where}: {len(cells)} fields.\nWrite `class x y width height`, parted by spaces.")
        if cells:
            rows[where] = [number(cell, where) for cell in (cells[:5] if keypoints else cells)]
    tracked = _are_tracked(list(rows.values()))
    # An unreadable image is reported, or skipped, by the stage that decodes it.
    size = (image_size(image) if rows else None) or (1, 1)
    entry.tags, entry.instances = [], []
    for where, (index, *values) in rows.items():
        if tracked and len(values) > 4 and values[-1].is_integer():
            values.pop()
        entry.add(_name(index, names, where), scaled_box(_box(values, where), size))


def _are_tracked(rows: list[list[float]]) -> bool:
    """Whether rows end in a track's number, which Ultralytics writes after the confidence. They count from 1."""
    longer = [row for row in rows if len(row) > 5]
    if not longer or not all(row[-1].is_integer() and row[-1] >= 1 for row in longer):
        return any(row[-1].is_integer() and row[-1] > 1 for row in longer)
    # With the number 1, `class x y width height confidence 1` could be a triangle that touches the lower edge.
    boxes = [box_of_centre(*row[1:5]) for row in longer if len(row) == 7]
    inside = len(boxes) == len(longer) and all(-0.01 <= side <= 1.01 for box in boxes for side in box)
    return inside or any(row[-1] > 1 for row in longer)


def _name(index: float, names: Mapping[int, str] | None, where: str) -> str:
    if names is None and index.is_integer() and 0 <= index < MAX_CLASSES:
        return f"class_{index:.0f}"
    if names is None or index not in names:
        raise UserError(f"{where}: class {index:g} is not among the {len(names or ())} names.\nClasses count from 0.")
    return names[int(index)]


def _box(values: list[float], where: str) -> Box:
    del values[len(values) // 2 * 2 :]  # an odd one out is a confidence
    if max(values) <= 0:
        return 0, 0, 0, 0
    if not all(-SLACK <= value <= 1 + SLACK for value in values):
        raise UserError(f"{where}: these look like pixels.\nDivide them by the picture's width and height.")
    if len(values) == 4:
        values = list(box_of_centre(*values))
    xs, ys = ([min(max(value, 0), 1) for value in values[start::2]] for start in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def settle_unlabelled(source: Path, entries: list[Entry]) -> tuple[list[str], list[str]]:
    """An image with no label file is a negative, but only where its folder has labels. Returns notes and problems."""
    folders = {entry.path: entry.path.rpartition("/")[0] for entry in entries}
    labelled = {folders[entry.path] for entry in entries if entry.tags is not None}
    labelled |= {folder for folder in folders.values() if class_key(folder.rpartition("/")[2]) in NO_CLASS}
    negatives = [entry for entry in entries if entry.tags is None and folders[entry.path] in labelled]
    for entry in negatives:
        entry.tags, entry.instances = [], []
    unknown = sorted({folders[entry.path] or "." for entry in entries if entry.tags is None})
    note = f"{source}: {len(negatives)} pictures have no label file, so hold none of the classes."
    problem = (
        f"{source} has no label files for the pictures in {some_of(unknown)}, so their tags are unknown. "
        "If they hold none of the classes, add an empty label file for one in each folder."
    )
    return [note] if negatives else [], [problem] if unknown else []
