"""Stage 2: a feature map for every picture, or a vector for every window, stored with the proposals."""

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
from wsod.matching.rows import check_pixels, rows_in
from wsod.networks.crop_cost import announce_cost
from wsod.networks.extractor import extractor
from wsod.networks.weights import local_folder, weights_id
from wsod.settings import DEFAULT_DEVICE, FeatureSettings


def make_features(
    dataset: Dataset,
    proposals: Path,
    output: Path,
    settings: FeatureSettings = FeatureSettings(),
    device: str = DEFAULT_DEVICE,
    job: Job = WHOLE_JOB,
) -> Path:
    boxes = read_records(proposals, "proposals")
    catalogue = catalogue_of(
        dataset, replace(job, skip_unreadable=job.skip_unreadable or bool(boxes.catalogue.skipped))
    )
    matched = rows_in(boxes, catalogue.images, dataset.source)
    rows = list(matched.values())
    catalogue = catalogue.subset(list(matched), [path for i, path in enumerate(catalogue.images) if i not in matched])
    check_pixels(boxes, rows, catalogue.digests, dataset.source)

    settings = replace(settings, backbone=str(local_folder(settings.backbone) or settings.backbone))
    identity = weights_id(settings.backbone)
    recipe = replace(settings, backbone=identity).stored()
    catalogue = keyed(catalogue, recipe, [boxes.catalogue.keys[row] for row in rows])
    stored = {**boxes.header.settings, "features": settings.stored(), "backbone_id": identity}

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.networks.devices import one_image_a_core

        extract = extractor(settings, device)

        def compute(row: int) -> Record:
            picture = load_image(catalogue.root / catalogue.images[row], settings.image_side)
            return extract(picture, boxes[rows[row]])

        with one_image_a_core(n_images):
            if settings.pooling == "crop":
                n_windows = round(np.diff(boxes.arrays["offsets"])[rows].mean() * n_images)
                announce_cost(extract, n_images, n_windows, len(rows), output)
            yield compute

    header = Header("features", stored, {"proposals": boxes.header.digest})
    return run_stage(output, header, catalogue, worker, job, np.divide(*boxes.arrays["sizes"][rows].T).tolist())
