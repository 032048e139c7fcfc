"""Fit the head to boxes."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from wsod.head.batches import BATCH_SIZE, Batch, TrainingImage, build, draws, epoch_rows
from wsod.head.loss import loss
from wsod.head.network import Head
from wsod.networks.devices import as_tensor, fast_dtype, one_image_a_core
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import core_count, thread_map
from wsod.settings import RefineSettings

LEARNING_RATE = 2e-3
WARM_UP = 0.15
WEIGHT_DECAY = 0.1
MIN_STEPS = 400
CPU_PIECE = 2
SAMPLED_IMAGES = 200
LOADERS = 4


class Training:
    """The same examples and settings give the same head, however often it is stopped and restored."""

    def __init__(self, examples: Sequence[TrainingImage], settings: RefineSettings, device: torch.device) -> None:
        self.examples, self.seed, self.step = examples, settings.seed, 0
        self.n_steps = max(MIN_STEPS, settings.epochs * -(-len(epoch_rows(examples)) // BATCH_SIZE))
        with torch.random.fork_rng([]), one_image_a_core():
            torch.default_generator.manual_seed(settings.seed)
            self.head = _new_head(examples, settings.width).to(device).to(memory_format=torch.channels_last)
        self.optimiser = torch.optim.AdamW(self.head.parameters(), 0, weight_decay=WEIGHT_DECAY, fused=True)
        # A step at rate 0 on zero gradients changes nothing, and gives the optimiser a state to restore into.
        _zero_gradients(self.head)
        self.optimiser.step()
        for state in self.optimiser.state.values():
            state["step"].zero_()

    def steps(self) -> Iterator[None]:
        """Train to the end, with a pause after each step."""
        remaining = islice(draws(self.examples, self.seed), self.step, self.n_steps)
        with _repeatable(self.head.mean.device), one_image_a_core(), ThreadPoolExecutor(core_count()) as pool:
            for batch in thread_map(build, remaining, LOADERS):
                _set_gradients(self.head, batch, pool)
                torch.nn.utils.clip_grad_norm_(self.head.parameters(), 2.0)
                self.optimiser.param_groups[0]["lr"] = _learning_rate((self.step + 0.5) / self.n_steps)
                self.optimiser.step()
                self.step += 1
                yield

    def state(self) -> dict[str, np.ndarray]:
        tensors = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in self._tensors().items()}
        return {**tensors, "step": np.array(self.step)}

    @torch.no_grad()
    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.step = int(state["step"])
        for name, tensor in self._tensors().items():
            tensor.copy_(as_tensor(state[name]))

    def _tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{part}": tensor
            for name, parameter in self.head.named_parameters()
            for part, tensor in {"value": parameter, **self.optimiser.state[parameter]}.items()
        }


def _learning_rate(progress: float) -> float:
    """Half a cosine up, and half a cosine down to 0."""
    height = min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
    return LEARNING_RATE * (1 - math.cos(math.pi * height)) / 2


def _zero_gradients(head: Head) -> tuple[Tensor, ...]:
    """In each parameter's own layout, as the fused optimiser needs."""
    zeros = tuple(map(torch.zeros_like, head.parameters()))
    for parameter, zero in zip(head.parameters(), zeros, strict=True):
        parameter.grad = zero
    return zeros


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
    sums = _zero_gradients(head)
    for piece in pool.map(gradients, range(0, len(batch.cells), size)):
        torch._foreach_add_(sums, piece)


def _new_head(examples: Sequence[TrainingImage], width: int) -> Head:
    sample = sampled(examples, SAMPLED_IMAGES)
    maps = (as_tensor(example.images[0]["cells"]).float() for example in sample)
    mean, square = torch.stack([torch.stack([cells.mean(0), cells.square().mean(0)]) for cells in maps]).mean(0)
    head, deviation = Head(len(mean), len(examples[0].labels), width), (square - mean**2).clamp(min=0).sqrt()
    # A CNN's channels can be all but dead on a small set, and must not be blown up.
    head.mean, head.deviation = mean, deviation.clamp(min=0.1 * float(deviation.mean()) + 1e-6)
    return head


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Forbid a GPU the kernels that sum in a varying order."""
    strict = torch.are_deterministic_algorithms_enabled()
    if strict or device.type != "cuda":
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
