"""The work of `refine`: gather the examples, train the head with checkpoints, and set its threshold."""

from collections.abc import Sequence

import numpy as np
import torch

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Records
from wsod.artifacts.streaming import stream, unheld
from wsod.boxes import area, rescale
from wsod.datasets.model import Objects
from wsod.detectors.refined import HeadDetector
from wsod.detectors.thresholds import best_threshold
from wsod.head.batches import BATCH_SIZE, TrainingImage
from wsod.head.targets import Targets
from wsod.head.training import LOADERS, Training
from wsod.matching.training_set import TrainingSet
from wsod.networks.devices import one_image_a_core
from wsod.pseudo_boxes.labelling import pseudo_labels
from wsod.runtime.progress import counter, log
from wsod.runtime.sampling import sampled
from wsod.runtime.threads import thread_map
from wsod.settings import RefineSettings

THRESHOLD_IMAGES = 1500

Source = tuple[Records, list[int]]
"""An artifact, and the rows of the training_set' pictures in it."""


def examples_of(
    training_set: TrainingSet,
    linear: StoredModel,
    masks: Source | None,
    scales: Sequence[Source],
    memory: int | None,
    checkpoints: Checkpoints,
) -> list[TrainingImage]:
    """`masks` has rows for the unboxed pictures alone. Only the first scale is kept in memory."""
    first, rows = scales[0]
    # Batches that wait, and the head's activations, in copies of the largest map.
    reserve = (
        (4 * LOADERS + 16) * BATCH_SIZE * np.diff(first.arrays["cell_offsets"]).max() * first.arrays["cells"][0].nbytes
    )
    held = stream(first, rows, memory, ("cells", "mirror_cells", "grids", "sizes"), int(reserve))
    views = list(zip(held, *(unheld(*scale) for scale in scales[1:]), strict=True))

    unboxed = training_set.unboxed
    outlines = dict(zip(unboxed, unheld(*masks), strict=True)) if masks else None
    guessed = pseudo_labels(
        linear, unheld(training_set.features, training_set.rows), training_set.labels, outlines, unboxed, checkpoints
    )
    targets = dict(zip(unboxed, guessed, strict=True))
    return [
        TrainingImage(
            list(images), labels, _true_targets(found, images[0]["sizes"]) if found else targets[index], bool(found)
        )
        for index, (images, labels, found) in enumerate(
            zip(views, training_set.labels, training_set.truths, strict=True)
        )
    ]


def _true_targets(found: Objects, size: np.ndarray) -> Targets:
    kept = (found.classes >= 0) & (area(found.boxes) > 0)
    return Targets(rescale(found.boxes[kept], size, (1, 1)), found.classes[kept], found.difficult[kept])


def teach(
    examples: Sequence[TrainingImage], settings: RefineSettings, device: torch.device, checkpoints: Checkpoints
) -> tuple[float, dict[str, np.ndarray]]:
    """Returns the confidence threshold and the head's arrays."""
    guessed, true = (sum(len(own.targets.boxes) for own in examples if own.true == kind) for kind in (False, True))
    log.info("Training the head on %d pseudo-boxes and %d true boxes in %d images.", guessed, true, len(examples))
    training = Training(examples, settings, device)
    if state := checkpoints.load("head"):
        training.restore(state)
        log.info("Continuing from step %d of %d.", training.step, training.n_steps)
    with counter("refine", training.n_steps - training.step) as tick:
        for _ in training.steps():
            tick()
            if checkpoints.due():
                checkpoints.save("head", training.state())

    detector, sample = HeadDetector(training.head.eval()), sampled(examples, THRESHOLD_IMAGES)
    with one_image_a_core():
        peaks = np.array(
            list(thread_map(lambda own: detector.score(dict(own.images[0])).class_scores, sample, LOADERS))
        )
    labels = np.array([example.labels for example in sample])
    threshold = best_threshold(peaks[labels != 0], labels[labels != 0] > 0)
    return threshold, {name: tensor.cpu().numpy() for name, tensor in training.head.state_dict().items()}
