"""The linear model: one soft-max latent SVM over proposals, and one over single cells."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsod.linear.regions import MapRegions, Regions, StoredRegions
from wsod.linear.ring_pooling import onto_grid
from wsod.linear.scaling import Scaling

ImageFeatures = Mapping[str, np.ndarray]
"""One image's fields, as a features file holds them."""

WEIGHT_SCALE = 20
"""On features of unit length, fitted weights are about this many times the biases."""
TOLERANCE = 2e-4


@dataclass(frozen=True)
class LinearScorer:
    weights: np.ndarray
    """(n_features, n_classes)"""
    biases: np.ndarray
    """(n_classes,)"""

    @classmethod
    def of(cls, parameters: np.ndarray) -> LinearScorer:
        """parameters: (n_features + 1, n_classes), biases last."""
        return cls(parameters[:-1].astype(np.float32, order="C"), parameters[-1].astype(np.float32))

    def __call__(self, regions: Regions) -> Tensor:
        """Returns (n_windows, n_classes)."""
        return torch.from_numpy(regions.scores(self.weights) + self.biases)


def windows_of(image: ImageFeatures, scaling: Scaling, mirrored: bool = False) -> MapRegions | StoredRegions:
    """The proposals of an image or of its mirror image, from a features record of either form."""
    stored = StoredRegions(image[stored_field(image, mirrored)], scaling)
    if "vectors" in image:
        return stored
    columns, rows = image["grids"].tolist()
    return MapRegions(stored, columns, rows, boxes_on_grid(image, mirrored))


def stored_field(fields: Container[str], mirrored: bool = False) -> str:
    """The name of the field that holds the features."""
    return ("mirror_" if mirrored else "") + ("vectors" if "vectors" in fields else "cells")


def boxes_on_grid(image: ImageFeatures, mirrored: bool = False) -> np.ndarray:
    return onto_grid(np.array(image["boxes"], np.float32), *image["sizes"].tolist(), *image["grids"].tolist(), mirrored)
