"""The soft-max latent objective in batched torch operations, for a GPU."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wsod.linear.device_batches import BATCH_NUMBERS, ImageStack, plan_batches
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import ImageFeatures
from wsod.linear.soft_latent import NonFiniteScore, SoftLatentObjective

WORKING_BYTES = 16 * BATCH_NUMBERS
"""Of the device's memory, this much is left for the batch at work."""
PADDING_SCORE = -1e9


class DeviceSum:
    """`objective.sum_over` these images. Batches stay on the device while it has room; others are sent each time."""

    def __init__(
        self,
        objective: SoftLatentObjective,
        images: Mapping[int, ImageFeatures],
        scaling: Scaling,
        device: torch.device,
        over_cells: bool = False,
    ) -> None:
        self.over_cells = over_cells
        self.objective, self.images, self.device = objective, images, device
        self.mean, self.norm = self._sent(scaling.mean), float(scaling.norm)
        self.view_shares = self._sent(objective.view_shares)
        self.class_shares = self._sent(objective.class_shares)
        self.plan = plan_batches(images, len(self.view_shares), len(self.mean), over_cells)
        self.targets = [self._sent([objective.labels[members], objective.margins[members]]) for members in self.plan]
        self.held: list[ImageStack] = []
        while len(self.held) < len(self.plan) and _has_room(device):
            self.held.append(self._batch(len(self.held)))

    @torch.enable_grad()
    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        point = self._sent(parameters).requires_grad_()
        gradient, values = np.zeros(parameters.shape), [self.mean[:0]]
        for number, (labels, margins) in enumerate(self.targets):
            batch = self._batch(number)
            scores = batch.scores(self.mean, point[:-1] / self.norm)
            batch_values = self._values(scores, batch.real, point[-1], labels, margins)
            gradient += torch.autograd.grad(batch_values.sum(), point)[0].cpu().numpy()
            values.append(batch_values.detach().where(scores.detach().sum((1, 2, 3)).isfinite(), torch.nan))
        by_image = torch.cat(values).cpu().numpy()
        if not np.isfinite(by_image).all():
            raise NonFiniteScore(int(np.concatenate(self.plan)[~np.isfinite(by_image)].min()))
        return float(by_image.sum(dtype=np.float64)), gradient

    def _sent(self, values: ArrayLike) -> Tensor:
        """In float32, as Apple's GPUs have no float64."""
        return torch.from_numpy(np.array(values, np.float32)).to(self.device)

    def _batch(self, number: int) -> ImageStack:
        if number < len(self.held):
            return self.held[number]
        images = [self.images[index] for index in self.plan[number]]
        return ImageStack.of(images, len(self.view_shares), self.over_cells, self.device)

    def _values(self, scores: Tensor, real: Tensor, biases: Tensor, labels: Tensor, margins: Tensor) -> Tensor:
        """Each image's part of the objective. scores: (n_images, n_views, n_classes, n_windows)."""
        objective, padding = self.objective, ~real[:, None, None]
        beta, each, present = objective.beta, 1 / len(objective.known), (labels > 0).to(scores)
        pooled = (beta * scores).masked_fill(padding, PADDING_SCORE).logsumexp(3) - real.sum(1).log()[:, None, None]
        violations = beta * margins[:, None] - labels[:, None] * (pooled + beta * biases)
        by_view = (torch.nn.functional.softplus(violations) * (labels.abs() * self.class_shares)[:, None]).sum(2) / beta
        if not (objective.symmetry or objective.exclusion):
            return by_view @ self.view_shares
        logs = scores.masked_fill(padding, PADDING_SCORE).log_softmax(3)
        if objective.exclusion:
            roots = (logs / 2).exp() * present[:, None, :, None]
            by_view = by_view + objective.exclusion * each * (roots @ roots.transpose(2, 3)).triu(1).sum((2, 3))
        values = by_view @ self.view_shares
        if objective.symmetry:
            divergences = ((logs[:, 0].exp() - logs[:, 1].exp()) * (scores[:, 0] - scores[:, 1])).sum(2) / 2
            values = values + objective.symmetry * each * (divergences * present).sum(1)
        return values


def _has_room(device: torch.device) -> bool:
    """Only a CUDA device tells its free memory."""
    if device.type != "cuda":
        return False
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached > 2 * WORKING_BYTES
