"""Line up what the head learns from: each picture's features, tags, masks and true boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsod.artifacts.records import Records
from wsod.datasets.model import Dataset, Objects, Tags
from wsod.errors import UserError, some_of
from wsod.matching.rows import check_pixels, check_trainable, labelled_rows, rows_in, tags_digest
from wsod.matching.truth import true_objects
from wsod.runtime.progress import log


@dataclass(frozen=True)
class TrainingSet:
    features: Records
    rows: list[int]
    """Of the features."""
    labels: np.ndarray
    """(n_images, n_classes)"""
    truths: list[Objects | None]
    """None where the boxes are to be guessed."""

    @classmethod
    def of(cls, features: Records, tags: Tags, classes: Sequence[str], boxes: Dataset | None) -> "TrainingSet":
        """A boxed picture need not be among the tagged ones."""
        labelled = labelled_rows(features, tags, classes)
        check_trainable(tags.source, classes, labelled.labels)
        labels = dict(zip(labelled.rows, labelled.labels, strict=True))
        truths = _truths(boxes, features, classes) if boxes else {}
        # A COCO file may list every picture and box a few. The others are left to their tags.
        truths = {row: found for row, found in truths.items() if len(found.boxes) or row not in labels}
        for row, found in truths.items():
            # A class that is tagged but not boxed may be there all the same, so it is not taken for background.
            labels[row] = -(labels.get(row, np.zeros(len(classes))) <= 0).astype(np.int8)
            labels[row][found.classes[found.classes >= 0]] = 1
        return cls(features, list(labels), np.array(list(labels.values())), [truths.get(row) for row in labels])

    @property
    def unboxed(self) -> list[int]:
        return [index for index, found in enumerate(self.truths) if found is None]

    def rows_in(self, other: Records, some: Sequence[int] | None = None) -> list[int]:
        """The rows of these pictures, or of `some` of them, in another artifact."""
        catalogue = self.features.catalogue.subset(self.rows if some is None else [self.rows[index] for index in some])
        rows = rows_in(other, catalogue.images, self.features.path)
        if skipped := [image for index, image in enumerate(catalogue.images) if index not in rows]:
            raise UserError(f"{other.path} skipped {some_of(skipped)}.\nMake it again, now that they can be read.")
        check_pixels(other, rows.values(), catalogue.digests, self.features.path)
        return list(rows.values())

    def mask_rows(self, masks: Records, classes: Sequence[str]) -> list[int]:
        """Of the unboxed pictures, whose masks must have been made for their tags."""
        rows = self.rows_in(masks, unboxed := self.unboxed)
        if stale := [
            masks.catalogue.images[row]
            for row, labels in zip(rows, self.labels[unboxed], strict=True)
            if masks.field("tags", row) != tags_digest(classes, labels)
        ]:
            raise UserError(
                f"{masks.path} was made for other tags of {some_of(stale)}.\n"
                "Run `wsod masks` again, which redoes only those."
            )
        return rows


def check_boxes(boxes: Dataset, tags: Tags) -> None:
    """Refuse, before any work, true boxes that could teach nothing."""
    if not boxes.has_boxes:
        raise UserError(f"{boxes.source} has no boxes.\nPass data with boxes to --boxes, or leave it out.")
    if not any(found and (found.classes >= 0).any() for found in boxes.objects(tags.classes)):
        raise UserError(f"{boxes.source} has no box of the classes {some_of(tags.classes)}.\nName them as the tags do.")


def _truths(boxes: Dataset, features: Records, classes: Sequence[str]) -> dict[int, Objects]:
    truths = true_objects(boxes, features, classes)
    if n_other := sum(int((found.classes < 0).sum()) for found in truths.values()):
        log.warning("%s has %d boxes of classes that the model lacks; they are left out.", boxes.source, n_other)
    return truths
