"""From a problem's examples to linear constraints, which are all that the solvers work on."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from wsod.structured.problem import Augmentation, Example
from wsod.structured.resuming import CheckpointStore, SolverState
from wsod.structured.solver_log import solver_log

Map = Callable[[Callable[[int], Any], Iterable[int]], Iterable[Any]]
MAX_BATCH = 64
MIN_BATCHES = 32


class Oracle:
    """Finds an example's most violated constraint, slack ≥ offset − w·direction, for each task."""

    def __init__(
        self,
        examples: Sequence[Example],
        augmentation: Augmentation,
        each: Map,
        tick: Callable[[], object],
        checkpoints: CheckpointStore | None = None,
    ) -> None:
        self.examples, self.augmentation, self.each, self.tick = examples, augmentation, each, tick
        first = examples[0]
        self.feature_shape = first.joint_feature(first.truth).shape
        self.shape = int(np.prod(self.feature_shape[:-1])), self.feature_shape[-1]
        """(n_tasks, n_features)"""
        self.passes = 0
        self.state = SolverState(checkpoints)
        self.state.keep("oracle", self, "passes")
        if self.passes:
            solver_log.info("Continued from a checkpoint: %d passes were done.", self.passes)

    def __len__(self) -> int:
        return len(self.examples)

    def one_pass(self, largest: int = MAX_BATCH) -> Iterator[np.ndarray]:
        """Every example's index once, in shuffled batches. They do not depend on the number of cores."""
        order = np.random.default_rng(self.passes).permutation(len(self))
        size = min(largest, -(-len(self) // MIN_BATCHES))
        for start in range(0, len(self), size):
            yield order[start : start + size]
        self.count_pass()

    def count_pass(self) -> None:
        self.passes += 1
        self.tick()

    def constraints(self, batch: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns directions (n_batch, n_tasks, n_features) and offsets (n_batch, n_tasks)."""
        shaped = weights.reshape(self.feature_shape)
        directions = np.empty((len(batch), *self.shape), np.float32)
        offsets = np.empty(directions.shape[:2])

        def fill(row: int) -> None:
            example = self.examples[int(batch[row])]
            rival = example.argmax(shaped, self.augmentation)
            directions[row] = example.joint_feature(example.truth) - example.joint_feature(rival)
            offsets[row] = example.loss(rival)

        list((self.each if len(batch) > 1 else map)(fill, range(len(batch))))
        if not math.isfinite(directions.sum() + offsets.sum()):
            raise ValueError("a joint feature or a loss is not finite")
        if self.augmentation == "slack":
            directions *= offsets[..., None]
        return directions, offsets

    def objective(
        self, weights: np.ndarray, l2: float, keep: Callable[[np.ndarray, np.ndarray, np.ndarray], object] | None = None
    ) -> np.ndarray:
        """Each task's objective (n_tasks,), in one pass. `keep` is given each batch and its constraints."""
        slack = np.zeros(len(weights))
        for batch in self.one_pass():
            directions, offsets = self.constraints(batch, weights)
            slack += (offsets - np.einsum("btf,tf->bt", directions, weights)).sum(0)
            if keep:
                keep(batch, directions, offsets)
        return penalty(weights, l2) + slack / len(self)


def penalty(weights: np.ndarray, l2: float) -> np.ndarray:
    """(λ/2) ‖w‖² of each task."""
    return l2 / 2 * np.square(weights).sum(-1)
