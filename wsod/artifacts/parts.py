"""Work in progress: small part files, from which a stopped stage resumes and shards are merged."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.files import Header, digest, parts_folder, remove_parts, replaced
from wsod.artifacts.records import Catalogue, Record, Records, read_records, write_records
from wsod.errors import UserError
from wsod.runtime.progress import log

PART_SECONDS = 30
PART_BYTES = 2**28
OPEN_PARTS = 128


class Workspace:
    """Every finished record for one output, by key: those in its parts and those in its previous version."""

    def __init__(self, output: Path, header: Header) -> None:
        self.output, self.header = output, header
        self.folder = parts_folder(output)
        self._places: dict[str, tuple[Path, int]] = {}
        self._open = lru_cache(maxsize=OPEN_PARTS)(self._read)
        for part in sorted(self.folder.glob("*.h5")):
            try:
                self._note(part, self._open(part).catalogue)
            except FileNotFoundError:
                continue  # another job has assembled the file
            except UserError:
                log.warning("%s is damaged; its images are computed again.", part)
        if output.is_file() and output.stat().st_size:
            self._output_inode = output.stat().st_ino
            self._note(output, self._open(output).catalogue)

    def __contains__(self, key: str) -> bool:
        return work_of(key) in self._places

    def save(self, catalogue: Catalogue, results: Iterable[tuple[int, Record]]) -> None:
        """Store (row, record) pairs as they come. What has come is stored even if `results` raises."""
        waiting: dict[int, Record] = {}
        size, since = 0, time.monotonic()
        try:
            for row, record in results:
                waiting[row] = record
                size += sum(array.nbytes for array in record.values())
                if size > PART_BYTES or time.monotonic() - since > PART_SECONDS:
                    full, waiting, size, since = waiting, {}, 0, time.monotonic()
                    self._write_part(catalogue, full)
        finally:
            if waiting:
                self._write_part(catalogue, waiting)

    def assemble(self, header: Header, catalogue: Catalogue, copied: Callable[[int], Record]) -> None:
        """Write the finished artifact, and only then remove the parts. A row's `copied` fields join its record."""

        def record(row: int) -> Record:
            path, place = self._places[work_of(catalogue.keys[row])]
            return self._open(path)[place] | copied(row)

        write_records(self.output, header, catalogue, record)
        self.clear()

    def clear(self) -> None:
        self._open.cache_clear()
        remove_parts(self.output)

    def _write_part(self, catalogue: Catalogue, records: dict[int, Record]) -> None:
        part = catalogue.subset(list(records))
        path = self.folder / f"{digest(part.keys)}.h5"
        write_records(path, self.header, part, list(records.values()).__getitem__)
        self._note(path, part)

    def _note(self, path: Path, catalogue: Catalogue) -> None:
        self._places.update({work_of(key): (path, place) for place, key in enumerate(catalogue.keys)})

    def _read(self, path: Path) -> Records:
        # A part's name fixes its content, but another job may put a different output in this one's place.
        inode = self._output_inode if path == self.output else None
        records = read_records(path, self.header.kind)
        _check_inode(path, path.stat(), inode)
        arrays: dict[str, Any] = {
            name: _Unmapped(path, inode, array.base) if isinstance(array.base, np.memmap) else array
            for name, array in records.arrays.items()
        }
        return replace(records, arrays=arrays)


def work_of(key: str) -> str:
    """The part of a key that stands for what has to be computed."""
    return key.partition("+")[0]


class _Unmapped:
    """A large array that is mapped only while rows of it are in use, since each map holds a file descriptor."""

    def __init__(self, path: Path, inode: int | None, mapped: np.memmap) -> None:
        self.path, self.inode, self.layout = path, inode, (mapped.dtype, mapped.offset, mapped.shape)

    def __getitem__(self, rows: int | slice) -> np.ndarray:
        dtype, offset, shape = self.layout
        with self.path.open("rb") as file:
            _check_inode(self.path, os.fstat(file.fileno()), self.inode)
            values = np.memmap(file, dtype, "r", offset, shape)[rows]
        return values if isinstance(rows, slice) else np.array(values)


def _check_inode(path: Path, status: os.stat_result, inode: int | None) -> None:
    if inode not in (None, status.st_ino):
        raise replaced(path)
