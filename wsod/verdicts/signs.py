"""Signs of bad boxes that need no true ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NEARLY_EVERY = 0.9
ALWAYS = 0.95
SELDOM = 0.5
"""A companion that is also in more of the other pictures than this cannot be what gives the class away."""
MIN_TOGETHER = 3
MIN_SIDE_CELLS = 1.5
MIN_AGREEMENT = 0.55

CORRECT_SOME = "Correct a few of its pictures in `wsod review`, and run again."


class Sign(NamedTuple):
    reason: str
    next_step: str


def companions(classes: Sequence[str], labels: np.ndarray) -> list[str | None]:
    """For each class, another that is nearly always with it and seldom elsewhere. labels: (n_images, n_classes)."""
    present, absent = (labels > 0).astype(np.float32), (labels < 0).astype(np.float32)
    counts = present.sum(axis=0)[:, None]
    together, apart = present.T @ present, absent.T @ present
    np.fill_diagonal(together, 0)
    tied = (counts >= MIN_TOGETHER) & (together >= ALWAYS * counts) & (apart < SELDOM * absent.sum(axis=0)[:, None])
    closest = np.where(tied, apart, np.inf).argmin(axis=1)
    return [classes[other] if tied[column, other] else None for column, other in enumerate(closest)]


def warning_signs(
    positives: int, negatives: int, companion: str | None, side: float | None, agreement: float | None
) -> list[Sign]:
    """What speaks against a class's boxes, the most telling first.

    `positives` and `negatives` count its pictures, and `companion` is a class that always comes with it. `side` is its
    median box side in cells, and `agreement` the mean chance that the cues together give its best box.
    """
    signs = []
    add_negatives = "Add pictures of the same kind without it, or correct a few in `wsod review`, and run again."
    if agreement is not None and agreement < MIN_AGREEMENT:
        reason = f"The cues disagree on its boxes: they give a picture's best box a chance of only {agreement:.0%}."
        signs.append(Sign(reason, CORRECT_SOME))
    if side is not None and side < MIN_SIDE_CELLS:
        reason = f"Its objects are too small for the input: {side:.1f} of the network's cells across."
        signs.append(Sign(reason, "Run again with a larger --size, or with a --tile of about half a picture's side."))
    if not negatives:
        reason = "No picture is without it, so it was trained from its name and the box prior."
        signs.append(Sign(reason, add_negatives))
    elif positives >= NEARLY_EVERY * (positives + negatives):
        reason = f"It is in {positives} of {positives + negatives} pictures, so the tags say little about where it is."
        signs.append(Sign(reason, add_negatives))
    if companion is not None:
        reason = f"It nearly always comes with {companion!r}, so its boxes may be on that."
        signs.append(Sign(reason, "Add pictures with only one of the two, or correct a few in `wsod review`."))
    return signs
