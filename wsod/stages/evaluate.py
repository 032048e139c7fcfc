"""Score a detections file, from wsod or another tool, against the truth."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import stored_detections
from wsod.artifacts.files import is_hdf5
from wsod.artifacts.records import Records, read_records
from wsod.datasets.model import Dataset, class_key
from wsod.datasets.names import match_names
from wsod.datasets.results import read_results
from wsod.detections import Detections
from wsod.errors import UserError, some_of
from wsod.evaluation.metrics import Scores, best_overlaps, mean_scores, score_classes
from wsod.stages.joins import rows_in
from wsod.stages.truth import fitted_objects


@dataclass(frozen=True)
class Evaluation:
    mean: Scores
    classes: dict[str, Scores]
    n_images: int
    n_boxed_images: int
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return fields.pop("mean") | fields


def evaluate(path: Path, truth: Dataset) -> Evaluation:
    tags = truth.tags()
    if not tags.classes:
        raise UserError(f"{truth.source} has neither tags nor boxes.\nPass annotated data to --truth.")
    objects, labels, notes = truth.objects(tags.classes), tags.labels, []
    if is_hdf5(path) or not path.exists():
        records = read_records(path, "detections")
        detections = stored_detections(records)
        rows = rows_in(records, truth.paths, truth.source)
        objects = fitted_objects(truth, tags.classes, records, rows)
        places = np.full(len(records), -1)
        places[list(rows.values())] = list(rows)
        if records.header.settings["labelled"]:
            notes.append("These detections were made with --labels: their AP does not compare with a detector's.")
        if skipped := len(truth.entries) - len(rows):
            notes.append(f"{skipped} unreadable pictures have no boxes, and count as misses.")
    else:
        detections = read_results(path, tags.classes)
        places = np.array(
            [-1 if i is None else i for i in match_names(detections.images, truth.paths, truth.source)], int
        )
        if strangers := [name for name, place in zip(detections.images, places, strict=True) if place < 0]:
            raise UserError(
                f"{path} has boxes for pictures that {truth.source} does not list: {some_of(strangers)}.\n"
                "Pass the data that these detections were made on."
            )

    column = {class_key(name): index for index, name in enumerate(tags.classes)}
    columns = np.array([column.get(class_key(name), -1) for name in detections.classes], int)
    if len(columns) and columns.max() < 0:
        raise UserError(
            f"{path} ({some_of(detections.classes)}) and {truth.source} ({some_of(tags.classes)}) share no class.\n"
            "Pass the truth for these classes."
        )
    results = score_classes(_align(detections, places, columns, truth.paths, tags.classes), labels, objects)
    classes = dict(zip(tags.classes, results, strict=True))
    n_boxed = sum(found is not None for found in objects)
    empty = [name for name, scores in classes.items() if not scores.n_objects]
    empty += [name for name, index in zip(detections.classes, columns, strict=True) if index < 0]
    if n_boxed < len(objects):
        notes.append(f"{n_boxed} of the {len(objects)} pictures have true boxes; only those count for AP and CorLoc.")
    if n_boxed and empty:
        notes.append(f"Left out of the mean, as the truth has no such objects: {', '.join(empty)}.")
    return Evaluation(mean_scores(results), classes, len(objects), n_boxed, notes)


def proposal_overlaps(proposals: Records, truth: Dataset) -> np.ndarray:
    """Each true object's highest IoU with a proposal."""
    rows = rows_in(proposals, truth.paths, truth.source)
    objects = fitted_objects(truth, [], proposals, rows)
    overlaps = best_overlaps([proposals.field("boxes", row) for row in rows.values()], [objects[i] for i in rows])
    if not len(overlaps):
        raise UserError(f"{truth.source} has no boxes.\nPass data with boxes to --truth.")
    return overlaps


def _align(
    detections: Detections, places: np.ndarray, columns: np.ndarray, images: list[str], classes: Sequence[str]
) -> Detections:
    """Renumber by the truth's images and classes. `places` and `columns` give the new numbers, or −1 to drop."""
    class_scores = None
    if detections.class_scores is not None:
        class_scores = np.full((len(images) + 1, len(classes) + 1), -np.inf)
        class_scores[np.ix_(places, columns)] = detections.class_scores
        class_scores = class_scores[:-1, :-1]
    box_images, box_classes = places[detections.box_images], columns[detections.box_classes]
    aligned = Detections(images, [*classes], box_images, box_classes, detections.boxes, detections.scores, class_scores)
    return aligned.where((box_images >= 0) & (box_classes >= 0))
