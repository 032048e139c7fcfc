"""A folder of class folders, or a plain folder of pictures."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.datasets.model import NO_CLASS, Dataset, Entry, class_key, negatives_note
from wsod.datasets.names import match_names, stem
from wsod.errors import UserError, some_of

DRAWN_MARKER = ".wsod-drawn"
EXPORT_MARKER = ".wsod-export"
RUN_MARKER = ".wsod-run"
MARKERS = frozenset((DRAWN_MARKER, EXPORT_MARKER, RUN_MARKER))
"""A subfolder with one of these files holds what wsod wrote, which is not the user's data."""
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
OTHER_PICTURES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm")


def list_files(root: Path) -> list[str]:
    """Sorted relative POSIX paths of the files below a folder, without hidden files and archive litter."""
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        if here != root and not MARKERS.isdisjoint(files):
            folders.clear()
            continue
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = [name for name in folders if _visible(name) and (here / name).resolve() not in above]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        found += [prefix + name for name in files if _visible(name)]
    return sorted(found)


def list_images(root: Path) -> list[str]:
    return [path for path in list_files(root) if is_image(path)]


def is_image(path: str | Path) -> bool:
    return _suffix(path) in SUFFIXES


def locate(root: Path, names: Sequence[str]) -> dict[str, str]:
    """The picture of each name that has one: the path as written, else the one below the root that the name fits."""
    found = {name: Path(name).as_posix() for name in dict.fromkeys(names) if os.path.isfile(root / name)}  # noqa: PTH113
    if inexact := [name for name in dict.fromkeys(names) if name not in found]:
        pictures = list_images(root)
        matches = zip(inexact, match_names(inexact, pictures, root), strict=True)
        found |= {name: pictures[index] for name, index in matches if index is not None}
    return found


def unread_files(root: Path, files: Sequence[str] | None = None, besides: Sequence[str] = ()) -> list[str]:
    """The problem, if a folder's files are not all pictures or of the suffixes `besides`."""
    suffixes = Counter(map(_suffix, list_files(root) if files is None else files))
    counts = [f"{n} {end or 'no suffix'}" for end, n in sorted(suffixes.items()) if end not in (*SUFFIXES, *besides)]
    return [f"{root} holds files that are not read as pictures: {', '.join(counts)}."] if counts else []


def _suffix(path: str | Path) -> str:
    start, dot, end = os.fspath(path).rpartition("/")[2].rpartition(".")
    return (dot + end).lower() if start else ""


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_folder(root: Path) -> Dataset:
    """Each subfolder is a class. With no subfolders, nothing is tagged."""
    files = list_files(root)
    problems = unread_files(root, files)
    paths = [path for path in files if is_image(path)]
    if not paths:
        fault = problems[0] if problems else f"{root} holds no pictures."
        raise UserError(f"{fault}\nPass pictures with these suffixes: {' '.join(sorted(SUFFIXES))}.")
    folders = sorted({path.partition("/")[0] for path in paths if "/" in path})
    if len(folders) > 1 and {*map(class_key, folders)} <= SPLIT_NAMES:
        problems.append(f"{some_of(folders)} in {root} are splits, not classes. For tags, pass one of them.")
        return Dataset(root, root, [Entry(path, stem(path)) for path in paths], problems=problems)
    loose = [path for path in paths if "/" not in path]
    if folders and loose:
        problems.append(f"These pictures of {root} are in no class folder, so have no tags: {some_of(loose)}.")
    entries = [Entry(path, stem(path), _folder_tags(path)) for path in paths]
    declared = _empty_classes(root, files) if folders else []
    return Dataset(root, root, entries, declared, notes=negatives_note(root, entries), problems=problems)


def _empty_classes(root: Path, files: Sequence[str]) -> list[str]:
    """Class folders with no picture that can be read. A folder of other files, such as a run's, is no class."""
    filled = {path.partition("/")[0] for path in files if _suffix(path) not in OTHER_PICTURES}
    return [
        folder.name
        for folder in root.iterdir()
        if folder.name not in filled
        and _visible(folder.name)
        and class_key(folder.name) not in NO_CLASS
        and folder.is_dir()
        and not any(inner.is_dir() or inner.name in MARKERS for inner in folder.iterdir())
    ]


def _folder_tags(path: str) -> list[str] | None:
    folder, inside, _ = path.partition("/")
    if not inside:
        return None
    return [] if class_key(folder) in NO_CLASS else [folder]
