"""From an image to its features record, by feature maps or by crops."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from wsod.artifacts.records import Record
from wsod.datasets.images import LoadedImage
from wsod.errors import UserError
from wsod.settings import FeatureSettings

if TYPE_CHECKING:
    import torch

Describe = Callable[[LoadedImage, Record], Record]


class Extract(Protocol):
    def __call__(self, image: LoadedImage, proposals: Record | None = None) -> Record:
        """The image's features record. Crops need its proposals record; maps only pass that on."""


def extractor(settings: FeatureSettings, device: str) -> Extract:
    """Load the backbone, and return the function that describes an image."""
    from wsod.networks.devices import pick_device

    describe = (_maps if settings.pooling == "map" else _crops)(settings, pick_device(device))

    def extract(image: LoadedImage, proposals: Record | None = None) -> Record:
        proposals = proposals or {}
        record = describe(image, proposals)
        if not all(np.isfinite(array).all() for array in record.values() if array.dtype.kind == "f"):
            raise UserError(f"{settings.backbone} gave non-finite features.\nTry another backbone.")
        return proposals | {"sizes": np.array(image.size, np.int64)} | record

    return extract


def _maps(settings: FeatureSettings, device: torch.device) -> Describe:
    from wsod.networks.backbone import Backbone
    from wsod.networks.stitching import Stitcher

    backbone = Backbone(settings.backbone, settings.size, device, settings.attention, settings.details)
    stitcher = Stitcher(backbone, settings.tile) if settings.tile else None

    def describe(image: LoadedImage, _: Record) -> Record:
        views = stitcher(image, settings.flip) if stitcher else backbone(image.image, image.size, settings.flip)
        record = {"grids": np.array(views[0].cells.shape[1::-1], np.int64)}
        for prefix, view in zip(("", "mirror_"), views, strict=False):
            maps = {"cells": view.cells, "details": view.details}
            record |= {
                prefix + name: part.reshape(-1, part.shape[2]) for name, part in maps.items() if part is not None
            }
        return record if views[0].attention is None else record | {"attention": views[0].attention}

    return describe


def _crops(settings: FeatureSettings, device: torch.device) -> Describe:
    from wsod.networks.crops import CropNetwork

    network = CropNetwork(settings.backbone, settings.layer, settings.crop_size, device)

    def describe(image: LoadedImage, proposals: Record) -> Record:
        vectors = network(image.image, image.size, proposals["boxes"], settings.flip)
        return dict(zip(("vectors", "mirror_vectors"), vectors, strict=False))

    return describe
