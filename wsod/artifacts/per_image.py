"""The loop behind every per-image stage: find what is missing, compute it in parts, assemble."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wsod.artifacts.files import Header, claim_output, digest, mark_current
from wsod.artifacts.parts import Workspace, work_of
from wsod.artifacts.records import Catalogue, Record, read_records
from wsod.datasets.images import LOADER_VERSION, content_digest
from wsod.datasets.model import Dataset
from wsod.errors import UnreadableImage, UserError, some_of
from wsod.runtime.progress import log, track
from wsod.runtime.threads import thread_map

SORTED_ROWS = 1000

Compute = Callable[[int], Record]
Worker = Callable[[int], AbstractContextManager[Compute]]
"""Given how many images there are to do, loads what they need and yields the function from row to record."""


@dataclass(frozen=True)
class Job:
    """How a per-image stage runs. None of this changes a record."""

    shard: tuple[int, int] | None = None
    """(I, N): compute only share I of N, from 0, and leave it as parts."""
    skip_unreadable: bool = False
    announce: bool = True
    """Whether to log the file written; off for scratch files."""

    def __post_init__(self) -> None:
        if self.shard and not 0 <= self.shard[0] < self.shard[1]:
            raise UserError(f"There is no shard {self.shard[0]}/{self.shard[1]}.\nIn I/N, I runs from 0 to N − 1.")

    def owns(self, image: str) -> bool:
        """By name, so that a picture has the same shard whichever others are listed."""
        return not self.shard or zlib.crc32(os.fsencode(image)) % self.shard[1] == self.shard[0]


WHOLE_JOB = Job()


def catalogue_of(dataset: Dataset, job: Job) -> Catalogue:
    """Hash the job's pictures. The keys are still to be set, by `keyed`."""

    def hash_image(path: str) -> str:
        try:
            return content_digest(dataset.root / path)
        except UnreadableImage:
            if job.skip_unreadable:
                return ""  # decoding fails too, and that is where skips are recorded
            raise

    dataset = replace(dataset, entries=[entry for entry in dataset.entries if job.owns(entry.path)])
    digests = list(thread_map(hash_image, dataset.paths))
    ids = [entry.source_id for entry in dataset.entries]
    return Catalogue(dataset.root, dataset.paths, ids, digests, digests, [], dataset.category_ids)


def keyed(catalogue: Catalogue, recipe: Any, extras: Sequence[Any] | None = None) -> Catalogue:
    """Key each record by the stage's recipe, the picture's bytes and what else that image's record uses.

    The recipe holds the stage's settings, its weights' id, and a version that rises when its results change.
    """
    shared = digest(recipe, LOADER_VERSION)
    pairs = zip(catalogue.digests, extras or [None] * len(catalogue.images), strict=True)
    return replace(catalogue, keys=[digest(shared, image, extra) for image, extra in pairs])


def run_stage(
    output: Path,
    header: Header,
    catalogue: Catalogue,
    worker: Worker,
    job: Job,
    aspects: Sequence[float] | None = None,
    copied: Compute = lambda _: {},
) -> Path:
    """Make `output` hold a record for each image. The worker is started only if some are missing.

    With each picture's `aspects`, nearby ones of a shape are computed together, which fills a GPU's batches.
    `copied` gives a row's fields that come from another file. A change in them alone computes nothing again.
    """
    previous = claim_output(output, header.kind)
    workspace = Workspace(output, header)
    rows = [row for row, image in enumerate(catalogue.images) if job.owns(image)]
    missing = {work_of(catalogue.keys[row]): row for row in rows if catalogue.keys[row] not in workspace}
    if missing:
        waiting = list(missing.values())
        if aspects is not None:
            waiting.sort(key=lambda row: (row // SORTED_ROWS, aspects[row]))
        with worker(len(missing)) as compute:
            workspace.save(catalogue, compute_rows(compute, waiting, header.kind, job))
    if job.shard:
        log.info("%s: shard %d/%d is done. Run once without --shard to assemble.", output, *job.shard)
        return output

    skipped = [catalogue.images[row] for row in rows if catalogue.keys[row] not in workspace]
    done = [row for row in rows if catalogue.keys[row] in workspace]
    if not done:
        raise UserError(f"None of the pictures in {catalogue.root} can be read.\nCheck the files.")
    if skipped:
        log.warning("Skipped %d unreadable pictures: %s.", len(skipped), some_of(skipped))
    final = catalogue.subset(done, [*catalogue.skipped, *skipped])
    ids = [*final.ids, *final.category_ids.items()]
    header = replace(header, digest=digest(header.settings, final.images, ids, final.keys, final.skipped))
    if previous == header and read_records(output, header.kind).catalogue.root == final.root.absolute():
        workspace.clear()
        return mark_current(output)
    workspace.assemble(header, final, lambda row: copied(done[row]))
    if job.announce:
        computed = sum(key in workspace for key in missing)
        log.info("Wrote %s: %d images, %d of them computed now.", output, len(done), computed)
    return output


def compute_rows(compute: Compute, rows: Sequence[int], title: str, job: Job) -> Iterator[tuple[int, Record]]:
    def attempt(row: int) -> tuple[int, Record | None]:
        try:
            return row, compute(row)
        except UnreadableImage as error:
            if not job.skip_unreadable:
                raise
            log.warning("%s", str(error).splitlines()[0])
            return row, None

    for row, record in track(thread_map(attempt, rows), len(rows), title):
        if record is not None:
            yield row, record
