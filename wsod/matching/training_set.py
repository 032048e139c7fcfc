"""Line up what the head learns from: each image's features, its tags, and what people said about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsod.artifacts.files import digest
from wsod.artifacts.records import Records, RecordView
from wsod.boxes import area, as_boxes, clip, rescale
from wsod.datasets.corrections import Corrections, Judgement, corrected_labels
from wsod.datasets.model import Dataset, Entry, Objects, Tags, class_key
from wsod.errors import UserError, some_of
from wsod.matching.rows import check_trainable, labelled_rows, rows_in, tags_digest
from wsod.matching.truth import true_objects
from wsod.runtime.progress import log


@dataclass(frozen=True)
class Judged:
    """The boxes of one image that a person said yes or no to: boxes (n, 4) in pixels, classes (n,), accepted (n,)."""

    boxes: np.ndarray
    classes: np.ndarray
    accepted: np.ndarray

    @classmethod
    def of(cls, judgements: Sequence[Judgement], columns: dict[str, int]) -> Judged:
        """The last answer to a box counts. `columns` is by class key."""
        last = {(columns.get(class_key(said.name), -1), tuple(said.box)): said.accepted for said in judgements}
        known = {key: accepted for key, accepted in last.items() if key[0] >= 0}
        classes = np.array([column for column, _ in known], int)
        return cls(as_boxes([box for _, box in known]), classes, np.array(list(known.values()), bool))


@dataclass(frozen=True)
class TaggedImage:
    """All that is known of a training image."""

    features: RecordView
    masks: RecordView | None
    prior: RecordView | None
    labels: np.ndarray
    truth: Objects | None
    judged: Judged
    closer: RecordView | None = None
    """Its features at a larger size, where the objects are small."""

    @property
    def finest(self) -> RecordView:
        return self.closer or self.features

    def in_shares(self, boxes: np.ndarray) -> np.ndarray:
        return rescale(boxes, self.features["sizes"], (1, 1))


@dataclass(frozen=True)
class TrainingSet:
    features: Records
    rows: list[int]
    """Of the features."""
    tagged: np.ndarray
    """(n_images, n_classes): the tags as they were given."""
    labels: np.ndarray
    """The same after people's corrections."""
    truths: list[Objects | None]
    """None where the boxes are to be guessed."""
    judged: list[Judged]

    @classmethod
    def of(
        cls,
        features: Records,
        tags: Tags,
        classes: Sequence[str],
        boxes: Dataset | None = None,
        corrections: Corrections | None = None,
    ) -> TrainingSet:
        """A boxed image need not be among the tagged ones."""
        labelled, corrections = labelled_rows(features, tags, classes), corrections or {}
        check_trainable(tags.source, classes, labelled.labels, need_negatives=False)
        given = dict(zip(labelled.rows, labelled.labels, strict=True))
        truths = true_objects(boxes, features, classes) if boxes else {}
        # A COCO file may list every image and box a few. The others are left to their tags.
        truths = {row: found for row, found in truths.items() if len(found.boxes) or row not in given}
        said = {row: corrections[key] for row, key in enumerate(features.catalogue.digests) if key in corrections}
        drawn = {row: list(answer.instances) for row, answer in said.items() if answer.instances is not None}
        entries = [Entry("", "", instances=instances) for instances in drawn.values()]
        for row, found in zip(drawn, Dataset(Path(), Path(), entries).objects(classes), strict=True):
            if found is not None:
                truths[row] = found
        if n_other := sum(int((found.classes < 0).sum()) for found in truths.values()):
            log.warning("%d of the true boxes are of classes that the tags lack; they are left out.", n_other)
        truths = {row: _usable(found, features.field("sizes", row)) for row, found in truths.items()}

        rows = [*given, *sorted(truths.keys() - given.keys())]
        tagged = np.array([given.get(row, np.zeros(len(classes))) for row in rows], np.int8)
        labels = corrected_labels(tagged, classes, [features.catalogue.digests[row] for row in rows], corrections)
        for index, row in enumerate(rows):
            if row in truths:
                # A class that is tagged but not boxed may be there all the same, so it is not taken for background.
                labels[index] = -(labels[index] <= 0).astype(np.int8)
                labels[index, truths[row].classes] = 1
        columns = {class_key(name): column for column, name in enumerate(classes)}
        judged = [Judged.of(said[row].judgements if row in said else (), columns) for row in rows]
        return cls(features, rows, tagged, labels, [truths.get(row) for row in rows], judged)

    @property
    def unboxed(self) -> list[int]:
        return [index for index, found in enumerate(self.truths) if found is None]

    @property
    def needs_guesses(self) -> bool:
        return bool((self.labels[self.unboxed] > 0).any())

    @property
    def digest(self) -> str:
        said = (array for part in (*self.truths, *self.judged) if part for array in vars(part).values())
        return digest(self.features.header.digest, self.rows, self.labels, self.unboxed, *said)

    def rows_in(self, other: Records, some: Sequence[int] | None = None) -> list[int]:
        """The rows of these images, or of `some` of them, in another artifact."""
        catalogue = self.features.catalogue.subset(self.rows if some is None else [self.rows[index] for index in some])
        rows = rows_in(other, catalogue.images, self.features.path, catalogue.digests)
        if skipped := [image for index, image in enumerate(catalogue.images) if index not in rows]:
            raise UserError(f"{other.path} skipped {some_of(skipped)}.\nMake it again, now that they can be read.")
        return list(rows.values())

    def mask_rows(self, masks: Records, classes: Sequence[str]) -> dict[int, int]:
        """By index, for the tagged images. Their masks must have been made for their tags."""
        held = set(masks.catalogue.digests)
        wanted = [
            index
            for index in np.flatnonzero(self.tagged.any(axis=1)).tolist()
            if self.truths[index] is None or self.features.catalogue.digests[self.rows[index]] in held
        ]
        rows = dict(zip(wanted, self.rows_in(masks, wanted), strict=True))
        if stale := [
            masks.catalogue.images[row]
            for index, row in rows.items()
            if self.truths[index] is None and masks.field("tags", row) != tags_digest(classes, self.tagged[index])
        ]:
            raise UserError(f"{masks.path} was made for other tags of {some_of(stale)}.\nRun `wsod masks` again.")
        return rows


def check_boxes(boxes: Dataset, tags: Tags) -> None:
    """Refuse, before any work, true boxes that could teach nothing."""
    if not boxes.has_boxes:
        raise UserError(f"{boxes.source} has no boxes.\nPass data with boxes to --boxes, or leave it out.")
    if not any(found and (found.classes >= 0).any() for found in boxes.objects(tags.classes)):
        raise UserError(f"{boxes.source} has no box of the classes {some_of(tags.classes)}.\nName them as the tags do.")


def _usable(found: Objects, size: np.ndarray) -> Objects:
    boxes = clip(found.boxes, size)
    kept = (found.classes >= 0) & (area(boxes) > 0)
    return Objects(boxes[kept], found.classes[kept], found.difficult[kept])
