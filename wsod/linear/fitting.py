"""The methods of `train`, each from the same images and labels to a linear scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch

from wsod.artifacts.records import Records
from wsod.datasets.model import Objects
from wsod.linear.cccp import fit_latent
from wsod.linear.device_objective import DeviceSum
from wsod.linear.lbfgs import Objective, minimise
from wsod.linear.ranks import Ranks
from wsod.linear.regions import Regions, StoredRegions
from wsod.linear.replay import Recorded
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import TOLERANCE, WEIGHT_SCALE, ImageFeatures, LinearScorer, stored_field, windows_of
from wsod.linear.soft_latent import NonFiniteScore, SoftLatentObjective, margins_for
from wsod.linear.structured_svm import fit_structured
from wsod.linear.whole_image import svm_objective, whole_window
from wsod.linear.window_examples import max_constraints
from wsod.networks.devices import one_image_a_core, pick_device
from wsod.networks.self_check import agreed_device
from wsod.runtime.progress import counter
from wsod.runtime.threads import thread_map
from wsod.settings import TrainSettings
from wsod.structured import CheckpointStore
from wsod.structured.oracle import MAX_BATCH
from wsod.structured.solver_log import log_outcome, solver_log

START_NOISE = 0.01
"""From equal weights, exclusion could never part two classes that always appear together."""
SOLVER_COPIES = 150
"""About how many float64 copies of the parameters L-BFGS and the threads hold."""
TITLES = {"windows": "learning the classes", "images": "learning the classes", "cells": "learning the class maps"}


def device_of(name: str, ranks: Ranks) -> torch.device:
    """The ranks of one machine take its GPUs in turn."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        name = f"cuda:{ranks.local % torch.cuda.device_count()}"
    return pick_device(name)


def working_bytes(settings: TrainSettings, labels: np.ndarray, features: Records) -> int:
    """About how much memory a fit takes beside the features."""
    arrays = features.arrays
    n_features, n_windows = arrays[stored_field(arrays)].shape[1], len(arrays["boxes"]) / len(features)
    labels = np.tile(labels, len(settings.insets(arrays)))
    n_images, n_classes = labels.shape
    total = 8 * SOLVER_COPIES * n_features * n_classes + 40 * labels.size
    if settings.method == "whole-image":
        total += 4 * n_images * n_features
    if settings.method in ("latent", "structured"):
        held = 0 if settings.solver in ("subgradient", "perceptron") else max_constraints(n_images)
        total += n_classes * (held + MAX_BATCH) * (4 * n_features + 100)
        total += int(n_windows * (16 * n_images + 4 * (labels > 0).sum()))  # the proposals, and their losses
    return total


@dataclass(frozen=True)
class Fitting:
    images: Mapping[int, ImageFeatures]
    """This rank's share, by row of `labels`."""
    labels: np.ndarray
    scaling: Scaling
    settings: TrainSettings
    device: torch.device
    ranks: Ranks
    checkpoints: CheckpointStore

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
            vectors[index] = windows_of(whole_window(image), self.scaling).vectors(np.arange(1))
            if not np.isfinite(vectors[index]).all():
                raise NonFiniteScore(index)
        return LinearScorer.of(self._minimise("images", svm_objective(vectors, self.labels, self.settings.penalty)))

    def latent(self) -> LinearScorer:
        settings, proposals = self.settings, [image["boxes"] for image in self.images.values()]
        with counter(TITLES["windows"]) as tick:
            return fit_latent(
                self.windows,
                len(self.scaling.mean),
                proposals,
                self.labels,
                l2=settings.penalty,
                max_iterations=settings.max_iterations,
                tick=tick,
                checkpoints=self.checkpoints,
                insets=settings.insets(self.images[0]),
            )

    def structured(self, truths: Mapping[int, Objects]) -> LinearScorer:
        settings, boxed = self.settings, list(truths)
        try:
            with counter(TITLES["windows"]) as tick:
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
                    checkpoints=self.checkpoints,
                )
        except NonFiniteScore as error:
            raise NonFiniteScore(boxed[error.image]) from error

    def peaks(self, scorer: LinearScorer) -> np.ndarray:
        """Each image's highest score for each class, from all ranks."""

        def peak(image: ImageFeatures) -> np.ndarray:
            windows = whole_window(image) if self.settings.method == "whole-image" else image
            return scorer(windows_of(windows, self.scaling)).numpy().max(axis=0)

        peaks = np.zeros(self.labels.shape)
        with one_image_a_core():
            for index, image_peaks in zip(self.images, thread_map(peak, self.images.values()), strict=True):
                peaks[index] = image_peaks
        return self.ranks.total(peaks)

    def _fit(
        self, name: str, objective: SoftLatentObjective, over_cells: bool = False, start: np.ndarray | None = None
    ) -> LinearScorer:
        def sum_on(device: torch.device, images: Mapping[int, ImageFeatures]) -> Objective:
            if device.type == "cpu":
                return partial(objective.sum_over, np.array(list(images), np.int64))
            return DeviceSum(objective, images, self.scaling, device, over_cells)

        def first_image(device: torch.device) -> tuple[float, np.ndarray]:
            point = np.random.default_rng(0).normal(size=self.shape)
            return sum_on(device, dict(islice(self.images.items(), 1)))(point)

        def solver(whole_sum: Objective) -> np.ndarray:
            return self._minimise(name, lambda point: objective.penalised(point, *whole_sum(point)), start)

        local_sum = sum_on(agreed_device("Training", self.device, first_image), self.images)
        return LinearScorer.of(self.ranks.solve(local_sum, self.shape, solver))

    def _minimise(self, name: str, objective: Objective, start: np.ndarray | None = None) -> np.ndarray:
        with counter(TITLES[name]) as tick:

            def counted(parameters: np.ndarray) -> tuple[float, np.ndarray]:
                tick()
                return objective(parameters)

            recorded = Recorded(counted, self.checkpoints, name)
            minimum = minimise(recorded, self.shape, self.settings.max_iterations, TOLERANCE, WEIGHT_SCALE, start)
        recorded.flush()
        if recorded.replayed:
            solver_log.info("Continued from a checkpoint: %d passes over the %s were done.", recorded.replayed, name)
        figures = f"{minimum.iterations} iterations; objective {minimum.value:.5f}"
        log_outcome(f"L-BFGS over {name}", minimum.converged, figures)
        return minimum.parameters
