"""Fit the head to pseudo-boxes."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wsod.parallel import core_count
from wsod.progress import counter
from wsod.refinement.batches import BATCH_SIZE, Batch, Example, batches
from wsod.refinement.head import Head
from wsod.settings import RefineSettings
from wsod.tensors import as_tensor, fast_dtype, one_image_a_core

LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1
BOX_WEIGHT = 2.0
NEGATIVE_WEIGHT = 0.2
MIN_STEPS = 400
CPU_PIECE = 2
SAMPLED_IMAGES = 200


def train_head(examples: Sequence[Example], settings: RefineSettings, device: torch.device) -> Head:
    steps_an_epoch = -(-len(examples) // BATCH_SIZE)
    epochs = max(settings.epochs, -(-MIN_STEPS // steps_an_epoch))
    random = np.random.default_rng(settings.seed)
    with (
        _repeatable(settings.seed, device),
        one_image_a_core(),
        ThreadPoolExecutor(core_count()) as pool,
        counter("refine", epochs * steps_an_epoch) as tick,
    ):
        head = _new_head(examples).to(device).to(memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, LEARNING_RATE, epochs * steps_an_epoch, pct_start=0.15
        )
        for _ in range(epochs):
            for batch in batches(examples, random):
                _set_gradients(head, batch, pool)
                torch.nn.utils.clip_grad_norm_(head.parameters(), 2.0)
                optimiser.step()
                schedule.step()
                tick()
    return head.eval()


def _set_gradients(head: Head, batch: Batch, pool: ThreadPoolExecutor) -> None:
    """On a CPU, pieces of the batch run side by side, each on one core.

    They are summed in order, so the model does not depend on the number of cores. Nor does a core
    that is busy with other work stall the rest at every operation, as it does under torch's own threads.
    """
    device, parameters = head.mean.device, list(head.parameters())
    total_weight = max(float(batch.weights.sum()), BATCH_SIZE)

    def gradients(start: int) -> tuple[Tensor, ...]:
        piece = Batch(*(part[start : start + size].to(device) for part in batch))
        logits, boxes = head(piece.cells, fast_dtype(device), piece.gains)
        return torch.autograd.grad(loss(logits, boxes, piece) / total_weight, parameters)

    size = CPU_PIECE if device.type == "cpu" else BATCH_SIZE
    for parameter, *pieces in zip(parameters, *pool.map(gradients, range(0, len(batch.cells), size)), strict=True):
        parameter.grad = torch.zeros_like(parameter)  # in the parameter's own layout, as the fused optimiser needs
        for piece in pieces:
            parameter.grad += piece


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


def _new_head(examples: Sequence[Example]) -> Head:
    sample = examples[:: -(-len(examples) // SAMPLED_IMAGES)]
    cells = torch.cat([as_tensor(example.views[0]).flatten(0, 1) for example in sample]).float()
    head, deviation = Head(cells.shape[1], len(examples[0].labels)), cells.std(0)
    # A CNN's channels can be all but dead on a small set, and must not be blown up.
    head.mean, head.deviation = cells.mean(0), deviation.clamp(min=0.1 * float(deviation.mean()) + 1e-6)
    return head


@contextmanager
def _repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and forbid kernels that sum in a varying order; leave both as they were afterwards."""
    on_gpu, strict = device.type == "cuda", torch.are_deterministic_algorithms_enabled()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.manual_seed(seed)
        torch.use_deterministic_algorithms(strict or on_gpu)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(strict)
