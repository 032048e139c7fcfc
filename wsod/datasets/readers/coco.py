"""A COCO JSON file: images, categories and annotations."""

import json
from pathlib import Path
from typing import Any

from wsod.datasets.model import Box, CocoId, Dataset, Entry, Instance, unused_classes
from wsod.datasets.readers.folders import locate
from wsod.datasets.readers.text import number, read_json, stated_size
from wsod.errors import UserError, some_of


def read_coco(path: Path, images: Path | None) -> Dataset:
    content = read_json(path)
    if not isinstance(content, dict) or "images" not in content:
        raise UserError(f'{path} is no COCO data set: it has no "images".\nPass a file with images and annotations.')
    pictures, categories = _by_id(content, "images", path), _by_id(content, "categories", path)
    names = {key: text_field(category, "name", f"{path}, category {key}") for key, category in categories.items()}
    files = [text_field(picture, "file_name", f"{path}, image {key}") for key, picture in pictures.items()]
    root = images or _usual_root(path, files)
    found = locate(root, files)

    annotated = content.get("annotations") is not None
    entries: dict[str, Entry] = {}
    by_id = {}
    for (key, picture), file in zip(pictures.items(), files, strict=True):
        entry = Entry(found.get(file, file), id_as_text(picture["id"]))
        entry.stated_size = stated_size(picture.get("width"), picture.get("height"))
        if annotated:
            entry.tags, entry.instances = [], []
        if entries.setdefault(entry.path, entry) is not entry:
            raise UserError(f"{path} lists the picture {entry.path} twice.\nGive it one id.")
        by_id[key] = entry
    for index, annotation in enumerate(objects_in(content.get("annotations") or [], f'{path}, "annotations"'), 1):
        where = f"{path}, annotation {index}"
        entry, name = referred(annotation, "image_id", by_id, where), referred(annotation, "category_id", names, where)
        _annotate(entry, name, annotation, where)

    problems = unused_classes(path, list(names.values()), list(entries.values())) if annotated else []
    if missing := [file for file in files if file not in found]:
        problems.append(
            f"{len(missing)} of the {len(files)} pictures of {path} are not in {root}: {some_of(missing)}. "
            "Say where they are with --images."
        )
    ids = {names[key]: category["id"] for key, category in categories.items()}
    return Dataset(path, root, list(entries.values()), category_ids=ids, problems=problems)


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


def objects_in(items: Any, where: str) -> list[dict[str, Any]]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UserError(f"{where} is not a list of objects.\nWrite it as COCO does.")
    return items


def text_field(item: dict[str, Any], field: str, where: str) -> str:
    if not isinstance(value := item.get(field), str | int) or not str(value).strip():
        raise UserError(f'{where} has no "{field}".\nAdd it.')
    return str(value).strip()


def box_of_bbox(bbox: Any, where: str) -> Box:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise UserError(f"{where}: its bbox is not four numbers.\nWrite [x, y, width, height].")
    x, y, width, height = (number(value, where) for value in bbox)
    # A box that was dragged up or to the left has a negative side.
    return min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)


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


def _annotate(entry: Entry, name: str, annotation: dict[str, Any], where: str) -> None:
    entry.tags = entry.tags or []
    entry.tags.append(name)
    box = box_of_bbox(annotation["bbox"], where) if annotation.get("bbox") else _outline_box(annotation, where)
    if box is None:
        entry.instances = None
    elif entry.instances is not None:
        crowd = annotation.get("iscrowd") in (1, "1", "true")
        area = annotation.get("area")
        entry.instances.append(Instance(name, box, crowd, crowd, number(area, where) if area else None))


def _outline_box(annotation: dict[str, Any], where: str) -> Box | None:
    polygons = annotation.get("segmentation")
    if not isinstance(polygons, list):
        return None
    points = [number(value, where) for polygon in polygons if isinstance(polygon, list) for value in polygon]
    return (min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])) if len(points) > 3 else None


def _usual_root(path: Path, files: list[str]) -> Path:
    """Where COCO itself, CVAT, FiftyOne, Roboflow or Label Studio put the pictures: the place that has the most."""
    here, above, split = path.parent, path.absolute().parent.parent, path.stem.rpartition("_")[2]
    places = [here, here / split, here / "images" / split, here / "images", here / "data"]
    places += [above / split, above / "images" / split, above / "images", above]
    sample = files[:: len(files) // 20 + 1]
    return max(places, key=lambda place: sum((place / file).is_file() for file in sample))
