"""From a training set and its pseudo-boxes to a trained head, its thresholds, and the checks behind its verdicts."""

from collections.abc import Sequence

import numpy as np
import torch

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.detections import argmax_boxes, stored_detections
from wsod.artifacts.records import Records
from wsod.artifacts.streaming import stream, unheld
from wsod.boxes import as_boxes, rescale
from wsod.detectors.thresholds import class_thresholds
from wsod.head.batches import BATCH_SIZE, TrainingImage
from wsod.head.held_out import choose_held_out
from wsod.head.targets import Targets
from wsod.head.training import LOADERS, Training, gated
from wsod.matching.training_set import TrainingSet
from wsod.runtime.progress import counter, log
from wsod.settings import RefineSettings

Groups = dict[str, dict[str, np.ndarray]]


def training_images(
    training_set: TrainingSet, guesses: Records | None, scales: Sequence[Records], details: bool, memory: int | None
) -> list[TrainingImage]:
    """`guesses` has a row for each image, unless none needs any. Only the first scale is kept in memory."""
    first = scales[0]
    maps = ("cells", "details")[: 1 + details]
    fields = *maps, *(f"mirror_{name}" for name in maps), "grids", "sizes"
    # In float16 numbers for each cell: the batches that wait, and the head's activations.
    numbers = 3 * LOADERS * sum(first.arrays[name].shape[1] for name in maps) + 20 * first.arrays["cells"].shape[1]
    reserve = int(2 * numbers * BATCH_SIZE * np.diff(first.arrays["cell_offsets"]).max())
    held = stream(first, training_set.rows_in(first), memory, fields, reserve)
    views = zip(held, *(unheld(scale, training_set.rows_in(scale)) for scale in scales[1:]), strict=True)
    guessed = list(stored_detections(guesses).by_image()) if guesses else []

    def targets(index: int, size: np.ndarray) -> Targets:
        if (true := training_set.truths[index]) is not None:
            return Targets(rescale(true.boxes, size, (1, 1)), true.classes, true.difficult)
        if guesses is None:
            return Targets(as_boxes([]), np.empty(0, int), np.empty(0, bool))
        found = guessed[index]
        sure = argmax_boxes(found) | (found.scores >= guesses.header.settings["threshold"])
        return Targets(rescale(found.boxes, size, (1, 1)), found.box_classes, ~sure)

    return [
        TrainingImage(list(features), labels, targets(index, features[0]["sizes"]), true is not None, details)
        for index, (features, labels, true) in enumerate(
            zip(views, training_set.labels, training_set.truths, strict=True)
        )
    ]


def fit_head(
    images: Sequence[TrainingImage],
    digests: list[str],
    settings: RefineSettings,
    device: torch.device,
    checkpoints: Checkpoints,
) -> tuple[float, Groups]:
    """Returns the threshold of all classes together, and the model's groups `head`, `thresholds` and `checks`."""
    true, labels = np.array([image.true for image in images]), np.array([image.labels for image in images])
    counts = np.array([(~image.targets.difficult).sum() for image in images])
    log.info(
        "Training the head on %d pseudo-boxes and %d true boxes in %d images.",
        *(counts[~true].sum(), counts[true].sum(), len(images)),
    )
    held_out = choose_held_out(labels, digests, true & (true.mean() < 0.5), settings.seed)
    training = Training(images, settings, device, held_out)
    if state := checkpoints.load("head"):
        training.restore(state)
        log.info("Continuing from step %d of %d.", training.step, training.n_steps)
    with counter("refine", training.n_steps - training.step) as tick:
        for _ in training.steps():
            tick()
            if checkpoints.due():
                checkpoints.save("head", training.state())

    threshold, thresholds = class_thresholds(training.held_out_scores, labels[held_out])
    learned = [
        (image.sides[kept], image.targets.classes[kept]) for image in images for kept in [~image.targets.difficult]
    ]
    sides, classes = map(np.concatenate, zip(*learned, strict=True))
    medians = [
        np.median(sides[classes == column]) if column in classes else np.nan for column in range(len(thresholds))
    ]
    return threshold, {
        "head": {name: tensor.cpu().numpy() for name, tensor in gated(training.head, images).state_dict().items()},
        "thresholds": {"classes": thresholds},
        "checks": {"scores": training.held_out_scores, "labels": labels[held_out], "sides": np.array(medians)},
    }
