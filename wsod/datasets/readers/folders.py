"""List the files below a folder."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from wsod.datasets.images import SUFFIXES
from wsod.errors import UserError

DRAWN_MARKER = ".wsod-drawn"
EXPORT_MARKER = ".wsod-export"
RUN_MARKER = ".wsod-run"
MARKERS = frozenset((DRAWN_MARKER, EXPORT_MARKER, RUN_MARKER))
"""A subfolder with one of these files holds what wsod wrote, which is not the user's data."""
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "lost+found", "System Volume Information", "$RECYCLE.BIN", "@eaDir")

IMAGE_FOLDERS = frozenset(("images", "image", "imgs", "img", "jpegimages"))
"""Names of folders that say that they hold images, and not what is in those."""
DERIVED_FOLDERS = frozenset(
    "masks labels annotations thumbnails thumbs segmentationclass segmentationobject segmentations gt".split()  # noqa: SIM905
)
"""Names of folders whose images were made from the data set's own, and share their names."""


def list_files(root: Path, complete: bool = True) -> list[str]:
    """Sorted relative POSIX paths of the files below `root`, without hidden files and the litter of systems.

    complete: refuse a subfolder that cannot be read. A search for known names can pass over it.
    """

    def refuse(error: OSError) -> None:
        if complete and not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise UserError(
                f"The folder {error.filename} cannot be read: {error.strerror}.\n"
                "Make it readable, or move it out of the data."
            ) from error

    found = []
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        if here != root and not MARKERS.isdisjoint(files):
            folders.clear()
            continue
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = [name for name in folders if is_visible(name) and (here / name).resolve() not in above]
        prefix = "" if here == root else here.relative_to(root).as_posix() + "/"
        found += [prefix + name for name in files if is_visible(name)]
    return sorted(found)


def list_images(root: Path, complete: bool = True) -> list[str]:
    """Like `list_files`, for images alone."""
    return [path for path in list_files(root, complete) if is_image(path)]


def is_image(path: str | Path) -> bool:
    return suffix_of(path) in SUFFIXES


def is_derived(path: str) -> bool:
    """Whether a relative path leads through a folder of masks, thumbnails or the like."""
    return not DERIVED_FOLDERS.isdisjoint(path.casefold().split("/")[:-1])


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in LITTER


def suffix_of(path: str | Path) -> str:
    """In lower case, with its dot."""
    start, dot, end = os.fspath(path).rpartition("/")[2].rpartition(".")
    return (dot + end).lower() if start else ""


def unread_files(root: Path, files: Iterable[str]) -> list[str]:
    """The problem, if some of these files below `root` are not images."""
    suffixes = Counter(suffix_of(file) for file in files if not is_image(file))
    counts = [f"{count} {suffix or 'with no suffix'}" for suffix, count in sorted(suffixes.items())]
    return [f"{root} holds files that are not read: {', '.join(counts)}."] if counts else []
