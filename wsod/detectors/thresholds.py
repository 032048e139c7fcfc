"""From raw scores to confidences, and the threshold that says which boxes to show."""

import numpy as np


def squash(scores: np.ndarray) -> np.ndarray:
    """Raw scores into 0..1, in order. Unlike a sigmoid, it nears its ends too slowly for rounding to make ties."""
    scores = np.asarray(scores, np.float64)
    return 0.5 + 0.5 * scores / (1 + np.abs(scores))


def best_threshold(scores: np.ndarray, present: np.ndarray) -> float:
    """The cut with the best F1 for `present`, half-way between two neighbouring scores. Both are (n,)."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum(present[order]) / (np.arange(1, len(scores) + 1) + present.sum())
    best = int(f1.argmax())
    return float(scores[order[best : best + 2]].mean())
