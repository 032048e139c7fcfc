"""Stage 2: one backbone pass for every picture, stored with its proposals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.records import Record, read_records
from wsod.datasets.images import Picture, load_picture
from wsod.datasets.model import Dataset
from wsod.errors import UserError
from wsod.settings import DEFAULT_DEVICE, FeatureSettings
from wsod.stages.joins import check_pixels, rows_in
from wsod.stages.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.weights import local_folder, weights_id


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
    recipe = asdict(replace(settings, backbone=identity))
    catalogue = keyed(catalogue, recipe, [boxes.catalogue.keys[row] for row in rows])
    stored = {**boxes.header.settings, "features": asdict(settings), "backbone_id": identity}

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.tensors import one_image_a_core

        extract = extractor(settings, device)
        with one_image_a_core(n_images):
            yield (
                lambda row: (
                    boxes[rows[row]] | extract(load_picture(catalogue.root / catalogue.images[row], settings.size))
                )
            )

    return run_stage(output, Header("features", stored, {"proposals": boxes.header.digest}), catalogue, worker, job)


def extractor(settings: FeatureSettings, device: str) -> Callable[[Picture], Record]:
    """Load the backbone, and return the function from a picture to its features."""
    from wsod.features.backbone import Backbone
    from wsod.tensors import pick_device

    backbone = Backbone(settings.backbone, settings.size, pick_device(device))

    def extract(picture: Picture) -> Record:
        maps = backbone(picture.image, picture.size, settings.flip)
        rows, columns, n_features = maps[0].shape
        record = {"sizes": np.array(picture.size, np.int64), "grids": np.array([columns, rows], np.int64)}
        for name, cells in zip(("cells", "mirror_cells"), maps, strict=False):
            if not np.isfinite(cells).all():
                raise UserError(f"{settings.backbone} gave non-finite features.\nTry another backbone.")
            record[name] = cells.reshape(-1, n_features)
        return record

    return extract
