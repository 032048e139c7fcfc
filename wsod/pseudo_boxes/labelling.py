"""From an image's tags to its pseudo-boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import expit

from wsod.artifacts.models import StoredModel
from wsod.boxes import area, as_boxes, intersection, pairwise_iou
from wsod.kernels.nms import nms
from wsod.matching.training_set import TaggedImage
from wsod.pseudo_boxes.choice import SAMPLED_IMAGES, Choice, shipped_weights
from wsod.pseudo_boxes.contrast import contrast_maps_of
from wsod.pseudo_boxes.cues import NESTED
from wsod.pseudo_boxes.map_boxes import MapBoxes, MapReader
from wsod.pseudo_boxes.steering import SAME_ANSWER, confirmed_boxes

SAME_OBJECT = 0.4
NESTING_COST = 2.0
"""What a box's logit loses if it lies in a better box, or holds one."""
DOUBTFUL = 0.1
"""Boxes below this score are background."""
VOTING_IOU = 0.6
REMEMBERED = 3 * SAMPLED_IMAGES
"""The maps of this many images are kept, as the choice passes several times over those that it is fitted on."""


@dataclass(frozen=True)
class Guess:
    """Boxes (n, 4) in shares of the image, their classes and their scores: class by class, best first."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    agreement: np.ndarray
    """(n_classes,): the chance that the class's best box is on an object. NaN without the class or the box prior."""


def map_boxes_of(linear: StoredModel, images: Sequence[TaggedImage]) -> Callable[[int], dict[int, MapBoxes]]:
    """The function from an image's index to its map boxes."""
    reader = MapReader.fit(linear, [image.features for image in images], np.array([image.labels for image in images]))
    return lru_cache(REMEMBERED)(lambda i: reader(images[i].features, images[i].labels, images[i].masks))


def fit_labeller(
    linear: StoredModel, images: Sequence[TaggedImage], names: np.ndarray | None
) -> Callable[[int], Guess]:
    """The function from an image's index to its guess. `names` is None where there is no box prior."""
    maps = map_boxes_of(linear, images)
    if choice := None if names is None else Choice(images, names, maps, contrast_maps_of(images, REMEMBERED)):
        choice.fit(shipped_weights())

    def label(index: int) -> Guess:
        image, agreement = images[index], np.full(len(linear.header.classes), np.nan)
        if choice:
            found = {}
            for bag, logits in choice.scored(index):
                kept = ~_rejected(image, bag.column, bag.boxes)
                found[bag.column] = distinct_boxes(bag.boxes[kept], logits[kept])
                agreement[bag.column] = expit(logits.max())
        else:
            left = {k: given.from_masks[~_rejected(image, k, given.from_masks)] for k, given in maps(index).items()}
            found = {column: (boxes, np.ones(len(boxes))) for column, boxes in left.items()}
        found = {column: _with_accepted(image, column, *scored) for column, scored in found.items()}
        classes = np.repeat(np.array(list(found), int), [len(scores) for _, scores in found.values()])
        boxes, scores = (
            np.concatenate(parts) for parts in zip((as_boxes([]), np.empty(0)), *found.values(), strict=True)
        )
        return Guess(boxes, classes, scores, agreement)

    return label


def distinct_boxes(boxes: np.ndarray, logits: np.ndarray, least: float = DOUBTFUL) -> tuple[np.ndarray, np.ndarray]:
    """One box for each object, and its score: the best, and those that reach `least`.

    Each is the mean of the candidates around it, weighted by their scores.
    """
    kept = nms(boxes, logits, SAME_OBJECT, len(boxes))
    sizes = area(boxes[kept])
    nested = np.triu(intersection(boxes[kept, None], boxes[kept]) >= NESTED * np.minimum(sizes[:, None], sizes), 1)
    free = np.ones(len(kept), bool)
    for box in range(len(kept)):
        free &= ~(free[box] & nested[box])
    scores = expit(logits[kept].astype(float) - NESTING_COST * ~free)
    order = np.argsort(-scores, kind="stable")[: max(1, (scores >= least).sum())]
    votes = (pairwise_iou(boxes[kept[order]], boxes) > VOTING_IOU) * (expit(logits.astype(float)) ** 2 + 1e-30)
    return as_boxes(votes @ boxes / votes.sum(axis=1, keepdims=True)), scores[order]


def _rejected(image: TaggedImage, column: int, boxes: np.ndarray) -> np.ndarray:
    refused = image.judged.boxes[(image.judged.classes == column) & ~image.judged.accepted]
    return pairwise_iou(boxes, image.in_shares(refused)).max(axis=1, initial=0) >= SAME_ANSWER


def _with_accepted(
    image: TaggedImage, column: int, boxes: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A box that a person said yes to takes the place of the guesses on that object."""
    accepted = confirmed_boxes(image, column) if image.truth is None else as_boxes([])
    others = (pairwise_iou(boxes, accepted) <= SAME_OBJECT).all(axis=1)
    return np.concatenate([accepted, boxes[others]]), np.r_[np.ones(len(accepted)), scores[others]]
