"""Stage 5: train a detection head on pseudo-boxes from the class maps and, if given, SAM 2's masks."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, claim_output, digest, mark_current
from wsod.artifacts.models import StoredModel, read_model, write_model
from wsod.artifacts.records import Record, Records, read_records
from wsod.datasets.model import Tags
from wsod.errors import UserError, some_of
from wsod.parallel import thread_map
from wsod.progress import log
from wsod.settings import DEFAULT_DEVICE, RefineSettings
from wsod.stages.joins import (
    Labelled,
    check_features,
    check_pixels,
    check_trainable,
    labelled_rows,
    rows_in,
    tags_digest,
)

THRESHOLD_IMAGES = 1500


def refine(
    model: Path,
    features: Path,
    tags: Tags,
    output: Path,
    masks: Path | None = None,
    settings: RefineSettings = RefineSettings(),
    device: str = DEFAULT_DEVICE,
) -> Path:
    linear, records = read_model(model), read_records(features, "features")
    check_features(linear, records)
    classes = linear.header.classes
    labelled = labelled_rows(records, tags, classes)
    check_trainable(tags.source, classes, labelled.labels)
    if output.exists() and output.samefile(model):
        raise UserError(f"{output} is the model to refine.\nChoose another output, so that it is kept.")

    inputs = {
        "model": linear.digest,
        "features": records.header.digest,
        "tags": digest(labelled.rows, labelled.labels),
    }
    stored = {
        **records.header.settings,
        "train": linear.header.settings["train"],
        "masks": None,
        "refine": asdict(settings),
    }
    outlines = None
    if masks is not None:
        mask_records = read_records(masks, "masks")
        outlines = _masks_of(mask_records, records, labelled, classes)
        inputs["masks"], stored["masks"] = mask_records.header.digest, mask_records.header.settings["masks"]
    header = Header("model", stored, inputs, digest(stored, inputs), classes)
    if claim_output(output, "model") == header:
        return mark_current(output)

    images = [records[row] for row in labelled.rows]
    threshold, head = _fit(linear, images, labelled.labels, outlines, settings, device)
    write_model(StoredModel(output, header, threshold, {**linear.groups, "head": head}))
    log.info("Wrote %s: boxes from a score of %.2f are confident.", output, threshold)
    return output


def _masks_of(masks: Records, features: Records, labelled: Labelled, classes: list[str]) -> list[Record]:
    catalogue = features.catalogue.subset(labelled.rows)
    rows = list(rows_in(masks, catalogue.images, features.path).values())
    check_pixels(masks, rows, catalogue.digests, features.path)
    pairs = zip(catalogue.images, rows, labelled.labels, strict=True)
    if stale := [image for image, row, own in pairs if masks.field("tags", row) != tags_digest(classes, own)]:
        raise UserError(
            f"{masks.path} was made for other tags of {some_of(stale)}.\n"
            "Run `wsod masks` again, which redoes only those."
        )
    return [masks[row] for row in rows]


def _fit(
    linear: StoredModel,
    images: list[Record],
    labels: np.ndarray,
    outlines: list[Record] | None,
    settings: RefineSettings,
    device: str,
) -> tuple[float, dict[str, np.ndarray]]:
    from wsod.detector import HeadDetector, views_of
    from wsod.learning.confidence import best_threshold
    from wsod.refinement.batches import Example
    from wsod.refinement.candidates import Candidates
    from wsod.refinement.class_maps import ClassMapper
    from wsod.refinement.labelling import label_images
    from wsod.refinement.training import train_head
    from wsod.tensors import one_image_a_core, pick_device

    where = pick_device(device)
    candidates = [Candidates.of(record) for record in outlines] if outlines else None
    with one_image_a_core():
        pseudo = label_images(ClassMapper.of(linear.groups), images, labels, candidates)
    log.info("Training the head on %d pseudo-boxes in %d images.", sum(len(own.boxes) for own in pseudo), len(images))
    examples = [Example(views_of(image), own, boxes) for image, own, boxes in zip(images, labels, pseudo, strict=True)]
    head = train_head(examples, settings, where)

    detector, step = HeadDetector(head), -(-len(images) // THRESHOLD_IMAGES)
    with one_image_a_core():
        peaks = np.array([scored.class_scores for scored in thread_map(detector.score, images[::step])])
    known = labels[::step] != 0
    threshold = best_threshold(peaks[known], labels[::step][known] > 0)
    return threshold, {name: tensor.cpu().numpy() for name, tensor in head.state_dict().items()}
