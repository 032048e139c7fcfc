"""The refined model."""

import torch

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.boxes import rescale
from wsod.detectors.selection import Scored
from wsod.head.network import Head
from wsod.networks.devices import as_tensor, fast_dtype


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
        cells = as_tensor(image["cells"].reshape(1, *image["grids"][::-1], -1)).to(self.device)
        logits, boxes = (output[0].cpu().numpy() for output in self.head(cells, self.dtype))
        scores = as_tensor(logits).double().sigmoid().numpy()
        return Scored(rescale(boxes, (1, 1), image["sizes"]), scores, scores.max(axis=0))
