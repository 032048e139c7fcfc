"""Average precision of a ranked list."""

import numpy as np


def best_first(scores: np.ndarray) -> np.ndarray:
    """The order of falling score, with ties as they stand. Two vectorised sorts are faster than a stable one."""
    order = np.argsort(-scores)
    ranks = np.cumsum(np.r_[False, scores[order[1:]] != scores[order[:-1]]])
    return np.sort(ranks << 32 | order) & 0xFFFFFFFF


def average_precision(hits: np.ndarray, n_positives: int) -> tuple[float, float]:
    """hits: (n,) bool, best first. Returns the 11-point AP of VOC2007 and the all-point AP of later years."""
    at_each_hit = precision_curve(hits, n_positives, n_positives)[1:]
    return float(precision_curve(hits, n_positives, 10).mean()), float(at_each_hit.mean())


def precision_curve(hits: np.ndarray, n_positives: int, n_steps: int) -> np.ndarray:
    """The best precision with a recall of at least 0, 1/n_steps, ..., 1. Returns (n_steps + 1,)."""
    ranks = np.flatnonzero(hits) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    envelope = np.r_[np.maximum.accumulate(precision[::-1])[::-1], 0]
    # In whole numbers, so that a recall of exactly 3/10 reaches the level 0.3.
    needed = np.maximum(-(-np.arange(n_steps + 1) * n_positives // n_steps), 1)
    return envelope[np.minimum(needed - 1, len(ranks))]


def classification_ap(scores: np.ndarray, present: np.ndarray) -> float:
    """11-point AP of images ranked by score. An image with the score −inf is never retrieved."""
    order = best_first(scores)
    return average_precision(present[order] & (scores[order] > -np.inf), int(present.sum()))[0]
