"""SciPy's differential evolution as the search, for problems that have no exact argmax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wsod.structured.problem import Augmentation, violation

TIE_BREAK = 1e-9
"""Of outputs that score the same, a wrong one wins. Otherwise the perceptron could stop at weights of zero."""


@dataclass(frozen=True)
class Evolution:
    """A search over vectors. The same function always gives the same result.

    bounds: the lowest and the highest value of each entry, both included.
    integers: whether the entries are whole numbers; one answer for all, or one for each.
    population: how many candidates there are for each entry.
    generations: the most that are bred. The search ends sooner once all candidates score the same.
    seed: of the random numbers.
    """

    bounds: Sequence[tuple[float, float]]
    integers: bool | Sequence[bool] = True
    population: int = 15
    generations: int = 100
    seed: int = 0

    def maximise(self, score: Callable[[np.ndarray], float]) -> np.ndarray:
        """The vector with the highest `score` that was found. It has an integer type if all entries are integers."""
        from scipy.optimize import differential_evolution

        kind = np.int64 if np.all(self.integers) else np.float64
        result = differential_evolution(
            lambda vector: -score(vector.astype(kind)),
            self.bounds,
            strategy="rand1bin",  # the default breeds from the best alone, and settles on the first peak it finds
            maxiter=self.generations,
            popsize=self.population,
            tol=0,
            seed=self.seed,
            polish=False,
            integrality=self.integers,
        )
        return result.x.astype(kind)


@dataclass(frozen=True)
class Searched:
    """An example whose outputs are vectors, and whose argmax is an evolutionary search.

    joint_feature: from an output to φ(x, output), (n_features,).
    loss: from an output to Δ(truth, output).
    truth: the true output.
    search: the outputs that there are, and how hard to search them.
    """

    joint_feature: Callable[[np.ndarray], np.ndarray]
    loss: Callable[[np.ndarray], float]
    truth: np.ndarray
    search: Evolution

    def __post_init__(self) -> None:
        lowest, highest = np.reshape(self.search.bounds, (-1, 2)).T
        if np.shape(self.truth) != lowest.shape or not np.all((lowest <= self.truth) & (self.truth <= highest)):
            raise ValueError(f"the truth {self.truth} is not within the bounds {self.search.bounds}")

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> np.ndarray:
        """The output of the highest violation that the search finds, or the truth if that is higher."""
        true_score = weights @ self.joint_feature(self.truth)

        def violated(output: np.ndarray) -> float:
            loss, gain = self.loss(output), weights @ self.joint_feature(output) - true_score
            return float(violation(augmentation, loss, gain) + TIE_BREAK * loss)

        rival = self.search.maximise(violated)
        return rival if violated(rival) > 0 else self.truth
