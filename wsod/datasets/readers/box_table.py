"""The box columns of a table, such as `filename,class,xmin,ymin,xmax,ymax`. Pixels count from 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wsod.datasets.model import NO_CLASS, Entry, Instance, class_key
from wsod.datasets.readers.text import Table, column_key, stated_size, unguard_formula
from wsod.errors import UserError

CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
LIKE_BOXES = {name for names in CORNERS for name in names} | {"x", "y", "bbox", "box", "bboxx", "xcenter"}


@dataclass(frozen=True)
class BoxColumns:
    table: Table
    columns: dict[str, int]
    label: int
    corners: Sequence[str]

    @classmethod
    def find(cls, table: Table, path: Path, labels: Sequence[int]) -> "BoxColumns | None":
        columns = {column_key(name): index for index, name in enumerate(table.header)}
        corners = next((names for names in CORNERS if set(names) <= set(columns)), None)
        if corners and len(labels) != 1:
            raise UserError(f"{path} has boxes, and {len(labels)} class columns.\nGive it one, named `class`.")
        return cls(table, columns, labels[0], corners) if corners else None

    def instance(self, row: list[str], where: str) -> Instance | None:
        """None for a row with only a tag, and for the row of a picture with no objects."""
        name, cells = unguard_formula(row[self.label]), [self._cell(row, key) for key in self.corners]
        if not any(cells) or class_key(name) in NO_CLASS:
            return None
        x0, y0, x1, y1 = (self.table.number(cell, where) for cell in cells)
        if not (x0 or y0 or x1 or y1):
            return None
        if not name:
            raise UserError(f"{where}: the box has no class.\nFill it in, or remove the row.")
        if x1 < x0 or y1 < y0:
            raise UserError(f"{where}: the box ends before it starts.\nGive its corners, not its width and height.")
        difficult = self._cell(row, "difficult").casefold() in ("1", "1.0", "true", "yes")
        return Instance(name, (x0, y0, x1, y1), difficult)

    def size(self, row: list[str]) -> tuple[int, int] | None:
        return stated_size(self._cell(row, "width"), self._cell(row, "height"))

    def _cell(self, row: list[str], key: str) -> str:
        return row[self.columns[key]] if key in self.columns else ""


def refuse_fractions(path: Path, entries: Sequence[Entry]) -> None:
    if 0 < max((max(instance.box) for entry in entries for instance in entry.instances or ()), default=0) < 1.5:
        raise UserError(f"{path} gives its boxes as fractions.\nMultiply them by the picture's width and height.")


def unread_boxes(path: Path, keys: Sequence[str]) -> list[str]:
    """The problem, if there are box columns of a form that could mean several things."""
    if LIKE_BOXES.isdisjoint(keys):
        return []
    return [f"{path} is read as tags alone. For boxes, give their corners in the columns xmin, ymin, xmax, ymax."]
