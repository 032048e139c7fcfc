"""Stage 3: fit the soft-max latent SVM to image-level tags."""

import logging
from dataclasses import asdict
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, claim_output, digest, mark_current
from wsod.artifacts.models import StoredModel, write_model
from wsod.artifacts.records import Records, read_records
from wsod.datasets.model import Tags
from wsod.errors import UserError
from wsod.parallel import thread_map
from wsod.progress import counter, log
from wsod.settings import TrainSettings
from wsod.stages.joins import Labelled, check_trainable, labelled_rows


def train(features: Path, tags: Tags, output: Path, settings: TrainSettings = TrainSettings()) -> Path:
    records = read_records(features, "features")
    check_trainable(tags.source, tags.classes, tags.labels)
    labelled = labelled_rows(records, tags, tags.classes)
    check_trainable(tags.source, tags.classes, labelled.labels)  # again: skipped pictures are gone now

    inputs = {"features": records.header.digest, "tags": digest(labelled.rows, labelled.labels, tags.classes)}
    stored = {**records.header.settings, "train": asdict(settings)}
    header = Header("model", stored, inputs, digest(stored, inputs), tags.classes)
    if claim_output(output, "model") == header:
        return mark_current(output)
    write_model(StoredModel(output, header, *_fit(records, labelled, settings)))
    log.info("Wrote %s: %d classes, from %d images.", output, len(tags.classes), len(labelled.rows))
    return output


def _fit(
    records: Records, labelled: Labelled, settings: TrainSettings
) -> tuple[float, dict[str, dict[str, np.ndarray]]]:
    from wsod.features.regions import DenseRegions
    from wsod.features.scaling import Scaling
    from wsod.learning.confidence import best_threshold, squash
    from wsod.learning.linear import fit, windows_of
    from wsod.learning.soft_latent import NonFiniteScore, SoftLatentObjective, margins_for
    from wsod.tensors import one_image_a_core

    images, labels = [records[row] for row in labelled.rows], labelled.labels
    scaling = Scaling.fit([image["cells"] for image in images])
    objectives = {
        "windows": SoftLatentObjective(
            lambda i: windows_of(images[i], scaling),
            labels,
            margins_for(labels, settings.margin),
            settings.l2,
            settings.beta,
        ),
        "cells": SoftLatentObjective(
            lambda i: DenseRegions(scaling(images[i]["cells"])), labels, np.zeros(labels.shape), settings.cell_l2, 1.0
        ),
    }
    scorers = {}
    for name, objective in objectives.items():
        try:
            with counter(f"train over {name}") as tick:
                scorers[name], solution = fit(objective, len(scaling.mean), settings.max_iterations, tick)
        except NonFiniteScore as error:
            raise UserError(
                f"{records.path}: {records.catalogue.images[labelled.rows[error.image]]} has a non-finite score.\n"
                "Remove the file and run `wsod features` again, or leave that picture out of the tags."
            ) from error
        outcome = "converged" if solution.converged else "did NOT converge"
        level = logging.INFO if solution.converged else logging.WARNING
        log.log(
            level,
            "L-BFGS over %s %s in %d iterations; objective %.5f.",
            name,
            outcome,
            solution.iterations,
            solution.value,
        )

    with one_image_a_core():
        peaks = np.array(
            list(thread_map(lambda image: scorers["windows"](windows_of(image, scaling)).amax(0).numpy(), images))
        )
    threshold = best_threshold(squash(peaks[labels != 0]), labels[labels != 0] > 0)
    return threshold, {"scaling": asdict(scaling), **{name: asdict(scorer) for name, scorer in scorers.items()}}
