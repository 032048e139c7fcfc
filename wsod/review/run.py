"""A finished run as the review sees it: its images by digest, their tags, and the machine's boxes."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.records import Records, read_records
from wsod.boxes import area, clip
from wsod.datasets.corrections import Correction
from wsod.errors import UserError, some_of
from wsod.matching.corrected import boxed_images_of
from wsod.matching.images import image_root, is_unchanged
from wsod.runtime.progress import log

CANDIDATE_KINDS = "prior", "masks"
USUAL_SIDE = 0.3
"""Of the image's long side, for a class that has no box."""


class ReviewedRun:
    def __init__(self, folder: Path, images: Path | None) -> None:
        """`folder` is the run's, and `images` says where its pictures are now."""
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder.\nPass the folder that `wsod run` wrote.")
        if not os.access(folder, os.W_OK):
            raise UserError(f"{folder} cannot be written to, so no answer could be saved.\nReview a copy of it.")
        plain = boxed_images_of(folder, {})
        self.folder, self.records, self.labels = folder, plain.records, plain.labels
        self.classes, self.model = self.records.header.classes, self.records.header.inputs.get("model", "")
        self.root = image_root(self.records, images)
        self.digests = self.records.catalogue.digests
        self.rows = {digest: row for row, digest in reversed(list(enumerate(self.digests)))}
        """The first copy of each image."""
        self._readable: dict[str, bool] = {}

        # The answers about this model must not move its sample. Those about earlier ones count, as in an export.
        earlier = {
            digest: Correction(said.image, judgements=tuple(j for j in said.judgements if j.model != self.model))
            for digest, said in read_corrections(folder).items()
        }
        corrected = boxed_images_of(folder, earlier)
        found = corrected.detections
        first = np.isin(found.box_images, list(self.rows.values()))
        kept = first & (found.box_classes < len(self.classes)) & (area(found.boxes) > 0)
        self.boxes = replace(found.where(kept), classes=self.classes)
        """What an export gives for images that nobody boxed, in order of image."""
        self.unjudged = np.array([instance is None for instance in corrected.instances], bool)[kept]
        """Which of those are the machine's, and not boxes that a person accepted before."""

    def name(self, digest: str) -> str:
        return self.records.catalogue.images[self.rows[digest]]

    def size(self, digest: str) -> list[int]:
        return self.records.field("sizes", self.rows[digest]).tolist()

    def is_readable(self, digest: str) -> bool:
        """Whether the image's file was there and unchanged when it was first wanted."""
        if digest not in self._readable:
            self._readable[digest] = is_unchanged(self.records, self.root, self.rows[digest])
        return self._readable[digest]

    def check_readable(self) -> None:
        """Refuse a run with none of its images, and warn of those that were passed over so far."""
        lost = [self.name(digest) for digest, readable in self._readable.items() if not readable]
        if not any(map(self.is_readable, self.rows)):
            raise UserError(
                f"The pictures of {self.folder} are missing from {self.root} or have changed.\n"
                "Say where they are with --images."
            )
        if lost:
            log.warning("Left out, as they are missing from %s or have changed: %s.", self.root, some_of(lost))

    def usual_sides(self) -> list[float]:
        """Each class's median box side, as a share of its image's long side."""
        sides = np.sqrt(area(self.boxes.boxes)) / self.records.arrays["sizes"][self.boxes.box_images].max(axis=1)
        by_class = (sides[self.boxes.box_classes == column] for column in range(len(self.classes)))
        return [float(np.median(values)) if len(values) else USUAL_SIDE for values in by_class]

    def candidates(self, digest: str) -> np.ndarray:
        """(n_boxes, 4): the outlines that a click can take, from the detector, the box prior and the masks."""
        found = [records.field("boxes", rows[digest]) for records, rows in self._candidate_files if digest in rows]
        boxes = np.unique(clip(np.vstack(found), self.size(digest)), axis=0)
        return boxes[(boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)]

    @cached_property
    def _candidate_files(self) -> list[tuple[Records, dict[str, int]]]:
        paths = {kind: self.folder / f"{kind}.h5" for kind in CANDIDATE_KINDS}
        files = [self.records, *(read_records(path, kind) for kind, path in paths.items() if path.is_file())]
        return [(file, {digest: row for row, digest in enumerate(file.catalogue.digests)}) for file in files]
