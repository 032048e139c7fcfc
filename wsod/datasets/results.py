"""Detections outside HDF5: wsod's CSV, and other tools' VOC result files."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from wsod.boxes import as_boxes
from wsod.datasets.model import class_key
from wsod.datasets.text import column_key, number, read_rows, read_text
from wsod.detections import Detections
from wsod.errors import UserError, some_of

CSV_HEADER = ["image", "class", "score", "x0", "y0", "x1", "y1"]
FORMULA = r"'*[=+\-@\t\r]"
"""Text that starts like this gets one more leading quote in a CSV, so a spreadsheet does not run it."""

Row = tuple[str, str, list[float]]


def write_csv(detections: Detections, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(CSV_HEADER)
    columns = detections.box_images, detections.box_classes, detections.scores.tolist(), detections.boxes
    for image, column, score, box in zip(*columns, strict=True):
        names = (
            re.sub(f"^(?={FORMULA})", "'", name) for name in (detections.images[image], detections.classes[column])
        )
        writer.writerow([*names, f"{score:.8g}", *(f"{side:.1f}" for side in box)])


def read_results(path: Path, classes: Sequence[str]) -> Detections:
    """Read a CSV, a VOC result file or a folder of those. `classes` are the names to look for in file names."""
    if path.is_dir() or path.suffix.lower() == ".txt":
        rows = list(_voc_rows(path, classes))
    elif path.suffix.lower() in (".csv", ".tsv"):
        rows = list(_csv_rows(path))
    else:
        raise UserError(
            f"{path} holds no detections that wsod reads.\nPass detections.h5, a CSV or a folder of VOC result files."
        )
    images = {name: index for index, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    names = {name: index for index, name in enumerate(dict.fromkeys(row[1] for row in rows))}
    numbers = np.array([row[2] for row in rows]).reshape(-1, 5)
    return Detections(
        list(images),
        list(names),
        np.array([images[row[0]] for row in rows], np.int64),
        np.array([names[row[1]] for row in rows], np.int64),
        as_boxes(numbers[:, 1:]),
        numbers[:, 0],
    )


def _csv_rows(path: Path) -> Iterator[Row]:
    table = read_rows(path, lambda keys: set(CSV_HEADER) <= set(keys), "the columns " + ",".join(CSV_HEADER))
    columns = [[*map(column_key, table.header)].index(name) for name in CSV_HEADER]
    for line, row in table.rows:
        image, name = (re.sub(f"^'(?={FORMULA})", "", row[column]) for column in columns[:2])
        if not image or not name:
            raise UserError(f"{path}, line {line}: the image or the class is empty.\nFill it in, or remove the row.")
        yield image, name, _scored_box([row[column] for column in columns[2:]], 0, f"{path}, line {line}")


def _voc_rows(path: Path, classes: Sequence[str]) -> Iterator[Row]:
    """Files named like comp4_det_test_cat.txt or cat.txt, with lines `id score xmin ymin xmax ymax`."""
    files = sorted(path.glob("[!.]*.txt")) if path.is_dir() else [path]
    by_class: dict[str, Path] = {}
    for file in files:
        fits = [name for name in classes if ("_" + class_key(file.stem)).endswith("_" + class_key(name))]
        name = max(fits, key=len, default=file.stem)
        if by_class.setdefault(name, file) != file:
            raise UserError(
                f"{by_class[name]} and {file.name} both hold results for {name}.\nKeep one set in the folder."
            )
    if not set(by_class) & set(classes):
        raise UserError(f"{path} has no result file for {some_of(classes)}.\nName each like comp4_det_test_CLASS.txt.")
    for name, file in by_class.items():
        for line, text in enumerate(read_text(file).splitlines(), 1):
            if cells := text.strip().rsplit(maxsplit=5):
                if len(cells) < 6:
                    raise UserError(f"{file}, line {line}: {len(cells)} fields.\nWrite `id score xmin ymin xmax ymax`.")
                yield cells[0], name, _scored_box(cells[1:], 1, f"{file}, line {line}")


def _scored_box(cells: Sequence[str], first_pixel: int, where: str) -> list[float]:
    score, x0, y0, x1, y1 = (number(cell, where) for cell in cells)
    if x1 < x0 - first_pixel or y1 < y0 - first_pixel:
        raise UserError(f"{where}: the box ends before it starts.\nGive its corners, not its width and height.")
    return [score, x0 - first_pixel, y0 - first_pixel, x1, y1]
