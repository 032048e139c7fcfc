"""Work in progress: small part files, from which a stopped stage resumes and shards are merged."""

import shutil
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from wsod.artifacts.files import Header, digest, parts_folder
from wsod.artifacts.records import Catalogue, Record, Records, read_records, write_records
from wsod.errors import UserError
from wsod.runtime.progress import log

PART_SECONDS = 30
PART_BYTES = 2**28


class Workspace:
    """Every finished record for one output, by key: those in its parts and those in its previous version."""

    def __init__(self, output: Path, header: Header) -> None:
        self.output, self.header = output, header
        self.folder = parts_folder(output)
        self.places: dict[str, tuple[Path, int]] = {}
        self._open = lru_cache(maxsize=128)(lambda path: read_records(path, header.kind))
        for part in sorted(self.folder.glob("*.h5")):
            try:
                self._note(self._open(part))
            except (UserError, OSError, KeyError):
                log.warning("%s is damaged; its images are computed again.", part)
        if output.is_file() and output.stat().st_size:
            self._note(self._open(output))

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

    def assemble(self, header: Header, catalogue: Catalogue) -> None:
        """Write the finished artifact, and only then remove the parts."""

        def record(row: int) -> Record:
            path, place = self.places[catalogue.keys[row]]
            return self._open(path)[place]

        write_records(self.output, header, catalogue, record)
        self.clear()

    def clear(self) -> None:
        self._open.cache_clear()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _write_part(self, catalogue: Catalogue, records: dict[int, Record]) -> None:
        part = catalogue.subset(list(records))
        path = self.folder / f"{digest(part.keys)}.h5"
        write_records(path, self.header, part, list(records.values()).__getitem__)
        self.places.update({key: (path, place) for place, key in enumerate(part.keys)})

    def _note(self, records: Records) -> None:
        self.places.update({key: (records.path, place) for place, key in enumerate(records.catalogue.keys)})
