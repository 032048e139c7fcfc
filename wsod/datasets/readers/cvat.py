"""CVAT's own XML for images."""

from dataclasses import replace
from itertools import compress
from xml.etree.ElementTree import Element

from wsod.datasets.model import Box, Dataset, Entry, unused_classes
from wsod.datasets.names import stem
from wsod.datasets.readers.locating import with_images
from wsod.datasets.readers.shapes import box_around, box_of_sides, ellipse_box, points_in, turned_box
from wsod.datasets.readers.splits import Source
from wsod.datasets.readers.text import number, stated_size, text_field
from wsod.errors import UserError


def read_cvat(source: Source, root: Element) -> Dataset:
    """`root` is the file's <annotations>. A project's subsets are its splits."""
    if root.find("track") is not None:
        raise UserError(f"{source.path} holds the tracks of a video.\nExport it as `CVAT for images`, with the images.")
    images = root.findall("image")
    subsets = [image.get("subset", "") for image in images]
    chosen, notes = source.choose(["" if subset == "default" else subset for subset in subsets])
    images, subsets = list(compress(images, chosen)), list(compress(subsets, chosen))
    entries = [_entry(image, f"{source.path}, image {image.get('id', image.get('name'))}") for image in images]
    # A project's export has a folder for each subset, and may repeat names across them.
    if all(subset and (source.path.parent / "images" / subset).is_dir() for subset in set(subsets)):
        for entry, subset in zip(entries, subsets, strict=True):
            entry.path = entry.path if source.images else f"{subset}/{entry.path}"
    dataset = with_images(source, entries)
    labels = [name.text for name in root.iterfind("meta/*/labels/label/name") if name.text]
    return replace(dataset, notes=notes, problems=unused_classes(source.given, labels, entries) + dataset.problems)


def _entry(image: Element, where: str) -> Entry:
    name = text_field(image.attrib, "name", where)
    entry = Entry(name, stem(name), [], [], stated_size(image.get("width"), image.get("height")))
    for shape in image:
        entry.add(text_field(shape.attrib, "label", f"{where}, <{shape.tag}>"), _box(shape, f"{where}, <{shape.tag}>"))
    return entry


def _box(shape: Element, where: str) -> Box | None:
    """None for a tag, and for the shapes that do not outline an object: points, skeletons and cuboids."""

    def pair(first: str, second: str) -> tuple[float, float]:
        return number(shape.get(first), f"{where}, {first}"), number(shape.get(second), f"{where}, {second}")

    degrees = number(shape.get("rotation", 0), where)
    if shape.tag == "box" and (box := box_around([pair("xtl", "ytl"), pair("xbr", "ybr")])):
        return turned_box(box, degrees)
    if shape.tag == "ellipse":
        return ellipse_box(pair("cx", "cy"), pair("rx", "ry"), degrees)
    if shape.tag == "mask":
        return box_of_sides(*pair("left", "top"), *pair("width", "height"))
    if shape.tag in ("polygon", "polyline"):
        return box_around(points_in([point.split(",") for point in shape.get("points", "").split(";")], where))
    return None
