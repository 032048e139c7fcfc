"""From raw scores to confidences, and the threshold that says which boxes to show."""

import numpy as np

CUTS = np.arange(10, 71) / 100
SOFTNESS = 0.03
"""A score this near to a cut counts partly on either side, so that the cut keeps clear of both."""
USUAL_CUT, PULL = 0.35, 0.5
"""Tags say nothing of an image's further objects, which score lower than its best. This keeps a cut from rising far."""
COMMON_IMAGES = 2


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


def class_thresholds(scores: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The cut that best tells by F1 which images hold a class: for all classes together, and for each (n_classes,).

    scores and labels: (n_images, n_classes), the best score in held-out images and their tags of 1, −1 and 0.
    Each class's F1 is blended with the common one, the more so the fewer images it has.
    """
    passing = 1 / (1 + np.exp((CUTS[:, None, None] - scores) / SOFTNESS))
    hits, alarms = ((passing * (labels == label)).sum(axis=1) for label in (1, -1))
    positives = (labels > 0).sum(axis=0)

    def f1(hits: np.ndarray, alarms: np.ndarray, wanted: np.ndarray | np.integer) -> np.ndarray:
        return 2 * hits / np.maximum(hits + alarms + wanted, 1e-9)

    common = f1(hits.sum(axis=1), alarms.sum(axis=1), positives.sum()) - PULL * (CUTS - USUAL_CUT) ** 2
    each = positives * f1(hits, alarms, positives) + COMMON_IMAGES * common[:, None]
    each -= positives * PULL * (CUTS[:, None] - USUAL_CUT) ** 2
    return float(CUTS[common.argmax()]), CUTS[each.argmax(axis=0)]
