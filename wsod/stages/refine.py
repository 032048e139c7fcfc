"""Stage 5: train a detection head on pseudo-boxes from the class maps and masks, and on any true boxes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.files import Header, claim_output, digest, mark_current
from wsod.artifacts.models import StoredModel, read_model, write_model
from wsod.artifacts.records import Records, read_records
from wsod.datasets.model import Dataset, Tags
from wsod.errors import UserError
from wsod.matching.models import check_class_maps, check_features
from wsod.matching.training_set import TrainingSet, check_boxes
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, RefineSettings


def refine(
    model: Path,
    features: Path,
    tags: Tags,
    output: Path,
    masks: Path | None = None,
    settings: RefineSettings = RefineSettings(),
    device: str = DEFAULT_DEVICE,
    *,
    boxes: Dataset | None = None,
    head_features: Sequence[Path] = (),
    memory: int | None = None,
) -> Path:
    """`boxes` has true boxes for some of the pictures. `memory` caps this process's resident bytes.

    With `head_features`, one backbone's at one or more sizes, the head learns on those and detects on the first.
    `features` then only serve to find the pseudo-boxes.
    """
    linear, records = read_model(model), read_records(features, "features")
    check_class_maps(linear)
    check_features(linear, records)
    if output.exists() and output.samefile(model):
        raise UserError(f"{output} is the model to refine.\nChoose another output, so that it is kept.")
    if boxes:
        check_boxes(boxes, tags)
    classes, scales = linear.header.classes, _scales(head_features) or [records]
    training_set = TrainingSet.of(records, tags, classes, boxes)
    outlines = read_records(masks, "masks") if masks else None
    guide = (outlines, training_set.mask_rows(outlines, classes)) if outlines else None
    sources = [(scale, training_set.rows_in(scale)) for scale in scales]

    inputs = {
        "model": linear.digest,
        "features": records.header.digest,
        "tags": digest(training_set.rows, training_set.labels),
    }
    if outlines:
        inputs["masks"] = outlines.header.digest
    if head_features:
        inputs["head_features"] = digest([scale.header.digest for scale in scales])
    if boxes:
        true = (array for found in training_set.truths if found for array in vars(found).values())
        inputs["boxes"] = digest(training_set.unboxed, *true)
    stored = {
        **scales[0].header.settings,
        "train": linear.header.settings["train"],
        "masks": outlines.header.settings["masks"] if outlines else None,
        "refine": asdict(settings),
        "boxed_pictures": len(training_set.rows) - len(training_set.unboxed),
    }
    header = Header("model", stored, inputs, digest(stored, inputs), classes)
    checkpoints = Checkpoints(output, header)
    if claim_output(output, "model") == header:
        checkpoints.clear()
        return mark_current(output)

    from wsod.networks.devices import pick_device
    from wsod.stages.teaching import examples_of, teach

    where = pick_device(device)
    threshold, head = teach(
        examples_of(training_set, linear, guide, sources, memory, checkpoints), settings, where, checkpoints
    )
    # The linear model's arrays are of no use on other features than its own.
    write_model(StoredModel(output, header, threshold, {**({} if head_features else linear.groups), "head": head}))
    checkpoints.clear()
    log.info("Wrote %s: boxes from a score of %.2f are confident.", output, threshold)
    return output


def _scales(paths: Sequence[Path]) -> list[Records]:
    scales = [read_records(path, "features") for path in paths]
    for scale in scales:
        if "cells" not in scale.arrays:
            raise UserError(f"{scale.path} holds no feature maps.\nMake the head's features with --pooling map.")
        if scale.header.settings["backbone_id"] != scales[0].header.settings["backbone_id"]:
            raise UserError(
                f"{scale.path} and {scales[0].path} come from two backbones.\nGive the head one backbone's features."
            )
    return scales
