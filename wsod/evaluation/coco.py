"""COCO's twelve figures, equal to those of pycocotools.

pycocotools visits every pair of image and class. This visits only boxes, so many classes cost no more than few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wsod.datasets.detections import Detections
from wsod.datasets.model import Entry, class_key
from wsod.evaluation.matching import pairs_of_equal_keys

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
AREAS = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}
LIMITS = 1, 10, 100
"""On the boxes of a class in an image."""


@dataclass(frozen=True)
class TrueBoxes:
    """In order of `keys` (n,), which number the pairs of class and image. bboxes (n, 4) are x, y, width, height."""

    keys: np.ndarray
    bboxes: np.ndarray
    crowd: np.ndarray
    ignored: np.ndarray
    """(n_areas, n): the crowds, the difficult boxes, and those of another size."""


def coco_scores(
    detections: Detections, entries: Sequence[Entry], order: np.ndarray
) -> tuple[dict[str, float | None], list[float | None]]:
    """The twelve figures, and each class's AP over IoU 0.5 to 0.95. None where there is no object to find.

    entries: the truth of the detections' images.
    order: (n_images,) each image's place when sorted by id, which breaks ties in score.
    """
    n_images, n_classes = len(entries), len(detections.classes)
    truth = _true_boxes(entries, detections.classes, order)
    keys = detections.box_classes.astype(np.int64) * n_images + order[detections.box_images]
    ranked = np.lexsort((-detections.scores, keys))
    ranks = _places_among_equals(keys[ranked])
    ranked, ranks = ranked[ranks < LIMITS[-1]], ranks[ranks < LIMITS[-1]]
    keys, scores = keys[ranked], detections.scores[ranked]
    hits, counted = _match(keys, _bboxes(detections.boxes[ranked]), truth)

    precision = np.full((len(AREAS), n_classes, len(IOUS)), np.nan)
    recall = np.full((len(AREAS), n_classes, len(LIMITS)), np.nan)
    n_objects = np.array([np.bincount(truth.keys[~row] // n_images, minlength=n_classes) for row in truth.ignored])
    for column, (start, end) in enumerate(pairwise(np.searchsorted(keys, np.arange(n_classes + 1) * n_images))):
        rows = start + np.argsort(-scores[start:end], kind="stable")
        for size in np.flatnonzero(n_objects[:, column]):
            count, class_hits = n_objects[size, column], hits[size][:, rows]
            at_each_iou = zip(class_hits, counted[size][:, rows], strict=True)
            precision[size, column] = [_mean_precision(hit[kept], count) for hit, kept in at_each_iou]
            recall[size, column] = [class_hits[:, ranks[rows] < limit].sum() / count / len(IOUS) for limit in LIMITS]

    sized = list(enumerate(AREAS))[1:]
    figures = {
        "ap": precision[0],
        "ap50": precision[0, :, 0],
        "ap75": precision[0, :, 5],
        **{f"ap{name}": precision[size] for size, name in sized},
        **{f"ar{limit}": recall[0, :, index] for index, limit in enumerate(LIMITS)},
        **{f"ar{name}": recall[size, :, -1] for size, name in sized},
    }
    return {name: _mean(values) for name, values in figures.items()}, [_mean(values) for values in precision[0]]


def _true_boxes(entries: Sequence[Entry], classes: Sequence[str], order: np.ndarray) -> TrueBoxes:
    columns = {class_key(name): column for column, name in enumerate(classes)}
    keyed = [
        (columns[class_key(instance.name)] * len(entries) + place, instance)
        for entry, place in zip(entries, order.tolist(), strict=True)
        for instance in entry.instances or ()
    ]
    keyed.sort(key=lambda pair: pair[0])
    instances = [instance for _, instance in keyed]
    bboxes = _bboxes(np.reshape([instance.box for instance in instances], (-1, 4)))
    stated = np.array([instance.area for instance in instances], np.float64)
    areas = np.where(np.isnan(stated), bboxes[:, 2] * bboxes[:, 3], stated)
    crowd, difficult = (np.array([getattr(one, flag) for one in instances], bool) for flag in ("crowd", "difficult"))
    return TrueBoxes(np.array([key for key, _ in keyed], np.int64), bboxes, crowd, crowd | difficult | _outside(areas))


def _bboxes(corners: np.ndarray) -> np.ndarray:
    """Back to x, y, width and height as a file had them: in floats, (x + width) − x is often not the width."""
    starts, ends = np.hsplit(corners.astype(np.float64), 2)
    decimal = np.round(ends - starts, 9)
    return np.hstack([starts, np.where(starts + decimal == ends, decimal, ends - starts)])


def _outside(areas: np.ndarray) -> np.ndarray:
    """(n_areas, n): whether each area is outside each range of sizes."""
    return np.array([(areas < low) | (areas > high) for low, high in AREAS.values()])


def _places_among_equals(keys: np.ndarray) -> np.ndarray:
    return np.arange(len(keys)) - np.searchsorted(keys, keys)


def _overlaps(found: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """IoU of pairs of bboxes (n, 4), rounded as in pycocotools. In a crowd, it is the share of the found box."""
    ends = np.minimum(found[:, :2] + found[:, 2:], true[:, :2] + true[:, 2:])
    shared = np.maximum(ends - np.maximum(found[:, :2], true[:, :2]), 0).prod(axis=1)
    area = found[:, 2] * found[:, 3]
    union = np.where(crowd, area, area + true[:, 2] * true[:, 3] - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def _match(keys: np.ndarray, bboxes: np.ndarray, truth: TrueBoxes) -> tuple[np.ndarray, np.ndarray]:
    """For boxes in order of key and falling score: which are hits, and which count. Both (n_areas, n_ious, n_boxes).

    Each box takes the free true box of the highest IoU, and an ignored one only if no other will do.
    """
    box, true = pairs_of_equal_keys(keys, truth.keys)
    overlaps = _overlaps(bboxes[box], truth.bboxes[true], truth.crowd[true])
    near = np.flatnonzero(overlaps >= IOUS[0])
    near = near[np.lexsort((overlaps[near], box[near]))]
    box, true, overlaps = box[near], true[near], overlaps[near]

    hits = np.zeros((len(AREAS), len(IOUS), len(keys)), bool)
    counted = np.repeat(~_outside(bboxes[:, 2] * bboxes[:, 3])[:, None], len(IOUS), axis=1)
    free = np.ones((len(AREAS), len(IOUS), len(truth.keys)), bool)
    # Boxes of different keys do not compete, so the first of every key choose at once, then the second, and so on.
    choosers, of_pair = np.unique(box, return_inverse=True)
    turns = _places_among_equals(keys[choosers])[of_pair]
    for turn in np.unique(turns):
        pairs = np.flatnonzero(turns == turn)
        allowed = free[:, :, true[pairs]] & (overlaps[pairs] >= IOUS[:, None])
        worth = np.arange(len(pairs)) + len(pairs) * ~truth.ignored[:, None, true[pairs]]
        starts = np.flatnonzero(np.diff(box[pairs], prepend=-1))
        best = np.maximum.reduceat(np.where(allowed, worth, -1), starts, axis=2)
        size, level, _ = np.nonzero(best >= 0)
        chosen = pairs[best[best >= 0] % len(pairs)]
        hits[size, level, box[chosen]] = counted[size, level, box[chosen]] = ~truth.ignored[size, true[chosen]]
        free[size, level, true[chosen]] = truth.crowd[true[chosen]]
    return hits, counted


def _mean_precision(hits: np.ndarray, n_objects: int) -> float:
    """Unlike `precision_curve`, this compares recalls as floats, because pycocotools does."""
    ranks = np.flatnonzero(hits) + 1
    n_found = np.arange(1, len(ranks) + 1)
    envelope = np.append(np.maximum.accumulate((n_found / ranks)[::-1])[::-1], 0)
    return envelope[np.searchsorted(n_found / n_objects, RECALLS)].sum() / len(RECALLS)


def _mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
