"""Tell what each column of a table is for. Every column is used, or named as ignored, or refused as ambiguous."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsod.datasets.model import class_key
from wsod.datasets.readers.box_table import BoxColumns
from wsod.datasets.readers.folders import is_image
from wsod.datasets.readers.splits import is_split_name, split_kind
from wsod.datasets.readers.text import Table, column_key, words_of
from wsod.errors import UserError, some_of

IMAGE_COLUMNS = (
    *("image", "imagepath", "filepath", "path", "filename", "file", "imagename", "imagefile", "imagefilename"),
    *("picture", "photo", "img", "imgpath", "imgname", "fname", "images", "filenames", "imageindex", "imageurl"),
    *("imageid", "imgid", "id", "url", "name"),
)
LABEL_WORDS = frozenset(
    "label labels tag tags class classes category categories choice choices target classname labelname".split()  # noqa: SIM905
)
NOT_LABEL_WORDS = frozenset(
    "pred predicted prediction predictions guess model auto old previous original super parent "  # noqa: SIM905
    "n num number count source by date time score confidence conf prob probability colour color url path file".split()
)
"""With one of these, as in `predicted_label` or `tag_count`, a column does not hold the image's tags."""
ID_WORDS = frozenset(("id", "ids", "idx", "index", "code"))
SPLIT_COLUMNS = ("split", "subset", "partition")
PRESENCE_COLUMNS = ("confidence", "present", "ispresent", "presence")
BOOKKEEPING = frozenset(
    "width height depth channels size filesize imagewidth imageheight area index idx row no nr fold kfold "  # noqa: SIM905
    "note notes comment comments remark remarks description caption text source license licence author annotator "
    "date time timestamp createdat updatedat score verified reviewed checked done difficult occluded truncated pose "
    "iscrowd isoccluded istruncated isgroupof isdepiction isinside unnamed:0".split()
)
"""Columns that describe an image or a row, and are never a class even if they hold 0 and 1."""
PRESENT = frozenset(("1", "1.0", "1.00", "1,0", "1,00", "+1", "true", "yes", "y", "x", "✓", "✔"))
ABSENT = frozenset(("0", "0.0", "0.00", "0,0", "0,00", "-1", "-1.0", "false", "no", "n", ""))


@dataclass(frozen=True)
class Columns:
    image: int
    labels: list[int]
    """Those whose cells name classes."""
    classes: list[int]
    """Those whose header names a class, and whose cells say whether it is there."""
    boxes: BoxColumns | None
    presence: int | None
    """Says whether the row's class is there, as Open Images' Confidence does."""
    splits: list[str]
    """Each row's split, or an empty text."""
    ignored: list[int]

    @classmethod
    def of(cls, table: Table, path: Path) -> Columns:
        image, boxes = image_column(table, path), BoxColumns.find(table)
        split, splits = _split_column(table, path, image)
        used = {image, *split, *(boxes.used if boxes else ())}
        free = [index for index, name in enumerate(table.header) if index not in used and column_key(name)]
        labels = _label_columns(table, free, image, boxes)
        presence = next((i for i in free if labels and column_key(table.header[i]) in PRESENCE_COLUMNS), None)
        rest = [index for index in free if index not in (*labels, presence) and not _is_bookkeeping(table, index)]
        if labels:
            _refuse_unnamed_tags(table, path, labels, rest)
        classes = [] if labels else _class_columns(table, path, rest, boxes)
        if boxes and len(labels + classes) != 1:
            names = some_of([repr(table.header[index]) for index in labels + classes])
            fault = f"several class columns: {names}" if names else "no class column"
            raise UserError(f"{path} has boxes, and {fault}.\nGive it one, named `class`, with each box's class.")
        if not labels + classes:
            raise UserError(f"{path} has no column of tags.\nAdd one named `label`, or a column of 0 and 1 a class.")
        used |= {*labels, *classes, *([] if presence is None else [presence])}
        ignored = [index for index in range(len(table.header)) if index not in used]
        return cls(image, labels, classes, boxes, presence, splits, ignored)


def image_column(table: Table, path: Path) -> int:
    """The first of the usual names. One whose cells end like image files goes before one that holds numbers."""
    keys = [column_key(name) for name in table.header]
    named = [keys.index(name) for name in IMAGE_COLUMNS if name in keys]
    first_row = table.rows[0][1] if table.rows else table.header
    files = [index for index, cell in enumerate(first_row) if is_image(cell)]
    if not named + files:
        raise UserError(f"{path} has no image column.\nName it `image`.")
    return next((index for index in named if index in files), (named or files)[0])


def is_label_name(name: str) -> bool:
    words = words_of(name)
    return not LABEL_WORDS.isdisjoint(words) and NOT_LABEL_WORDS.isdisjoint(words)


def ignored_columns(path: Path, table: Table, columns: Iterable[int]) -> list[str]:
    """The note that names those of these columns that hold anything."""
    names = [repr(table.header[i]) if table.header[i] else f"number {i + 1}" for i in columns if any(table.column(i))]
    return [f"{path}: these columns are ignored: {some_of(names, 20)}."] if names else []


def _values(table: Table, column: int) -> set[str]:
    return {cell.casefold() for cell in set(table.column(column))}


def _is_binary(table: Table, column: int) -> bool:
    """A class that is called `x` or `y` does not make its column one of ticks."""
    values = _values(table, column)
    return values <= PRESENT | ABSENT and not {"x", "y"} <= values


def _is_numeric(table: Table, column: int) -> bool:
    return all(re.fullmatch(r"[-+\d.,e\[\] ]*", value) for value in _values(table, column))


def _is_bookkeeping(table: Table, column: int) -> bool:
    key, words = column_key(table.header[column]), words_of(table.header[column])
    is_id = not ID_WORDS.isdisjoint(words[-1:]) and (len(words) > 1 or not _is_binary(table, column))
    return key in BOOKKEEPING or is_id or (key in IMAGE_COLUMNS and not _is_binary(table, column))


def _split_column(table: Table, path: Path, image: int) -> tuple[list[int], list[str]]:
    """The columns that part the rows into splits, and each row's split."""
    named, flags = [], []
    for index, name in enumerate(table.header):
        words, values = words_of(name), set(table.column(index)) - {""}
        if words[:1] in (["is"], ["for"], ["in"]) and is_split_name(" ".join(words[1:])) and _is_binary(table, index):
            flags.append(index)
        elif index != image and values and not is_label_name(name):
            by_values = all(map(is_split_name, values)) and _values(table, index) - {""} != {"valid"}
            named += [index] * (by_values or (column_key(name) in SPLIT_COLUMNS))
    if len(named) + bool(flags) > 1:
        names = some_of([repr(table.header[index]) for index in named + flags])
        raise UserError(f"{path} has several columns of splits: {names}.\nKeep one.")
    if not flags:
        return named, table.column(named[0]) if named else [""] * len(table.rows)
    kinds = {index: split_kind(table.header[index]) or "" for index in flags}
    unticked = "test" if "train" in kinds.values() else "train"
    return flags, [next((kinds[i] for i in flags if row[i].casefold() in PRESENT), unticked) for _, row in table.rows]


def _label_columns(table: Table, free: Sequence[int], image: int, boxes: BoxColumns | None) -> list[int]:
    """The columns that name classes. Numbers beside names are their ids, and 0 and 1 are ticks, not names."""
    named = [index for index in free if is_label_name(table.header[index])]
    if not named and boxes:
        named = [index for index in free if column_key(table.header[index]) in ("name", "object", "objectname")]
    filled = [index for index in named if any(table.column(index))]
    if texts := [index for index in filled if not _is_numeric(table, index) and not _is_binary(table, index)]:
        return [index for index in texts if ID_WORDS.isdisjoint(words_of(table.header[index]))] or texts
    if not filled:
        return [] if any(_is_binary(table, index) and any(table.column(index)) for index in free) else named

    def holds_ticks(column: int) -> bool:
        if not _is_binary(table, column) or not ID_WORDS.isdisjoint(words_of(table.header[column])):
            return False
        unticked = [row for _, row in table.rows if row[column].casefold() in ABSENT]
        if boxes:
            return bool(unticked) and not any(map(boxes.is_filled, unticked))
        ticked = {row[image] for _, row in table.rows if row[column].casefold() in PRESENT}
        return ticked.isdisjoint(row[image] for row in unticked)

    return [index for index in filled if not holds_ticks(index)]


def _class_columns(table: Table, path: Path, columns: Sequence[int], boxes: BoxColumns | None) -> list[int]:
    """With no label column, each column of 0 and 1 is a class. Measurements are ignored, and all else is refused."""
    classes = []
    for column in columns:
        odd = [(line, row[column]) for line, row in table.rows if row[column].casefold() not in PRESENT | ABSENT]
        if not odd:
            classes += [column] * (not boxes or is_label_name(table.header[column]))
        elif not boxes and not (_is_numeric(table, column) and not _values(table, column) & {"0", "1", "0.0", "1.0"}):
            raise UserError(
                f"{path}, line {odd[0][0]}: column {table.header[column]!r} holds {odd[0][1]!r:.40}, not 0 or 1.\n"
                "If the column holds tags, name it `label`. If it is no class, remove it."
            )
    return classes


def _refuse_unnamed_tags(table: Table, path: Path, labels: Sequence[int], others: Sequence[int]) -> None:
    """A column of class names that the label columns lack may be more tags, or somebody's guesses."""

    def names_in(row: list[str], columns: Iterable[int]) -> set[str]:
        return {class_key(name) for column in columns for name in re.findall(r"[^,;|\n\[\]'\"]+", row[column])} - {""}

    others = [index for index in others if NOT_LABEL_WORDS.isdisjoint(words_of(table.header[index]))]
    if not (others := [index for index in others if not _is_numeric(table, index)]):
        return
    tags = [names_in(row, labels) for _, row in table.rows]
    classes = set().union(*tags)
    for column in others:
        cells = [names_in(row, [column]) for _, row in table.rows]
        names = set().union(*cells)
        adds_tags = any((cell & classes) - known for cell, known in zip(cells, tags, strict=True))
        if adds_tags and 2 * len(names & classes) >= len(names):
            raise UserError(
                f"{path}: column {table.header[column]!r} holds names of classes, but is not called a label column.\n"
                "If it holds more tags, name it `label 2`. If not, remove it."
            )
