"""A folder of class folders, or a plain folder of pictures."""

import os
from collections import Counter
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.datasets.model import NO_CLASS, Dataset, Entry, class_key
from wsod.datasets.names import stem
from wsod.errors import UserError, some_of
from wsod.progress import log

DRAWN_MARKER = ".wsod-drawn"
"""A folder with this file holds pictures that wsod drew, which are never data."""


def list_files(root: Path) -> list[str]:
    """Sorted relative POSIX paths of the files below a folder, without hidden files and archive litter."""
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        if here != root and DRAWN_MARKER in files:
            folders.clear()
            continue
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = [name for name in folders if _visible(name) and (here / name).resolve() not in above]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        found += [prefix + name for name in files if _visible(name)]
    return sorted(found)


def list_pictures(root: Path) -> list[str]:
    return [path for path in list_files(root) if is_picture(path)]


def is_picture(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_folder(root: Path) -> Dataset:
    """Each subfolder is a class. With no subfolders, nothing is tagged."""
    files = list_files(root)
    if others := Counter(Path(path).suffix.lower() or "no suffix" for path in files if not is_picture(path)):
        counts = ", ".join(f"{count} {suffix}" for suffix, count in sorted(others.items()))
        log.warning("%s holds files that are not read as pictures: %s.", root, counts)
    paths = [path for path in files if is_picture(path)]
    if not paths:
        raise UserError(f"{root} holds no pictures.\nThese suffixes are read: {' '.join(sorted(SUFFIXES))}.")
    loose = [path for path in paths if "/" not in path]
    if 0 < len(loose) < len(paths):
        log.warning("These pictures of %s are in no class folder, so have no tags: %s.", root, some_of(loose))
    return Dataset(root, root, [Entry(path, stem(path), _folder_tags(path)) for path in paths])


def _folder_tags(path: str) -> list[str] | None:
    folder, inside, _ = path.partition("/")
    if not inside:
        return None
    return [] if class_key(folder) in NO_CLASS else [folder]
