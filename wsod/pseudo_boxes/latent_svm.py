"""The soft-max latent SVM over candidate boxes, with the first round's scores as the prior over an image's boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logsumexp

from wsod.linear.lbfgs import minimise
from wsod.linear.regions import DenseRegions
from wsod.linear.soft_latent import SoftLatentObjective, margins_for
from wsod.pseudo_boxes.cues import Bag, Cues

FOLDS = 3
"""A box is scored by a model that did not see its image, as one that did would only repeat the first round."""
WINDOWS = 40
L2, MAX_ITERATIONS, WEIGHT_SCALE = 4e-4, 20, 10


@dataclass(frozen=True)
class Windows:
    """The likeliest boxes of one image: their looks (n, n_features), and the first scores (n,) of each tagged class."""

    looks: np.ndarray
    scores: Mapping[int, np.ndarray]


@dataclass(frozen=True)
class _WithPrior(DenseRegions):
    log_prior: np.ndarray

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return super().scores(weights) + self.log_prior


@dataclass(frozen=True)
class CandidateSvm:
    parameters: np.ndarray
    """(n_features + 1, FOLDS, n_classes), biases last."""

    @classmethod
    def fit(cls, images: Sequence[Windows], indices: Sequence[int], labels: np.ndarray) -> CandidateSvm:
        """labels: (n_images, n_classes), for the images with these `indices` in the training set."""
        n_classes, n_features = labels.shape[1], images[0].looks.shape[1]

        def regions(image: int) -> _WithPrior:
            looks, log_prior = images[image].looks, np.zeros((len(images[image].looks), n_classes), np.float32)
            for column, scores in images[image].scores.items():
                log_prior[:, column] = scores - logsumexp(scores) + np.log(len(scores))
            return _WithPrior(torch.from_numpy(looks).float(), np.tile(log_prior, FOLDS))

        folds = np.asarray(indices)[:, None] % FOLDS
        by_fold = np.hstack([labels * (folds != fold) for fold in range(FOLDS)])
        bags = [regions(image) for image in range(len(images))]
        objective = SoftLatentObjective(bags.__getitem__, by_fold, margins_for(by_fold, "unit"), L2, 1.0)
        fitted = minimise(objective, (n_features + 1, FOLDS * n_classes), MAX_ITERATIONS, 1e-3, WEIGHT_SCALE)
        return cls(fitted.parameters.reshape(-1, FOLDS, n_classes).astype(np.float32))

    def cues(self, bag: Bag) -> Cues:
        parameters = self.parameters[:, bag.index % FOLDS]
        scores = bag.looks.astype(np.float32) @ parameters[:-1] + parameters[-1]
        ours, others = scores[:, bag.column], np.delete(scores, bag.column, axis=1).max(axis=1, initial=-np.inf)
        return {
            "svm: score": ours.clip(-4, 4),
            "svm: below best": (ours - ours.max()).clip(min=-5),
            "svm: below another class": (ours - others).clip(-3, 0),
        }
