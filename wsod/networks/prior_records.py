"""What a record of the box prior says about its boxes."""

import numpy as np

from wsod.artifacts.records import RecordView

SHIFT, SCALE, OBJECTNESS, REPEATS = range(4)
"""The columns of `cues`: two that turn a cosine into a logit, the objectness, and the number of like raw boxes."""


def name_logits(prior: RecordView, names: np.ndarray) -> np.ndarray:
    """How well each box matches each encoded name. Returns (n_boxes, n_names)."""
    cues = prior["cues"]
    return (prior["embeddings"].astype(np.float32) @ names.T + cues[:, SHIFT, None]) * cues[:, SCALE, None]
