"""The refined model."""

import numpy as np
import torch

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.boxes import rescale
from wsod.detectors.selection import Scored
from wsod.head.inputs import head_input
from wsod.head.network import Head
from wsod.networks.devices import as_tensor, fast_dtype
from wsod.networks.self_check import agreed_device

TRIAL_SIDE = 8


class HeadDetector:
    """Predicts a box at each cell."""

    min_score = 0.02

    def __init__(self, head: Head, details: bool) -> None:
        self.details = details
        self.head, self.device, self.dtype = head, head.mean.device, fast_dtype(head.mean.device)

    @classmethod
    def load(cls, model: StoredModel, device: torch.device) -> HeadDetector:
        """The model's head on `device`, or on the CPU if the two disagree on a trial map."""

        def on(where: torch.device) -> HeadDetector:
            return cls(Head.of(model.groups["head"]).to(where), model.uses_details)

        def trial(where: torch.device) -> list[np.ndarray]:
            mean, deviation = (model.groups["head"][name] for name in ("mean", "deviation"))
            cells = np.random.default_rng(0).normal(mean, deviation, (TRIAL_SIDE**2, len(mean))).astype(np.float16)
            record = {"cells": cells, "details": cells[:, :0], "grids": np.full(2, TRIAL_SIDE), "sizes": np.ones(2)}
            scored = on(where).score(record)
            return [scored.boxes, np.log(scored.scores + 1e-6)]

        return on(agreed_device("Detection", device, trial, tolerance=0.05))

    @torch.inference_mode()
    def score(self, image: Record) -> Scored:
        cells = head_input(image, self.details)[None].to(self.device)
        logits, boxes = (output[0].cpu().numpy() for output in self.head(cells, self.dtype))
        scores = as_tensor(logits).double().sigmoid().numpy()
        return Scored(rescale(boxes, (1, 1), image["sizes"]), scores, scores.max(axis=0))
