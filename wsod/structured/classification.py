"""Binary and multi-class SVMs as structured problems. For a bias, give the inputs a constant feature."""

from dataclasses import dataclass

import numpy as np

from wsod.structured.problem import Augmentation, violation


@dataclass(frozen=True)
class Binary:
    """φ(x, y) = y x / 2 and Δ = 1 for the wrong sign, which gives the hinge loss. The prediction is the sign of w·x."""

    x: np.ndarray
    """(n_features,)"""
    truth: int
    """1 or −1."""

    def __post_init__(self) -> None:
        if self.truth not in (1, -1):
            raise ValueError(f"a binary label is 1 or -1, not {self.truth}")

    def joint_feature(self, output: int) -> np.ndarray:
        return self.x * (output / 2)

    def loss(self, output: int) -> float:
        return float(output != self.truth)

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> int:
        return -self.truth if violation(augmentation, 1, -self.truth * (weights @ self.x)) >= 0 else self.truth


@dataclass(frozen=True)
class MultiClass:
    """φ(x, y) is x in the y-th of n_classes blocks (Crammer and Singer, 2001).

    The prediction is the argmax of `weights.reshape(n_classes, -1) @ x`.
    """

    x: np.ndarray
    """(n_features,)"""
    truth: int
    """From 0."""
    costs: np.ndarray
    """(n_classes, n_classes): the loss of taking the row's class for the column's."""

    def __post_init__(self) -> None:
        if not 0 <= self.truth < len(self.costs):
            raise ValueError(f"the class {self.truth} is not from 0 to {len(self.costs) - 1}")
        row = self.costs[self.truth]
        if row.shape != (len(self.costs),) or row[self.truth] != 0 or row.min() < 0:
            raise ValueError("costs must be a square matrix with zeros on its diagonal and nothing negative")

    def joint_feature(self, output: int) -> np.ndarray:
        blocks = np.zeros((len(self.costs), len(self.x)))
        blocks[output] = self.x
        return blocks.ravel()

    def loss(self, output: int) -> float:
        return float(self.costs[self.truth, output])

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> int:
        scores = weights.reshape(len(self.costs), -1) @ self.x
        return int(violation(augmentation, self.costs[self.truth], scores - scores[self.truth]).argmax())
