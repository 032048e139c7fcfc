"""The upright box around each kind of shape that labelling tools draw."""

import math
from collections.abc import Sequence
from typing import Any

from wsod.datasets.model import Box
from wsod.datasets.readers.text import number
from wsod.errors import UserError

Point = tuple[float, float]


def points_in(given: Any, where: str) -> list[Point]:
    """From a list of pairs of numbers."""
    if not isinstance(given, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in given):
        raise UserError(f"{where}: its points are not pairs of x and y.\nMend the file, or export it again.")
    return [(number(x, where), number(y, where)) for x, y in given]


def box_around(points: Sequence[Point]) -> Box | None:
    """None for a single point, which says that an object is there but not how far it reaches."""
    if len(points) < 2:
        return None
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def box_of_sides(left: float, top: float, width: float, height: float) -> Box:
    """A box that was dragged up or to the left has a negative side."""
    return min(left, left + width), min(top, top + height), max(left, left + width), max(top, top + height)


def box_of_centre(x: float, y: float, width: float, height: float) -> Box:
    return box_of_sides(x - width / 2, y - height / 2, width, height)


def turned_box(box: Box, degrees: float, pivot: Point | None = None) -> Box:
    """Around a rectangle that is turned clockwise about `pivot`, by default its centre."""
    if not degrees % 360:
        return box
    x0, y0, x1, y1 = box
    centre = complex(x0 + x1, y0 + y1) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    if pivot is not None:
        centre = complex(*pivot) + (centre - complex(*pivot)) * complex(cos, sin)
    width, height = x1 - x0, y1 - y0
    sides = abs(width * cos) + abs(height * sin), abs(width * sin) + abs(height * cos)
    return box_of_centre(centre.real, centre.imag, *sides)


def ellipse_box(centre: Point, radii: Point, degrees: float = 0) -> Box:
    """Around an ellipse that is turned about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width, height = math.hypot(radii[0] * cos, radii[1] * sin), math.hypot(radii[0] * sin, radii[1] * cos)
    return box_of_centre(*centre, 2 * width, 2 * height)


def scaled_box(box: Box, size: tuple[float, float]) -> Box:
    """From fractions of an image of this width and height to its pixels."""
    return box[0] * size[0], box[1] * size[1], box[2] * size[0], box[3] * size[1]
