"""The boxes of a run's data set: people's exactly, and elsewhere the best of the machine's that agree with the tags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.records import Records, read_records
from wsod.artifacts.run_tags import read_run_tags
from wsod.boxes import HIT_IOU, as_boxes, iou, pairwise_iou
from wsod.datasets.corrections import Correction, Corrections, Judgement
from wsod.datasets.detections import Detections
from wsod.datasets.model import Instance, Tags, class_key
from wsod.errors import UserError
from wsod.matching.images import pooled_labels

DETECTIONS = "detections.h5"
SAME_BOX_IOU = 0.7
"""A box that overlaps a judged one this much is taken to be the same box, moved a little by later training."""


@dataclass(frozen=True)
class BoxedImages:
    records: Records
    """The detections file whose images these are."""
    labels: np.ndarray | None
    """(n_images, n_classes) tags by row, before corrections: 1 present, −1 absent, 0 unknown."""
    detections: Detections
    """In order of image. People's boxes have the score 1, and classes that only they used come last."""
    instances: list[Instance | None]
    """For each box, what the person gave, with its flags. None for the machine's."""
    boxed_rows: list[int]
    """The images that a person boxed."""


def boxed_images_of(
    path: Path, corrections: Corrections, tags: Tags | None = None, min_score: float | None = None
) -> BoxedImages:
    """The boxes that `export` writes.

    path: a run's folder, or a detections file.
    corrections: these win over the machine's boxes and over the tags.
    tags: by default a run's own. A tagged image has no machine box of another class.
    min_score: as in `confident_detections`. People's boxes are kept whatever it is.
    """
    if path.is_dir() and not (path / DETECTIONS).is_file():
        raise UserError(f"{path} has no {DETECTIONS}.\nPass the folder of a finished `wsod run`, or a detections file.")
    records = read_records(path / DETECTIONS if path.is_dir() else path, "detections")
    digests, labels = records.catalogue.digests, None
    if tags:
        labels = pooled_labels(records, tags)
    elif path.is_dir() and (run_tags := read_run_tags(path)):
        labels = replace(run_tags.tags, labels=run_tags.labels_of(digests)).labels_for(records.header.classes)
    machine = confident_detections(records, min_score, labels)
    boxed = [row for row, key in enumerate(digests) if key in corrections and corrections[key].instances is not None]
    if path.is_dir() or not corrections.keys().isdisjoint(digests):
        return BoxedImages(records, labels, *_corrected(machine, digests, corrections), boxed)
    return BoxedImages(records, labels, machine, [None] * len(machine.boxes), boxed)


def _merged(first: Detections, second: Detections) -> tuple[Detections, np.ndarray]:
    """The boxes of both in order of image, and the index of each among those of `first` and then `second`."""
    fields = "box_images", "box_classes", "boxes", "scores"
    arrays = (np.concatenate([getattr(first, name), getattr(second, name)]) for name in fields)
    merged = Detections(first.images, first.classes, *arrays)
    order = np.argsort(merged.box_images, kind="stable")
    return merged.where(order), order


def _corrected(
    machine: Detections, digests: Sequence[str], corrections: Corrections
) -> tuple[Detections, list[Instance | None]]:
    kept, starts = np.ones(len(machine.boxes), bool), np.searchsorted(machine.box_images, np.arange(len(digests) + 1))
    given: list[tuple[int, Instance]] = []
    for row, digest in enumerate(digests):
        if correction := corrections.get(digest):
            span = slice(starts[row], starts[row + 1])
            kept[span], instances = _corrected_image(machine.where(span), correction)
            given += [(row, instance) for instance in instances]
    return _joined(machine.where(kept), given)


def _corrected_image(machine: Detections, correction: Correction) -> tuple[np.ndarray, list[Instance]]:
    """Which of one image's machine boxes stay, and the boxes that people gave."""
    given = list(correction.instances or ())
    if correction.complete:
        return np.zeros(len(machine.boxes), bool), given
    boxed, names = {class_key(instance.name) for instance in given}, [class_key(name) for name in machine.classes]
    keys = np.array([names[column] for column in machine.box_classes], object)
    kept = np.array([key not in boxed for key in keys], bool)
    for answer in _standing(correction.judgements):
        if (key := class_key(answer.name)) not in boxed:
            overlaps = pairwise_iou(as_boxes(answer.box), machine.boxes)[0]
            kept &= (keys != key) | ~_is_same(overlaps, answer.accepted)
            given += [Instance(answer.name, answer.box)] if answer.accepted else []
    return kept, given


def _is_same(overlaps: np.ndarray, accepted: bool) -> np.ndarray:
    """Which boxes an answer is about. An accepted box stands for one object, so also for the nearest loose box."""
    same = overlaps >= SAME_BOX_IOU
    if accepted and overlaps.max(initial=0) >= HIT_IOU:
        same[overlaps.argmax()] = True
    return same


def _standing(judgements: Sequence[Judgement]) -> list[Judgement]:
    """Without those that a later answer about the same box, or a later yes to the same object, replaced."""
    standing: list[Judgement] = []
    for answer in reversed(judgements):
        if not any(_replaces(later, answer) for later in standing):
            standing.append(answer)
    return standing[::-1]


def _replaces(later: Judgement, earlier: Judgement) -> bool:
    if class_key(later.name) != class_key(earlier.name):
        return False
    if later.model == earlier.model:
        return tuple(later.box) == tuple(earlier.box)
    overlap = iou(np.array(later.box), np.array(earlier.box))
    return bool(overlap >= (HIT_IOU if later.accepted and earlier.accepted else SAME_BOX_IOU))


def _joined(machine: Detections, given: Sequence[tuple[int, Instance]]) -> tuple[Detections, list[Instance | None]]:
    classes = {class_key(name): name for name in machine.classes}
    for _, instance in given:
        classes.setdefault(class_key(instance.name), instance.name)
    columns = {key: column for column, key in enumerate(classes)}
    people = Detections(
        machine.images,
        list(classes.values()),
        np.array([row for row, _ in given], np.int64),
        np.array([columns[class_key(instance.name)] for _, instance in given], np.int64),
        np.reshape([instance.box for _, instance in given], (-1, 4)),
        np.ones(len(given)),
    )
    joined, order = _merged(people, machine)
    instances = [given[index][1] if index < len(given) else None for index in order.tolist()]
    return replace(joined, by_person=order < len(given)), instances
