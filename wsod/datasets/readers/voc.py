"""PASCAL VOC: a split file in ImageSets/Main, beside Annotations and JPEGImages."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from wsod.datasets.model import Box, Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers.box_checks import MAX_FRACTION
from wsod.datasets.readers.folders import list_files, list_images, suffix_of
from wsod.datasets.readers.locating import locate, locate_all, pair_files
from wsod.datasets.readers.markup import read_xml
from wsod.datasets.readers.text import number, read_text, stated_size
from wsod.errors import UserError, some_of

MAX_XML_BYTES = 2**24
SIDES = ("xmin", "ymin", "xmax", "ymax")


def voc_root(split: Path) -> Path | None:
    """The folder that holds this split file's ImageSets, if there is one."""
    return next((folder.parent for folder in split.absolute().parents[:2] if folder.name == "ImageSets"), None)


def read_voc(split: Path, base: Path, images: Path | None) -> Dataset:
    """Read the images that the file `split` lists, from `images` or `base`/JPEGImages."""
    root, annotations = images or base / "JPEGImages", base / "Annotations"
    available = list_images(root)
    ids = _ids(split, root, available)
    paths = list(dict.fromkeys(map(locate_all(root, ids, split, available).__getitem__, ids)))
    files = pair_files(root, available, [name for name in list_files(annotations) if suffix_of(name) == ".xml"])
    entries = [Entry(path, stem(path)) for path in paths]
    for entry in entries:
        if entry.path in files:
            read_annotation(entry, annotations / files[entry.path])
    unknown = [entry.source_id for entry in entries if entry.tags is None]
    problems = [f"{base} has no annotation for {some_of(unknown)}, so their tags are unknown."] if unknown else []
    return Dataset(split, root, entries, problems=problems)


def read_annotation(entry: Entry, path: Path) -> None:
    """Fill in `entry` from the XML file of its image."""
    annotation = read_xml(path, MAX_XML_BYTES)
    if annotation.tag != "annotation":
        raise UserError(f"{path} is no VOC annotation: its root is <{annotation.tag}>.\nReplace the file.")
    # VOC counts pixels from 1, and includes both ends. Label Studio writes the format but counts from 0.
    first_pixel = int(all(_text(owner, "name") != "Label Studio" for owner in annotation.findall("owner")))
    entry.tags, entry.instances = [], []
    for element in annotation.findall("object"):
        if not (name := _text(element, "name")):
            raise UserError(f"{path} has an <object> without a <name>.\nName its class.")
        entry.add(name, _box(element.find("bndbox"), first_pixel, path), _difficult(element, path))
    if (size := annotation.find("size")) is not None:
        entry.stated_size = stated_size(_text(size, "width"), _text(size, "height"))


def _ids(split: Path, root: Path, available: list[str]) -> list[str]:
    """The devkit's files for single classes add a label to every id. Elsewhere `IMG 1` is a whole id."""
    lines = [line.strip() for line in read_text(split).split("\n") if line.strip()]
    ids = [re.sub(r"\s(-1|0|1)$", "", line).rstrip() for line in lines]
    if any(map(str.__eq__, ids, lines, strict=True)) or len(locate(root, lines, available)) == len(set(lines)):
        return lines
    return ids


def _text(element: Element, child: str) -> str:
    return element.findtext(child, "").strip()


def _difficult(element: Element, path: Path) -> bool:
    word = _text(element, "difficult").lower()
    if word in ("", "0", "false", "unspecified", "true"):
        return word == "true"
    return number(word, f"{path}, <difficult>") != 0


def _box(element: Element | None, first_pixel: int, path: Path) -> Box | None:
    texts = [] if element is None else [element.findtext(side, "") for side in SIDES]
    if not "".join(texts).strip():
        return None
    where = f"{path}, <bndbox>"
    x0, y0, x1, y1 = [number(text, where) for text in texts]
    if max(x0, y0, x1, y1) < MAX_FRACTION:
        first_pixel = 0
    return max(min(x0, x1) - first_pixel, 0), max(min(y0, y1) - first_pixel, 0), max(x0, x1), max(y0, y1)
