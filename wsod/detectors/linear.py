"""The linear model, over proposals or over all boxes."""

import numpy as np

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.boxes import rescale
from wsod.detectors.selection import Classes, Scored, detection_record
from wsod.detectors.thresholds import squash
from wsod.linear.exact_search import best_boxes
from wsod.linear.regions import StoredRegions
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import LinearScorer, windows_of
from wsod.linear.soft_latent import soft_max
from wsod.linear.whole_image import whole_window
from wsod.settings import DetectSettings


class LinearDetector:
    """Scores each proposal with the linear model."""

    min_score = 0.0

    def __init__(self, model: StoredModel) -> None:
        self.scaling, self.scorer = (Scaling(**model.groups["scaling"]), LinearScorer(**model.groups["windows"]))
        self.training = model.settings.train

    def score(self, image: Record) -> Scored:
        if self.training.method == "whole-image":
            image = whole_window(image)
        scores = self.scorer(windows_of(image, self.scaling))
        pooled = soft_max(scores, self.training.beta)[0] if self.training.method == "soft-latent" else scores.amax(0)
        return Scored(image["boxes"], squash(scores.numpy()), squash(pooled.numpy()))


def find_exact_boxes(
    detector: LinearDetector, image: Record, settings: DetectSettings, classes: Classes = None, n_tiles: int = 1
) -> Record:
    """As `find_boxes`, among all boxes of whole cells, in place of proposals. A class scores as its best box."""
    cell_scores = StoredRegions(image["cells"], detector.scaling).scores(detector.scorer.weights)
    best = best_boxes(cell_scores.reshape(*image["grids"][::-1], -1), settings.most_boxes(n_tiles), settings.nms)
    columns = np.repeat(np.arange(len(best), dtype=np.int32), [len(scores) for _, scores in best])
    boxes, scores = map(np.concatenate, zip(*best, strict=True))
    scores = squash(scores + detector.scorer.biases[columns])
    kept = np.isin(columns, columns if classes is None else classes)
    class_scores = scores[np.searchsorted(columns, np.arange(len(best)))]
    return detection_record(
        image["sizes"], rescale(boxes[kept], image["grids"], image["sizes"]), scores[kept], columns[kept], class_scores
    )
