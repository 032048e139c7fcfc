"""Guess the boxes of a training set, and keep them as a detections file that resumes like any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header, digest
from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.per_image import Compute, Job, keyed, run_stage
from wsod.artifacts.records import Record, Records, read_records
from wsod.artifacts.streaming import unheld
from wsod.boxes import rescale
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import Dataset, Tags
from wsod.errors import UserError
from wsod.matching.models import check_class_maps, check_features
from wsod.matching.rows import check_trainable
from wsod.matching.training_set import TaggedImage, TrainingSet, check_boxes
from wsod.networks.weights import detector_folder, same_weights, weights_id

GUESSING_VERSION = 2
"""Raise it when the same inputs come to give other pseudo-boxes."""
SURE = 0.25
"""From this score, a pseudo-box is learned. Those below are doubtful: neither learned nor taken for background."""


@dataclass(frozen=True)
class Guessing:
    """All that the pseudo-boxes depend on."""

    linear: StoredModel
    training_set: TrainingSet
    masks: Records | None
    prior: Records | None
    closer: Records | None = None

    @classmethod
    def of(
        cls,
        model: Path,
        features: Path,
        tags: Tags,
        masks: Path | None,
        prior: Path | None,
        boxes: Dataset | None = None,
        corrections: Corrections | None = None,
        head_features: Path | None = None,
    ) -> Guessing:
        """Open the files, and refuse those that do not belong together.

        The box prior's candidates are judged on `head_features`, if those are finer maps of the same backbone.
        """
        linear, records = read_model(model), read_records(features, "features")
        check_class_maps(linear)
        check_features(linear, records)
        if boxes:
            check_boxes(boxes, tags)
        training_set = TrainingSet.of(records, tags, linear.header.classes, boxes, corrections)
        if not training_set.needs_guesses:
            return cls(linear, training_set, None, None)
        check_trainable(tags.source, linear.header.classes, training_set.tagged, need_negatives=prior is None)
        outlines, suggested = (
            read_records(masks, "masks") if masks else None,
            read_records(prior, "prior") if prior else None,
        )
        closer = read_records(head_features, "features") if head_features and prior else None
        return cls(
            linear, training_set, outlines, suggested, closer if closer and _is_closer(closer, records) else None
        )

    @property
    def inputs(self) -> dict[str, str]:
        sources = {
            name: records.header.digest for name in ("masks", "prior", "closer") if (records := getattr(self, name))
        }
        return {
            "model": self.linear.digest,
            "features": self.training_set.features.header.digest,
            "tags": digest(self.training_set.digest, GUESSING_VERSION),
            **sources,
        }

    def write(self, output: Path, announce: bool = True) -> Records:
        """The rows follow the training set. A class's best box is a pseudo-box whatever its score."""
        training_set, classes = self.training_set, self.linear.header.classes
        images = self.images()

        @contextmanager
        def worker(_: int) -> Iterator[Compute]:
            from wsod.networks.devices import one_image_a_core
            from wsod.pseudo_boxes.labelling import fit_labeller

            def record(index: int) -> Record:
                guess, size = label(index), images[index].features["sizes"]
                return {
                    "boxes": rescale(guess.boxes, (1, 1), size),
                    "scores": guess.scores,
                    "box_classes": guess.classes.astype(np.int32),
                    "class_scores": (training_set.labels[index] > 0).astype(float),
                    "agreement": guess.agreement,
                    "sizes": size,
                }

            with one_image_a_core():
                label = fit_labeller(self.linear, images, self.names())
                yield record

        catalogue = training_set.features.catalogue.subset(training_set.rows)
        catalogue = keyed(catalogue, self.inputs, range(len(training_set.rows)))
        stored = {"threshold": SURE, "labelled": True}
        header = Header("detections", stored, self.inputs, classes=classes)
        return read_records(run_stage(output, header, catalogue, worker, Job(announce=announce)), "detections")

    def images(self) -> list[TaggedImage]:
        """In the order of the training set."""
        given, masks = self.training_set, {}
        if self.masks:
            rows = given.mask_rows(self.masks, self.linear.header.classes)
            masks = dict(zip(rows, unheld(self.masks, list(rows.values())), strict=True))
        priors, closers = (
            unheld(records, given.rows_in(records)) if records else [None] * len(given.rows)
            for records in (self.prior, self.closer)
        )
        known = zip(
            unheld(given.features, given.rows), priors, closers, given.labels, given.truths, given.judged, strict=True
        )
        return [
            TaggedImage(features, masks.get(index), prior, labels, truth, judged, closer)
            for index, (features, prior, closer, labels, truth, judged) in enumerate(known)
        ]

    def names(self, names: list[str] | None = None) -> np.ndarray | None:
        """The classes' names, or these, as the box prior encodes them."""
        if self.prior is None:
            return None
        from wsod.networks.box_prior import NameEncoder

        detector = self.prior.header.settings["prior"]["detector"]
        folder = detector_folder(detector)
        if weights_id(detector) != self.prior.header.settings["detector_id"]:
            raise UserError(f"{detector} has changed since {self.prior.path} was made.\nRun `wsod prior` again.")
        return NameEncoder(folder)(names or self.linear.header.classes)


def _is_closer(other: Records, features: Records) -> bool:
    if "cells" not in other.arrays or not same_weights(*(r.header.settings["backbone_id"] for r in (other, features))):
        return False
    return len(other.arrays["cells"]) / len(other) > len(features.arrays["cells"]) / len(features)
