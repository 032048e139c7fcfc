"""labelme: a JSON file for each image, with shapes and flags."""

import math
from pathlib import Path
from typing import Any

from wsod.datasets.model import Box, Entry
from wsod.datasets.readers.shapes import box_around, ellipse_box, points_in
from wsod.datasets.readers.text import objects_in, stated_size, text_field


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def annotate_labelme(entry: Entry, content: dict[str, Any], path: Path) -> None:
    """Fill in `entry` from the parsed file at `path`. The flags that are ticked are tags."""
    entry.tags, entry.instances = [], []
    entry.stated_size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    groups: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for index, shape in enumerate(objects_in(content["shapes"], f'{path}, "shapes"'), 1):
        where = f"{path}, shape {index}"
        name, box = text_field(shape, "label", where), _box(shape, where)
        # Shapes with one label and one group are the visible parts of one object.
        group = f"shape {index}" if shape.get("group_id") is None else str(shape["group_id"])
        groups.setdefault((name, group), []).extend([box[:2], box[2:]] if box else [])
    for (name, _), corners in groups.items():
        if not name.startswith("__ignore"):
            entry.add(name, box_around(corners))
    if isinstance(flags := content.get("flags"), dict):
        entry.tags += [name for name, ticked in flags.items() if ticked is True and not name.startswith("__ignore")]


def _box(shape: dict[str, Any], where: str) -> Box | None:
    points = points_in(shape.get("points"), where)
    if shape.get("shape_type") == "circle" and len(points) == 2:
        radius = math.dist(*points)
        return ellipse_box(points[0], (radius, radius))
    return None if shape.get("shape_type") == "points" else box_around(points)
