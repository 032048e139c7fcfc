"""Label Studio's own exports: JSON, and the flat JSON-MIN, CSV and TSV. Its COCO, YOLO and VOC go to those readers."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wsod.datasets.images import image_size
from wsod.datasets.model import Box, Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers.columns import ignored_columns, image_column, is_label_name
from wsod.datasets.readers.folders import is_image
from wsod.datasets.readers.locating import with_images
from wsod.datasets.readers.shapes import box_around, box_of_sides, ellipse_box, points_in, scaled_box, turned_box
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.text import Table, column_key, json_in_cell, number, object_field, objects_in, stated_size
from wsod.errors import UserError, some_of

NAME_FIELDS = (
    *("rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "keypointlabels"),
    *("labels", "choices", "taxonomy"),
)
BOOKKEEPING = ("id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement", "history")

Region = dict[str, Any]
"""A result's value, with `original_width` and `original_height`, as the flat exports give it."""


@dataclass(frozen=True)
class Annotation:
    """What one person said of one image."""

    image: str
    regions: list[Region] | None
    """None stands for a task that nobody has annotated."""
    where: str
    ground_truth: bool = False
    time: str = ""


def is_tasks(content: Any) -> bool:
    return isinstance(content, list) and any(
        isinstance(task, dict) and isinstance(task.get("data"), dict) for task in content[:1]
    )


def is_export(table: Table) -> bool:
    keys = {*map(column_key, table.header)}
    return {"annotationid", "annotator"} <= keys or any(
        '"original_width"' in cell for _, row in table.rows for cell in row
    )


def read_tasks(source: Source, tasks: list[Any]) -> Dataset:
    """Read the JSON export. Predictions, drafts and skipped tasks are no annotations."""
    annotations = []
    for index, task in enumerate(objects_in(tasks, str(source.path)), 1):
        where = f"{source.path}, task {index}"
        image = _image_of(object_field(task, "data", where), where)
        annotations.append(Annotation(image, None, where))
        for made in objects_in(task.get("annotations") or task.get("completions") or [], f"{where}, its annotations"):
            if not (made.get("was_cancelled") or made.get("skipped")):
                regions = _regions(objects_in(made.get("result") or [], f"{where}, its result"), where)
                time = str(made.get("updated_at") or made.get("created_at") or "")
                annotations.append(Annotation(image, regions, where, made.get("ground_truth") is True, time))
    return _dataset(source, annotations)


def read_rows(source: Source, table: Table) -> Dataset:
    """Read a flat export, which has a row for each annotation and a column for each control of the labelling config."""
    keys, image = [column_key(name) for name in table.header], image_column(table, source.path)
    others = [index for index, key in enumerate(keys) if index != image and key not in BOOKKEEPING]
    controls = [
        index
        for index in others
        if is_label_name(table.header[index]) or any(_holds_regions(cell) for cell in table.column(index))
    ]
    if not controls and len(others) > 1:
        names = some_of([table.header[index] for index in others])
        raise UserError(f"{source.path} does not say which of {names} holds the tags.\nExport it as JSON.")
    controls = controls or others
    annotations = []
    for line, row in table.rows:
        where, cells = f"{source.path}, line {line}", dict(zip(keys, row, strict=True))
        regions = [region for index in controls for region in _regions_in_cell(row[index], where)]
        annotated = regions or cells.get("annotationid", "unstated")
        annotations.append(
            Annotation(row[image], regions if annotated else None, where, time=cells.get("updatedat", ""))
        )
    dataset = _dataset(source, annotations)
    ignored = ignored_columns(source.path, table, [index for index in others if index not in controls])
    return replace(dataset, notes=dataset.notes + ignored)


def _image_of(data: dict[str, Any], where: str) -> str:
    if isinstance(image := data.get("image"), str):
        return image
    texts = [text for text in data.values() if isinstance(text, str) and is_image(text)]
    if len(texts) != 1:
        raise UserError(f'{where} does not name one picture.\nGive its data a field "image".')
    return texts[0]


def _regions(results: list[dict[str, Any]], where: str) -> list[Region]:
    """Results that share an id describe one region: its shape, its labels, and choices that are its attributes."""
    regions: dict[str, Region] = {}
    for index, result in enumerate(results):
        if result.get("type") != "relation":
            size = {key: result[key] for key in ("original_width", "original_height") if key in result}
            value = object_field(result, "value", f"{where}, a result") | size
            key = str(result.get("id", index))
            clash = any(field in value and field in regions.get(key, ()) for field in NAME_FIELDS)
            regions.setdefault(f"{key} {index}" if clash else key, {}).update(value)
    return list(regions.values())


def _holds_regions(cell: str) -> bool:
    return cell.startswith(("[", "{")) and any(f'"{field}"' in cell for field in NAME_FIELDS)


def _regions_in_cell(cell: str, where: str) -> list[Region]:
    """A single choice is written as plain text, and all else as JSON."""
    parsed = json_in_cell(cell)
    if parsed is None and cell.startswith(("[", "{")):
        raise UserError(f"{where}: a cell holds broken JSON.\nExport the file again.")
    items = parsed if isinstance(parsed, list) else [parsed or cell] if cell else []
    return [item if isinstance(item, dict) else {"choices": [item]} for item in items]


def _dataset(source: Source, annotations: list[Annotation]) -> Dataset:
    """Of several annotations of an image, the one marked as ground truth counts, or else the latest."""
    source.refuse_split()
    best = {annotation.image: annotation for annotation in annotations}
    for annotation in sorted(annotations, key=lambda made: (made.regions is not None, made.ground_truth, made.time)):
        best[annotation.image] = annotation
    dataset = with_images(source, [Entry(image, "") for image in best])
    nameless = 0
    for entry, annotation in zip(dataset.entries, best.values(), strict=True):
        entry.source_id = stem(entry.path)
        nameless += _annotate(entry, annotation, dataset.root)
    counts = Counter(annotation.image for annotation in annotations if annotation.regions is not None)
    remarks = {
        "pictures have no annotation by a person, so their tags are unknown": len(best) - len(counts),
        "pictures have several annotations; the ground truth counts, or else the latest": sum(
            count > 1 for count in counts.values()
        ),
        "results name no class, and are ignored": nameless,
    }
    return replace(dataset, notes=[f"{source.path}: {count} {remark}." for remark, count in remarks.items() if count])


def _annotate(entry: Entry, annotation: Annotation, root: Path) -> int:
    """Returns the number of regions that name no class. With only those, it is not known what the image holds."""
    if annotation.regions is None:
        return 0
    named = [(region, names) for region in annotation.regions if (names := _names(region, annotation.where))]
    if named or not annotation.regions:
        entry.tags, entry.instances = [], []
    # The browser shows an image upright, so percentages are of that size, whichever size the task states.
    size = image_size(root / entry.path) if named else None
    for region, names in named:
        size = size or stated_size(region.get("original_width"), region.get("original_height"))
        box = _box(region, size, annotation.where)
        for name in names:
            entry.add(name, box)
    entry.stated_size = size
    return len(annotation.regions) - len(named)


def _names(region: Region, where: str) -> list[str]:
    names: Any = next((region[field] for field in NAME_FIELDS if region.get(field)), [])
    if isinstance(names, list):
        names = [name[-1] if isinstance(name, list) and name else name for name in names]  # a taxonomy gives paths
        if all(isinstance(name, str | int) for name in names):
            return [str(name).strip() for name in names]
    raise UserError(f"{where}: the labels of a result are not a list of names.\nExport the file again.")


def _box(region: Region, size: tuple[int, int] | None, where: str) -> Box | None:
    """None for choices, key points and brush strokes."""
    if not region.keys() & {"points", "radiusX", "height"}:
        return None
    if size is None:
        raise UserError(f"{where}: the picture's size is not known.\nSay where the pictures are with --images.")
    across, down = size[0] / 100, size[1] / 100

    def pair(first: str, second: str) -> tuple[float, float]:
        return number(region.get(first), where) * across, number(region.get(second), where) * down

    if "points" in region:
        box = box_around(points_in(region["points"], where))
        return box and scaled_box(box, (across, down))
    degrees = number(region.get("rotation") or 0, where)
    if "radiusX" in region:
        return ellipse_box(pair("x", "y"), pair("radiusX", "radiusY"), degrees)
    return turned_box(box_of_sides(*pair("x", "y"), *pair("width", "height")), degrees, pivot=pair("x", "y"))
