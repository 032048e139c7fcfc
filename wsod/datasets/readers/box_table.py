"""The box columns of a table, such as `xmin,ymin,xmax,ymax`, `x,y,w,h` or `bbox`. Pixels count from 0."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Literal

from wsod.datasets.model import Box
from wsod.datasets.readers.shapes import box_of_centre, box_of_sides
from wsod.datasets.readers.text import Table, column_key, stated_size
from wsod.errors import UserError

Form = Literal["corners", "sides", "centre", "usual sides"]
"""`usual sides` are left, top, width and height by custom, where the names do not say so."""

_SIDES = (("w", "h"), ("boxw", "boxh"), ("boxwidth", "boxheight"), ("width", "height"))
_STARTS: dict[tuple[str, str], Form] = {
    **dict.fromkeys((("xmin", "ymin"), ("left", "top"), ("x0", "y0"), ("x1", "y1")), "sides"),
    **dict.fromkeys((("xcenter", "ycenter"), ("centerx", "centery"), ("xcentre", "ycentre")), "centre"),
    **dict.fromkeys((("cx", "cy"), ("xc", "yc")), "centre"),
    ("x", "y"): "usual sides",
}
FORMS: dict[tuple[str, ...], Form] = {
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("minx", "miny", "maxx", "maxy"): "corners",
    ("x0", "y0", "x1", "y1"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("xtl", "ytl", "xbr", "ybr"): "corners",
    ("left", "top", "right", "bottom"): "corners",
    **{start + sides: _STARTS[start] for sides, start in product(_SIDES, _STARTS)},
    ("xyxy",): "corners",
    ("xywh",): "sides",
    ("cxcywh",): "centre",
    **{(name,): "usual sides" for name in ("bbox", "bboxes", "box", "boxes", "boundingbox")},
}
NAME_THE_FORM = (
    "Name the columns xmin, ymin, xmax, ymax, or x_center, y_center, w, h, or left, top, w, h. "
    "Name a single column xyxy, cxcywh or xywh."
)
NO_NUMBER = ("", "nan", "na", "n/a", "none", "null", "-")
TRUE = ("1", "1.0", "true", "yes")


@dataclass(frozen=True)
class BoxColumns:
    table: Table
    form: Form
    numbers: list[int]
    """Four columns with a number each, or one that holds lists of four."""
    extras: dict[str, int]
    """The columns of the image's `width` and `height`, and of `difficult` and `crowd`, as far as there are any."""

    @classmethod
    def find(cls, table: Table) -> BoxColumns | None:
        keys = {column_key(name): index for index, name in enumerate(table.header)}
        # In `width,bbox_width` the second is the box's.
        columns = keys | {
            short: keys[key] for key in keys if (short := re.sub("^(bounding|b|bnd)?box", "", key)) != key
        }
        for names, form in FORMS.items():
            numbers = [columns[name] for name in names if name in columns]
            if len(numbers) == len(names) and not _are_ticks(table, numbers):
                extras = {
                    role: keys[name]
                    for role, spellings in {
                        "width": ("width", "imgwidth", "imagewidth"),
                        "height": ("height", "imgheight", "imageheight"),
                        "difficult": ("difficult",),
                        "crowd": ("iscrowd", "isgroupof"),
                    }.items()
                    for name in spellings
                    if name in keys and keys[name] not in numbers
                }
                return cls(table, form, numbers, extras)
        return None

    @property
    def used(self) -> list[int]:
        return [*self.numbers, *self.extras.values()]

    def is_filled(self, row: list[str]) -> bool:
        return any(re.search("[1-9]", row[column]) for column in self.numbers)

    def boxes(self, row: list[str], where: str) -> list[Box]:
        """The row's boxes: none if it has only a tag, and several if one cell holds a list of them."""
        cells = [row[column] for column in self.numbers]
        if all(cell.casefold() in NO_NUMBER for cell in cells):
            return []
        if len(cells) == 1:
            cells = re.findall(r"[^\s,;()\[\]'\"]+", cells[0])
            if len(cells) % 4 or any(":" in cell for cell in cells):
                raise UserError(
                    f"{where}: {row[self.numbers[0]]!r:.60} is not four numbers a box.\n"
                    "Write [left, top, width, height]."
                )
        values = [self.table.number(cell, where) for cell in cells]
        return [self._box(*values[start : start + 4], where=where) for start in range(0, len(values), 4)]

    def size(self, row: list[str]) -> tuple[int, int] | None:
        return stated_size(self._extra(row, "width"), self._extra(row, "height"))

    def flags(self, row: list[str], role: str, count: int) -> list[bool]:
        """Whether each of the row's `count` boxes is `difficult` or a `crowd`, from one value or a list of them."""
        flags = [word in TRUE for word in re.findall(r"[-\w.]+", self._extra(row, role).casefold())]
        return flags if len(flags) == count else [any(flags)] * count

    def _box(self, a: float, b: float, c: float, d: float, *, where: str) -> Box:
        if self.form != "corners":
            return box_of_centre(a, b, c, d) if self.form == "centre" else box_of_sides(a, b, c, d)
        if c < a or d < b:
            raise UserError(
                f"{where}: the box ends before it starts.\nIf it has a width and height, name them w and h."
            )
        return a, b, c, d

    def _extra(self, row: list[str], role: str) -> str:
        return row[self.extras[role]] if role in self.extras else ""


def _are_ticks(table: Table, columns: list[int]) -> bool:
    """A single column with no lists in it is a class that happens to be called `box`."""
    return len(columns) == 1 and not any(
        re.search(r"[\[(]|\d[\s,;]+[-\d].*[\s,;]", c) for c in table.column(columns[0])
    )
