"""Apple's CreateML JSON: a list of images, whose boxes are a centre and two sides in pixels."""

from typing import Any

from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers.locating import with_images
from wsod.datasets.readers.shapes import box_of_centre
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.text import number, object_field, objects_in, text_field

IMAGE_FIELDS = ("image", "imagefilename", "imageFilename")
OBJECT_FIELDS = ("annotations", "annotation")


def is_createml(content: Any) -> bool:
    return (
        isinstance(content, list)
        and all(isinstance(item, dict) and item.keys() & IMAGE_FIELDS for item in content)
        and any(isinstance(item.get(field), list) for item in content for field in OBJECT_FIELDS)
    )


def read_createml(source: Source, content: list[dict[str, Any]]) -> Dataset:
    """`content` is the parsed file."""
    entries = []
    for index, item in enumerate(content, 1):
        where = f"{source.path}, image {index}"
        name = text_field(item, next(field for field in IMAGE_FIELDS if field in item), where)
        entries.append(Entry(name, stem(name)))
        annotate_createml(entries[-1], item, where)
    return with_images(source, entries)


def annotate_createml(entry: Entry, item: dict[str, Any], where: str) -> None:
    """Fill in `entry` from one item of the list."""
    objects = next((item[field] for field in OBJECT_FIELDS if item.get(field) is not None), None)
    if objects is None:
        return
    entry.tags, entry.instances = [], []
    for found in objects_in(objects, f"{where}, its annotations"):
        place = object_field(found, "coordinates", where)
        box = box_of_centre(*(number(place.get(key), f"{where}, {key}") for key in ("x", "y", "width", "height")))
        entry.add(text_field(found, "label", where), box)
