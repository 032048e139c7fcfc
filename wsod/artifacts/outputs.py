"""Write files and folders for other tools, whole or not at all, and only over what wsod wrote and nobody changed.

Beside each file lies a hidden receipt with its digest. A folder has a marker with a fingerprint of its files.
"""

import hashlib
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from wsod.artifacts.files import digest, replacing
from wsod.datasets.readers.folders import EXPORT_MARKER
from wsod.errors import UserError

TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
LITTER = re.compile(r".*\.cache|\.DS_Store|Thumbs\.db")
"""What training and file browsers leave in a folder. It is nobody's work."""


def is_stream(path: Path) -> bool:
    """Whether the output is `-`, an open descriptor such as /dev/stdout, a pipe or a device."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or path == Path("-") or _descriptor(path) is not None


def claim_file(path: Path, start: str | None = None, what: str = "this output") -> str:
    """Refuse, before any work, a file that wsod may not replace. Returns how the file there begins.

    start: for files that nobody corrects by hand, a pattern that shows by itself that wsod wrote one. It is trusted
        where there is no receipt.
    what: names the output in messages, such as "a report".
    """
    if is_stream(path) or not path.exists():
        return ""
    if path.is_dir():
        raise UserError(f"{path} is a folder, and {what} is one file.\nPass a file name.")
    with path.open("rb") as file:
        head = file.read(512).decode("latin-1")
    receipts = _receipts(path)
    if _is_read_only(path):
        fault = "is read-only"
    elif not head or (_file_digest(path) in receipts if receipts else start and re.match(start, head)):
        return head
    else:
        fault = "was changed after wsod wrote it" if receipts else f"is not known to be {what} from wsod"
    raise UserError(f"This would overwrite {path}, which {fault}.\nChoose another output, or remove the file.")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which then takes the place of `path`. Call `claim_file` first."""
    target = path.resolve()
    with replacing(target) as temporary:
        yield temporary
        # The old digest stays valid, in case the process dies before the file is renamed.
        digests = [_file_digest(temporary), *_receipts(target)[:1]]
        with replacing(_receipt(target)) as receipt:
            receipt.write_text("\n".join(digests) + "\n")


@contextmanager
def text_file(path: Path) -> Iterator[TextIO]:
    """Like `new_file`, as UTF-8 text. A stream is written to where it stands, so `>> all.csv` appends."""
    if path == Path("-"):
        yield sys.stdout
    elif (descriptor := _descriptor(path)) is not None:
        sys.stdout.flush()
        with open(descriptor, "w", closefd=False, **TEXT) as stream:
            yield stream
    elif is_stream(path):
        with path.open("a", **TEXT) as stream:
            yield stream
    else:
        with new_file(path) as temporary, temporary.open("w", **TEXT) as stream:
            yield stream


def claim_export_folder(path: Path) -> None:
    """Refuse, before any work, all but a new folder, an empty one, and an export that nobody has edited."""
    if not path.exists() or (path.is_dir() and not _contents(path)):
        return
    if not (path / EXPORT_MARKER).is_file():
        fault = "is not an empty folder"
    elif (path / EXPORT_MARKER).read_bytes() != _fingerprint(path).encode():
        fault = "was changed after it was exported"
    elif any(map(_is_read_only, _files(path))):
        fault = "holds read-only files"
    else:
        return
    raise UserError(f"{path} {fault}.\nIt was left as it is. Choose a new folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, whose contents then take the place of those of `path`."""
    claim_export_folder(path)
    path.mkdir(parents=True, exist_ok=True)
    # Inside, not beside: the folder may be a mount point or the working directory.
    temporary = path / f"{EXPORT_MARKER}.{uuid.uuid4().hex[:12]}"
    old = list(path.iterdir())
    temporary.mkdir()
    try:
        yield temporary
        claim_export_folder(path)  # again, as somebody may have edited it meanwhile
        for item in old:
            shutil.rmtree(item) if item.is_dir() else item.unlink()
        for item in list(temporary.iterdir()):
            item.rename(path / item.name)
        (path / EXPORT_MARKER).write_text(_fingerprint(path))
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _descriptor(path: Path) -> int | None:
    names = {"/dev/stdout": 1, "/dev/stderr": 2}
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", path.as_posix())
    return int(match[1]) if match else names.get(path.as_posix())


def _is_read_only(path: Path) -> bool:
    """The mode counts too, as root may write to anything."""
    return not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receipt(path: Path) -> Path:
    name = path.name if len(os.fsencode(path.name)) < 200 else digest(path.name)
    return path.with_name(f".{name}.wsod")


def _receipts(path: Path) -> list[str]:
    receipt = _receipt(path.resolve())
    return receipt.read_text("latin-1").split() if receipt.is_file() else []


def _contents(folder: Path) -> list[Path]:
    """Without the marker, and what a killed export left."""
    return sorted(item for item in folder.iterdir() if not item.name.startswith(EXPORT_MARKER))


def _files(folder: Path) -> list[Path]:
    paths = [path for item in _contents(folder) for path in (item, *sorted(item.rglob("*")))]
    return [path for path in paths if (path.is_symlink() or not path.is_dir()) and not LITTER.fullmatch(path.name)]


def _fingerprint(folder: Path) -> str:
    stats = [(path.relative_to(folder).as_posix(), path.lstat()) for path in _files(folder)]
    return digest([(name, status.st_size, status.st_mtime_ns) for name, status in stats])
