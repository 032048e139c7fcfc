"""Load what a stored model needs to go from an image, or from its features, to detections."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from threading import Semaphore
from typing import TYPE_CHECKING

from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import Record
from wsod.boxes import tile_windows
from wsod.datasets.images import LoadedImage, image_size, load_image
from wsod.detectors.selection import Classes, find_boxes
from wsod.detectors.tiles import find_in_tiles
from wsod.errors import UserError
from wsod.matching.models import check_feature_maps
from wsod.networks.extractor import extractor
from wsod.networks.weights import same_weights, weights_id
from wsod.runtime.progress import log
from wsod.runtime.threads import core_count
from wsod.settings import DetectSettings, FeatureSettings, ProposalSettings
from wsod.settings.detect import Search

if TYPE_CHECKING:
    from wsod.detectors.onnx_model import OnnxModel

type AnyModel = StoredModel | OnnxModel
Source = Path | LoadedImage
"""An image's file, which is decoded at the size that the work needs, or its pixels."""

CORES_A_TILED_IMAGE = 4
"""The tiles of one image keep at least this many cores busy, so only a few large images are in memory at once."""


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def open_model(path: Path, settings: DetectSettings) -> AnyModel:
    """Read a model.h5, or start an exported model with `settings`."""
    if not is_onnx(path):
        return read_model(path)
    from wsod.detectors.onnx_model import OnnxModel

    return OnnxModel(path, settings)


def stored_only(model: AnyModel, work: str) -> StoredModel:
    """Refuse an exported model for `work` that needs the parts of a model."""
    if not isinstance(model, StoredModel):
        raise UserError(
            f"{model.path} is an exported model, which cannot {work}.\nPass the .h5 file that it came from."
        )
    return model


def features_of(model: StoredModel, backbone: str | None, size: int | None = None) -> FeatureSettings:
    """The settings by which an image becomes the model's input.

    `backbone` says where the model's backbone is now, and `size` takes the place of the model's input size.
    """
    stored = model.settings.features
    if stored is None:
        raise UserError(
            f"{model.path} was trained on imported features, which wsod cannot compute from pictures.\n"
            "Compute the new pictures' features in the same way, `wsod import` them, and detect on that file."
        )
    if size:
        check_feature_maps(model, "--size")
    settings = replace(stored, backbone=backbone or stored.backbone, size=size or stored.size).for_detection()
    settings = replace(settings, details=model.uses_details) if model.settings.on_maps else settings
    if not same_weights(weights_id(settings.backbone), model.settings.backbone_id):
        raise UserError(
            f"{settings.backbone} is not the backbone that {model.path} was trained on.\n"
            f"Pass --backbone with the files that {stored.backbone} held then."
        )
    return settings


class ImageDetector:
    """A loaded model, called with an image and the classes to keep. Several threads may call it at once."""

    def __init__(self, model: AnyModel, settings: DetectSettings, device: str, backbone: str | None = None) -> None:
        self._settings, self._uses_torch = settings, isinstance(model, StoredModel)
        self._large_images = Semaphore(max(2, core_count() // CORES_A_TILED_IMAGE))
        self._find: Callable[[Source, Classes], Record]
        if isinstance(model, StoredModel):
            features = features_of(model, backbone, settings.size)
            tile, features = features.tile, replace(features, tile=0)
            find = record_detector(model, settings, device, tiled=False)
            describe = _describer(model, features, settings.search, device)
            self._find = lambda source, classes: find(describe(source), classes)
            self._side = features.image_side
        else:
            if settings.search == "exact" or backbone or device not in ("auto", "cpu"):
                stored_only(model, "take --search exact, --backbone or a --device other than the CPU")
            self._find = lambda source, classes: model.find(loaded(source, self._side), classes)
            self._side, tile = settings.size or model.size, model.tile
        self._tile = tile if settings.tile is None else settings.tile

    def __call__(self, source: Source, classes: Classes = None) -> Record:
        """The image's detections record."""
        size = self._tile and (image_size(source) if isinstance(source, Path) else source.size)
        if not size or max(size) <= self._tile:
            return self._find(source, classes)
        with self._large_images:
            image = loaded(source, math.ceil(max(size) * self._side / self._tile))
            windows = tile_windows(image.size, self._tile)
            return find_in_tiles(lambda view: self._find(view, classes), image, windows, self._settings)

    def sharing_cores(self, n_images: int | None) -> AbstractContextManager[None]:
        """The context in which to give this many images, or an unknown number, to `thread_map`."""
        if not self._uses_torch:
            return nullcontext()
        from wsod.networks.devices import one_image_a_core

        return one_image_a_core(None if self._tile else n_images)


def loaded(source: Source, long_side: int) -> LoadedImage:
    """The pixels of `source`, at no less than `long_side` unless the original is smaller."""
    return load_image(source, long_side) if isinstance(source, Path) else source


def record_detector(
    model: StoredModel, settings: DetectSettings, device: str, tiled: bool = True
) -> Callable[[Record, Classes], Record]:
    """The function from a features record, and the classes to keep, to a detections record.

    `tiled` says that the features were made with the model's tile, as stored ones are.
    """
    if settings.search == "exact":
        check_feature_maps(model, "--search exact")
        if model.refined or model.settings.train.method == "whole-image":
            raise UserError(
                f"--search exact is for linear models over windows, and {model.path} is not one.\n"
                "Leave the option out, or pass the linear model: `wsod run` leaves it as linear.h5."
            )
    tile = model.settings.features.tile if tiled and model.settings.features else 0

    def n_tiles(image: Record) -> int:
        return len(tile_windows(tuple(image["sizes"]), tile)) if tile else 1

    if model.refined:  # it needs none of the solvers, which take a second to import
        from wsod.detectors.refined import HeadDetector
        from wsod.networks.devices import pick_device

        head = HeadDetector.load(model, pick_device(device))
        return lambda image, classes: find_boxes(head, image, settings, classes, n_tiles(image))

    from wsod.detectors.linear import LinearDetector, find_exact_boxes

    linear, find = LinearDetector(model), find_exact_boxes if settings.search == "exact" else find_boxes
    return lambda image, classes: find(linear, image, settings, classes, n_tiles(image))


def _describer(
    model: StoredModel, features: FeatureSettings, search: Search, device: str
) -> Callable[[Source], Record]:
    """The function from an image to the features, and the proposals if any, that the model works on.

    A file is decoded at each size that the stages would decode it at, so the boxes are theirs.
    """
    extract = extractor(features, device)
    if model.refined or search == "exact":
        return lambda source: extract(loaded(source, features.image_side))
    from wsod.proposals.search import propose, search_side

    if model.settings.proposals is None:
        log.warning("%s was trained on imported proposals; these pictures get wsod's default ones.", model.path)
    proposing = model.settings.proposals or ProposalSettings()

    def describe(source: Source) -> Record:
        small = loaded(source, search_side(proposing))
        return extract(loaded(source, features.image_side), {"boxes": propose(small.image, small.size, proposing)})

    return describe
