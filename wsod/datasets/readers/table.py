"""A table: an image column with label columns and perhaps boxes, or with a 0/1 column for each class."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

from wsod.datasets.model import Dataset, Entry, class_key
from wsod.datasets.names import stem
from wsod.datasets.readers.box_checks import check_sides, is_placeholder
from wsod.datasets.readers.box_table import NAME_THE_FORM, BoxColumns
from wsod.datasets.readers.class_names import UNLABELLED
from wsod.datasets.readers.columns import ABSENT, IMAGE_COLUMNS, PRESENT, Columns, ignored_columns, is_label_name
from wsod.datasets.readers.locating import locate
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.tag_cells import is_list, split_at_spaces, tags_in
from wsod.datasets.readers.text import Table, column_key, unguard_formula
from wsod.errors import UserError

WANTED_HEADER = "an image column (image, filename, path or id) and a label column or class columns"


def is_header(keys: list[str]) -> bool:
    """A title row such as `Name:,Pets` is none."""
    filled = [key for key in keys if key]
    if len(filled) < 2 or not (named := set(filled) & set(IMAGE_COLUMNS)):
        return False
    return not named <= {"name", "url"} or any(map(is_label_name, filled))


def read_table(source: Source, table: Table) -> Dataset:
    """Read the rows of the split that `source` asks for."""
    path, root = source.path, source.images or source.path.parent
    if not table.rows:
        return Dataset(source.given, root, [])
    columns = Columns.of(table, path)
    chosen, notes = source.choose(columns.splits)
    _refuse_shared_images(path, table, columns, chosen)
    notes += ignored_columns(path, table, columns.ignored)
    table = replace(table, rows=list(compress(table.rows, chosen)))
    # Roboflow ticks a column Unlabeled for the images that hold none of the classes.
    no_class = [index for index in columns.classes if class_key(table.header[index]) in UNLABELLED]
    notes += [f"{path}: column {table.header[index]!r} is no class, and marks negatives." for index in no_class]
    classes = {index: unguard_formula(table.header[index]) for index in columns.classes if index not in no_class}

    entries: dict[str, Entry] = {}
    for image, (line, row) in zip(_images(path, root, table, columns.image), table.rows, strict=True):
        where = f"{path}, line {line}"
        entry = entries.setdefault(image, Entry(image, stem(image), [], [] if columns.boxes else None))
        if columns.presence is not None and not _is_present(table, row, columns.presence, where):
            continue
        ticked = [name for index, name in classes.items() if row[index].casefold() in PRESENT]
        if columns.boxes:
            _add_boxes(entry, columns.boxes, row, ticked[0] if ticked else _label(row, columns), where)
        elif entry.tags is not None:
            entry.tags += ticked + [tag for index in columns.labels for tag in tags_in(row[index], where)]

    dataset = Dataset(source.given, root, list(entries.values()), list(classes.values()), notes=notes)
    return _with_remarks(dataset, path, table, columns)


def _with_remarks(dataset: Dataset, path: Path, table: Table, columns: Columns) -> Dataset:
    notes: list[str] = []
    problems: list[str] = []
    if columns.boxes and columns.boxes.form == "usual sides":
        check_sides(dataset, NAME_THE_FORM)
        notes.append(f"{path}: each box is read as its left, top, width and height.")
    elif columns.labels and not columns.boxes:
        plural = any(table.header[index].casefold().endswith(("labels", "tags", "classes")) for index in columns.labels)
        notes, problems = split_at_spaces(path, dataset.entries, plural)
    if len(columns.classes) == 1 and is_label_name(name := table.header[columns.classes[0]]):
        notes.append(f"{path}: column {name!r} is one class and its negatives. Put the class's name in its header.")
    like_boxes = {"xmin", "xmax", "x0", "x1", "x", "left", "bbox", "bboxx", "xcenter"}
    if not columns.boxes and any(column_key(table.header[index]) in like_boxes for index in columns.ignored):
        problems.append(f"{path} is read as tags alone. For boxes: {NAME_THE_FORM}")
    return replace(dataset, notes=dataset.notes + notes, problems=problems)


def _label(row: list[str], columns: Columns) -> str:
    return row[columns.labels[0]] if columns.labels else ""


def _add_boxes(entry: Entry, columns: BoxColumns, row: list[str], label: str, where: str) -> None:
    boxes = columns.boxes(row, where)
    names = tags_in(label, where) if is_list(label) or not boxes else [unguard_formula(label)] * bool(label)
    if not boxes or (not names and all(map(is_placeholder, boxes))):
        for name in names:
            entry.add(name)
        return
    if len(names) not in (1, len(boxes)):
        fault = f"there are {len(boxes)} boxes and {len(names)} classes" if names else "the box has no class"
        raise UserError(f"{where}: {fault}.\nGive each box its class, or remove the row.")
    entry.stated_size = columns.size(row) or entry.stated_size
    flags = (columns.flags(row, role, len(boxes)) for role in ("difficult", "crowd"))
    for name, box, difficult, crowd in zip(names * (len(boxes) // len(names)), boxes, *flags, strict=True):
        entry.add(name, box, difficult, crowd)


def _is_present(table: Table, row: list[str], column: int, where: str) -> bool:
    cell = row[column].casefold()
    if cell in PRESENT | ABSENT:
        return not cell or cell in PRESENT
    if 0 < (value := table.number(cell, f"{where}, column {table.header[column]!r}")) < 0.5:
        raise UserError(
            f"{where}: its {table.header[column]} of {cell} says neither that the class is there nor that it is not.\n"
            "Remove such rows, or remove the column to count them all."
        )
    return value > 0


def _refuse_shared_images(path: Path, table: Table, columns: Columns, chosen: list[bool]) -> None:
    names = table.column(columns.image)
    taken = set(compress(names, chosen))
    for (line, _), name, is_chosen in zip(table.rows, names, chosen, strict=True):
        if not is_chosen and name in taken:
            raise UserError(
                f"{path}, line {line}: {name!r} is in two splits.\n"
                "Give all its rows one split. If these are two pictures, name each with its folder."
            )


def _images(path: Path, root: Path, table: Table, column: int) -> list[str]:
    names = [unguard_formula(cell) for cell in table.column(column)]
    found = locate(root, names)
    for (line, _), name in zip(table.rows, names, strict=True):
        if name not in found:
            raise UserError(
                f"{path}, line {line}: there is no picture {name!r:.200} in {root}.\n"
                "Mend the name, or say where the pictures are with --images."
            )
    return [found[name] for name in names]
