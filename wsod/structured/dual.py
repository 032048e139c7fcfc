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


class Constraints(NamedTuple):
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
def _survey(table: Constraints, place: int, weights: np.ndarray) -> tuple[int, float, int, float, float, float]:
    """Of the block that starts at `place`: its most violated constraint and that violation; the least violated one
    that has mass and that violation; the truth's mass; and the mean violation under the masses."""
    worst, highest, mildest, lowest, spare, mean = TRUTH, 0.0, TRUTH, np.inf, 1.0, 0.0
    while place != END:
        value, mass = _violation(table.directions[place], table.offsets[place], weights), table.masses[place]
        if value > highest:
            worst, highest = place, value
        if mass > 0 and value < lowest:
            mildest, lowest = place, value
        spare, mean, place = spare - mass, mean + mass * value, table.following[place]
    if spare > 1e-12 and lowest > 0:
        mildest, lowest = TRUTH, 0.0
    return worst, highest, mildest, lowest, spare, mean


@kernel
def _step(table: Constraints, first: int, weights: np.ndarray, scale: float) -> float:
    """Move the best amount of mass from a block's mildest constraint to its worst. Returns its gap before that."""
    worst, highest, mildest, lowest, spare, mean = _survey(table, first, weights)
    if highest > lowest:
        towards, away = table.directions[worst], table.directions[mildest]
        distance = 0.0
        for k in range(len(weights)):
            distance += (towards[k] - away[k]) ** 2
        moved = min(spare if mildest == TRUTH else table.masses[mildest], (highest - lowest) / (scale * distance))
        table.masses[worst] += moved
        table.masses[mildest] -= moved
        table.masses[TRUTH] = 0
        for k in range(len(weights)):
            weights[k] += scale * moved * (np.float64(towards[k]) - away[k])
    return highest - mean


@kernel
def insert(
    table: Constraints,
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
            _, slack, _, _, _, mean = _survey(table, firsts[task, example], weights[task])
            gap += max(value, slack) - mean
            if value > slack + threshold:
                place, used = free[used], used + 1
                for k in range(weights.shape[1]):
                    table.directions[place, k] = directions[row, task, k]
                table.offsets[place], table.masses[place] = offsets[row, task], 0
                table.owners[place] = task * firsts.shape[1] + example
                table.following[place], firsts[task, example] = firsts[task, example], place
            if scale > 0:
                _step(table, firsts[task, example], weights[task], scale)
    return used, gap


@kernel
def ascend(table: Constraints, blocks: np.ndarray, weights: np.ndarray, scale: float, gap: float, sweeps: int) -> None:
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
            block_gap = _step(table, first, weights, scale)
            total += block_gap
            # Settled blocks go to the end, and wait there until the others have settled too.
            if block_gap > 0:
                slot, done = done, done + 1
            else:
                slot = n_open = n_open - 1
            blocks[drawn], blocks[slot] = blocks[slot], first
        if total <= gap or n_open == 0:  # rounding can make the gap asked for negative
            if before == len(blocks):
                return
            n_open = len(blocks)


@kernel
def merge(table: Constraints, firsts: np.ndarray) -> None:
    """Replace the constraints of a block that have mass by their weighted mean, and mark the other places free.

    A mean of constraints is one too, and the weights and the dual objective stay as they are. firsts: (n_blocks,).
    """
    for first in firsts:
        kept, place = END, first
        while place != END:
            if table.masses[place] > 0 and kept == END:
                kept = place
            elif table.masses[place] > 0:
                table.masses[kept] += table.masses[place]
                share = table.masses[place] / table.masses[kept]
                for k in range(table.directions.shape[1]):
                    table.directions[kept, k] += share * (table.directions[place, k] - table.directions[kept, k])
                table.offsets[kept] += share * (table.offsets[place] - table.offsets[kept])
                table.owners[place] = END
            place = table.following[place]


@kernel
def relink(table: Constraints, firsts: np.ndarray) -> None:
    """Build the lists again from `table.owners`. firsts: (n_blocks,)."""
    firsts[:] = END
    for place, block in enumerate(table.owners):
        if block != END:
            table.following[place], firsts[block] = firsts[block], place
