"""Learn from people's boxes and answers which cues to trust, and what the objects look like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from wsod.boxes import pairwise_iou
from wsod.matching.training_set import TaggedImage
from wsod.pseudo_boxes.cues import N_TAUGHT_CUES, Bag
from wsod.pseudo_boxes.projection import LOOK_WIDTH

CUE_L2, LOOK_L2 = 4.0, 1.0
HARD_BOXES = 150
"""A boxed image teaches with this many of its likeliest candidates, and with all that are near a true box."""
SAME_ANSWER = 0.7
"""An answer holds for the candidates that have this IoU with its box."""


def quality(overlaps: np.ndarray) -> np.ndarray:
    """What a score's sigmoid stands for: from 0 at an IoU of 0.35 with an object to 1 at 0.75."""
    return np.clip((overlaps - 0.35) / 0.4, 0, 1)


def confirmed_boxes(image: TaggedImage, column: int) -> np.ndarray:
    """Those of the class that a person drew or said yes to, in shares of the image."""
    if (truth := image.truth) is not None:
        return image.in_shares(truth.boxes[(truth.classes == column) & ~truth.difficult])
    return image.in_shares(image.judged.boxes[(image.judged.classes == column) & image.judged.accepted])


@dataclass(frozen=True)
class Taught:
    """Candidates of one class whose quality a person has shown."""

    column: int
    inputs: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, bag: Bag, scores: np.ndarray, image: TaggedImage) -> Taught:
        if (truth := image.truth) is not None:
            overlaps = pairwise_iou(bag.boxes, image.in_shares(truth.boxes[truth.classes == bag.column]))
            targets, weight = quality(overlaps.max(axis=1, initial=0)), max(overlaps.shape[1], 1) ** -0.5
            rows = np.union1d(np.argsort(-scores)[:HARD_BOXES], np.flatnonzero(overlaps.max(axis=1, initial=0) > 0.25))
        else:
            asked = image.judged.classes == bag.column
            same = pairwise_iou(bag.boxes, image.in_shares(image.judged.boxes[asked])) >= SAME_ANSWER
            targets, weight = (same & image.judged.accepted[asked]).any(axis=1), 1.0
            rows = np.flatnonzero(same.any(axis=1))
        return cls(bag.column, _inputs(bag)[rows], scores[rows], targets[rows], np.full(len(rows), weight))


@dataclass(frozen=True)
class Steering:
    """What to add to the first round's scores: one logistic regression for all taught classes, and one for each."""

    weights: dict[int, np.ndarray]

    @classmethod
    def fit(cls, lessons: Sequence[Taught]) -> Steering:
        if not (lessons := [lesson for lesson in lessons if len(lesson.scores)]):
            return cls({})
        common = _regress(lessons, np.zeros(lessons[0].inputs.shape[1]))
        columns = sorted({lesson.column for lesson in lessons})
        return cls({k: _regress([lesson for lesson in lessons if lesson.column == k], common) for k in columns})

    def __call__(self, bag: Bag) -> np.ndarray | float:
        return _inputs(bag) @ self.weights[bag.column] if bag.column in self.weights else 0.0


def _inputs(bag: Bag) -> np.ndarray:
    """Looks, then cues. A class with only a no to go by lacks the last ones."""
    inputs = np.column_stack([bag.looks, *bag.cues.values()]).astype(np.float32)
    return inputs if "true: size gap" in bag.cues else np.pad(inputs, [(0, 0), (0, N_TAUGHT_CUES)])


def _regress(lessons: Sequence[Taught], start: np.ndarray) -> np.ndarray:
    """The penalty pulls towards `start`."""
    inputs, scores, targets, weights = (
        np.concatenate([getattr(lesson, name) for lesson in lessons])
        for name in ("inputs", "scores", "targets", "weights")
    )
    l2 = np.where(np.arange(len(start)) < 3 * LOOK_WIDTH, LOOK_L2, CUE_L2)
    curvature = np.sqrt(l2 + 0.05 * weights @ inputs**2)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        change = scaled / curvature
        logits = inputs @ (start + change).astype(np.float32) + scores
        slopes = (weights * (expit(logits) - targets)).astype(np.float32)
        value = weights @ (np.logaddexp(0, logits) - targets * logits) + l2 @ change**2 / 2
        return value, (slopes @ inputs + l2 * change) / curvature

    fitted = minimize(
        objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-6}
    )
    return (start + fitted.x / curvature).astype(np.float32)
