"""What the head minimises."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wsod.head.batches import Batch

BOX_WEIGHT = 2.0
NEGATIVE_WEIGHT = 0.2


def loss(logits: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
    """Δ = 1 − generalised IoU for the boxes, and a focal loss that makes each score estimate its box's IoU."""
    overlap, generalised = overlaps(boxes, batch.boxes)
    positive = batch.labels > 0
    targets = positive * overlap.detach()[..., None]
    weights = torch.where(positive, batch.weights[..., None], NEGATIVE_WEIGHT * (batch.labels < 0))
    focal = binary_cross_entropy_with_logits(logits, targets, reduction="none") * (logits.sigmoid() - targets).square()
    return (weights * focal).sum() + BOX_WEIGHT * (batch.weights * (1 - generalised)).sum()


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (..., 4) boxes, differentiably."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    (a0, a1), (b0, b1) = a.split(2, dim=-1), b.split(2, dim=-1)
    shared, hull = area(a0.maximum(b0), a1.minimum(b1)), area(a0.minimum(b0), a1.maximum(b1))
    union = area(a0, a1) + area(b0, b1) - shared
    return shared / union, shared / union - (hull - union) / hull
