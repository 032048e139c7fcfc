"""A working set of constraints for each example, and the quadratic programme over them."""

import math

import numpy as np

from wsod.structured.dual import END, Constraints, ascend, insert, merge, relink
from wsod.structured.oracle import Oracle, penalty

PATIENCE = 3
"""A constraint is dropped once it has had no mass after this many solves in a row."""
NEW = -1
"""The idle count of a constraint that was found in the present pass."""
LEAST_FREE = 1 / 8
"""Making room frees this share of the places if it can, so that it is not needed again at the next batch."""


class WorkingSets:
    def __init__(self, oracle: Oracle, l2: float, max_constraints: int | None = None) -> None:
        """Empty sets, or those of a checkpoint. `max_constraints` is for each task, and at least 2 an example."""
        (n_tasks, n_features), n_examples = oracle.shape, len(oracle)
        self.l2, self.n_examples, self.scale = l2, n_examples, 1 / (l2 * n_examples)
        self.max_places = math.inf if max_constraints is None else 1 + n_tasks * max_constraints
        self.weights = np.zeros(oracle.shape)
        self.firsts = np.full((n_tasks, n_examples), END)
        self.directions, self.offsets, self.masses = np.zeros((1, n_features), np.float32), np.zeros(1), np.zeros(1)
        self.owners, self.following = np.full(1, END), np.full(1, END)
        self.idle, self.free = np.zeros(1, np.int64), np.zeros(0, np.int64)
        oracle.state.keep("sets", self, "weights", "firsts", "idle", "free", *Constraints._fields)

    @property
    def table(self) -> Constraints:
        return Constraints(self.directions, self.offsets, self.masses, self.owners, self.following)

    def add(
        self, examples: np.ndarray, directions: np.ndarray, offsets: np.ndarray, threshold: float, step: bool
    ) -> float:
        """Keep the constraints that exceed their example's slack by `threshold`; `step` moves the weights at once.

        Returns these examples' part of the duality gap.
        """
        while len(self.free) < offsets.size and len(self.idle) < self.max_places:
            self._grow()
        if len(self.free) < offsets.size:
            self._make_room(max(offsets.size, LEAST_FREE * self.max_places))
        found = examples, directions, offsets
        used, gap = insert(self.table, self.firsts, self.free, self.weights, found, threshold, self.scale * step)
        self.idle[self.free[:used]] = NEW
        self.free = self.free[used:]
        return gap / self.n_examples

    def optimise(self, gap: float, sweeps: int) -> None:
        """Solve the programme to within `gap`, or until the work of `sweeps` sweeps is spent."""
        for firsts, weights in zip(self.firsts, self.weights, strict=True):
            blocks = firsts[firsts != END]
            ascend(self.table, blocks, weights, self.scale, gap * self.n_examples / len(self.weights), sweeps)

    def prune(self) -> None:
        """Drop the constraints that have long been idle. Call this after every pass."""
        self.idle = np.where(self.masses > 0, 0, np.maximum(self.idle, 0) + 1)
        self._release(self.idle >= PATIENCE)

    def forget(self, changed: np.ndarray) -> None:
        """Empty the sets of the examples whose truth has changed. changed: (n_examples, n_tasks) bool."""
        stale = (self.owners != END) & changed.T.ravel()[self.owners]
        for task, weights in enumerate(self.weights):
            places = np.flatnonzero(stale & (self.owners // self.n_examples == task))
            weights -= self.scale * self.masses[places] @ self.directions[places]
        self._release(stale)

    def lower_bound(self) -> np.ndarray:
        """The dual objective of each task, (n_tasks,): no weights have a lower objective."""
        used = self.owners != END
        tasks = self.owners[used] // self.n_examples
        offsets = np.bincount(tasks, (self.masses * self.offsets)[used], len(self.weights))
        return offsets / self.n_examples - penalty(self.weights, self.l2)

    def _make_room(self, wanted: float) -> None:
        """Free places without moving the weights. At worst a block is left with its merged constraint and a new one."""
        self._release((self.masses <= 0) & (self.idle != NEW))
        if len(self.free) < wanted:
            merge(self.table, self.firsts.ravel())
            self._release(self.owners == END)

    def _release(self, places: np.ndarray) -> None:
        self.owners[places], self.masses[places] = END, 0
        relink(self.table, self.firsts.ravel())
        self.free = np.flatnonzero(self.owners[1:] == END) + 1

    def _grow(self) -> None:
        """The last step starts from half the limit at most, so the places and their copy are within it together."""
        before = len(self.idle)
        after = before + before // 2 + 1
        if after > self.max_places / 2:
            after = int(self.max_places)
        for name in (*Constraints._fields, "idle"):
            array = getattr(self, name)
            grown = np.zeros((after, *array.shape[1:]), array.dtype)
            grown[:before] = array
            setattr(self, name, grown)
        self.owners[before:] = END
        self.free = np.r_[self.free, before:after]
