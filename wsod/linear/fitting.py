"""The methods of `train`, each from the same images and labels to a linear scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.records import RecordView
from wsod.datasets.model import Objects
from wsod.linear.cccp import fit_latent
from wsod.linear.device_objective import DeviceSum
from wsod.linear.lbfgs import Objective, minimise
from wsod.linear.ranks import Ranks
from wsod.linear.regions import Regions, StoredRegions
from wsod.linear.replay import Recorded
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import TOLERANCE, WEIGHT_SCALE, LinearScorer, windows_of
from wsod.linear.soft_latent import NonFiniteScore, SoftLatentObjective, margins_for
from wsod.linear.structured_svm import fit_structured
from wsod.linear.whole_image import svm_objective, whole_window
from wsod.networks.devices import one_image_a_core, pick_device
from wsod.runtime.progress import counter, log, log_outcome
from wsod.runtime.threads import thread_map
from wsod.settings import TrainSettings

START_NOISE = 0.01
"""From equal weights, exclusion could never part two classes that always appear together."""


def device_of(name: str, ranks: Ranks) -> torch.device:
    """The ranks of one machine take its GPUs in turn."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        name = f"cuda:{ranks.local % torch.cuda.device_count()}"
    return pick_device(name)


@dataclass(frozen=True)
class Fitting:
    images: Mapping[int, RecordView]
    """This rank's share, by row of `labels`."""
    labels: np.ndarray
    scaling: Scaling
    settings: TrainSettings
    device: torch.device
    ranks: Ranks
    checkpoints: Checkpoints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scaling.mean) + 1, self.labels.shape[1]

    def windows(self, index: int, mirrored: bool = False) -> Regions:
        return windows_of(self.images[index], self.scaling, mirrored)

    def soft_latent(self) -> LinearScorer:
        settings = self.settings
        objective = SoftLatentObjective(
            self.windows,
            self.labels,
            margins_for(self.labels, settings.margin),
            settings.penalty,
            settings.beta,
            partial(self.windows, mirrored=True),
            bool(settings.flip),
            settings.symmetry or 0.0,
            settings.exclusion,
        )
        start = np.random.default_rng(0).normal(0, START_NOISE, self.shape) if settings.exclusion else None
        return self._fit("windows", objective, start=start)

    def class_maps(self) -> LinearScorer:
        objective = SoftLatentObjective(
            lambda index: StoredRegions(self.images[index]["cells"], self.scaling),
            self.labels,
            np.zeros(self.labels.shape),
            self.settings.cell_l2,
            1.0,
        )
        return self._fit("cells", objective, over_cells=True)

    def whole_image(self) -> LinearScorer:
        vectors = np.empty((len(self.labels), len(self.scaling.mean)), np.float32)
        for index, image in self.images.items():
            vectors[index] = windows_of(whole_window(image), self.scaling).vectors(np.arange(1)).numpy()
            if not np.isfinite(vectors[index]).all():
                raise NonFiniteScore(index)
        return LinearScorer.of(self._minimise("pictures", svm_objective(vectors, self.labels, self.settings.penalty)))

    def latent(self) -> LinearScorer:
        settings, proposals = self.settings, [image["boxes"] for image in self.images.values()]
        with counter("train over windows") as tick:
            return fit_latent(
                self.windows,
                len(self.scaling.mean),
                proposals,
                self.labels,
                l2=settings.penalty,
                max_iterations=settings.max_iterations,
                tick=tick,
            )

    def structured(self, truths: Mapping[int, Objects]) -> LinearScorer:
        settings, boxed = self.settings, list(truths)
        try:
            with counter("train over windows") as tick:
                return fit_structured(
                    lambda index: self.windows(boxed[index]),
                    len(self.scaling.mean),
                    [self.images[index]["boxes"] for index in boxed],
                    list(truths.values()),
                    self.labels.shape[1],
                    solver=settings.solver,
                    rescaling=settings.rescaling,
                    l2=settings.penalty,
                    max_iterations=settings.max_iterations,
                    tick=tick,
                )
        except NonFiniteScore as error:
            raise NonFiniteScore(boxed[error.image]) from error

    def peaks(self, scorer: LinearScorer) -> np.ndarray:
        """Each image's highest score for each class, from all ranks."""

        def peak(image: RecordView) -> np.ndarray:
            windows = whole_window(image) if self.settings.method == "whole-image" else image
            return scorer(windows_of(windows, self.scaling)).numpy().max(axis=0)

        peaks = np.zeros(self.labels.shape)
        with one_image_a_core():
            for index, own in zip(self.images, thread_map(peak, self.images.values()), strict=True):
                peaks[index] = own
        return self.ranks.total(peaks)

    def _fit(
        self, name: str, objective: SoftLatentObjective, over_cells: bool = False, start: np.ndarray | None = None
    ) -> LinearScorer:
        own_sum: Objective = (
            partial(objective.sum_over, np.array(list(self.images), np.int64))
            if self.device.type == "cpu"
            else DeviceSum(objective, self.images, self.scaling, self.device, over_cells)
        )

        def solver(whole_sum: Objective) -> np.ndarray:
            return self._minimise(name, lambda point: objective.penalised(point, *whole_sum(point)), start)

        return LinearScorer.of(self.ranks.solve(own_sum, self.shape, solver))

    def _minimise(self, name: str, objective: Objective, start: np.ndarray | None = None) -> np.ndarray:
        with counter(f"train over {name}") as tick:

            def counted(parameters: np.ndarray) -> tuple[float, np.ndarray]:
                tick()
                return objective(parameters)

            recorded = Recorded(counted, self.checkpoints, name)
            solution = minimise(recorded, self.shape, self.settings.max_iterations, TOLERANCE, WEIGHT_SCALE, start)
        recorded.flush()
        if recorded.replayed:
            log.info("Continued from a checkpoint: %d passes over the %s were done.", recorded.replayed, name)
        figures = f"{solution.iterations} iterations; objective {solution.value:.5f}"
        log_outcome(f"L-BFGS over {name}", solution.converged, figures)
        return solution.parameters
