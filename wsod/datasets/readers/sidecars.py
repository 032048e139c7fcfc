"""A folder with an annotation file for each image, beside it or in a subfolder: VOC, labelme, CreateML or YOLO."""

import re
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

from wsod.datasets.model import Dataset, Entry, class_key, unused_classes
from wsod.datasets.names import stem
from wsod.datasets.readers.class_folders import class_folders, top_folder
from wsod.datasets.readers.class_names import NO_CLASS
from wsod.datasets.readers.createml import annotate_createml, is_createml
from wsod.datasets.readers.folders import is_derived, is_image, list_images, suffix_of, unread_files
from wsod.datasets.readers.labelme import annotate_labelme, is_labelme
from wsod.datasets.readers.locating import pair_files
from wsod.datasets.readers.splits import Source, splits_of_paths
from wsod.datasets.readers.text import read_json
from wsod.datasets.readers.voc import read_annotation
from wsod.datasets.readers.yolo_labels import CLASS_LISTS, read_class_list, read_labels, settle_unlabelled
from wsod.errors import UserError, some_of
from wsod.runtime.threads import thread_map

STARTS = {
    ".xml": rb"<(\w+:)?annotation[\s>/]",
    ".json": rb'"(shapes|coordinates|imagePath|imageData)"\s*:',
    ".txt": rb"\A\W*\d+(\.0*)?([ \t]+[-+.\deE]+){4}",
}
"""By suffix, what the start of an annotation file holds, and that of a caption or of a photo's metadata does not."""
FILES_TO_TRY = 200
OWN_FILES = (*CLASS_LISTS, "notes.json", "labels.cache", "labelmap.txt", "obj.data", "train.txt")
"""What labelling tools write besides the annotations."""


def read_sidecars(source: Source, files: Sequence[str]) -> Dataset | None:
    """None if the folder's `files` hold no such annotations, or only a few among the images of class folders."""
    folder, root = source.path, source.images or source.path
    if not (kind := _kind(folder, files)):
        return None
    suffix, candidates = kind
    images = [path for path in (list_images(root) if source.images else files) if is_image(path)]
    images = [path for path in images if not is_derived(path)]
    if not (paired := pair_files(root, images, candidates)):
        return None
    chosen, notes = source.choose(splits_of_paths(images))
    entries = [Entry(path, stem(path)) for path in compress(images, chosen)]
    lists = [folder / name for name in files if Path(name).name in CLASS_LISTS] if suffix == ".txt" else []
    names = _class_names(folder, lists) if suffix == ".txt" else None
    readers: dict[str, Callable[[Entry, Path], None]] = {
        ".xml": read_annotation,
        ".json": _read_json,
        ".txt": lambda entry, path: read_labels(entry, path, names, root / entry.path, keypoints=False),
    }
    annotated = [entry for entry in entries if entry.path in paired]
    list(thread_map(lambda entry: readers[suffix](entry, folder / paired[entry.path]), annotated))

    by_folder, _ = class_folders(root, images)
    if _folders_are_classes(by_folder, annotated):
        _add_folder_tags(entries, by_folder)
    elif len(by_folder) > 1 and 2 * len(paired) < len(images) and names is None:
        return None
    elif by_folder:
        notes.append(f"{folder}: the classes come from its {suffix} files, and not from the names of its folders.")

    problems = unused_classes(source.given, list(names.values()), entries) if names else []
    # YOLO leaves out the label files of negatives. Where most are lacking, the labelling has only begun.
    if suffix == ".txt" and not source.images and 2 * len(annotated) >= len(entries):
        unlabelled, unknown = settle_unlabelled(source.given, entries)
        notes, problems = notes + unlabelled, problems + unknown
    elif unknown := [entry.path for entry in entries if entry.tags is None]:
        problems.append(f"{folder} has no {suffix} file for {some_of(unknown)}, so their tags are unknown.")
    if suffix == ".txt" and names is None:
        problems.append(f"{folder} does not name its classes. Add a classes.txt, with a name on each line.")
    if stray := sorted({*candidates} - {*paired.values()}):
        problems.append(f"These files in {folder} have no picture, and are not read: {some_of(stray)}.")
    others = [name for name in files if suffix_of(name) != suffix and Path(name).name not in OWN_FILES]
    return Dataset(source.given, root, entries, notes=notes, problems=problems + unread_files(folder, others))


def _kind(folder: Path, files: Sequence[str]) -> tuple[str, list[str]] | None:
    """The suffix that the most annotation files have, and the files with it."""
    kinds = []
    for suffix, start in STARTS.items():
        names = [name for name in files if suffix_of(name) == suffix and Path(name).name not in OWN_FILES]
        if any(re.search(start, _start_of(folder / name)) for name in names[:: len(names) // FILES_TO_TRY + 1]):
            kinds.append((suffix, names))
    return max(kinds, key=lambda kind: len(kind[1]), default=None)


def _start_of(path: Path) -> bytes:
    """Without the NUL bytes of UTF-16."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096).replace(b"\0", b"")


def _class_names(folder: Path, lists: list[Path]) -> dict[int, str] | None:
    """From the lists of classes in the folder, or else from one just above it."""
    lists = lists or [path for name in CLASS_LISTS if (path := folder.absolute().parent / name).is_file()]
    names = [read_class_list(path) for path in lists]
    for path, other in zip(lists, names, strict=True):
        if other != names[0]:
            raise UserError(f"{lists[0]} and {path} list different classes.\nKeep the right one, or pass one folder.")
    return names[0] if names else None


def _read_json(entry: Entry, path: Path) -> None:
    content = read_json(path)
    if is_labelme(content):
        annotate_labelme(entry, content, path)
    elif is_createml(content) and len(content) == 1:
        annotate_createml(entry, content[0], str(path))
    else:
        raise UserError(f"{path} is no labelme or CreateML annotation of one picture.\nMove it out of the folder.")


def _folders_are_classes(folders: set[str], annotated: Sequence[Entry]) -> bool:
    """Whether the annotations of some image name the folder that it is in."""
    classes = {class_key(name) for name in folders} - NO_CLASS
    return any(
        classes & {class_key(top_folder(entry.path))} & {*map(class_key, entry.class_names)} for entry in annotated
    )


def _add_folder_tags(entries: Sequence[Entry], folders: set[str]) -> None:
    for entry in entries:
        if (top := top_folder(entry.path)) in folders and entry.tags is None:
            entry.tags = [top]
