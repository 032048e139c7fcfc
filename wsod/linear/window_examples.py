"""What the max-margin methods share: an image as a structured example, with a task for each class."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsod.linear.regions import Regions
from wsod.linear.soft_latent import MAX_THREADS, NonFiniteScore
from wsod.runtime.threads import thread_map
from wsod.structured import Augmentation, violation

NOTHING = -1
"""The output that says that the class is absent. Its joint feature is 0."""
OBJECTS = -2
"""The output that stands for all of the class's objects. Its joint feature is the mean of theirs."""
CONSTRAINTS_AN_IMAGE = 3
SPARE_CONSTRAINTS = 500
"""Each class may hold these beside its images' own, as a few images need more each than many do."""


@dataclass(frozen=True)
class Present:
    """A class that an image holds."""

    windows: np.ndarray
    """One for each object."""
    losses: np.ndarray | None
    """(n_windows,): Δ of each window, and 0 where it is no rival. None if no window is."""


@dataclass(frozen=True)
class ImageExample:
    """For each class, an output is a window's index, NOTHING or OBJECTS. A last feature of 1 carries the bias."""

    index: int
    regions: Regions
    n_features: int
    present: dict[int, Present]
    absent: np.ndarray
    """(n_classes,) bool. A class that is neither present nor absent has no rival, and so no loss."""

    @property
    def truth(self) -> np.ndarray:
        output = np.full(len(self.absent), NOTHING)
        output[list(self.present)] = OBJECTS
        return output

    def joint_feature(self, output: np.ndarray) -> np.ndarray:
        features = np.zeros((len(output), self.n_features + 1), np.float32)
        features[:, -1] = output != NOTHING
        if len(boxed := np.flatnonzero(output >= 0)):
            features[boxed, :-1] = self.regions.vectors(output[boxed])
        for column, objects in self.present.items():
            if output[column] == OBJECTS:
                features[column, :-1] = self.regions.vectors(objects.windows).mean(0)
        return features

    def loss(self, output: np.ndarray) -> np.ndarray:
        losses = (output != self.truth).astype(float)
        for column, objects in self.present.items():
            if output[column] >= 0 and objects.losses is not None:
                losses[column] = objects.losses[output[column]]
        return losses

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> np.ndarray:
        scores, best, peaks = window_scores(self.index, self.regions, weights)
        output = np.where(self.absent & (violation(augmentation, 1, peaks) >= 0), best, NOTHING)
        for column, objects in self.present.items():
            true_score = scores[column, objects.windows].mean()
            missed = violation(augmentation, 1, -true_score - weights[column, -1])
            output[column] = NOTHING if missed >= 0 else OBJECTS
            if objects.losses is not None:
                values = np.where(
                    objects.losses > 0, violation(augmentation, objects.losses, scores[column] - true_score), -1
                )
                if values.max() > max(missed, 0):
                    output[column] = values.argmax()
        return output


def window_scores(index: int, regions: Regions, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """weights: (n_classes, n_features + 1), biases last.

    Returns the scores without the bias (n_classes, n_windows), and each class's best window and its whole score.
    """
    scores = regions.scores(weights[:, :-1].astype(np.float32).T).T
    best = scores.argmax(1)
    peaks = scores[np.arange(len(best)), best] + weights[:, -1]
    if not math.isfinite(peaks.sum()):
        raise NonFiniteScore(index)
    return scores, best, peaks


def max_constraints(n_images: int) -> int:
    """The most that a class holds. It does not follow the memory that there is, and so neither does the model."""
    return CONSTRAINTS_AN_IMAGE * n_images + SPARE_CONSTRAINTS


def in_threads(function: Callable[[int], Any], images: Iterable[int]) -> Iterable[Any]:
    return thread_map(function, images, MAX_THREADS)
