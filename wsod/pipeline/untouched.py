"""Tell which pictures of an export came back from a labelling tool as wsod wrote them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsod.artifacts.detections import confident_detections, stored_detections
from wsod.artifacts.export_notes import ExportNote
from wsod.artifacts.records import Records
from wsod.artifacts.run_tags import RunTags
from wsod.boxes import HIT_IOU, as_boxes, pairwise_iou
from wsod.datasets.corrections import Correction, Judgement
from wsod.datasets.detections import Detections
from wsod.datasets.model import Instance, class_key

ROUNDING = 1.01
"""Pixels by which a side may move in a tool that keeps whole numbers."""
DECIMALS = 0.05
"""Pixels by which a side may move when it is written as a fraction of the picture."""


class Boxes(NamedTuple):
    corners: np.ndarray
    """(n, 4)"""
    names: np.ndarray
    """(n,) class keys."""

    @classmethod
    def of(cls, boxed: Sequence[Instance | Judgement]) -> Boxes:
        return cls(as_boxes([item.box for item in boxed]), np.array([class_key(item.name) for item in boxed], str))

    def same_as(self, other: Boxes) -> np.ndarray:
        """(n, n_other): which pairs have one class, and differ by rounding at most."""
        close = (np.abs(self.corners[:, None] - other.corners) <= ROUNDING).all(axis=2)
        return close & (self.names[:, None] == other.names)


@dataclass(frozen=True)
class Returned:
    """One picture of a file of boxes."""

    digest: str
    instances: tuple[Instance, ...]
    earlier: Correction
    """What people had said of it, which an export may have held too."""

    @property
    def repeats_earlier(self) -> bool:
        if (earlier := self.earlier.instances) is None:
            return False
        same = Boxes.of(self.instances).same_as(Boxes.of(earlier))
        for row, instance in zip(same, self.instances, strict=True):
            row &= np.array([other.difficult >= instance.difficult for other in earlier], bool)
        return bool(same.any(axis=0).all() and same.any(axis=1).all())


class Comparison(NamedTuple):
    """Of a picture's returned boxes with those of an export."""

    kept: int
    """Boxes that are the machine's."""
    drawn: int
    """Boxes that are nobody's so far: new, moved, or given another class."""
    deleted: int
    unexpected: int
    """Kept boxes that this export would not have held."""

    @property
    def edited(self) -> bool:
        return bool(self.drawn or self.deleted)


def with_outlined_boxes(key: str, instances: Sequence[Instance], notes: Sequence[ExportNote]) -> tuple[Instance, ...]:
    """Where an outline of the image with this digest came back as it was, the box that it was made from."""
    rows = np.reshape([row for note in notes for row in note.outlined.get(key, ())], (-1, 8))
    # Its sides are mostly whole numbers, and a box that a person fits to the object comes within a pixel of them.
    lowest, highest = np.floor(rows[:, :4]) - DECIMALS, np.ceil(rows[:, :4]) + DECIMALS

    def restored(instance: Instance) -> Instance:
        same = ((lowest <= instance.box) & (instance.box <= highest)).all(axis=1)
        if not same.any():
            return instance
        x0, y0, x1, y1 = rows[same.argmax(), 4:].tolist()
        return instance._replace(box=(x0, y0, x1, y1))

    return tuple(map(restored, instances))


def compare_with_exports(
    returned: Sequence[Returned], files: Sequence[Records], tags: RunTags, notes: Sequence[ExportNote]
) -> dict[int, Comparison]:
    """Compare each picture with the export that the `returned` ones most likely came from, by their index.

    The export may be of any of the detections `files`, with or without the `tags`, and at a --min-score of `notes`.
    Pictures that it does not explain are tried on the others, as exports get merged. If none fits, the result is empty.
    """
    comparisons: dict[int, Comparison] = {}
    waiting, cuts = dict(enumerate(returned)), sorted({note.min_score for note in notes if note.min_score is not None})
    while readings := [reading for records in files for reading in _readings(waiting, records, tags, cuts)]:
        _, best = min(readings, key=lambda reading: reading[0])
        comparisons |= {index: found for index, found in best.items() if found.kept or index not in comparisons}
        waiting = {index: image for index, image in waiting.items() if image.instances and not best[index].kept}
    return comparisons


def _readings(
    returned: Mapping[int, Returned], records: Records, tags: RunTags, cuts: Sequence[float]
) -> Iterator[tuple[int, dict[int, Comparison]]]:
    """For each export that a file can give, the number of boxes that it leaves unexplained, and the comparisons."""
    rows = {digest: row for row, digest in enumerate(records.catalogue.digests)}
    keys = np.array([class_key(name) for name in records.header.classes])

    def by_index(detections: Detections) -> dict[int, tuple[Boxes, np.ndarray]]:
        starts, parts = np.searchsorted(detections.box_images, np.arange(len(records) + 1)), {}
        for index, image in returned.items():
            row = rows.get(image.digest)
            part = slice(0) if row is None else slice(starts[row], starts[row + 1])
            parts[index] = Boxes(detections.boxes[part], keys[detections.box_classes[part]]), detections.scores[part]
        return parts

    given = {index: Boxes.of(image.instances) for index, image in returned.items()}
    scores = {
        index: np.where(given[index].same_as(boxes), box_scores, -np.inf).max(axis=1, initial=-np.inf)
        for index, (boxes, box_scores) in by_index(stored_detections(records)).items()
    }
    if not (kept_scores := [score for found in scores.values() for score in found[found > -np.inf]]):
        return
    columns = {class_key(name): column for column, name in enumerate(tags.tags.classes)}
    labels = np.pad(tags.labels_of(records.catalogue.digests), ((0, 0), (0, 1)))[:, [columns.get(k, -1) for k in keys]]

    def reading(min_score: float | None, export_labels: np.ndarray | None) -> dict[int, Comparison]:
        exported = by_index(confident_detections(records, min_score, export_labels))
        return {
            index: _compare(given[index], scores[index] > -np.inf, exported[index][0], image.earlier)
            for index, image in returned.items()
        }

    for export_labels in (labels, None):
        usual = reading(None, export_labels)
        # Boxes that the usual export lacks prove a lower score, noted or not. Missing ones may have been deleted.
        lower = [min(kept_scores)] if any(found.unexpected for found in usual.values()) else []
        for found in (usual, *(reading(cut, export_labels) for cut in (*cuts, *lower))):
            yield _unexplained(found), found


def _unexplained(comparisons: Mapping[int, Comparison]) -> int:
    return sum(found.drawn + found.deleted + found.unexpected for found in comparisons.values())


def _compare(given: Boxes, machines: np.ndarray, exported: Boxes, earlier: Correction) -> Comparison:
    """`machines` (n_given,) says which of the given boxes the model made at all."""
    same, judged, drawn = given.same_as(exported), Boxes.of(earlier.judgements), Boxes.of(earlier.instances or ())
    accepted = given.same_as(Boxes.of([answer for answer in earlier.judgements if answer.accepted]))
    peoples = accepted.any(axis=1) | (redrawn := given.same_as(drawn)).any(axis=1)
    # An export leaves out what a person rejected, and gives what they accepted in place of a box on the same object.
    answered = (pairwise_iou(exported.corners, judged.corners) >= HIT_IOU) & (exported.names[:, None] == judged.names)
    missing = ~same.any(axis=0) & ~answered.any(axis=1)
    n_deleted = int(missing.sum())
    if redrawn.any():  # it may be from after the person boxed the picture
        missing &= ~np.isin(exported.names, drawn.names) & (not earlier.complete)
        n_later = int(missing.sum() + (~redrawn.any(axis=0)).sum())
        n_deleted = n_later if n_deleted or (peoples & ~machines).any() else 0
    return Comparison(
        int(machines.sum()), int((~machines & ~peoples).sum()), n_deleted, int((machines & ~same.any(axis=1)).sum())
    )
