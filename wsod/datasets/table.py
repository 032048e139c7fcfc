"""A table of tags: an image column with a label column, or with a 0/1 column for each class."""

import re
from pathlib import Path

from wsod.datasets.folders import list_pictures
from wsod.datasets.model import NO_CLASS, Dataset, Entry, class_key
from wsod.datasets.names import match_names, stem
from wsod.datasets.text import Table, column_key, read_rows
from wsod.errors import UserError

IMAGE_COLUMNS = [
    "image",
    "imagepath",
    "filepath",
    "path",
    "filename",
    "file",
    "imagename",
    "imagefile",
    "picture",
    "photo",
    "imageid",
    "id",
]
LABEL_COLUMNS = "label labels tag tags class classes classname category categories".split()  # noqa: SIM905
PRESENT = ("1", "1.0", "1.00", "1,0", "true", "yes")
ABSENT = ("0", "0.0", "0.00", "0,0", "-1", "false", "no", "")


def read_table(path: Path, images: Path | None) -> Dataset:
    table = read_rows(
        path,
        lambda keys: sum(map(bool, keys)) > 1 and any(name in keys for name in IMAGE_COLUMNS),
        "an image column (image, filename, path or id) and a label column or class columns",
    )
    keys = [column_key(name) for name in table.header]
    image = next(keys.index(name) for name in IMAGE_COLUMNS if name in keys)
    if label_columns := [i for i, key in enumerate(keys) if key.rstrip("0123456789") in LABEL_COLUMNS]:
        classes = []
        tags = [[tag for i in label_columns for tag in _split(row[i])] for _, row in table.rows]
    else:
        columns = [i for i, key in enumerate(keys) if key and key not in IMAGE_COLUMNS]
        classes = _real_classes([table.header[i] for i in columns])
        tags = [_ticked(table, columns, row, f"{path}, line {line}") for line, row in table.rows]

    root = images or path.parent
    entries: dict[str, Entry] = {}
    for found, row_tags in zip(_locate(path, root, table, image), tags, strict=True):
        entry = entries.setdefault(found, Entry(found, stem(found)))
        entry.tags = [*(entry.tags or ()), *_real_classes(row_tags)]
    return Dataset(path, root, list(entries.values()), classes)


def _split(cell: str) -> list[str]:
    """Several tags in a cell are parted by , ; | or line breaks, or written as a Python or JSON list."""
    if cell.startswith("[") and cell.endswith("]"):
        return [tag.strip("'\"") for tag in _split(cell[1:-1])]
    return [tag.strip() for tag in re.split(r"[,;|\n]", cell) if tag.strip()]


def _real_classes(names: list[str]) -> list[str]:
    return [name for name in names if class_key(name) not in NO_CLASS]


def _ticked(table: Table, columns: list[int], row: list[str], where: str) -> list[str]:
    for column in columns:
        if row[column].casefold() not in PRESENT + ABSENT:
            raise UserError(
                f"{where}: column {table.header[column]!r} holds {row[column]!r}, not 0 or 1.\n"
                "If the column holds tags, name it `label`. If it is no class, remove it."
            )
    return [table.header[column] for column in columns if row[column].casefold() in PRESENT]


def _locate(path: Path, root: Path, table: Table, column: int) -> list[str]:
    """Each row's picture: the path as written, else the one picture below the root that the name fits."""
    names = [row[column] for _, row in table.rows]
    found = {name: Path(name).as_posix() for name in names if (root / name).is_file()}
    if inexact := [name for name in dict.fromkeys(names) if name not in found]:
        pictures = list_pictures(root)
        matches = zip(inexact, match_names(inexact, pictures, root), strict=True)
        found |= {name: pictures[index] for name, index in matches if index is not None}
    for (line, _), name in zip(table.rows, names, strict=True):
        if name not in found:
            raise UserError(
                f"{path}, line {line}: there is no picture {name!r} in {root}.\n"
                "Mend the name, or say where the pictures are with --images."
            )
    return [found[name] for name in names]
