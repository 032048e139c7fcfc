"""Go over records again and again, while the process's resident memory stays under a cap."""

import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np
import psutil

from wsod.artifacts.files import damaged, read_header, replaced
from wsod.artifacts.records import RAGGED, Records, RecordView
from wsod.errors import UserError
from wsod.runtime.progress import log
from wsod.runtime.threads import core_count, memory_limit

DEFAULT_SHARE = 0.8
"""Of `memory_limit()`, when no cap is given."""
WORKING_BYTES = 2**28
"""Left for compiled code, the solver and the allocator's slack."""
MAX_READERS = 8
RECORDS_A_CORE = 4
"""Also left: room for this many of the largest record, for each core."""


def stream(
    records: Records,
    rows: Sequence[int],
    memory: int | None = None,
    fields: Collection[str] | None = None,
    reserve: int = 0,
) -> list[RecordView]:
    """The records of `rows`, or just their `fields`, as mappings that are cheap to hold.

    As many as fit under `memory` bytes stay mapped. The others read a field from the file each time it is
    asked for, so keep the mappings and not their arrays. Call this after the heavy imports, which count too,
    and give as `reserve` the bytes that the caller is yet to allocate.
    """
    names, mapped = _names(records, fields)
    sizes = np.zeros(len(rows), np.int64)
    for name in mapped:
        sizes += np.diff(records.arrays[RAGGED[name]])[rows] * records.arrays[name].strides[0]
    needed = resident_bytes() + WORKING_BYTES + reserve + RECORDS_A_CORE * core_count() * int(sizes.max(initial=0))
    if memory is not None and memory < needed:
        raise UserError(
            f"--memory is {memory / 2**20:.0f}M, but working on {records.path} takes {needed / 2**20:.0f}M "
            f"with no features held.\nPass --memory {needed / 2**30 + 0.1:.1f}G or more."
        )
    room = (memory or int(DEFAULT_SHARE * memory_limit())) - needed
    # The system maps whole runs of pages, so the rows between two that are held count as well.
    ends = np.zeros(len(rows), np.int64)
    for name in mapped:
        offsets = records.arrays[RAGGED[name]]
        ends += (offsets[1:][rows] - offsets[min(rows, default=0)]) * records.arrays[name].strides[0]
    held = ends <= max(room, 0)
    if not held.all():
        log.info("%.1f of %.1f GB of features are read anew at each pass.", sizes[~held].sum() / 1e9, sizes.sum() / 1e9)
    file = _File(records)
    return [_Record(file, row, names, () if kept else mapped) for row, kept in zip(rows, held, strict=True)]


def unheld(records: Records, rows: Sequence[int]) -> list[RecordView]:
    """Like `stream`, for a single pass: nothing stays in memory."""
    file, (names, mapped) = _File(records), _names(records, None)
    return [_Record(file, row, names, mapped) for row in rows]


def _names(records: Records, fields: Collection[str] | None) -> tuple[list[str], list[str]]:
    """The fields of a record, and those of them that are large."""
    names = [name for name in records.arrays if name not in RAGGED.values() and (fields is None or name in fields)]
    return names, [name for name in names if name in RAGGED and isinstance(records.arrays[name].base, np.memmap)]


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


class _File:
    """Stays open, so that a new artifact under the same name is never mixed in. Each reading thread takes a handle."""

    def __init__(self, records: Records) -> None:
        self.records, self.handles = records, SimpleQueue[Any]()
        for _ in range(min(core_count(), MAX_READERS)):
            self.handles.put(handle := records.path.open("rb"))
            weakref.finalize(self, handle.close)
        if read_header(records.path) != records.header:
            raise replaced(records.path)

    def read(self, name: str, row: int) -> np.ndarray:
        whole = self.records.arrays[name]
        start, stop = self.records.arrays[RAGGED[name]][row : row + 2]
        array = np.empty((stop - start, *whole.shape[1:]), whole.dtype)
        place = whole.base.offset + start * whole.strides[0]  # type: ignore[union-attr]
        handle = self.handles.get()
        try:
            handle.seek(place)
            if handle.readinto(array.data) != array.nbytes:
                raise damaged(self.records.path)
        finally:
            self.handles.put(handle)
        return array


@dataclass(frozen=True, slots=True, eq=False)
class _Record(Mapping[str, np.ndarray]):
    file: _File
    row: int
    names: Sequence[str]
    streamed: Sequence[str]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        return self.file.read(name, self.row) if name in self.streamed else self.file.records.field(name, self.row)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
