"""Stage 2: a feature map for every picture, or a vector for every window, stored with the proposals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.records import Record, read_records
from wsod.datasets.images import Picture, load_picture
from wsod.datasets.model import Dataset
from wsod.errors import UserError
from wsod.settings import DEFAULT_DEVICE, FeatureSettings
from wsod.stages.crop_cost import announce_cost
from wsod.stages.joins import check_pixels, rows_in
from wsod.stages.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.weights import local_folder, weights_id

if TYPE_CHECKING:
    import torch

Describe = Callable[[Picture, Record], Record]


class Extract(Protocol):
    def __call__(self, picture: Picture, proposals: Record | None = None) -> Record:
        """The picture's features record. Crops need its proposals record; maps only pass that on."""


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
        from wsod.tensors import one_image_a_core

        extract = extractor(settings, device)

        def compute(row: int) -> Record:
            picture = load_picture(catalogue.root / catalogue.images[row], settings.picture_side)
            return extract(picture, boxes[rows[row]])

        with one_image_a_core(n_images):
            if settings.pooling == "crop":
                n_windows = round(np.diff(boxes.arrays["offsets"])[rows].mean() * n_images)
                announce_cost(extract, n_images, n_windows, len(rows), output)
            yield compute

    header = Header("features", stored, {"proposals": boxes.header.digest})
    return run_stage(output, header, catalogue, worker, job, np.divide(*boxes.arrays["sizes"][rows].T).tolist())


def extractor(settings: FeatureSettings, device: str) -> Extract:
    """Load the backbone, and return the function that describes a picture."""
    from wsod.tensors import pick_device

    describe = (_maps if settings.pooling == "map" else _crops)(settings, pick_device(device))

    def extract(picture: Picture, proposals: Record | None = None) -> Record:
        proposals = proposals or {}
        record = describe(picture, proposals)
        if not all(np.isfinite(array).all() for array in record.values()):
            raise UserError(f"{settings.backbone} gave non-finite features.\nTry another backbone.")
        return proposals | {"sizes": np.array(picture.size, np.int64)} | record

    return extract


def _maps(settings: FeatureSettings, device: "torch.device") -> Describe:
    from wsod.features.backbone import Backbone

    backbone = Backbone(settings.backbone, settings.size, device, settings.attention)

    def describe(picture: Picture, _: Record) -> Record:
        views = backbone(picture.image, picture.size, settings.flip)
        rows, columns, n_features = views[0].cells.shape
        cells = zip(("cells", "mirror_cells"), (view.cells.reshape(-1, n_features) for view in views), strict=False)
        record = {"grids": np.array([columns, rows], np.int64), **dict(cells)}
        return record if views[0].attention is None else record | {"attention": views[0].attention}

    return describe


def _crops(settings: FeatureSettings, device: "torch.device") -> Describe:
    from wsod.features.crops import CropNetwork

    network = CropNetwork(settings.backbone, settings.layer, settings.crop_size, device)

    def describe(picture: Picture, proposals: Record) -> Record:
        vectors = network(picture.image, picture.size, proposals["boxes"], settings.flip)
        return dict(zip(("vectors", "mirror_vectors"), vectors, strict=False))

    return describe
