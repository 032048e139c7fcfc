"""PASCAL VOC: a split file in ImageSets/Main, beside Annotations and JPEGImages."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from wsod.datasets.folders import list_files, list_pictures
from wsod.datasets.model import Dataset, Entry, Instance
from wsod.datasets.names import match_names, stem
from wsod.datasets.text import number, read_text
from wsod.errors import UserError, some_of
from wsod.progress import log

MAX_XML_BYTES = 2**24


def voc_root(split: Path) -> Path | None:
    """The folder that holds this split file's ImageSets, if there is one."""
    return next((folder.parent for folder in split.absolute().parents[:2] if folder.name == "ImageSets"), None)


def read_voc(split: Path, base: Path, images: Path | None) -> Dataset:
    # The devkit's files for single classes add a label to each id.
    lines = (re.sub(r"\s+(-1|0|1)$", "", line.strip()) for line in read_text(split).splitlines())
    ids = list(dict.fromkeys(filter(None, lines)))
    root = images or base / "JPEGImages"
    pictures = list_pictures(root)
    files = [name for name in list_files(base / "Annotations") if name.lower().endswith(".xml")]
    in_pictures = match_names(ids, pictures, root)
    in_files = match_names(ids, [name[:-4] for name in files], base / "Annotations")
    if missing := [name for name, index in zip(ids, in_pictures, strict=True) if index is None]:
        raise UserError(
            f"{split} lists pictures that are not in {root}: {some_of(missing)}.\n"
            "Mend the list, or say where the pictures are with --images."
        )
    entries = [Entry(pictures[index], stem(pictures[index])) for index in in_pictures if index is not None]
    for entry, index in zip(entries, in_files, strict=True):
        if index is not None:
            _annotate(entry, base / "Annotations" / files[index])
    if bare := [entry.source_id for entry in entries if entry.tags is None]:
        log.warning("%s has no annotation for %s, so their tags are unknown.", base, some_of(bare))
    return Dataset(split, root, entries)


def _annotate(entry: Entry, path: Path) -> None:
    if path.stat().st_size > MAX_XML_BYTES:
        raise UserError(f"{path} is larger than 16 MiB, the limit for an annotation.\nReplace the file.")
    try:
        annotation = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise UserError(f"{path} is not plain, well-formed XML: {error}.\nMend the file.") from error
    if annotation.tag.rpartition("}")[2] != "annotation":
        raise UserError(f"{path} is no VOC annotation: its root is <{annotation.tag}>.\nReplace the file.")
    objects = [
        (element, _text(element, "name"), _difficult(element, path)) for element in annotation.findall("{*}object")
    ]
    if not all(name for _, name, _ in objects):
        raise UserError(f"{path} has an <object> without a <name>.\nName its class.")
    entry.tags = [name for _, name, difficult in objects if not difficult]
    if all(element.find("{*}bndbox") is not None for element, _, _ in objects):
        entry.instances = [Instance(name, _box(element, path), difficult) for element, name, difficult in objects]
    width, height = (_text(annotation, "size/{*}" + side) for side in ("width", "height"))
    if width.isdecimal() and height.isdecimal():
        entry.stated_size = int(width), int(height)


def _text(element: Element, child: str) -> str:
    return (element.findtext("{*}" + child) or "").strip()


def _difficult(element: Element, path: Path) -> bool:
    word = _text(element, "difficult").lower()
    if word in ("", "false", "unspecified", "true"):
        return word == "true"
    return number(word, f"{path}, <difficult>") != 0


def _box(element: Element, path: Path) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = (
        number(_text(element, "bndbox/{*}" + side), f"{path}, <{side}>") for side in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1, and includes both ends.
    return max(min(x0, x1) - 1, 0), max(min(y0, y1) - 1, 0), max(x0, x1), max(y0, y1)
