"""Score a detections file, from wsod or another tool, against the truth."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import stored_detections
from wsod.artifacts.files import is_hdf5
from wsod.artifacts.records import Records, read_records
from wsod.datasets import read_dataset
from wsod.datasets.detections import Detections
from wsod.datasets.model import Dataset, Sizes, Tags, class_key
from wsod.datasets.names import match_names
from wsod.datasets.readers.coco import id_from_text
from wsod.datasets.results import read_results
from wsod.errors import UserError, some_of
from wsod.evaluation.coco import coco_scores
from wsod.evaluation.metrics import Scores, best_overlaps, have_truth, mean_scores, score_classes
from wsod.matching.matcher import Listing
from wsod.matching.rows import pool_labels, rows_of_data
from wsod.matching.truth import exact_objects, fitted_objects, sizes_in, sizes_on_disk


@dataclass(frozen=True)
class Evaluation:
    mean: Scores
    classes: dict[str, Scores]
    n_images: int
    n_boxed_images: int
    notes: list[str]
    coco: dict[str, float | None] = field(default_factory=dict)
    """The twelve figures of COCO, if they were asked for."""
    coco_by_class: dict[str, float | None] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self, dict_factory=lambda items: {key: value for key, value in items if key != "curve"})
        for name, value in fields.pop("coco_by_class").items():
            fields["classes"][name]["coco_ap"] = value
        return fields.pop("mean") | fields


def evaluate(
    path: Path | str,
    truth: Dataset | Path | str,
    coco: bool = False,
    *,
    training: Collection[str] | None = None,
) -> Evaluation:
    """Score detections against true boxes, or against tags alone.

    path: a detections file, a CSV, COCO results or a folder of VOC result files.
    truth: a data set, or the path of one.
    coco: whether to add COCO's twelve figures.
    training: the content digests of the training images. Copies of them are left out, unless the truth has nothing
        else. By default they are those that the detections file marks, and `()` leaves none out.
    """
    path, truth = Path(path), truth if isinstance(truth, Dataset) else read_dataset(truth)
    tags = truth.tags()
    if not tags.classes:
        raise UserError(f"{truth.source} has neither tags nor boxes.\nPass annotated data to --truth.")
    found = _stored(path, truth) if is_hdf5(path) or not path.exists() else _results(path, truth)
    columns = _columns(found.detections, path, tags)
    labels = pool_labels(found.digests, range(len(found.digests)), tags.labels)
    objects = exact_objects(truth, tags.classes, found.sizes)

    kept, notes = _test_images(truth, found, set(found.training if training is None else training))
    places = np.full(len(truth.entries), -1)
    places[kept] = range(len(kept))
    entries, objects = [truth.entries[index] for index in kept], [objects[index] for index in kept]
    aligned = found.detections.renumbered(places[found.places], columns, [e.path for e in entries], tags.classes)
    results = score_classes(aligned, labels[kept], objects)

    classes = dict(zip(tags.classes, results, strict=True))
    n_boxed = sum(boxes is not None for boxes in objects)
    empty = [name for name, scores in classes.items() if not scores.n_objects]
    empty += [name for name, index in zip(found.detections.classes, columns, strict=True) if index < 0]
    if not n_boxed:
        notes.append("The truth has tags and no boxes, so only the classification of pictures is scored.")
    elif n_boxed < len(objects):
        notes.append(f"{n_boxed} of the {len(objects)} pictures have true boxes; only those count for AP and CorLoc.")
    if n_boxed and empty:
        notes.append(f"Left out of the mean, as the truth has no such objects: {some_of(empty, 20)}.")
    figures, by_class = (
        coco_scores(aligned.where(have_truth(aligned, objects)), entries, _id_order(truth, kept))
        if coco and n_boxed
        else ({}, [])
    )
    coco_by_class = dict(zip(tags.classes, by_class, strict=False))
    return Evaluation(mean_scores(results), classes, len(kept), n_boxed, found.notes + notes, figures, coco_by_class)


def proposal_overlaps(proposals: Records, truth: Dataset) -> np.ndarray:
    """Each true object's highest IoU with a proposal."""
    rows = rows_of_data(proposals, truth)
    objects = fitted_objects(truth, [], sizes_in(proposals, rows))
    overlaps = best_overlaps([proposals.field("boxes", row) for row in rows.values()], [objects[i] for i in rows])
    if not len(overlaps):
        raise UserError(f"{truth.source} has no boxes.\nPass data with boxes to --truth.")
    return overlaps


@dataclass(frozen=True)
class _Found:
    """Detections, lined up with the truth."""

    detections: Detections
    places: np.ndarray
    """Where each of their images is in the truth."""
    sizes: Sizes
    digests: list[str]
    """Of the truth's images. Empty where unknown."""
    training: Collection[str] = ()
    notes: list[str] = field(default_factory=list)


def _stored(path: Path, truth: Dataset) -> _Found:
    records, notes = read_records(path, "detections"), []
    rows, stored = rows_of_data(records, truth), records.catalogue.digests
    if records.header.settings["labelled"]:
        notes.append("These detections were made with --labels: their AP does not compare with a detector's.")
    if skipped := len(truth.entries) - len(rows):
        notes.append(f"{skipped} unreadable pictures have no boxes, and count as misses.")
    detections, places = stored_detections(records), list(rows)
    if list(rows.values()) != list(range(len(records))):
        detections = detections.of_images(list(rows.values()))
    digests = [stored[rows[index]] if index in rows else "" for index in range(len(truth.entries))]
    training = [stored[row] for row in np.flatnonzero(records.arrays.get("trained_on", []))]
    return _Found(detections, np.array(places, np.int64), sizes_in(records, rows), digests, training, notes)


def _results(path: Path, truth: Dataset) -> _Found:
    """Another tool's file has no pixels, so its images are matched by path."""
    detections = read_results(path, truth)
    places = match_names(detections.images, truth.paths, truth.source)
    if strangers := [name for name, place in zip(detections.images, places, strict=True) if place is None]:
        raise UserError(
            f"{path} has boxes for pictures that {truth.source} does not list: {some_of(strangers)}.\n"
            "Pass the data that these detections were made on, and give each picture one name."
        )
    return _Found(detections, np.array(places, np.int64), sizes_on_disk(truth), list(Listing.on_disk(truth).digests))


def _columns(detections: Detections, path: Path, tags: Tags) -> np.ndarray:
    """Where each class of the detections is in the truth, or −1."""
    column = {class_key(name): index for index, name in enumerate(tags.classes)}
    columns = np.array([column.get(class_key(name), -1) for name in detections.classes], np.int64)
    if len(columns) and columns.max() < 0:
        raise UserError(
            f"{path} ({some_of(detections.classes)}) and {tags.source} ({some_of(tags.classes)}) share no class.\n"
            "Pass the truth for these classes."
        )
    return columns


def _test_images(truth: Dataset, found: _Found, training: Collection[str]) -> tuple[list[int], list[str]]:
    """The indices of the truth's images that are scored, and a note if the model was trained on any."""
    everything = list(range(len(truth.entries)))
    seen = [bool(digest) and digest in training for digest in found.digests]
    if not any(seen):
        return everything, []
    kept = [index for index in everything if not seen[index]]
    # Training passes over images that are unreadable or have no tag, so those do not make it a test set.
    tagged = np.flatnonzero(truth.tags().labels.any(axis=1)).tolist()
    if all(seen[index] for index in tagged if found.digests[index] or index in found.sizes):
        return everything, ["The model was trained on these pictures, so the scores are not test scores."]
    copies = [entry.path for entry, copy in zip(truth.entries, seen, strict=True) if copy]
    return kept, [
        f"{len(copies)} of the {len(seen)} pictures are byte copies of training pictures, "
        f"and are left out of the scores: {some_of(copies)}."
    ]


def _id_order(truth: Dataset, kept: list[int]) -> np.ndarray:
    """Each kept image's place when sorted by COCO id, as pycocotools sorts them. Other data keeps its order."""
    if not truth.category_ids:
        return np.arange(len(kept))
    return np.argsort(np.argsort([id_from_text(truth.entries[index].source_id) for index in kept], kind="stable"))
