"""What a solver knows of a problem, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from wsod.settings.structured import Rescaling

Augmentation = Rescaling | Literal["none"]


class Example[Output](Protocol):
    """One input x with its true output. A problem is a sequence of these.

    Independent tasks that share their inputs, such as a detector for each class, are solved together by giving
    joint features and weights the shape (n_tasks, n_features), and losses the shape (n_tasks,).
    """

    @property
    def truth(self) -> Output: ...

    def joint_feature(self, output: Output) -> np.ndarray:
        """φ(x, output): (n_features,)."""

    def loss(self, output: Output) -> float | np.ndarray:
        """Δ(truth, output): 0 for the truth, and never negative."""

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> Output:
        """The output of the highest `violation`, the truth included."""


def violation(augmentation: Augmentation, losses: Any, gains: Any) -> Any:
    """How far outputs break their constraints. A gain is an output's score less the truth's."""
    if augmentation == "none":
        return gains
    return losses + gains if augmentation == "margin" else losses * (1 + gains)


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    """The shape of a joint feature."""
    objective: float
    """(λ/2) ‖w‖² + the mean over the examples of the highest violation, at `weights`. Tasks add."""
    gap: float
    """The objective is at most this far above the optimum."""
    passes: int
    """Calls of `argmax` for each example."""
    converged: bool
    mistakes: int | None = None
    """How many updates the perceptron made."""


@dataclass(frozen=True)
class LazyExamples(Sequence[Example]):
    """Examples that are built when asked for, and so need not fit in memory together."""

    build: Callable[[int], Example]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.length)[index]
        return [self.build(i) for i in chosen] if isinstance(chosen, range) else self.build(chosen)
