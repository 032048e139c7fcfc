"""Train a detection head on pseudo-boxes, and on any true boxes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.files import Header, claim_output, digest, mark_current
from wsod.artifacts.models import StoredModel, write_model
from wsod.artifacts.records import Records, read_records
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import Dataset, Tags
from wsod.errors import UserError
from wsod.matching.models import training_group
from wsod.networks.weights import same_weights
from wsod.pseudo_boxes.guessing import Guessing
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, RefineSettings

HEAD_VERSION = 4
"""Raise it when the same boxes and features come to give another head."""


def refine(
    model: Path,
    features: Path,
    tags: Tags,
    output: Path,
    masks: Path | None = None,
    settings: RefineSettings = RefineSettings(),
    device: str = DEFAULT_DEVICE,
    *,
    prior: Path | None = None,
    boxes: Dataset | None = None,
    corrections: Corrections | None = None,
    head_features: Sequence[Path] = (),
    pseudo_boxes: Path | None = None,
    memory: int | None = None,
) -> Path:
    """Guess boxes for the tagged images, train a head on them, and write the model `output`, whose path is returned.

    model, features: the linear model, and the features that it was trained on.
    tags: from `Dataset.tags`.
    masks, prior: candidates from `make_masks` and `make_prior`.
    settings: the head's width, epochs and seed.
    device: `auto`, `cpu`, or a GPU such as `cuda:1`.
    boxes, corrections: true boxes for some of the images, and what people said in `review`.
    head_features: one backbone's features at one or more sizes. The head learns on those and detects on the first.
    pseudo_boxes: where to keep the guessed boxes, as a detections file. By default they are not kept.
    memory: the cap on this process's resident bytes.
    """
    guessing = Guessing.of(model, features, tags, masks, prior, boxes, corrections, next(iter(head_features), None))
    if output.exists() and output.samefile(model):
        raise UserError(f"{output} is the model to refine.\nChoose another output, so that it is kept.")
    linear, training_set = guessing.linear, guessing.training_set
    scales = _scales(head_features) or [training_set.features]

    inputs = guessing.inputs | {"head_features": digest([scale.header.digest for scale in scales], HEAD_VERSION)}
    stored = {
        **scales[0].header.settings,
        "train": linear.header.settings["train"],
        "masks": guessing.masks and guessing.masks.header.settings["masks"],
        "prior": guessing.prior and guessing.prior.header.settings["prior"],
        "refine": asdict(settings),
        "head_details": (details := all("details" in scale.arrays for scale in scales)),
        "boxed_pictures": len(training_set.rows) - len(training_set.unboxed),
    }
    header = Header("model", stored, inputs, digest(stored, inputs), linear.header.classes)
    checkpoints = Checkpoints(output, header)
    if claim_output(output, "model") == header:
        checkpoints.clear()
        return mark_current(output)

    from wsod.head.fitting import fit_head, training_images
    from wsod.networks.devices import pick_device

    where, guesses = pick_device(device), None
    if training_set.needs_guesses:
        guesses = guessing.write(pseudo_boxes or checkpoints.folder / "pseudo-boxes.h5", announce=False)
    catalogue = training_set.features.catalogue
    digests = [catalogue.digests[row] for row in training_set.rows]
    images = training_images(training_set, guesses, scales, details, memory)
    threshold, groups = fit_head(images, digests, settings, where, checkpoints)
    if guesses:
        agreement = np.ma.masked_invalid(guesses.arrays["agreement"]).mean(axis=0)
        groups["checks"]["agreement"] = agreement.filled(np.nan)
    # The linear model's arrays are of no use on other features than its own.
    kept = {} if head_features else {name: linear.groups[name] for name in ("scaling", "windows", "cells")}
    write_model(StoredModel(output, header, threshold, kept | groups | training_group(catalogue, training_set.rows)))
    checkpoints.clear()
    log.info("Wrote %s.", output)
    return output


def _scales(paths: Sequence[Path]) -> list[Records]:
    scales = [read_records(path, "features") for path in paths]
    for scale in scales:
        if "cells" not in scale.arrays:
            raise UserError(f"{scale.path} holds no feature maps.\nMake the head's features with --pooling map.")
        if not same_weights(scale.header.settings["backbone_id"], scales[0].header.settings["backbone_id"]):
            raise UserError(
                f"{scale.path} and {scales[0].path} come from two backbones.\nGive the head one backbone's features."
            )
    return scales
