"""A VOC data set, or the devkit's result files. Both count pixels from 1."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wsod.datasets.model import Box
from wsod.datasets.names import as_file_name, as_xml_text, match_names
from wsod.datasets.readers.voc import SIDES
from wsod.datasets.results import PERSON, one_line
from wsod.datasets.writers.content import (
    EXACT_DIGITS,
    Content,
    ExportedImage,
    copy_images,
    file_names,
    short_names,
    write_lines,
)


def write_voc(content: Content, folder: Path, val: float) -> None:
    """Each image is in one list of ImageSets/Main, as datumaro loads every list that it finds there."""
    names, held_out = file_names(content.detections.images), content.held_out(val)
    classes = [as_xml_text(name) for name in content.detections.classes]
    for name, image in zip(names, content.images(), strict=True):
        write_lines(folder / "Annotations" / f"{name}.xml", [_annotation(name, image, classes)])
    for split, side in ({"train": False, "val": True} if val else {"trainval": False}).items():
        listed = [name for name, held in zip(names, held_out, strict=True) if held == side]
        write_lines(folder / "ImageSets/Main" / f"{split}.txt", listed)
    if val:
        write_lines(folder / "ImageSets/trainval.txt", names)
    labels = list(dict.fromkeys(["background", *classes]))
    if any(":" in name or name.startswith("#") for name in labels):  # a label map cannot hold these
        write_lines(folder / "dataset_meta.json", [json.dumps({"labels": labels})])
    else:
        write_lines(folder / "labelmap.txt", ["# label:color_rgb:parts:actions", *(f"{name}:::" for name in labels)])
    copy_images(content, [folder / "JPEGImages" / f"{name}.jpg" for name in names])


def _annotation(name: str, image: ExportedImage, classes: Sequence[str]) -> str:
    """People's work is marked as LabelImg and CVAT mark things: by `verified`, and by an attribute of the object."""
    annotation = Element("annotation", {"verified": "yes"} if image.by_person else {})
    _add(annotation, {"folder": "JPEGImages", "filename": f"{name}.jpg"})
    _add(SubElement(annotation, "size"), {"width": image.size[0], "height": image.size[1], "depth": 3})
    _add(annotation, {"segmented": 0})
    for found in image.boxes:
        thing = SubElement(annotation, "object")
        _add(thing, {"name": classes[found.column], "pose": "Unspecified", "truncated": 0})
        _add(thing, {"difficult": int(bool(found.by_person and found.by_person.difficult))})
        corners = _exact_pixels(found.box) if found.by_person else whole_pixels(found.box, image.size)
        _add(SubElement(thing, "bndbox"), dict(zip(SIDES, corners, strict=True)))
        if found.by_person:
            _add(SubElement(SubElement(thing, "attributes"), "attribute"), {"name": "source", "value": PERSON})
    indent(annotation)
    return tostring(annotation, "unicode")


def _exact_pixels(box: Box) -> list[str]:
    """With decimals only where the box has them."""
    x0, y0, x1, y1 = box
    return [f"{side:.{EXACT_DIGITS}f}".rstrip("0").rstrip(".") for side in (x0 + 1, y0 + 1, x1, y1)]


def whole_pixels(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The first and last column and row, from 1: at least one pixel, inside the picture."""
    x0, y0, x1, y1 = map(round, box)
    left, top = min(x0 + 1, size[0]), min(y0 + 1, size[1])
    return left, top, max(x1, left), max(y1, top)


def write_voc_results(content: Content, folder: Path) -> None:
    """An image's id is its short name, unless that would not find it again."""
    lines: list[list[str]] = [[] for _ in content.detections.classes]
    paths = content.detections.images
    names = short_names(paths)
    if len(set(names)) < len(names) or match_names(names, paths, folder) != list(range(len(paths))):
        names = paths
    for name, image in zip(map(one_line, names), content.images(), strict=True):
        for found in image.boxes:
            x0, y0, x1, y1 = found.box
            lines[found.column].append(f"{name} {found.score:.8g} {x0 + 1:.2f} {y0 + 1:.2f} {x1:.2f} {y1:.2f}")
    for name, results in zip(content.detections.classes, lines, strict=True):
        write_lines(folder / f"comp4_det_test_{as_file_name(name)}.txt", results)


def _add(parent: Element, children: Mapping[str, object]) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = as_xml_text(str(value))
