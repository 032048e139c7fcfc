"""Score a detections file, from wsod or another tool, against the truth."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import stored_detections
from wsod.artifacts.files import is_hdf5
from wsod.artifacts.records import Records, read_records
from wsod.datasets.detections import Detections
from wsod.datasets.model import Dataset, class_key
from wsod.datasets.names import match_names
from wsod.datasets.results import read_results
from wsod.errors import UserError, some_of
from wsod.evaluation.coco import INSTALL, coco_scores, has_pycocotools
from wsod.evaluation.metrics import Scores, best_overlaps, mean_scores, score_classes
from wsod.matching.rows import rows_in
from wsod.matching.truth import fitted_objects, sizes_in, sizes_on_disk


@dataclass(frozen=True)
class Evaluation:
    mean: Scores
    classes: dict[str, Scores]
    n_images: int
    n_boxed_images: int
    notes: list[str]
    coco: dict[str, float | None] = field(default_factory=dict)
    """The twelve figures of pycocotools, if they were asked for."""
    coco_by_class: dict[str, float | None] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self, dict_factory=lambda items: {key: value for key, value in items if key != "curve"})
        for name, value in fields.pop("coco_by_class").items():
            fields["classes"][name]["coco_ap"] = value
        return fields.pop("mean") | fields


def evaluate(path: Path, truth: Dataset, coco: bool = False) -> Evaluation:
    """With `coco`, also the figures of pycocotools, which take much longer."""
    tags, notes = truth.tags(), []
    if not tags.classes:
        raise UserError(f"{truth.source} has neither tags nor boxes.\nPass annotated data to --truth.")
    if coco and not has_pycocotools():
        raise UserError(f"COCO AP needs pycocotools.\n{INSTALL}")
    if is_hdf5(path) or not path.exists():
        records = read_records(path, "detections")
        detections = stored_detections(records)
        rows = rows_in(records, truth.paths, truth.source)
        sizes, places = sizes_in(records, rows), np.full(len(records), -1)
        places[list(rows.values())] = list(rows)
        if records.header.settings["labelled"]:
            notes.append("These detections were made with --labels: their AP does not compare with a detector's.")
        if skipped := len(truth.entries) - len(rows):
            notes.append(f"{skipped} unreadable pictures have no boxes, and count as misses.")
    else:
        detections = read_results(path, truth)
        sizes, places = sizes_on_disk(truth), _places(detections, path, truth)

    column = {class_key(name): index for index, name in enumerate(tags.classes)}
    columns = np.array([column.get(class_key(name), -1) for name in detections.classes], int)
    if len(columns) and columns.max() < 0:
        raise UserError(
            f"{path} ({some_of(detections.classes)}) and {truth.source} ({some_of(tags.classes)}) share no class.\n"
            "Pass the truth for these classes."
        )
    aligned = detections.renumbered(places, columns, truth.paths, tags.classes)
    objects = fitted_objects(truth, tags.classes, sizes)
    results = score_classes(aligned, tags.labels, objects)
    classes = dict(zip(tags.classes, results, strict=True))
    n_boxed = sum(found is not None for found in objects)
    empty = [name for name, scores in classes.items() if not scores.n_objects]
    empty += [name for name, index in zip(detections.classes, columns, strict=True) if index < 0]
    if not n_boxed:
        notes.append("The truth has tags and no boxes, so only the classification of pictures is scored.")
    elif n_boxed < len(objects):
        notes.append(f"{n_boxed} of the {len(objects)} pictures have true boxes; only those count for AP and CorLoc.")
    if n_boxed and empty:
        notes.append(f"Left out of the mean, as the truth has no such objects: {', '.join(empty)}.")
    figures, by_class = coco_scores(aligned, truth.entries) if coco and n_boxed else ({}, [])
    coco_by_class = dict(zip(tags.classes, by_class, strict=False))
    return Evaluation(mean_scores(results), classes, len(objects), n_boxed, notes, figures, coco_by_class)


def proposal_overlaps(proposals: Records, truth: Dataset) -> np.ndarray:
    """Each true object's highest IoU with a proposal."""
    rows = rows_in(proposals, truth.paths, truth.source)
    objects = fitted_objects(truth, [], sizes_in(proposals, rows))
    overlaps = best_overlaps([proposals.field("boxes", row) for row in rows.values()], [objects[i] for i in rows])
    if not len(overlaps):
        raise UserError(f"{truth.source} has no boxes.\nPass data with boxes to --truth.")
    return overlaps


def _places(detections: Detections, path: Path, truth: Dataset) -> np.ndarray:
    """Where each picture of another tool's file is in the truth."""
    places = match_names(detections.images, truth.paths, truth.source)
    if strangers := [name for name, place in zip(detections.images, places, strict=True) if place is None]:
        raise UserError(
            f"{path} has boxes for pictures that {truth.source} does not list: {some_of(strangers)}.\n"
            "Pass the data that these detections were made on."
        )
    return np.array(places, int)
