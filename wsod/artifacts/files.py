"""What all artifacts share: the header, safe writing and checked reading."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wsod.errors import UserError
from wsod.runtime.progress import log

FORMAT_VERSION = 1
MAPPED_BYTES = 2**22
END_MARK_BYTES = 2**13
"""Larger than the gaps that HDF5 leaves in a file."""
MAKERS = {
    "proposals": "wsod proposals",
    "features": "wsod features",
    "model": "wsod train",
    "masks": "wsod masks",
    "prior": "wsod prior",
    "detections": "wsod detect",
}


def digest(*things: Any) -> str:
    """A short hash of arrays and JSON values."""
    hasher = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            hasher.update(f"{thing.dtype}{thing.shape}".encode())
            hasher.update(np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(json.dumps(thing, sort_keys=True).encode() + b"\n")
    return hasher.hexdigest()[:32]


@dataclass(frozen=True)
class Header:
    kind: str
    settings: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)
    """The digests of what the artifact was made from."""
    digest: str = ""
    """Stands for the content: equal digests mean that there is nothing to compute again."""
    classes: list[str] = field(default_factory=list)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`. Once written, it is synced and renamed into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Among the parts, what a killed process left half-written goes when they do.
    folder = parts_folder(path) if parts_folder(path).is_dir() else path.parent
    temporary = folder / f".{path.name[:40]}.{uuid.uuid4().hex[:12]}.tmp"
    try:
        yield temporary
        _sync(temporary, os.O_RDWR)  # Windows syncs nothing that is opened for reading alone
        temporary.replace(path)
        with suppress(OSError):  # Windows and some file systems cannot sync a folder
            _sync(path.parent, os.O_RDONLY)
    finally:
        temporary.unlink(missing_ok=True)


def _sync(path: Path, access: int) -> None:
    descriptor = os.open(path, access)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def create(path: Path, header: Header) -> Iterator[h5py.File]:
    # Writing through a Python file turns a full disk into an ordinary OSError.
    with replacing(path) as temporary, temporary.open("wb+") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(
            kind=header.kind,
            format_version=FORMAT_VERSION,
            settings=json.dumps(header.settings),
            inputs=json.dumps(header.inputs),
            digest=header.digest,
            versions=json.dumps(_versions()),
        )
        if header.classes:
            write_strings(file, "classes", header.classes)
        yield file
        # This puts a piece of the root's header last, so a file whose end was lost or zeroed no longer opens.
        file.attrs["end_mark"] = np.ones(END_MARK_BYTES, np.uint8)


@contextmanager
def open_artifact(path: Path, kind: str | None) -> Iterator[tuple[h5py.File, Header]]:
    """Open a finished artifact, which must be of `kind` unless that is None."""
    remedy = f"Pass a file that `{MAKERS[kind]}` wrote." if kind else "Pass a file that wsod wrote."
    if not path.is_file():
        if parts_folder(path).is_dir():
            raise UserError(f"{path} is not finished.\nRun the command that makes it again, without --shard.")
        raise UserError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.\n{remedy}")
    # Through a Python file, HDF5 takes no lock, and does not mind how the same file is open elsewhere.
    with path.open("rb") as raw:
        try:
            with h5py.File(raw, "r") as file:
                yield file, _header(path, file, kind, remedy)
        except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
            if getattr(error, "errno", None):
                raise  # the system's fault, such as too many open files, and not the file's
            raise (
                damaged(path) if h5py.is_hdf5(path) else UserError(f"{path} is not an HDF5 file.\n{remedy}")
            ) from error


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged or cut short.\nCopy it anew, or remove it and make it again.")


def replaced(path: Path) -> UserError:
    return UserError(f"{path} was replaced while it was being read.\nRun the command again.")


def _header(path: Path, file: h5py.File, kind: str | None, remedy: str) -> Header:
    attrs = dict(file.attrs)
    if not {"kind", "format_version", "settings", "inputs", "digest"} <= set(attrs):
        raise UserError(f"{path} is not a wsod artifact.\n{remedy}")
    if attrs["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} has the newer format {attrs['format_version']}.\nUpgrade wsod.")
    if kind not in (None, attrs["kind"]):
        raise UserError(f"{path} is a {attrs['kind']} file, not a {kind} file.\n{remedy}")
    # A checkpoint's arrays may have any name.
    classes = read_strings(file, "classes") if "classes" in file and attrs["kind"] != "checkpoint" else []
    return Header(attrs["kind"], json.loads(attrs["settings"]), json.loads(attrs["inputs"]), attrs["digest"], classes)


def read_header(path: Path, kind: str | None = None) -> Header:
    with open_artifact(path, kind) as (_, header):
        return header


def is_hdf5(path: Path) -> bool:
    return path.is_file() and (path.suffix in (".h5", ".hdf5") or h5py.is_hdf5(path))


def claim_output(path: Path, kind: str) -> Header | None:
    """Check, before any work, that `path` can take an artifact. Returns the header of the one it replaces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"{path.parent} cannot be written to.\nChoose another output.")
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return None
    try:
        return read_header(path, kind)
    except UserError as error:
        fault = str(error).splitlines()[0]
        raise UserError(f"{fault}\nIt was left as it is. Choose another output, or remove it.") from error


def mark_current(path: Path) -> Path:
    """Give an up-to-date artifact a new time, or Make would ask for it again and again."""
    with suppress(OSError):
        path.touch()
    log.info("%s is up to date.", path)
    return path


def parts_folder(path: Path) -> Path:
    return path.parent / f"{path.name}.parts"


def remove_parts(path: Path) -> None:
    shutil.rmtree(parts_folder(path), ignore_errors=True)


def write_strings(file: h5py.File, name: str, strings: list[str]) -> None:
    file.create_dataset(name, data=[os.fsencode(text) for text in strings], dtype=h5py.string_dtype())


def read_strings(file: h5py.File, name: str) -> list[str]:
    return [os.fsdecode(raw) for raw in file[name][()]]


def read_array(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    """Large arrays are memory-mapped, so the system pages them in and out as they are used."""
    offset = dataset.id.get_offset()
    if offset is None or dataset.nbytes < MAPPED_BYTES:
        return dataset[()]
    return np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))


@cache
def _versions() -> Mapping[str, str]:
    found = {}
    for name in ("wsod", "numpy", "scipy", "h5py", "pillow", "numba", "torch", "timm", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
