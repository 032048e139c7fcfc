"""What a reader found in another tool's file, before it is joined with any pictures."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsod.errors import UserError

REMEDY = "Check --format; docs/import.md says what each one expects."


@dataclass(frozen=True)
class Imported:
    """Each sequence has an item for each of the file's images."""

    names: list[str | int] | None
    """None if only their order says which pictures they are."""
    boxes: Sequence[Any]
    scores: Sequence[Any] | None = None
    vectors: Callable[[int], Mapping[str, Any]] | None = None
    """An image's `vectors` (n_boxes, n_features), and its `mirror_vectors` if there are any."""


@contextmanager
def decoding(path: Path | str, what: str) -> Iterator[None]:
    """Around another library's parser: on a damaged or foreign file, these raise errors of every type."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path} cannot be read as {what}: {str(error) or type(error).__name__}\n{REMEDY}") from error


def entry(path: Path, contents: Mapping[str, Any], *names: str) -> Any:
    """The first of `names` that the file has."""
    for name in names:
        if name in contents:
            return contents[name]
    raise UserError(f"{path} has no {' or '.join(f'`{name}`' for name in names)}.\n{REMEDY}")


def per_image(path: Path, name: str, items: Any, count: int | None = None) -> Any:
    """Check that `items` has an item for each image."""
    if isinstance(items, str) or not (isinstance(items, Sequence) or np.ndim(items) > 0) or not len(items):
        raise UserError(f"{path}: `{name}` is not a list with an item for each image.\n{REMEDY}")
    if count not in (None, len(items)):
        raise UserError(f"{path} has boxes for {count} images, but `{name}` for {len(items)}.\nSave one for each.")
    return items


def names_of(path: Path, name: str, items: Any, count: int) -> list[str | int]:
    """Text is a name, and a number is an id."""
    names: list[str | int] = []
    for item in per_image(path, name, items, count):
        value = item.item() if isinstance(item, np.ndarray | np.generic) and item.size == 1 else item
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, str | bytes | int):
            raise UserError(f"{path}: `{name}` holds other things than names or whole numbers.\n{REMEDY}")
        names.append(value if isinstance(value, int) else os.fsdecode(value).rstrip())  # MATLAB pads with spaces
    return names
