"""Average precision of a ranked list."""

import numpy as np


def average_precision(hits: np.ndarray, n_positives: int) -> tuple[float, float]:
    """hits: (n,) bool, best first. Returns the 11-point AP of VOC2007 and the all-point AP of later years."""
    ranks = np.flatnonzero(hits) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    envelope = np.r_[np.maximum.accumulate(precision[::-1])[::-1], 0]
    # In whole numbers, so that a recall of exactly 3/10 reaches the level 0.3.
    needed = np.maximum(-(-np.arange(11) * n_positives // 10), 1)
    return float(envelope[np.minimum(needed - 1, len(ranks))].mean()), float(envelope.sum() / n_positives)


def classification_ap(scores: np.ndarray, present: np.ndarray) -> float:
    """11-point AP of images ranked by score. An image with the score −inf is never retrieved."""
    order = np.argsort(-scores, kind="stable")
    return average_precision(present[order] & (scores[order] > -np.inf), int(present.sum()))[0]
