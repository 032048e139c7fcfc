"""Other tools' ways to write a box, and whether their boxes fit the pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wsod.errors import UserError
from wsod.settings.imports import Corners

CONVENTIONS: dict[Corners, tuple[list[int], list[int]]] = {
    "matlab-yx": ([1, 0, 3, 2], [-1, -1, 0, 0]),
    "matlab-xy": ([0, 1, 2, 3], [-1, -1, 0, 0]),
    "pixels": ([0, 1, 2, 3], [0, 0, 1, 1]),
    "continuous": ([0, 1, 2, 3], [0, 0, 0, 0]),
}
"""Which columns are x0, y0, x1 and y1, and what to add to them."""
SLACK = 1
"""A box may pass its picture's edge by this many pixels, and is then clipped."""


def converted(raw: np.ndarray, corners: Corners) -> np.ndarray:
    columns, shift = CONVENTIONS[corners]
    return raw[:, columns].astype(np.float64) + shift


def check_fit(
    path: Path, images: Sequence[str], raws: Sequence[np.ndarray], sizes: Sequence[tuple[int, int]], corners: Corners
) -> None:
    """Refuse boxes that are not those of these pictures, and name any convention under which they would be."""

    def faults(convention: Corners) -> list[str]:
        found = ((name, _fault(raw, size, convention)) for name, raw, size in zip(images, raws, sizes, strict=True))
        return [f"{name} {fault}" for name, fault in found if fault]

    if not (wrong := faults(corners)):
        return
    if fitting := [other for other in CONVENTIONS if other != corners and not faults(other)]:
        remedy = f"They would fit with --corners {' or '.join(fitting)}. Pass the one that the file was written in."
    else:
        remedy = (
            "Pass the data that the file was made from, in the same order. "
            "Boxes must be corners, in pixels of the upright picture at its full size."
        )
    raise UserError(f"{path}: the boxes do not fit {len(wrong)} of {len(images)} pictures; {wrong[0]}.\n{remedy}")


def _fault(raw: np.ndarray, size: tuple[int, int], corners: Corners) -> str:
    boxes, frame = converted(raw, corners), f"is {size[0]} × {size[1]} pixels"
    starts, stops = boxes[:, :2], boxes[:, 2:]
    fits = ((starts >= -SLACK) & (starts <= stops) & (stops <= np.add(size, SLACK))).all(1)
    if not fits.all():
        return f"{frame}, but has the box {', '.join(f'{value:g}' for value in raw[fits.argmin()])}"
    return f"{frame}, but has no coordinate above 1" if len(raw) and raw.max() < 1.01 and min(size) > 2 else ""
