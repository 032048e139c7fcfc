"""The linear model: one soft-max latent SVM over proposals, and one over single cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsod.boxes import rescale
from wsod.features.regions import MapRegions, Regions
from wsod.features.scaling import Scaling
from wsod.learning.lbfgs import Solution, minimise
from wsod.learning.soft_latent import SoftLatentObjective

WEIGHT_SCALE = 20
"""On features of unit length, fitted weights are about this many times the biases."""
TOLERANCE = 2e-4


@dataclass(frozen=True)
class LinearScorer:
    weights: np.ndarray
    """(n_features, n_classes)"""
    biases: np.ndarray
    """(n_classes,)"""

    def __call__(self, regions: Regions) -> Tensor:
        """Returns (n_windows, n_classes)."""
        return regions.scores(torch.from_numpy(self.weights)) + torch.from_numpy(self.biases)


def fit(
    objective: SoftLatentObjective, n_features: int, max_iterations: int, tick: Callable[[], object]
) -> tuple[LinearScorer, Solution]:
    """`tick` is called at each evaluation of the objective."""

    def watched(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        tick()
        return objective(parameters)

    shape = n_features + 1, objective.labels.shape[1]
    solution = minimise(watched, shape, max_iterations, TOLERANCE, WEIGHT_SCALE)
    parameters = solution.parameters.astype(np.float32)
    return LinearScorer(parameters[:-1], parameters[-1]), solution


def windows_of(image: Mapping[str, np.ndarray], scaling: Scaling) -> MapRegions:
    """The proposals of an image, given its `cells`, `grids`, `sizes` and `boxes`."""
    columns, rows = image["grids"].tolist()
    return MapRegions(scaling(image["cells"]), columns, rows, rescale(image["boxes"], image["sizes"], (columns, rows)))
