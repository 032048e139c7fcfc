"""A YOLO data.yaml, read as Ultralytics reads it: parallel images/ and labels/, with a text file an image."""

import os
import re
import stat
from itertools import compress
from pathlib import Path
from typing import Any

from wsod.datasets.model import Dataset, Entry, unused_classes
from wsod.datasets.names import stem
from wsod.datasets.readers.folders import is_image, list_files, list_images, suffix_of, unread_files
from wsod.datasets.readers.locating import locate_all
from wsod.datasets.readers.splits import KINDS, Source, is_split_name
from wsod.datasets.readers.text import read_text, read_yaml
from wsod.datasets.readers.yolo_labels import (
    CLASS_LISTS,
    MAX_CLASSES,
    label_path,
    parallel_folder,
    read_class_list,
    read_labels,
    settle_unlabelled,
)
from wsod.errors import UserError, some_of
from wsod.runtime.threads import thread_map


def read_yolo(source: Source) -> Dataset:
    """Read the split of the data.yaml that `source` asks for."""
    path, images, content = source.path, source.images, read_yaml(source.path)
    content = {key.casefold(): value for key, value in content.items()} if isinstance(content, dict) else {}
    splits = {key: texts for key, value in content.items() if key in KINDS and (texts := _texts(value))}
    if not splits:
        raise UserError(f"{path} is no YOLO data set: it has no `train`.\nName the folder of its pictures there.")
    if source.split is None:  # `val: images` beside `train: images` is no other split
        splits = {key: texts for key, texts in splits.items() if key == "train" or texts != splits.get("train")}
    chosen, notes = source.choose(list(splits))
    names = _class_names(content, path)
    listings = dict.fromkeys(text for texts in compress(splits.values(), chosen) for text in texts)
    places = [_place(path, content, text, images) for text in listings]
    listed = {usual: file for place in places for usual, file in _images(place, images).items()}
    root = _plain(images or Path(os.path.commonpath([_plain(path.parent), *places])))

    def read_entry(usual: Path) -> Entry:
        name = Path(os.path.relpath(listed[usual], root)).as_posix()
        entry = Entry(name, stem(name))
        if _is_there(labels := label_path(usual)):
            read_labels(entry, labels, names, listed[usual], "kpt_shape" in content)
        return entry

    entries = list(thread_map(read_entry, listed))
    unlabelled, problems = settle_unlabelled(source.given, entries)
    for place in filter(Path.is_dir, places):
        problems += _passed_over(place, {label_path(usual) for usual in listed})
    if any(entry.tags is not None for entry in entries):
        problems += unused_classes(source.given, list(names.values()), entries)
    return Dataset(source.given, root, entries, notes=unlabelled + notes, problems=problems, scaled=True)


def _is_there(labels: Path) -> bool:
    """`Path.is_file` also says no in a folder that is closed to the user, which would make negatives."""
    try:
        return stat.S_ISREG(labels.stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False


def _passed_over(place: Path, read: set[Path]) -> list[str]:
    """The problems with a split's folder: files that are no images, and label files that have no image."""
    files, folder = list_files(place), parallel_folder(place)
    labels = [name for name in list_files(folder) if suffix_of(name) == ".txt" and Path(name).name not in CLASS_LISTS]
    stray = [name for name in labels if folder / name not in read]
    problems = unread_files(place, [name for name in files if suffix_of(name) not in (".txt", ".cache")])
    return problems + [f"These label files in {folder} have no picture: {some_of(stray)}."] * bool(stray)


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    texts = dict.fromkeys(text for text in values if isinstance(text, str) and text not in ("", "~", "null"))
    return [text.replace("\\", "/") for text in texts]


def _plain(path: Path) -> Path:
    """Absolute and without `..`, but with links kept: labels lie beside a linked images folder, not its target."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _class_names(content: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = content.get("names"), content.get("nc")
    count = int(count) if isinstance(count, str) and re.fullmatch(r"[0-9]{1,9}", count) else None
    if isinstance(names, str) and os.path.isfile(path.parent / names):  # noqa: PTH113
        names = list(read_class_list(path.parent / names).values())
    if not names and count and count <= MAX_CLASSES:
        names = [f"class_{index}" for index in range(count)]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not (
        isinstance(names, dict)
        and names
        and all(
            re.fullmatch("[0-9]{1,9}", key) and isinstance(name, str) and name.strip() for key, name in names.items()
        )
    ):
        raise UserError(f"{path} does not name its classes.\nWrite `names: [cat, dog]`, or a line `0: cat` for each.")
    if count not in (None, len(names)):
        raise UserError(f"{path} has `nc: {count}` but {len(names)} names.\nName every class, or mend nc.")
    return {int(key): name for key, name in names.items()}


def _place(path: Path, content: dict[str, Any], text: str, images: Path | None) -> Path:
    """A split's folder or list. Paths often name another machine's folders, and Roboflow adds a stray `../`."""
    bases = [base / given for given in _texts(content.get("path"))[:1] for base in (path.parent, Path())]
    places = [_plain(base / name) for base in (*bases, path.parent) for name in (text, text.removeprefix("../"))]
    parts = text.strip("/").split("/")[-16:]
    # Without its `valid`, `/content/valid/images` would be taken for the images of another split.
    last = max((index for index, part in enumerate(parts) if is_split_name(part)), default=len(parts) - 1)
    places += [_plain(path.parent.joinpath(*parts[start:])) for start in range(1, last + 1)]
    for place in places:
        if os.path.exists(place) or (images and os.path.isdir(parallel_folder(place))):  # noqa: PTH110, PTH112
            return place
    if images and any(label_path(_plain(images) / name).is_file() for name in list_images(images)):
        return _plain(images)
    raise UserError(
        f"{path} names {text:.200}, but there is no {places[0]!s:.200}.\n"
        f"Write the path of that folder or list from {path.parent}, or as an absolute path."
    )


def _images(place: Path, images: Path | None) -> dict[Path, Path]:
    """From each image's usual place, which says where its labels are, to where it really is."""
    if not place.is_file():
        folder = place if images is None else images / place.name if (images / place.name).is_dir() else images
        return {place / name: _plain(folder / name) for name in list_images(folder)}
    lines = filter(None, map(str.strip, read_text(place).splitlines()))
    usual = {line: _plain(place.parent / line.replace("\\", "/")) for line in lines}
    root = images or place.parent
    found = locate_all(root, list(usual), place)
    if odd := [line for line, name in found.items() if not is_image(name)]:
        raise UserError(f"{place} lists files that are no pictures: {some_of(odd)}.\nList the pictures themselves.")
    files = {line: _plain(root / name) for line, name in found.items()}
    return {usual[line] if images else files[line]: files[line] for line in usual}
