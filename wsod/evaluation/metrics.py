"""Score detections against the truth, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wsod.boxes import HIT_IOU, pairwise_iou
from wsod.datasets.detections import Detections
from wsod.datasets.model import NO_OBJECTS, Objects
from wsod.evaluation.matching import Truth, best_matches, in_crowd, judge
from wsod.evaluation.misses import KINDS, kinds_of, shares
from wsod.evaluation.precision import average_precision, best_first, classification_ap, precision_curve


@dataclass(frozen=True)
class Scores:
    """Fractions. None where the truth has nothing to measure them on."""

    map: float | None = None
    map_all_points: float | None = None
    corloc: float | None = None
    mean_delta: float | None = None
    classification_map: float | None = None
    n_objects: int = 0
    argmax_boxes: dict[str, float] = field(default_factory=dict)
    """The kinds of the best box in each image that holds the class."""
    ranked_boxes: dict[str, float] = field(default_factory=dict)
    """The kinds of the class's best boxes over all images, as many as there are objects."""
    curve: list[float] = field(default_factory=list, repr=False)
    """The best precision at each recall of 0, 0.01, ..., 1."""


def score_classes(detections: Detections, labels: np.ndarray, objects: Sequence[Objects | None]) -> list[Scores]:
    """labels (n_images, n_classes) and objects (n_images) follow the detections' images and classes."""
    judged = have_truth(detections, objects)
    truth = Truth.of([found or NO_OBJECTS for found in objects])
    results = []
    for column, tags in enumerate(labels.T):
        rows = np.flatnonzero(detections.box_classes == column)
        rows = rows[best_first(detections.scores[rows])]
        ranked = detections.where(rows)
        if detections.class_scores is None:
            image_scores = np.full(len(tags), -np.inf)
            np.maximum.at(image_scores, ranked.box_images, ranked.scores)
        else:
            image_scores = detections.class_scores[:, column]
        classification = classification_ap(image_scores[tags != 0], tags[tags != 0] > 0) if 1 in tags else None
        scored = ranked if judged[rows].all() else ranked.where(judged[rows])
        results.append(_score_boxes(scored, truth, column, classification))
    return results


def have_truth(detections: Detections, objects: Sequence[Objects | None]) -> np.ndarray:
    """(n_boxes,) which boxes are right or wrong. One is neither where its image or its class has only a tag."""
    known = np.ones((len(objects), len(detections.classes)), bool)
    for row, found in enumerate(objects):
        if found is None or found.unboxed:
            known[row, slice(None) if found is None else list(found.unboxed)] = False
    return known[detections.box_images, detections.box_classes]


def _score_boxes(ranked: Detections, truth: Truth, column: int, classification: float | None) -> Scores:
    of_class = truth.classes == column
    objects, crowds, others = (
        truth.where(kept) for kept in (of_class & ~truth.crowd, of_class & truth.crowd, ~of_class)
    )
    n_objects = int((~objects.difficult).sum())
    if not n_objects:
        return Scores(classification_map=classification)
    overlaps, matched = best_matches(ranked.box_images, ranked.boxes, objects)
    hits, counted = judge(overlaps, matched, objects)
    if len(crowds.boxes):
        counted &= hits | ~in_crowd(ranked.box_images, ranked.boxes, crowds)
    eleven_points, all_points = average_precision(hits[counted], n_objects)

    positives = np.unique(objects.images[~objects.difficult])
    in_positives = np.flatnonzero(np.isin(ranked.box_images, positives))
    argmax = in_positives[np.unique(ranked.box_images[in_positives], return_index=True)[1]]
    best = np.flatnonzero(counted)[:n_objects]
    return Scores(
        eleven_points,
        all_points,
        float((overlaps[argmax] >= HIT_IOU).sum() / len(positives)),
        float(1 - overlaps[argmax].sum() / len(positives)),
        classification,
        n_objects,
        shares(kinds_of(ranked.box_images[argmax], ranked.boxes[argmax], objects, others)),
        shares(kinds_of(ranked.box_images[best], ranked.boxes[best], objects, others)),
        precision_curve(hits[counted], n_objects, 100).tolist(),
    )


def mean_scores(classes: Sequence[Scores]) -> Scores:
    """The mean of each figure over the classes that have it."""

    def mean(name: str) -> float | None:
        values = [value for scores in classes if (value := getattr(scores, name)) is not None]
        return float(np.mean(values)) if values else None

    def mean_shares(name: str) -> dict[str, float]:
        rows = [row for scores in classes if any((row := getattr(scores, name)).values())]
        return {kind: float(np.mean([row[kind] for row in rows])) for kind in KINDS} if rows else {}

    return Scores(
        map=mean("map"),
        map_all_points=mean("map_all_points"),
        corloc=mean("corloc"),
        mean_delta=mean("mean_delta"),
        classification_map=mean("classification_map"),
        n_objects=sum(scores.n_objects for scores in classes),
        argmax_boxes=mean_shares("argmax_boxes"),
        ranked_boxes=mean_shares("ranked_boxes"),
    )


def best_overlaps(proposals: Sequence[np.ndarray], objects: Sequence[Objects | None]) -> np.ndarray:
    """Each object's highest IoU with a proposal of its image, leaving out difficult objects. Returns (n_objects,)."""
    overlaps = [
        pairwise_iou(found.boxes[~found.difficult], boxes).max(axis=1, initial=0)
        for boxes, found in zip(proposals, objects, strict=True)
        if found is not None
    ]
    return np.concatenate([np.empty(0), *overlaps])
