"""A table: an image column with a label column and perhaps boxes, or with a 0/1 column for each class."""

import re
from pathlib import Path

from wsod.datasets.model import NO_CLASS, Dataset, Entry, class_key, negatives_note
from wsod.datasets.names import stem
from wsod.datasets.readers.box_table import BoxColumns, refuse_fractions, unread_boxes
from wsod.datasets.readers.folders import locate
from wsod.datasets.readers.text import Table, column_key, read_rows, unguard_formula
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
LABEL_COLUMNS = "label labels tag tags class classes classname labelname category categories".split()  # noqa: SIM905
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
    label_columns = [i for i, key in enumerate(keys) if key.rstrip("0123456789") in LABEL_COLUMNS]
    class_columns = [] if label_columns else [i for i, key in enumerate(keys) if key and key not in IMAGE_COLUMNS]
    boxes = BoxColumns.find(table, path, label_columns)

    root = images or path.parent
    entries: dict[str, Entry] = {}
    for found, (line, row) in zip(_locate(path, root, table, image), table.rows, strict=True):
        where = f"{path}, line {line}"
        entry = entries.setdefault(found, Entry(found, stem(found), [], [] if boxes else None))
        tags = [tag for i in label_columns for tag in _split(row[i])] + _ticked(table, class_columns, row, where)
        if boxes and (instance := boxes.instance(row, where)):
            entry.stated_size = boxes.size(row)
            tags = [] if instance.difficult else [instance.name]
            entry.instances = None if entry.instances is None else [*entry.instances, instance]
        elif tags := _real_classes(tags):
            entry.instances = None
        entry.tags = [*(entry.tags or ()), *tags]

    listed = list(entries.values())
    refuse_fractions(path, listed)
    classes = _real_classes([table.header[i] for i in class_columns])
    problems = ([] if boxes else unread_boxes(path, keys)) + _typing_slips(path, listed)
    return Dataset(path, root, listed, classes, notes=negatives_note(path, listed), problems=problems)


def _split(cell: str) -> list[str]:
    """Several tags in a cell are parted by , ; | or line breaks, or written as a Python or JSON list."""
    if cell.startswith("[") and cell.endswith("]"):
        return [tag.strip("'\"") for tag in _split(cell[1:-1])]
    return [unguard_formula(tag.strip()) for tag in re.split(r"[,;|\n]", cell) if tag.strip()]


def _typing_slips(path: Path, entries: list[Entry]) -> list[str]:
    """The problem, for each pair of classes that differ only in punctuation."""
    seen: dict[str, str] = {}
    names = sorted({class_key(tag) for entry in entries for tag in entry.tags or ()})
    return [
        f"{path} has both {other!r} and {name!r}. They are read as two classes."
        for name in names
        if (other := seen.setdefault(re.sub(r"[\s_.:!?'\"-]", "", name), name)) != name
    ]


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
    names = [unguard_formula(row[column]) for _, row in table.rows]
    found = locate(root, names)
    for (line, _), name in zip(table.rows, names, strict=True):
        if name not in found:
            raise UserError(
                f"{path}, line {line}: there is no picture {name!r} in {root}.\n"
                "Mend the name, or say where the pictures are with --images."
            )
    return [found[name] for name in names]
