"""Fit the head to boxes."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import chain, compress, islice

import numpy as np
import torch
from torch import Tensor

from wsod.head.batches import BATCH_SIZE, Batch, TrainingImage, build, draws, epoch_rows
from wsod.head.gate import fit_gate
from wsod.head.loss import loss
from wsod.head.network import Head
from wsod.head.optimiser import Optimiser
from wsod.networks.devices import as_tensor, fast_dtype, one_image_a_core
from wsod.networks.self_check import agreed_device
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import core_count, thread_map
from wsod.settings import RefineSettings

LEARNING_RATE, USUAL_STEPS = 4e-3, 300
WARM_UP = 0.15
MIN_STEPS = 300
FEW_CLASSES, MOST_EPOCHS = 8, 24
"""With more classes than these, the least number of steps grows in proportion, up to this many epochs."""
CPU_PIECE = 2
SAMPLED_IMAGES = 200
LOADERS = 4
JOINING = 0.7
"""The share of the steps after which the held-out images join."""
CATCH_UP = 3
"""They then come this many times as often as the others."""
SPLIT_BELOW = 4
"""Cells get 2 × 2 anchors if a quarter of the boxes have a side of fewer cells than this."""


class Training:
    """The same images and settings give the same head, however often it is stopped and restored.

    The images that `held_out` (n_images,) marks are first only scored, and join the training for its last steps.
    """

    def __init__(
        self,
        images: Sequence[TrainingImage],
        settings: RefineSettings,
        device: torch.device,
        held_out: np.ndarray | None = None,
    ) -> None:
        held_out = np.zeros(len(images), bool) if held_out is None else held_out
        self.seen, self.unseen = ([*compress(images, kept)] for kept in (~held_out, held_out))
        self.seed, self.step = settings.seed, 0
        self.held_out_scores = np.zeros((len(self.unseen), len(images[0].labels)))
        """Each one's best score for each class."""
        with torch.random.fork_rng([]), one_image_a_core():
            torch.default_generator.manual_seed(settings.seed)
            head = _new_head(images, settings.width)
            first = images[0].whole
            device = agreed_device(
                "Training the head", device, lambda where: deepcopy(head).to(where)(first.to(where), fast_dtype(where))
            )
            self.head = head.to(device).to(memory_format=torch.channels_last)
        self.optimiser = Optimiser(self.head)
        self.n_steps = _n_steps(images, settings.epochs, head.split)

    def steps(self) -> Iterator[None]:
        """Train to the end, with a pause after each step."""
        joining = round(JOINING * self.n_steps) if self.unseen else self.n_steps
        late = draws([*self.seen, *self.unseen * CATCH_UP], self.seed)
        remaining = islice(chain(islice(draws(self.seen, self.seed), joining), late), self.step, self.n_steps)
        with _repeatable(self.head.mean.device), one_image_a_core(), ThreadPoolExecutor(core_count()) as pool:
            for batch in thread_map(partial(build, split=self.head.split), remaining, LOADERS):
                if self.step == joining:
                    self.held_out_scores = _best_scores(gated(self.head, self.seen), self.unseen)
                _add_gradients(self.head, batch, pool, gradients := self.optimiser.zero_gradients())
                torch.nn.utils.clip_grad_norm_(self.head.parameters(), 2.0)
                self.optimiser.step(_learning_rate(self.step, self.n_steps), gradients)
                self.step += 1
                yield

    def state(self) -> dict[str, np.ndarray]:
        tensors = {
            name: tensor.detach().cpu().contiguous().numpy() for name, tensor in self.optimiser.tensors().items()
        }
        return {**tensors, "step": np.array(self.step), "held_out_scores": self.held_out_scores}

    @torch.no_grad()
    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.step, self.held_out_scores = int(state["step"]), state["held_out_scores"]
        for name, tensor in self.optimiser.tensors().items():
            tensor.copy_(as_tensor(state[name]))


def gated(head: Head, images: Sequence[TrainingImage]) -> Head:
    """A copy for detection, with a gate fitted on these images."""
    finished = deepcopy(head).eval()
    with one_image_a_core():
        finished.prototypes, finished.floors = (values.to(head.mean.device) for values in fit_gate(images))
    return finished


def _best_scores(head: Head, images: Sequence[TrainingImage]) -> np.ndarray:
    @torch.inference_mode()
    def best(image: TrainingImage) -> np.ndarray:
        logits, _ = head(image.whole.to(head.mean.device), fast_dtype(head.mean.device))
        return logits[0].amax(dim=0).cpu().double().sigmoid().numpy()

    return np.array(list(thread_map(best, images, LOADERS)))


def _n_steps(images: Sequence[TrainingImage], epochs: int, split: int) -> int:
    epoch = -(-len(epoch_rows(images)) // BATCH_SIZE)
    for_classes = min(MIN_STEPS * len(images[0].labels) // FEW_CLASSES, MOST_EPOCHS * epoch)
    # Small objects come many to an image, of which a crop shows only a part, so they get more steps.
    return max(MIN_STEPS * split, for_classes, epochs * epoch)


def _learning_rate(step: int, n_steps: int) -> float:
    """Half a cosine up, and half a cosine down to 0. A longer training takes smaller steps."""
    progress, peak = (step + 0.5) / n_steps, LEARNING_RATE * min(1, USUAL_STEPS / n_steps) ** 0.25
    height = min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
    return peak * (1 - math.cos(math.pi * height)) / 2


def _add_gradients(head: Head, batch: Batch, pool: ThreadPoolExecutor, sums: list[Tensor]) -> None:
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
    for piece in pool.map(gradients, range(0, len(batch.cells), size)):
        torch._foreach_add_(sums, piece)


def _new_head(images: Sequence[TrainingImage], width: int) -> Head:
    sample = sampled(images, SAMPLED_IMAGES)
    maps = (image.whole.flatten(0, 2).float() for image in sample)
    mean, square = torch.stack([torch.stack([cells.mean(0), cells.square().mean(0)]) for cells in maps]).mean(0)
    sides = np.concatenate([image.sides for image in sample])
    small = bool(len(sides) and np.quantile(sides, 0.25) < SPLIT_BELOW)
    head, deviation = Head(len(mean), len(images[0].labels), width, 1 + small), (square - mean**2).clamp(min=0).sqrt()
    # A CNN's channels can be all but dead on a small set, and must not be blown up.
    parts = deviation.split(images[0].features[0]["cells"].shape[1])
    head.mean, head.deviation = mean, torch.cat([part.clamp(min=0.1 * float(part.mean()) + 1e-6) for part in parts])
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
