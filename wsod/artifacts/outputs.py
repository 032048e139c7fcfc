"""Write files and folders for other tools, whole or not at all, and never over the user's own."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from wsod.artifacts.files import digest, replacing
from wsod.datasets.readers.folders import EXPORT_MARKER
from wsod.errors import UserError


def claim_file(path: Path, start: str, what: str) -> str:
    """Refuse a file that does not begin with the pattern `start`, as ours do. Returns how the file there begins."""
    if path.is_dir():
        raise UserError(f"{path} is a folder, and {what} is one file.\nPass a file name.")
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        head = file.read(512).decode("latin-1")
    if head and not re.match(start, head):
        raise UserError(f"This would overwrite {path}, which is not {what} from wsod.\nChoose another output.")
    return head


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    """A device or pipe, such as /dev/stdout, is written to and not replaced."""
    direct = path.exists() and not path.is_file()
    with (
        nullcontext(path) if direct else replacing(path.resolve()) as target,
        target.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. It takes the place only of an empty one, or of an export that nobody has edited."""
    if path.exists() and not (path.is_dir() and _disposable(path)):
        fault = "was changed after it was exported" if (path / EXPORT_MARKER).exists() else "is not an empty folder"
        raise UserError(f"{path} {fault}.\nIt was left as it is. Choose a new folder.")
    path.mkdir(parents=True, exist_ok=True)
    # Inside, not beside: the folder may be a mount point or the working directory.
    temporary = path / f"{EXPORT_MARKER}.{uuid.uuid4().hex[:12]}"
    old = list(path.iterdir())
    temporary.mkdir()
    try:
        yield temporary
        for item in old:
            shutil.rmtree(item) if item.is_dir() else item.unlink()
        for item in list(temporary.iterdir()):
            item.rename(path / item.name)
        (path / EXPORT_MARKER).write_text(_fingerprint(path))
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _disposable(folder: Path) -> bool:
    marker = folder / EXPORT_MARKER
    return not _contents(folder) or (marker.is_file() and marker.read_text() == _fingerprint(folder))


def _contents(folder: Path) -> list[Path]:
    """Without the marker, and what a killed export left."""
    return sorted(item for item in folder.iterdir() if not item.name.startswith(EXPORT_MARKER))


def _fingerprint(folder: Path) -> str:
    paths = [path for item in _contents(folder) for path in (item, *sorted(item.rglob("*")))]
    stats = [(path.relative_to(folder).as_posix(), path.lstat()) for path in paths if not path.is_dir()]
    return digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])
