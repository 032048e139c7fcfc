"""The soft-max latent SVM of Bilen, Pedersoli and Tuytelaars (BMVC 2014), for all classes at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from wsod.linear import terms
from wsod.linear.regions import Regions, by_class
from wsod.networks.devices import one_image_a_core
from wsod.runtime.threads import thread_map
from wsod.settings.training import Margin

IMAGES_PER_TASK = 16
MAX_THREADS = 8
"""An image is several short calls, and further threads only queue for the interpreter lock."""


class NonFiniteScore(ArithmeticError):
    def __init__(self, image: int) -> None:
        super().__init__(f"image {image} has a non-finite score")
        self.image = image


def soft_max(scores: Tensor, beta: float) -> tuple[Tensor, Tensor]:
    """Pool window scores into image scores: (1/beta) log mean_h exp(beta s_h). Tends to the max as beta grows.

    scores: (n_windows, n_classes). Returns the pooled scores (n_classes,) and their derivatives
    (n_windows, n_classes), which are each window's posterior probability.
    """
    peak = scores.amax(0)
    weights = (scores - peak).mul_(beta).clamp_(min=terms.LOWEST_EXPONENT).exp_()
    total = weights.sum(0)
    return peak + (total / len(scores)).log() / beta, weights.div_(total)


def margins_for(labels: np.ndarray, margin: Margin) -> np.ndarray:
    """Δ for each image and class: 1 as in the paper, or N / (2 N±) as in the author's code."""
    if margin == "unit":
        return np.ones(labels.shape)
    positives, negatives = (labels > 0).sum(0), (labels < 0).sum(0)
    return (positives + negatives) / (2 * np.maximum(np.where(labels > 0, positives, negatives), 1))


@dataclass(frozen=True)
class SoftLatentObjective:
    """Σ_classes [ mean_i softplus(β (Δ_i − y_i m_i)) / β + (λ/2) ‖w‖² ] + mean_i [ W_s S_i + W_e E_i ].

    m_i is the soft-max of image i's window scores w·φ + b, and the first mean is over the images with y_i ≠ 0.
    S_i and E_i are `terms.symmetry` and `terms.exclusion`. With `flip`, mirror images count in both means.
    labels and margins: (n_images, n_classes).
    """

    regions: Callable[[int], Regions]
    labels: np.ndarray
    margins: np.ndarray
    l2: float
    beta: float
    mirrors: Callable[[int], Regions] | None = None
    """The same windows, in the same order, on each mirror image. `flip` and `symmetry` need them."""
    flip: bool = False
    symmetry: float = 0.0
    exclusion: float = 0.0

    def __post_init__(self) -> None:
        if (self.flip or self.symmetry) and self.mirrors is None:
            raise ValueError("flip and symmetry need mirrors")

    @cached_property
    def known(self) -> np.ndarray:
        """The images with any label."""
        return np.flatnonzero(self.labels.any(axis=1))

    @cached_property
    def view_shares(self) -> tuple[float, ...]:
        """How an image's loss and exclusion are divided between itself and, if that is used, its mirror image."""
        return (0.5, 0.5) if self.flip else (1.0, 0.0) if self.symmetry else (1.0,)

    @cached_property
    def class_shares(self) -> np.ndarray:
        """The weight of a labelled image in each class's mean: (n_classes,)."""
        return 1 / np.maximum(np.count_nonzero(self.labels, axis=0), 1)

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """parameters: (n_features + 1, n_classes), biases last. Returns the value and a gradient of that shape."""
        return self.penalised(parameters, *self.sum_over(self.known, parameters))

    def penalised(self, parameters: np.ndarray, value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
        """Add (λ/2) ‖w‖² to the sum over all images."""
        weights = np.vstack([parameters[:-1], np.zeros_like(parameters[-1])])
        return value + self.l2 / 2 * float(np.square(weights).sum()), gradient + self.l2 * weights

    def sum_over(self, images: np.ndarray, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The part of the value and the gradient that these images give."""
        weights = np.asfortranarray(parameters[:-1], np.float32)
        biases = np.array(parameters[-1], np.float64)

        def add_up(task: np.ndarray) -> tuple[float, np.ndarray]:
            gradient = np.zeros(parameters.shape, order="F")
            return sum(self._add_image(image, weights, biases, gradient) for image in task.tolist()), gradient

        value, gradient = 0.0, np.zeros(parameters.shape, order="F")
        # Tasks are cut and summed in a fixed order, so the result does not depend on the number of cores.
        tasks = np.split(images, range(IMAGES_PER_TASK, len(images), IMAGES_PER_TASK))
        with one_image_a_core():
            for task_value, task_gradient in thread_map(add_up, tasks, MAX_THREADS):
                value += task_value
                gradient += task_gradient
        return value, gradient

    def _add_image(self, image: int, weights: np.ndarray, biases: np.ndarray, gradient: np.ndarray) -> float:
        views = [self.regions(image)]
        if self.mirrors and len(self.view_shares) > 1:
            views.append(self.mirrors(image))
        labels, margins = self.labels[image].astype(np.float64), self.margins[image].astype(np.float64)
        shares, each = np.abs(labels) * self.class_shares, 1 / len(self.known)
        scores = [by_class(view.scores(weights)) for view in views]
        value, derivatives = 0.0, []
        for view_scores, share in zip(scores, self.view_shares, strict=True):
            loss, by_score, by_bias = terms.loss(view_scores, biases, labels, margins, share * shares, float(self.beta))
            if not math.isfinite(loss):
                raise NonFiniteScore(image)
            value += loss
            if self.exclusion:
                value += terms.exclusion(view_scores, labels, self.exclusion * share * each, by_score)
            derivatives.append(by_score)
            gradient[-1] += by_bias
        if self.symmetry:
            value += terms.symmetry(*scores, labels, self.symmetry * each, *derivatives)
        for view, by_score in zip(views, derivatives, strict=True):
            gradient[:-1] += view.adjoint(by_score.T)
        return value
