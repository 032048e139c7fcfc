"""One detections file of the report, with what is known of its images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import confident_detections, stored_detections, thresholds_of
from wsod.artifacts.records import Records
from wsod.datasets.detections import Detections
from wsod.datasets.model import Objects
from wsod.matching.images import is_unchanged
from wsod.report import gallery
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map


@dataclass(frozen=True)
class ImageSet:
    name: str
    """Either "training" or "test", or empty if the report has only this set."""
    records: Records
    root: Path
    labels: np.ndarray | None
    """(n_images, n_classes) tags by row: 1 present, −1 absent, 0 unknown."""
    objects: dict[int, Objects]
    """The true boxes of the rows that have them."""

    @cached_property
    def found(self) -> Detections:
        return stored_detections(self.records)

    @cached_property
    def thresholds(self) -> np.ndarray:
        return thresholds_of(self.records)

    @cached_property
    def counts(self) -> np.ndarray:
        """(n_images, n_classes): how many confident boxes there are."""
        confident, counts = confident_detections(self.records), np.zeros((len(self.records), len(self.thresholds)), int)
        np.add.at(counts, (confident.box_images, confident.box_classes), 1)
        return counts

    @property
    def n_above(self) -> int:
        """The boxes that reach their class's threshold. In a file made with tags, others are confident too."""
        return int((self.found.scores >= self.thresholds[self.found.box_classes]).sum())

    @property
    def conflicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Two of (n_images, n_classes): the tags that have no box, and the boxes that have no tag."""
        labels = np.zeros_like(self.counts) if self.labels is None else self.labels
        return (labels > 0) & (self.counts == 0), (labels < 0) & (self.counts > 0)

    def described(self, limit: int, side: int) -> dict[str, Any]:
        """The set as data for the gallery: at most `limit` images, with thumbnails of `side` pixels."""
        rows, by_image = gallery.chosen_rows(self.found, self.thresholds, limit).tolist(), list(self.found.by_image())
        images = track(thread_map(lambda row: self._image(row, by_image[row], side), rows), len(rows), "report")
        return {"name": self.name, "thresholds": self.thresholds.tolist(), "images": list(images)}

    def _image(self, row: int, found: Detections, side: int) -> dict[str, Any]:
        image: dict[str, Any] = {"name": found.images[row], "size": self.records.field("sizes", row).tolist()}
        if self.labels is not None and (labels := self.labels[row]).any():
            image |= {"tags": np.flatnonzero(labels > 0).tolist(), "unknown": np.flatnonzero(labels == 0).tolist()}
        if row in self.objects:
            image["truth"] = gallery.truth_rows(self.objects[row])
        # Boxes are stored class by class, best first, so a class's confident ones are its first.
        places = np.arange(len(found.boxes)) - np.searchsorted(found.box_classes, found.box_classes)
        boxes = gallery.box_rows(found, places < self.counts[row, found.box_classes], image.get("tags", []))
        readable = is_unchanged(self.records, self.root, row)
        return image | boxes | {"thumbnail": gallery.thumbnail(self.root / image["name"], side) if readable else None}
