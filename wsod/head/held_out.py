"""Keep some images from the head for a while, to learn how it does on images that it has not seen."""

import numpy as np

SHARE = 0.2
MOST_POSITIVES = 50
"""Of a class; more would add little to its figures."""
MIN_POSITIVES = 5
"""A class with fewer images cannot spare one."""


def choose_held_out(labels: np.ndarray, digests: list[str], precious: np.ndarray, seed: int) -> np.ndarray:
    """About SHARE of each class's images, and of those with no class. Returns (n_images,) bool.

    labels: (n_images, n_classes). `precious` images are never chosen, and nor is one that has a copy.
    """
    random, held = np.random.default_rng(seed), np.zeros(len(labels), bool)
    _, copies, counts = np.unique(digests, return_inverse=True, return_counts=True)
    groups = np.column_stack([labels > 0, (labels <= 0).all(axis=1)])
    totals = groups.sum(axis=0)
    free = ~precious & (counts[copies] == 1) & ~groups[:, totals < MIN_POSITIVES].any(axis=1)
    for column in np.argsort(totals, kind="stable"):
        wanted = min(round(SHARE * totals[column]), MOST_POSITIVES) - (held & groups[:, column]).sum()
        held[random.permutation(np.flatnonzero(groups[:, column] & free & ~held))[: max(wanted, 0)]] = True
    return held
