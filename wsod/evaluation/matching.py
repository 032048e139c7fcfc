"""Match one class's detections with the true boxes, by the rules of the VOC devkit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsod.boxes import HIT_IOU, area, intersection, iou
from wsod.datasets.model import Objects


@dataclass(frozen=True)
class Truth:
    """Every true box of a data set, in order of image: images, classes, difficult, crowd (n,); boxes (n, 4)."""

    images: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    @classmethod
    def of(cls, objects: Sequence[Objects]) -> Truth:
        return cls(
            np.repeat(np.arange(len(objects)), [len(found.boxes) for found in objects]),
            np.concatenate([found.boxes for found in objects]).astype(np.float64),
            np.concatenate([found.classes for found in objects]),
            np.concatenate([found.difficult for found in objects]),
            np.concatenate(
                [np.zeros_like(found.difficult) if found.crowd is None else found.crowd for found in objects]
            ),
        )

    def where(self, kept: np.ndarray) -> Truth:
        return Truth(self.images[kept], self.boxes[kept], self.classes[kept], self.difficult[kept], self.crowd[kept])


def pairs_of_equal_keys(keys: np.ndarray, true_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a box and a true box that share a key, such as their image, as two index arrays.

    keys: (n_boxes,). true_keys: (n_true,), sorted.
    """
    starts = np.searchsorted(true_keys, keys)
    counts = np.searchsorted(true_keys, keys, "right") - starts
    boxes = np.repeat(np.arange(len(keys)), counts)
    return boxes, np.arange(len(boxes)) + (starts - np.cumsum(counts) + counts)[boxes]


def pairs_in_same_image(images: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """For boxes in `images` (n_boxes,), every (box, true box) pair that shares an image, as two index arrays."""
    return pairs_of_equal_keys(images, truth.images)


def best_matches(images: np.ndarray, boxes: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Each box's highest IoU in its image, and that true box (the first in a tie; −1 if there is none)."""
    box, true = pairs_in_same_image(images, truth)
    # Rounded, so that an IoU of exactly a half in the files' decimals is a half here too.
    overlaps = iou(boxes[box].astype(np.float64), truth.boxes[true]).round(12)
    highest, matched = np.zeros(len(boxes)), np.full(len(boxes), -1)
    np.maximum.at(highest, box, overlaps)
    tops = np.flatnonzero(overlaps == highest[box])
    best = tops[np.diff(box[tops], prepend=-1) > 0]
    matched[box[best]] = true[best]
    return highest, matched


def in_crowd(images: np.ndarray, boxes: np.ndarray, crowds: Truth) -> np.ndarray:
    """Which boxes lie at least half inside a crowd. Unless they hit an object, they do not count, as in COCO."""
    box, true = pairs_in_same_image(images, crowds)
    inside = intersection(boxes[box], crowds.boxes[true]) >= HIT_IOU * np.maximum(area(boxes[box]), 1e-9)
    return np.bincount(box, inside, len(boxes)) > 0


def judge(overlaps: np.ndarray, matched: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """For boxes in order of falling score: which are first hits, and which count at all.

    A hit on a difficult box does not count. A second hit on a box counts, as false.
    """
    near = np.flatnonzero(overlaps >= HIT_IOU)
    counted, hits = np.ones(len(overlaps), bool), np.zeros(len(overlaps), bool)
    counted[near] = ~truth.difficult[matched[near]]
    hits[near[np.unique(matched[near], return_index=True)[1]]] = True
    return hits & counted, counted
