"""A stored model at work: one image's features in, its scored boxes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.boxes import as_boxes, mirror, nms, pairwise_iou, rescale
from wsod.features.scaling import Scaling
from wsod.learning.confidence import squash
from wsod.learning.linear import LinearScorer, windows_of
from wsod.learning.soft_latent import soft_max
from wsod.refinement.head import Head
from wsod.settings import DetectSettings
from wsod.tensors import as_tensor, fast_dtype

MIN_HEAD_SCORE = 0.03
VOTING_IOU = 0.6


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
    """Scores each proposal with the latent SVM."""

    def __init__(self, model: StoredModel) -> None:
        self.scaling, self.scorer = Scaling(**model.groups["scaling"]), LinearScorer(**model.groups["windows"])
        self.beta = model.header.settings["train"]["beta"]

    def score(self, image: Record) -> Scored:
        scores = self.scorer(windows_of(image, self.scaling))
        return Scored(image["boxes"], squash(scores.numpy()), squash(soft_max(scores, self.beta)[0].numpy()))

    def choose(self, boxes: np.ndarray, scores: np.ndarray, settings: DetectSettings) -> tuple[np.ndarray, np.ndarray]:
        kept = nms(boxes, scores, settings.nms, settings.top)
        return boxes[kept], scores[kept]


class HeadDetector:
    """Predicts a box at each cell, and averages with the mirror image where its features are there."""

    def __init__(self, head: Head) -> None:
        self.head, self.device, self.dtype = head, head.mean.device, fast_dtype(head.mean.device)

    @classmethod
    def load(cls, model: StoredModel, device: torch.device) -> "HeadDetector":
        state = {name: torch.from_numpy(array) for name, array in model.groups["head"].items()}
        head = Head(len(state["mean"]), len(model.header.classes))
        head.load_state_dict(state)
        return cls(head.eval().to(device))

    @torch.inference_mode()
    def score(self, image: Record) -> Scored:
        cells = torch.stack([as_tensor(view) for view in views_of(image)]).to(self.device)
        logits, boxes = (output.cpu().numpy() for output in self.head(cells, self.dtype))
        if len(cells) == 2:
            facing = np.arange(logits.shape[1]).reshape(cells.shape[1:3])[:, ::-1].ravel()
            logits[1], boxes[1] = logits[1, facing], mirror(boxes[1, facing], 1)
        scores = expit(logits.mean(axis=0, dtype=np.float64))
        return Scored(rescale(boxes.mean(axis=0), (1, 1), image["sizes"]), scores, scores.max(axis=0))

    def choose(self, boxes: np.ndarray, scores: np.ndarray, settings: DetectSettings) -> tuple[np.ndarray, np.ndarray]:
        """NMS, after which each box moves to the weighted mean of those that agree with it."""
        likely = np.flatnonzero(scores >= MIN_HEAD_SCORE)
        if not len(likely):
            return boxes[[scores.argmax()]], scores.max(keepdims=True)
        boxes, scores = boxes[likely], scores[likely]
        kept = nms(boxes, scores, settings.nms, settings.top)
        votes = (pairwise_iou(boxes[kept], boxes) > VOTING_IOU) * scores**2
        votes[np.arange(len(kept)), kept] = scores[kept] ** 2
        return as_boxes(votes @ boxes / votes.sum(axis=1, keepdims=True)), scores[kept]


def find_boxes(
    detector: LinearDetector | HeadDetector, image: Record, settings: DetectSettings, classes: Sequence[int] | None = None
) -> Record:
    """The argmax box of each of `classes` (default: all) and its further instances, class by class, best first."""
    scored = detector.score(image)
    columns = np.array(range(len(scored.class_scores)) if classes is None else classes, np.int32)
    found = [detector.choose(scored.boxes, scored.scores[:, column], settings) for column in columns]
    return {
        "boxes": np.concatenate([as_boxes([]), *(boxes for boxes, _ in found)]),
        "scores": np.concatenate([[], *(scores for _, scores in found)]),
        "box_classes": np.repeat(columns, np.array([len(scores) for _, scores in found], int)),
        "class_scores": scored.class_scores,
        "sizes": image["sizes"],
    }
