"""PASCAL VOC: a split file in ImageSets/Main, beside Annotations and JPEGImages."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from wsod.datasets.model import Box, Dataset, Entry, Instance
from wsod.datasets.names import match_names, stem
from wsod.datasets.readers.folders import list_files, list_images
from wsod.datasets.readers.text import number, read_text, stated_size
from wsod.errors import UserError, some_of

MAX_XML_BYTES = 2**24
SIDES = ("xmin", "ymin", "xmax", "ymax")


def voc_root(split: Path) -> Path | None:
    """The folder that holds this split file's ImageSets, if there is one."""
    return next((folder.parent for folder in split.absolute().parents[:2] if folder.name == "ImageSets"), None)


def read_voc(split: Path, base: Path, images: Path | None) -> Dataset:
    # The devkit's files for single classes add a label to each id.
    lines = (re.sub(r"\s+(-1|0|1)$", "", line.strip()) for line in read_text(split).splitlines())
    ids = list(dict.fromkeys(filter(None, lines)))
    root = images or base / "JPEGImages"
    pictures = list_images(root)
    files = [name for name in list_files(base / "Annotations") if name.lower().endswith(".xml")]
    in_images = match_names(ids, pictures, root)
    in_files = match_names(ids, [name[:-4] for name in files], base / "Annotations")
    if missing := [name for name, index in zip(ids, in_images, strict=True) if index is None]:
        raise UserError(
            f"{split} lists pictures that are not in {root}: {some_of(missing)}.\n"
            "Mend the list, or say where the pictures are with --images."
        )
    entries = [Entry(pictures[index], stem(pictures[index])) for index in in_images if index is not None]
    annotations = str(base / "Annotations")
    for entry, index in zip(entries, in_files, strict=True):
        if index is not None:
            _annotate(entry, f"{annotations}/{files[index]}")
    bare = [entry.source_id for entry in entries if entry.tags is None]
    problems = [f"{base} has no annotation for {some_of(bare)}, so their tags are unknown."] if bare else []
    return Dataset(split, root, entries, problems=problems)


def _parse(path: str) -> Element:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if os.fstat(file.fileno()).st_size > MAX_XML_BYTES:
            raise UserError(f"{path} is larger than 16 MiB, the limit for an annotation.\nReplace the file.")
        content = file.read()
    # Without its NUL bytes UTF-16 spells markup as every other encoding that the parser takes.
    markup = content.replace(b"\0", b"")
    if b"<!ENTITY" in markup:
        raise UserError(f"{path} defines XML entities, which are not read.\nWrite their text in place.")
    try:
        annotation = fromstring(content.lstrip())
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not well-formed XML: {error}.\nMend the file.") from error
    if b"xmlns" in markup:
        for element in annotation.iter():
            element.tag = element.tag.rpartition("}")[2]
    if annotation.tag != "annotation":
        raise UserError(f"{path} is no VOC annotation: its root is <{annotation.tag}>.\nReplace the file.")
    return annotation


def _annotate(entry: Entry, path: str) -> None:
    annotation = _parse(path)
    entry.tags, entry.instances = [], []
    for element in annotation.findall("object"):
        name, difficult, box = _text(element, "name"), _difficult(element, path), element.find("bndbox")
        if not name:
            raise UserError(f"{path} has an <object> without a <name>.\nName its class.")
        if not difficult:
            entry.tags.append(name)
        if box is None:
            entry.instances = None
        elif entry.instances is not None:
            entry.instances.append(Instance(name, _box(box, path), difficult))
    if (size := annotation.find("size")) is not None:
        entry.stated_size = stated_size(_text(size, "width"), _text(size, "height"))


def _text(element: Element, child: str) -> str:
    return element.findtext(child, "").strip()


def _difficult(element: Element, path: str) -> bool:
    word = _text(element, "difficult").lower()
    if word in ("", "0", "false", "unspecified", "true"):
        return word == "true"
    return number(word, f"{path}, <difficult>") != 0


def _box(box: Element, path: str) -> Box:
    where = f"{path}, <bndbox>"
    x0, y0, x1, y1 = [number(box.findtext(side, ""), where) for side in SIDES]
    # VOC counts pixels from 1, and includes both ends.
    return max(min(x0, x1) - 1, 0), max(min(y0, y1) - 1, 0), max(x0, x1), max(y0, y1)
