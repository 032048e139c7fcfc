"""A YOLO data.yaml, read as Ultralytics reads it: parallel images/ and labels/, with a text file a picture."""

import os
import re
from pathlib import Path
from typing import Any

from wsod.datasets.model import Dataset, Entry, unused_classes
from wsod.datasets.names import stem
from wsod.datasets.readers.folders import list_images, locate, unread_files
from wsod.datasets.readers.text import read_text, read_yaml
from wsod.datasets.readers.yolo_labels import label_path, read_labels
from wsod.errors import UserError, some_of
from wsod.runtime.threads import thread_map

SPLITS = ("train", "val", "test")
MAX_CLASSES = 100_000


def yaml_and_split(path: Path) -> tuple[Path, str] | None:
    """`data.yaml` is its training split, and `data.yaml:val` another one. None for any other form of DATA."""
    match = re.fullmatch(r"(.*\.ya?ml)(?::(\w+))?", path.name, re.IGNORECASE)
    return (path.with_name(match[1]), match[2] or "train") if match else None


def read_yolo(source: Path, path: Path, split: str, images: Path | None) -> Dataset:
    content = read_yaml(path)
    if not isinstance(content, dict) or not any(_texts(content.get(name)) for name in SPLITS):
        raise UserError(f"{path} is no YOLO data set: it has no `train`.\nName the folder of its pictures there.")
    splits = [name for name in SPLITS if _texts(content.get(name))]
    if not _texts(content.get(split)):
        raise UserError(f"{path} has no split `{split}`.\nPass {' or '.join(f'{path}:{name}' for name in splits)}.")
    names = _class_names(content, path)
    places = [_place(path, content, text, images) for text in _texts(content[split])]
    listed = {usual: file for place in places for usual, file in _images(place, images).items()}
    root = _plain(images or Path(os.path.commonpath([_plain(path.parent), *places])))

    def read_entry(usual: Path) -> Entry:
        instances = read_labels(label_path(usual), names, listed[usual], "kpt_shape" in content)
        name = Path(os.path.relpath(listed[usual], root)).as_posix()
        return Entry(name, stem(name), [instance.name for instance in instances], instances)

    entries = list(thread_map(read_entry, listed))
    bare = [usual.name for usual in listed if not label_path(usual).is_file()]
    problems = [problem for place in places for problem in unread_files(place, besides=(".txt", ".cache"))]
    if bare and len(bare) == len(entries):
        problems.append(f"{source} has no label files, such as {label_path(next(iter(listed)))}, so has no tags.")
        return Dataset(source, root, [Entry(entry.path, entry.source_id) for entry in entries], problems=problems)
    notes = [f"{source}: {len(bare)} pictures have no label file, so hold none of the classes."] if bare else []
    if others := [f"{path}:{name}" for name in splits if source == path and content[name] != content[split]]:
        notes.append(f"{path} stands for its train split. It also has {' and '.join(others)}.")
    problems += unused_classes(source, list(names.values()), entries)
    return Dataset(source, root, entries, notes=notes, problems=problems)


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [text.replace("\\", "/") for text in values if isinstance(text, str) and text not in ("", "~", "null")]


def _plain(path: Path) -> Path:
    """Absolute and without `..`, but with links kept: labels lie beside a linked images folder, not its target."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _class_names(content: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = content.get("names"), content.get("nc")
    count = int(count) if isinstance(count, str) and re.fullmatch(r"[0-9]{1,9}", count) else None
    if not names and count and count <= MAX_CLASSES:
        names = [f"class_{index}" for index in range(count)]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not (
        isinstance(names, dict)
        and names
        and all(key.isdecimal() and isinstance(name, str) and name.strip() for key, name in names.items())
    ):
        raise UserError(f"{path} does not name its classes.\nWrite `names: [cat, dog]`, or a line `0: cat` for each.")
    if count not in (None, len(names)):
        raise UserError(f"{path} has `nc: {count}` but {len(names)} names.\nName every class, or mend nc.")
    return {int(key): name for key, name in names.items()}


def _place(path: Path, content: dict[str, Any], text: str, images: Path | None) -> Path:
    """A split's folder or list. `path:` often names another machine's folder, and Roboflow adds a stray `../`."""
    bases = [*(base / given for given in _texts(content.get("path")) for base in (path.parent, Path())), path.parent]
    places = [_plain(base / name) for base in bases for name in (text, text.removeprefix("../"))]
    for place in places:
        if place.exists() or (images and label_path(place / "any").parent.is_dir()):
            return place
    raise UserError(
        f"{path} names {text}, but there is no {places[0]}.\n"
        "Mend the path, or say where the pictures are with --images."
    )


def _images(place: Path, images: Path | None) -> dict[Path, Path]:
    """From each picture's usual place, which says where its labels are, to where it really is."""
    if not place.is_file():
        folder = place if images is None else images / place.name if (images / place.name).is_dir() else images
        return {place / name: _plain(folder / name) for name in list_images(folder)}
    lines = filter(None, map(str.strip, read_text(place).splitlines()))
    usual = {line: _plain(place.parent / line.replace("\\", "/")) for line in lines}
    root = images or place.parent
    found = locate(root, list(usual))
    if missing := [line for line in usual if line not in found]:
        raise UserError(
            f"{place} lists pictures that are not in {root}: {some_of(missing)}.\n"
            "Mend the list, or say where the pictures are with --images."
        )
    files = {line: _plain(root / name) for line, name in found.items()}
    return {usual[line] if images else files[line]: files[line] for line in usual}
