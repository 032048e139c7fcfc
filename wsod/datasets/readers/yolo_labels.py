"""One picture's YOLO labels: rows of `class x y width height`, with the centre and sides as fractions."""

from collections.abc import Mapping
from pathlib import Path

from wsod.datasets.images import image_size
from wsod.datasets.model import Box, Instance
from wsod.datasets.readers.text import number, read_text
from wsod.errors import UserError

SLACK = 0.5
"""How far outside 0..1 a value may be and still be a fraction, of a box that overhangs the picture."""


def label_path(picture: Path) -> Path:
    """The last `images` folder becomes `labels`. With none, the labels lie beside the picture."""
    parts = list(picture.with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    beside, parallel = picture.with_suffix(".txt"), Path(*parts)
    return beside if not parallel.parent.is_dir() and beside.is_file() else parallel


def read_labels(path: Path, names: Mapping[int, str], picture: Path, keypoints: bool) -> list[Instance]:
    """Boxes in pixels of the upright picture. No file means no objects.

    A longer row is a polygon, or with `keypoints` a box and then its points.
    """
    lines = read_text(path).splitlines() if path.is_file() else []
    rows = [
        _row(cells[:5] if keypoints else cells, names, f"{path}, line {line}")
        for line, cells in enumerate(map(str.split, lines), 1)
        if cells
    ]
    # An unreadable picture is reported, or skipped, by the stage that decodes it.
    width, height = (image_size(picture) if rows else None) or (1, 1)
    return [Instance(name, (x0 * width, y0 * height, x1 * width, y1 * height)) for name, (x0, y0, x1, y1) in rows]


def _row(cells: list[str], names: Mapping[int, str], where: str) -> tuple[str, Box]:
    if len(cells) < 5:
        raise UserError(f"{where}: {len(cells)} fields.\nWrite `class x y width height`, parted by spaces.")
    index, *values = (number(cell, where) for cell in cells)
    if index not in names:
        raise UserError(f"{where}: class {cells[0]} is not among the {len(names)} names.\nClasses count from 0.")
    del values[len(values) // 2 * 2 :]  # an odd one out is a confidence
    if not all(-SLACK <= value <= 1 + SLACK for value in values):
        raise UserError(f"{where}: these look like pixels.\nDivide them by the picture's width and height.")
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    xs, ys = ([min(max(value, 0), 1) for value in values[start::2]] for start in (0, 1))
    return names[int(index)], (min(xs), min(ys), max(xs), max(ys))
