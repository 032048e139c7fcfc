"""Stage 2: a feature map for every picture, or a vector for every window, stored with the proposals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.artifacts.records import Record, read_records
from wsod.datasets.images import load_image
from wsod.datasets.model import Dataset
from wsod.matching.rows import rows_in
from wsod.networks.crop_cost import announce_cost
from wsod.networks.extractor import extractor
from wsod.networks.weights import local_folder, weights_id
from wsod.settings import DEFAULT_DEVICE, FeatureSettings

FEATURES_VERSION = 2
"""Raise it when the same settings and weights come to give other features."""


def make_features(
    dataset: Dataset,
    proposals: Path | str,
    output: Path | str,
    settings: FeatureSettings = FeatureSettings(),
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
) -> Path:
    """Run a backbone over each image, and write the features file `output`, whose path is returned.

    dataset: the images, from `read_dataset`.
    proposals: the proposals file of the same images.
    settings: the backbone, its input, and whether it gives maps or a vector for each box.
    device: `auto`, `cpu`, or a GPU such as `cuda:1`.
    job: which shard to do, and whether to skip unreadable images.
    """
    boxes, output = read_records(Path(proposals), "proposals"), Path(output)
    catalogue = catalogue_of(
        dataset, replace(job, skip_unreadable=job.skip_unreadable or bool(boxes.catalogue.skipped))
    )
    matched = rows_in(boxes, catalogue.images, dataset.source, catalogue.digests)
    rows = list(matched.values())
    catalogue = catalogue.subset(list(matched), [path for i, path in enumerate(catalogue.images) if i not in matched])

    settings = replace(settings, backbone=str(local_folder(name := os.fspath(settings.backbone)) or name))
    identity, box_keys = weights_id(settings.backbone), [boxes.catalogue.keys[row] for row in rows]
    recipe = replace(settings, backbone=identity).stored(), FEATURES_VERSION
    if settings.pooling == "map":  # a map serves any boxes
        pairs = zip(keyed(catalogue, recipe).keys, box_keys, strict=True)
        catalogue = replace(catalogue, keys=[f"{map_key}+{box_key}" for map_key, box_key in pairs])
    else:
        catalogue = keyed(catalogue, recipe, box_keys)
    stored = {**boxes.header.settings, "features": settings.stored(), "backbone_id": identity}

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.networks.devices import one_image_a_core

        extract = extractor(settings, device)

        def compute(row: int) -> Record:
            image = load_image(catalogue.root / catalogue.images[row], settings.image_side)
            return extract(image, boxes[rows[row]])

        with one_image_a_core(n_images):
            if settings.pooling == "crop":
                n_windows = round(np.diff(boxes.arrays["offsets"])[rows].mean() * n_images)
                announce_cost(extract, n_images, n_windows, len(rows), output)
            yield compute

    header = Header("features", stored, {"proposals": boxes.header.digest})
    aspects = np.divide(*boxes.arrays["sizes"][rows].T).tolist()
    return run_stage(output, header, catalogue, worker, job, aspects, lambda row: boxes[rows[row]])
