"""A COCO JSON file: images, categories and annotations."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsod.datasets.images import image_size
from wsod.datasets.model import Box, CocoId, Dataset, Entry, Instance, unused_classes
from wsod.datasets.readers.box_checks import check_sides
from wsod.datasets.readers.locating import with_images
from wsod.datasets.readers.shapes import box_around, box_of_sides
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.text import number, objects_in, stated_size, text_field
from wsod.errors import UserError


def read_coco(source: Source, content: dict[str, Any]) -> Dataset:
    """`content` is the parsed file."""
    path, categories = source.path, _by_id(content, "categories", source.path)
    names = {key: text_field(category, "name", f"{path}, category {key}") for key, category in categories.items()}
    annotated = content.get("annotations") is not None
    entries = {}
    for key, image in _by_id(content, "images", path).items():
        entry = entries[key] = Entry(text_field(image, "file_name", f"{path}, image {key}"), id_as_text(image["id"]))
        entry.stated_size = stated_size(image.get("width"), image.get("height"))
        if annotated:
            entry.tags, entry.instances = [], []
    dataset = with_images(source, list(entries.values()))

    info = content.get("info")
    from_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    stretches = {key: _turn_upright(entry, dataset.root) for key, entry in entries.items() if from_label_studio}
    for index, annotation in enumerate(objects_in(content.get("annotations") or [], f'{path}, "annotations"'), 1):
        where = f"{path}, annotation {index}"
        entry = referred(annotation, "image_id", entries, where)
        name = referred(annotation, "category_id", names, where)
        _annotate(entry, name, annotation, stretches.get(id_key(annotation["image_id"]), 1), where)
    check_sides(dataset, "Write each bbox as [left, top, width, height].")

    unused = unused_classes(path, list(names.values()), dataset.entries) if annotated else []
    ids = {names[key]: category["id"] for key, category in categories.items()}
    return replace(dataset, category_ids=ids, problems=unused + dataset.problems)


def id_as_text(image_id: CocoId) -> str:
    """Text from which `id_from_text` gets the id back: 12 and "12" are different ids to pycocotools."""
    return image_id if isinstance(image_id, str) and id_from_text(image_id) == image_id else json.dumps(image_id)


def id_from_text(text: str) -> CocoId:
    try:
        return json.loads(text) if text.startswith('"') or text.lstrip("-").isdecimal() else text
    except ValueError:
        return text


def id_key(value: Any) -> str:
    """Within one file 12, 12.0 and "12" are the same id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def referred(item: dict[str, Any], field: str, known: dict[str, Any], where: str) -> Any:
    if (key := id_key(item.get(field))) not in known:
        raise UserError(f"{where}: its {field} {item.get(field)!r} is not listed.\nList that id, or mend it.")
    return known[key]


def box_of_bbox(bbox: Any, where: str) -> Box:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise UserError(f"{where}: its bbox is not four numbers.\nWrite [x, y, width, height].")
    return box_of_sides(*(number(value, where) for value in bbox))


def _by_id(content: dict[str, Any], field: str, path: Path) -> dict[str, dict[str, Any]]:
    items: dict[str, dict[str, Any]] = {}
    for item in objects_in(content.get(field) or [], f'{path}, "{field}"'):
        if not isinstance(item.get("id"), int | float | str):
            raise UserError(f'{path}: one of its {field} has no "id".\nGive each a number or a text.')
        key = id_key(item["id"])
        if items.setdefault(key, item) != item:
            raise UserError(f"{path}: two of its {field} have the id {key}.\nGive each its own id.")
        item["id"] = id_from_text(key) if isinstance(item["id"], float) else item["id"]
    return items


def _turn_upright(entry: Entry, root: Path) -> float:
    """Label Studio states the size that an image is stored in, but draws on the upright one. Take the image's own.

    Returns the factor for x, and the divisor for y, of its polygons, which it scaled by the stored size.
    """
    size = image_size(root / entry.path)
    stored, entry.stated_size = entry.stated_size, size
    if size is None or stored != size[::-1]:
        return 1
    return size[0] / size[1]


def _annotate(entry: Entry, name: str, annotation: dict[str, Any], stretch: float, where: str) -> None:
    box = box_of_bbox(annotation["bbox"], where) if annotation.get("bbox") else _outline_box(annotation, where)
    if box and annotation.get("segmentation"):
        box = box[0] * stretch, box[1] / stretch, box[2] * stretch, box[3] / stretch
    entry.add(name)
    if box and entry.instances is not None:
        crowd, area = annotation.get("iscrowd") in (1, "1", "true"), annotation.get("area")
        entry.instances.append(Instance(name, box, crowd, crowd, None if area in (None, "") else number(area, where)))


def _outline_box(annotation: dict[str, Any], where: str) -> Box | None:
    polygons = annotation.get("segmentation")
    if not isinstance(polygons, list):
        return None
    values = [number(value, where) for polygon in polygons if isinstance(polygon, list) for value in polygon]
    return box_around(list(zip(values[::2], values[1::2], strict=False)))
