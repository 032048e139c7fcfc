"""One image's arrays out of an imported file, checked. `place` names the file and the picture, for messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wsod.datasets.imports.model import REMEDY, Imported, decoding
from wsod.errors import UserError


def table(place: str, name: str, items: Any, key: int | str, width: int | None) -> np.ndarray:
    """`items[key]`, which must be numbers in rows of `width`."""
    with decoding(place, "numbers"):
        array = np.asarray(items[key])
    if not array.size:
        return np.empty((0, width or 0))
    if array.dtype.kind not in "iuf" or array.ndim > 2 or width not in (None, np.atleast_2d(array).shape[1]):
        wanted = f"rows of {width} numbers" if width else "rows of numbers"
        raise UserError(f"{place}: the {name} are {array.dtype} of the shape {array.shape}, not {wanted}.\n{REMEDY}")
    return np.atleast_2d(array)


def ranking(place: str, imported: Imported, index: int, n_boxes: int) -> np.ndarray:
    if len(scores := table(place, "scores", imported.scores, index, None).ravel()) != n_boxes:
        raise UserError(f"{place} has {n_boxes} boxes but {len(scores)} scores.\nSave a score for each box, or none.")
    return np.argsort(-scores.astype(np.float64), kind="stable")


def vectors_of(
    place: str, imported: Imported, index: int, n_boxes: int, like: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    """An image's vectors, if the format has any. Their fields, length and type are those of `like`."""
    if imported.vectors is None:
        return {}
    with decoding(place, "vectors"):
        given = imported.vectors(index)
    if like and given.keys() != like.keys():
        raise UserError(f"{place}: only some images have mirror vectors.\nSave them for all images, or for none.")
    fields, example = {}, like["vectors"] if like else table(place, "vectors", given, "vectors", None)
    for name in given:
        rows = table(place, name, given, name, example.shape[1] or None)
        if not 0 < len(rows) == n_boxes:
            raise UserError(
                f"{place} has {n_boxes} boxes and {len(rows)} {name}.\nSave one or more boxes, and a vector for each."
            )
        with np.errstate(over="ignore"):
            fields[name] = rows.astype(np.float16 if example.dtype == np.float16 else np.float32, "C")
        if not np.isfinite(fields[name]).all():
            raise UserError(f"{place} has {name} that are not finite.\nCompute them again, or leave that picture out.")
    return fields
