"""A VOC data set, or the devkit's result files. Both count pixels from 1."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wsod.datasets.model import Box
from wsod.datasets.names import as_file_name, as_xml_text
from wsod.datasets.readers.voc import SIDES
from wsod.datasets.writers.content import Content, copy_images, file_names, short_names, write_lines


def write_voc(content: Content, folder: Path, val: float) -> None:
    names, held_out = file_names(content.detections.images), content.held_out(val)
    for name, (_, size, found) in zip(names, content.pictures(), strict=True):
        annotation = Element("annotation")
        _add(annotation, {"folder": "JPEGImages", "filename": f"{name}.jpg"})
        _add(SubElement(annotation, "size"), {"width": size[0], "height": size[1], "depth": 3})
        _add(annotation, {"segmented": 0})
        for column, _, box in found:
            thing = SubElement(annotation, "object")
            _add(thing, {"name": content.detections.classes[column], "pose": "Unspecified"})
            _add(thing, {"truncated": 0, "difficult": 0})
            _add(SubElement(thing, "bndbox"), dict(zip(SIDES, whole_pixels(box, size), strict=True)))
        indent(annotation)
        write_lines(folder / "Annotations" / f"{name}.xml", [tostring(annotation, "unicode")])
    splits = {"trainval": (False, True), "train": (False,), "val": (True,)} if val else {"trainval": (False,)}
    for split, sides in splits.items():
        listed = [name for name, side in zip(names, held_out, strict=True) if side in sides]
        write_lines(folder / "ImageSets/Main" / f"{split}.txt", listed)
    copy_images(content, [folder / "JPEGImages" / f"{name}.jpg" for name in names])


def whole_pixels(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The first and last column and row, from 1: at least one pixel, inside the picture."""
    x0, y0, x1, y1 = map(round, box)
    left, top = min(x0 + 1, size[0]), min(y0 + 1, size[1])
    return left, top, max(x1, left), max(y1, top)


def write_voc_results(content: Content, folder: Path) -> None:
    lines: list[list[str]] = [[] for _ in content.detections.classes]
    paths = content.detections.images
    names = short_names(paths)
    for name, (_, _, found) in zip(names if len(set(names)) == len(names) else paths, content.pictures(), strict=True):
        for column, score, (x0, y0, x1, y1) in found:
            lines[column].append(f"{name} {score:.8g} {x0 + 1:.2f} {y0 + 1:.2f} {x1:.2f} {y1:.2f}")
    for name, own in zip(content.detections.classes, lines, strict=True):
        write_lines(folder / f"comp4_det_test_{as_file_name(name)}.txt", own)


def _add(parent: Element, children: Mapping[str, object]) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = as_xml_text(str(value))
