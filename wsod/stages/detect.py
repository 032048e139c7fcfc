"""Apply a model to stored features, or straight to pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.models import read_model
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.artifacts.records import Catalogue, read_records
from wsod.datasets.images import load_image
from wsod.datasets.model import Dataset, Tags
from wsod.datasets.names import match_names
from wsod.detectors.loading import Classes, image_detector, record_detector
from wsod.errors import UserError, some_of
from wsod.matching.models import check_features
from wsod.settings import DEFAULT_DEVICE, DetectSettings


def detect(
    model: Path,
    source: Path | Dataset,
    output: Path,
    settings: DetectSettings = DetectSettings(),
    tags: Tags | None = None,
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
    backbone: str | None = None,
) -> Path:
    """`source` is a features file or a data set. With `tags`, an image keeps only the classes it is tagged with.

    `backbone` says where the model's backbone is now, if it was a local folder that has moved.
    """
    stored = read_model(model)
    inputs = {"model": stored.digest}
    if isinstance(source, Dataset):
        features, catalogue = None, catalogue_of(source, job)
    else:
        features = read_records(source, "features")
        check_features(stored, features)
        catalogue, inputs["features"] = features.catalogue, features.header.digest
    tagged = _tagged_classes(catalogue, tags, stored.header.classes) if tags else [None] * len(catalogue.images)
    catalogue = keyed(catalogue, [stored.digest, asdict(settings)], list(zip(catalogue.keys, tagged, strict=True)))
    about = {
        "detect": asdict(settings),
        "threshold": stored.threshold,
        "thresholds": stored.thresholds.tolist(),
        "labelled": tags is not None,
    }

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.networks.devices import one_image_a_core

        with one_image_a_core(n_images):
            if features is not None:
                find = record_detector(stored, settings, device)
                yield lambda row: find(features[row], tagged[row])
            else:
                find_in = image_detector(stored, settings, device, backbone)
                yield lambda row: find_in(partial(load_image, catalogue.root / catalogue.images[row]), tagged[row])

    return run_stage(output, Header("detections", about, inputs, classes=stored.header.classes), catalogue, worker, job)


def _tagged_classes(catalogue: Catalogue, tags: Tags, classes: list[str]) -> list[Classes]:
    labels = tags.labels_for(classes)
    rows = match_names(catalogue.images, tags.paths, tags.source)
    if missing := [image for image, row in zip(catalogue.images, rows, strict=True) if row is None]:
        raise UserError(
            f"{tags.source} does not list {some_of(missing)}.\nPass the tags of these pictures, or no --labels."
        )
    return [np.flatnonzero(labels[row] > 0).tolist() for row in rows]
