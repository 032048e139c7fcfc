"""Compiled ascent in the dual of the structured SVM, over the constraints found so far.

A block is one example of one task. It shares a mass of 1 among its constraints and the truth, whose direction and
offset are 0. Then w = scale · Σ mass · direction, with scale = 1 / (λ n_examples). A block's constraints are a
linked list, so the many blocks that have none take no memory.
"""

from typing import NamedTuple

import numpy as np

from wsod.kernels.jit import njit

END = -1
TRUTH = 0
"""The place of the one constraint that is all zeros."""
kernel = njit(fastmath={"reassoc", "contract"}, error_model="numpy")


class Store(NamedTuple):
    """Places for constraints: directions (n_places, n_features), and the rest (n_places,)."""

    directions: np.ndarray
    offsets: np.ndarray
    masses: np.ndarray
    owners: np.ndarray
    """The block, as task · n_examples + example, or END where the place is free."""
    following: np.ndarray
    """The next place of the same block, or END."""


@kernel
def _violation(direction: np.ndarray, offset: float, weights: np.ndarray) -> float:
    for k in range(len(weights)):
        offset -= direction[k] * weights[k]
    return offset


@kernel
def _survey(store: Store, place: int, weights: np.ndarray) -> tuple[int, float, int, float, float, float]:
    """Of the block that starts at `place`: its most violated constraint and that violation; the least violated one
    that has mass and that violation; the truth's mass; and the mean violation under the masses."""
    worst, highest, mildest, lowest, spare, mean = TRUTH, 0.0, TRUTH, np.inf, 1.0, 0.0
    while place != END:
        value, mass = _violation(store.directions[place], store.offsets[place], weights), store.masses[place]
        if value > highest:
            worst, highest = place, value
        if mass > 0 and value < lowest:
            mildest, lowest = place, value
        spare, mean, place = spare - mass, mean + mass * value, store.following[place]
    if spare > 1e-12 and lowest > 0:
        mildest, lowest = TRUTH, 0.0
    return worst, highest, mildest, lowest, spare, mean


@kernel
def _step(store: Store, first: int, weights: np.ndarray, scale: float) -> float:
    """Move the best amount of mass from a block's mildest constraint to its worst. Returns its gap before that."""
    worst, highest, mildest, lowest, spare, mean = _survey(store, first, weights)
    if highest > lowest:
        towards, away = store.directions[worst], store.directions[mildest]
        distance = 0.0
        for k in range(len(weights)):
            distance += (towards[k] - away[k]) ** 2
        moved = min(spare if mildest == TRUTH else store.masses[mildest], (highest - lowest) / (scale * distance))
        store.masses[worst] += moved
        store.masses[mildest] -= moved
        store.masses[TRUTH] = 0
        for k in range(len(weights)):
            weights[k] += scale * moved * (np.float64(towards[k]) - away[k])
    return highest - mean


@kernel
def insert(
    store: Store,
    firsts: np.ndarray,
    free: np.ndarray,
    weights: np.ndarray,
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
    threshold: float,
    scale: float,
) -> tuple[int, float]:
    """Add those of the constraints `found` that exceed their block's slack by more than `threshold`.

    With a `scale` above 0, each block then takes a step. Returns how many of the `free` places are now used, and the
    sum of the blocks' gaps.
    """
    examples, directions, offsets = found
    used, gap = 0, 0.0
    for row, example in enumerate(examples):
        for task in range(len(weights)):
            value = _violation(directions[row, task], offsets[row, task], weights[task])
            _, slack, _, _, _, mean = _survey(store, firsts[task, example], weights[task])
            gap += max(value, slack) - mean
            if value > slack + threshold:
                place, used = free[used], used + 1
                for k in range(weights.shape[1]):
                    store.directions[place, k] = directions[row, task, k]
                store.offsets[place], store.masses[place] = offsets[row, task], 0
                store.owners[place] = task * firsts.shape[1] + example
                store.following[place], firsts[task, example] = firsts[task, example], place
            if scale > 0:
                _step(store, firsts[task, example], weights[task], scale)
    return used, gap


@kernel
def ascend(store: Store, blocks: np.ndarray, weights: np.ndarray, scale: float, gap: float, sweeps: int) -> None:
    """Step through one task's blocks until their gaps add up to `gap`, or for the work of `sweeps` full sweeps.

    blocks: the first place of each, which this shuffles.
    """
    budget, state = sweeps * len(blocks), np.uint64(len(blocks))
    n_open = len(blocks)
    while budget > 0:
        budget -= n_open
        total, done, before = 0.0, 0, n_open
        while done < n_open:
            # A fixed order converges far more slowly. The generator is Knuth's MMIX, which needs no shared state.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            drawn = done + np.int64(state >> np.uint64(33)) % (n_open - done)
            first = blocks[drawn]
            own = _step(store, first, weights, scale)
            total += own
            # Settled blocks go to the end, and wait there until the others have settled too.
            if own > 0:
                slot, done = done, done + 1
            else:
                slot = n_open = n_open - 1
            blocks[drawn], blocks[slot] = blocks[slot], first
        if total <= gap or n_open == 0:  # rounding can make the gap asked for negative
            if before == len(blocks):
                return
            n_open = len(blocks)


@kernel
def relink(store: Store, firsts: np.ndarray) -> None:
    """Build the lists again from `store.owners`. firsts: (n_blocks,)."""
    firsts[:] = END
    for place, block in enumerate(store.owners):
        if block != END:
            store.following[place], firsts[block] = firsts[block], place
