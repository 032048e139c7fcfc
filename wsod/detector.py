"""A stored model at work: one image's features in, its scored boxes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.boxes import rescale
from wsod.features.exact import best_boxes
from wsod.features.regions import StoredRegions
from wsod.features.scaling import Scaling
from wsod.learning.confidence import squash
from wsod.learning.linear import LinearScorer, windows_of
from wsod.learning.soft_latent import soft_max
from wsod.learning.whole_image import whole_window
from wsod.nms import nms
from wsod.refinement.head import Head
from wsod.settings import DetectSettings
from wsod.tensors import as_tensor, fast_dtype


@dataclass(frozen=True)
class Scored:
    """Every candidate box of one image: boxes (n_boxes, 4), scores (n_boxes, n_classes), class_scores (n_classes,)."""

    boxes: np.ndarray
    scores: np.ndarray
    class_scores: np.ndarray


def views_of(image: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """An image's feature map (rows, columns, n_features), and that of its mirror image if stored."""
    return [image[name].reshape(*image["grids"][::-1], -1) for name in ("cells", "mirror_cells") if name in image]


class LinearDetector:
    """Scores each proposal with the linear model."""

    min_score = 0.0

    def __init__(self, model: StoredModel) -> None:
        self.scaling, self.scorer = (Scaling(**model.groups["scaling"]), LinearScorer(**model.groups["windows"]))
        self.training = model.header.settings["train"]

    def score(self, image: Record) -> Scored:
        if self.training["method"] == "whole-image":
            image = whole_window(image)
        scores = self.scorer(windows_of(image, self.scaling))
        pooled = soft_max(scores, self.training["beta"])[0] if "beta" in self.training else scores.amax(0)
        return Scored(image["boxes"], squash(scores.numpy()), squash(pooled.numpy()))


class HeadDetector:
    """Predicts a box at each cell."""

    min_score = 0.02

    def __init__(self, head: Head) -> None:
        self.head, self.device, self.dtype = head, head.mean.device, fast_dtype(head.mean.device)

    @classmethod
    def load(cls, model: StoredModel, device: torch.device) -> "HeadDetector":
        return cls(Head.of(model.groups["head"]).to(device))

    @torch.inference_mode()
    def score(self, image: Record) -> Scored:
        cells = as_tensor(views_of(image)[0])[None].to(self.device)
        logits, boxes = (output[0].cpu().numpy() for output in self.head(cells, self.dtype))
        scores = expit(logits.astype(np.float64))
        return Scored(rescale(boxes, (1, 1), image["sizes"]), scores, scores.max(axis=0))


def find_boxes(
    detector: LinearDetector | HeadDetector,
    image: Record,
    settings: DetectSettings,
    classes: Sequence[int] | None = None,
) -> Record:
    """The argmax box of each of `classes` (default: all) and its further instances, class by class, best first."""
    scored = detector.score(image)
    found = []
    for column in range(len(scored.class_scores)) if classes is None else classes:
        scores = scored.scores[:, column]
        likely = np.flatnonzero(scores >= min(detector.min_score, scores.max()))
        found += [
            (row, column)
            for row in likely[nms(scored.boxes[likely], scores[likely], float(settings.nms), settings.top)]
        ]
    rows, columns = np.array(found, np.int32).reshape(-1, 2).T
    return _record(image, scored.boxes[rows], scored.scores[rows, columns], columns, scored.class_scores)


def find_exact_boxes(
    detector: LinearDetector, image: Record, settings: DetectSettings, classes: Sequence[int] | None = None
) -> Record:
    """The same among all boxes of whole cells, in place of proposals. A class's score is that of its best box."""
    cell_scores = StoredRegions(image["cells"], detector.scaling).scores(as_tensor(detector.scorer.weights))
    best = best_boxes(cell_scores.numpy().reshape(*image["grids"][::-1], -1), settings.top, settings.nms)
    columns = np.repeat(np.arange(len(best), dtype=np.int32), [len(scores) for _, scores in best])
    boxes, scores = map(np.concatenate, zip(*best, strict=True))
    scores = squash(scores + detector.scorer.biases[columns])
    kept = np.isin(columns, columns if classes is None else classes)
    class_scores = scores[np.searchsorted(columns, np.arange(len(best)))]
    return _record(
        image, rescale(boxes[kept], image["grids"], image["sizes"]), scores[kept], columns[kept], class_scores
    )


def _record(
    image: Record, boxes: np.ndarray, scores: np.ndarray, columns: np.ndarray, class_scores: np.ndarray
) -> Record:
    return {
        "boxes": boxes,
        "scores": scores,
        "box_classes": columns,
        "class_scores": class_scores,
        "sizes": image["sizes"],
    }
