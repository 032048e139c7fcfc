"""The soft-max latent SVM of Bilen, Pedersoli and Tuytelaars (BMVC 2014), for all classes at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsod.features.regions import Regions
from wsod.parallel import thread_map
from wsod.settings.linear import Margin
from wsod.tensors import one_image_a_core

IMAGES_PER_TASK = 16
MAX_THREADS = 4
"""An image is many short calls, and further threads only queue for the interpreter lock."""
LOWEST_EXPONENT = -40.0
"""Smaller terms vanish beside the largest one, and would slow the processor as denormal numbers."""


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
    terms = (scores - peak).mul_(beta).clamp_(min=LOWEST_EXPONENT).exp_()
    total = terms.sum(0)
    return peak + (total / len(scores)).log() / beta, terms.div_(total)


def margins_for(labels: np.ndarray, margin: Margin) -> np.ndarray:
    """Δ for each image and class: 1 as in the paper, or N / (2 N±) as in the author's code."""
    if margin == "unit":
        return np.ones(labels.shape)
    positives, negatives = (labels > 0).sum(0), (labels < 0).sum(0)
    return (positives + negatives) / (2 * np.where(labels > 0, positives, negatives))


@dataclass(frozen=True)
class SoftLatentObjective:
    """Σ_classes [ mean_i softplus(β (Δ_i − y_i m_i)) / β + (λ/2) ‖w‖² ].

    m_i is the soft-max of image i's window scores w·φ + b. The mean is over the images with y_i ≠ 0.
    labels and margins: (n_images, n_classes).
    """

    regions: Callable[[int], Regions]
    labels: np.ndarray
    margins: np.ndarray
    l2: float
    beta: float

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """parameters: (n_features + 1, n_classes), biases last. Returns the value and a gradient of that shape."""
        weights = torch.from_numpy(parameters[:-1]).float()
        shares = np.abs(self.labels) / np.maximum(np.count_nonzero(self.labels, axis=0), 1)
        known = np.flatnonzero(self.labels.any(axis=1))

        def add_up(images: np.ndarray) -> tuple[float, np.ndarray]:
            total, gradient = 0.0, np.zeros(parameters.shape, np.float32)
            for image in images:
                regions, labels = self.regions(int(image)), self.labels[image]
                pooled, posterior = soft_max(regions.scores(weights), self.beta)
                violation = self.beta * (self.margins[image] - labels * (pooled.numpy() + parameters[-1]))
                if not math.isfinite(violation.sum()):
                    raise NonFiniteScore(int(image))
                softplus = np.logaddexp(0, violation)
                slopes = -labels * shares[image] * np.exp(violation - softplus)
                total += softplus @ shares[image] / self.beta
                gradient[:-1] += regions.adjoint(posterior).numpy() * slopes.astype(np.float32)
                gradient[-1] += slopes
            return total, gradient

        value = self.l2 / 2 * float(np.square(parameters[:-1]).sum())
        gradient = self.l2 * parameters
        gradient[-1] = 0
        # Tasks are cut and summed in a fixed order, so the result does not depend on the number of cores.
        tasks = np.split(known, range(IMAGES_PER_TASK, len(known), IMAGES_PER_TASK))
        with one_image_a_core():
            for task_value, task_gradient in thread_map(add_up, tasks, MAX_THREADS):
                value += task_value
                gradient += task_gradient
        return value, gradient
