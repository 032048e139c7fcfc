"""Detections outside HDF5: wsod's CSV, COCO results and VOC result files."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO
from urllib.parse import quote, unquote

import numpy as np

from wsod.datasets.detections import Detections
from wsod.datasets.model import Dataset, class_key
from wsod.datasets.names import bare, stem
from wsod.datasets.readers.coco import box_of_bbox, id_from_text, id_key, objects_in, referred, text_field
from wsod.datasets.readers.text import (
    column_key,
    guard_formula,
    number,
    read_json,
    read_rows,
    read_text,
    unguard_formula,
)
from wsod.errors import UserError, some_of

CSV_HEADER = ["image", "class", "score", "x0", "y0", "x1", "y1"]
PERSON, MACHINE = "person", "wsod"
"""Whose a box is."""

Row = tuple[str, str, list[float]]


def write_csv(detections: Detections, stream: TextIO) -> None:
    """Where `by_person` is given, this writes a data set: it says whose each box is, and lists images with none."""
    if detections.by_person is None:
        write_rows(chain([CSV_HEADER], csv_rows(detections)), stream)
        return
    bare_images = np.setdiff1d(np.arange(len(detections.images)), detections.box_images)
    empty = ([guard_formula(detections.images[row]), *[""] * len(CSV_HEADER)] for row in bare_images)
    write_rows(chain([[*CSV_HEADER, "source"]], csv_rows(detections), empty), stream)


def csv_rows(detections: Detections) -> Iterator[list[str]]:
    """The cells of each box. A machine's box is rounded to a hundredth of a pixel, and a person's is exact."""
    columns = detections.box_images, detections.box_classes, detections.scores, detections.boxes
    for index, (image, column, score, box) in enumerate(zip(*(array.tolist() for array in columns), strict=True)):
        names = guard_formula(detections.images[image]), guard_formula(detections.classes[column])
        if detections.by_person is not None and detections.by_person[index]:
            yield [*names, f"{score:.8g}", *map(repr, box), PERSON]
        else:
            source = [] if detections.by_person is None else [MACHINE]
            yield [*names, f"{score:.8g}", *(f"{side:.2f}" for side in box), *source]


def write_rows(rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    """Lines end in LF."""
    csv.writer(stream, lineterminator="\n").writerows(rows)


def one_line(name: str) -> str:
    """Percent-encode the line breaks in a name, and spaces at its ends, which a line of results cannot hold."""
    return re.sub(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]|^\s|\s$", lambda match: quote(match[0]), name)


def read_results(path: Path, truth: Dataset) -> Detections:
    """Read a CSV, COCO results, a VOC result file or a folder of those. `truth` explains ids and file names."""
    if path.is_dir() or path.suffix.lower() == ".txt":
        rows = list(_voc_rows(path, truth.tags().classes))
    elif path.suffix.lower() in (".csv", ".tsv"):
        rows = list(_table_rows(path))
    elif path.suffix.lower() == ".json":
        rows = list(_coco_rows(path, truth))
    else:
        raise UserError(
            f"{path} holds no detections that wsod reads.\n"
            "Pass detections.h5, a CSV, COCO results or a folder of VOC result files."
        )
    images = {name: index for index, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    spelt = _spellings(truth.paths)
    names = {name: index for index, name in enumerate(dict.fromkeys(row[1] for row in rows))}
    numbers = np.array([row[2] for row in rows]).reshape(-1, 5)
    return Detections(
        [spelt.get(name, name) for name in images],
        list(names),
        np.array([images[row[0]] for row in rows], np.int64),
        np.array([names[row[1]] for row in rows], np.int64),
        numbers[:, 1:],
        numbers[:, 0],
    )


def _spellings(paths: Sequence[str]) -> dict[str, str]:
    """From the ways in which a text file gives back a name with line breaks or outer spaces, to that name."""
    names = {form for path in paths for form in (path, bare(path), stem(path))}
    spelt: dict[str, str] = {}
    for name in sorted(name for name in names if one_line(name) != name):
        spelt |= dict.fromkeys((one_line(name), name.strip(), re.sub(r"\r\n?", "\n", name).strip()), name)
    return {text: name for text, name in spelt.items() if text not in names}


def _table_rows(path: Path) -> Iterator[Row]:
    table = read_rows(path, lambda keys: set(CSV_HEADER) <= set(keys), "the columns " + ",".join(CSV_HEADER))
    columns = [[*map(column_key, table.header)].index(name) for name in CSV_HEADER]
    for line, row in table.rows:
        image, name = (unguard_formula(row[column]) for column in columns[:2])
        if image and not any(row[column] for column in columns[1:]):
            continue  # an image with no objects
        if not image or not name:
            raise UserError(f"{path}, line {line}: the image or the class is empty.\nFill it in, or remove the row.")
        where = f"{path}, line {line}"
        yield image, name, _scored_box([table.number(row[column], where) for column in columns[2:]], 0, where)


def _coco_rows(path: Path, truth: Dataset) -> Iterator[Row]:
    """A list of results, or a whole data set whose annotations have scores. Names count before ids."""
    results = read_json(path)
    images = {id_key(id_from_text(entry.source_id)): entry.path for entry in truth.entries}
    classes = {id_key(key): name for name, key in truth.category_ids.items()}
    if isinstance(results, dict) and {"images", "categories", "annotations"} <= results.keys():
        images, classes = (
            {id_key(item.get("id")): text_field(item, name, str(path)) for item in objects_in(results[key], str(path))}
            for key, name in (("images", "file_name"), ("categories", "name"))
        )
        results = results["annotations"]
    for index, result in enumerate(objects_in(results, str(path)), 1):
        where = f"{path}, result {index}"
        if "file_name" in result and "category_name" in result:
            image, name = text_field(result, "file_name", where), text_field(result, "category_name", where)
        elif not classes:
            raise UserError(f"{path} gives classes by id, and {truth.source} has no ids.\nPass the COCO JSON as truth.")
        else:
            where += f" (against {truth.source})"
            image, name = referred(result, "image_id", images, where), referred(result, "category_id", classes, where)
        if "score" not in result:
            raise UserError(f'{where} has no "score".\nPass detections, and give the true boxes to --truth.')
        yield image, name, [number(result["score"], where), *box_of_bbox(result.get("bbox"), where)]


def _voc_rows(path: Path, classes: Sequence[str]) -> Iterator[Row]:
    """Files named like comp4_det_test_cat.txt or cat.txt, with lines `id score xmin ymin xmax ymax`."""
    files = sorted(path.glob("[!.]*.txt")) if path.is_dir() else [path]
    by_class: dict[str, Path] = {}
    for file in files:
        title = unquote(file.stem)
        fits = [name for name in classes if ("_" + class_key(title)).endswith("_" + class_key(name))]
        # After the devkit's prefix comes the whole name: hot_dog is no dog, even if the truth has only dogs.
        devkit = re.fullmatch(r"comp\d+_det_(?:train|val|trainval|test)_(.+)", title)
        name = devkit[1] if devkit else max(fits, key=len, default=title)
        if by_class.setdefault(name, file) != file:
            raise UserError(
                f"{by_class[name]} and {file.name} both hold results for {name}.\nKeep one set in the folder."
            )
    if not {*map(class_key, by_class)} & {*map(class_key, classes)}:
        raise UserError(f"{path} has no result file for {some_of(classes)}.\nName each like comp4_det_test_CLASS.txt.")
    for name, file in by_class.items():
        for line, text in enumerate(read_text(file).splitlines(), 1):
            if cells := text.strip().rsplit(maxsplit=5):
                if len(cells) < 6:
                    raise UserError(f"{file}, line {line}: {len(cells)} fields.\nWrite `id score xmin ymin xmax ymax`.")
                where = f"{file}, line {line}"
                yield cells[0], name, _scored_box([number(cell, where) for cell in cells[1:]], 1, where)


def _scored_box(numbers: Sequence[float], first_pixel: int, where: str) -> list[float]:
    score, x0, y0, x1, y1 = numbers
    if x1 < x0 - first_pixel or y1 < y0 - first_pixel:
        raise UserError(f"{where}: the box ends before it starts.\nGive its corners, not its width and height.")
    return [score, x0 - first_pixel, y0 - first_pixel, x1, y1]
