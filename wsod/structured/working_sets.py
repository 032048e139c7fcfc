"""A working set of constraints for each example, and the quadratic programme over them."""

import numpy as np

from wsod.structured.dual import END, Store, ascend, insert, relink
from wsod.structured.oracle import penalty

PATIENCE = 3
"""A constraint is dropped once it has had no mass after this many solves in a row."""


class WorkingSets:
    def __init__(self, n_examples: int, shape: tuple[int, int], l2: float) -> None:
        """shape: (n_tasks, n_features)."""
        self.l2, self.n_examples, self.scale = l2, n_examples, 1 / (l2 * n_examples)
        self.weights = np.zeros(shape)
        self.firsts = np.full((shape[0], n_examples), END)
        self.store = Store(
            np.zeros((1, shape[1]), np.float32), np.zeros(1), np.zeros(1), np.full(1, END), np.full(1, END)
        )
        self.idle = np.zeros(1, np.int64)
        self.free = np.zeros(0, np.int64)

    def add(
        self, examples: np.ndarray, directions: np.ndarray, offsets: np.ndarray, threshold: float, step: bool
    ) -> float:
        """Keep the constraints that exceed their example's slack by `threshold`; `step` moves the weights at once.

        Returns these examples' part of the duality gap.
        """
        if len(self.free) < offsets.size:
            self._grow(max(offsets.size, len(self.idle) // 2))
        found = examples, directions, offsets
        used, gap = insert(self.store, self.firsts, self.free, self.weights, found, threshold, self.scale * step)
        self.idle[self.free[:used]] = 0
        self.free = self.free[used:]
        return gap / self.n_examples

    def optimise(self, gap: float, sweeps: int) -> None:
        """Solve the programme to within `gap`, or until the work of `sweeps` sweeps is spent."""
        for firsts, weights in zip(self.firsts, self.weights, strict=True):
            blocks = firsts[firsts != END]
            ascend(self.store, blocks, weights, self.scale, gap * self.n_examples / len(self.weights), sweeps)

    def prune(self) -> None:
        self.idle = np.where(self.store.masses > 0, 0, self.idle + 1)
        self._release(self.idle >= PATIENCE)

    def forget(self, changed: np.ndarray) -> None:
        """Empty the sets of the examples whose truth has changed. changed: (n_examples, n_tasks) bool."""
        store = self.store
        stale = (store.owners != END) & changed.T.ravel()[store.owners]
        for task, weights in enumerate(self.weights):
            places = np.flatnonzero(stale & (store.owners // self.n_examples == task))
            weights -= self.scale * store.masses[places] @ store.directions[places]
        self._release(stale)

    def lower_bound(self) -> np.ndarray:
        """The dual objective of each task, (n_tasks,): no weights have a lower objective."""
        store, used = self.store, self.store.owners != END
        tasks = store.owners[used] // self.n_examples
        offsets = np.bincount(tasks, (store.masses * store.offsets)[used], len(self.weights))
        return offsets / self.n_examples - penalty(self.weights, self.l2)

    def _release(self, places: np.ndarray) -> None:
        self.store.owners[places], self.store.masses[places] = END, 0
        relink(self.store, self.firsts.ravel())
        self.free = np.flatnonzero(self.store.owners[1:] == END) + 1

    def _grow(self, extra: int) -> None:
        def longer(array: np.ndarray) -> np.ndarray:
            grown = np.zeros((len(array) + extra, *array.shape[1:]), array.dtype)
            grown[: len(array)] = array
            return grown

        self.free = np.r_[self.free, len(self.idle) + np.arange(extra)]
        self.store, self.idle = Store(*map(longer, self.store)), longer(self.idle)
        self.store.owners[-extra:] = END
