"""Load what a stored model needs to go from an image, or from its features, to detections."""

from collections.abc import Callable
from dataclasses import replace

from wsod.artifacts.models import StoredModel
from wsod.artifacts.records import Record
from wsod.datasets.images import LoadedImage
from wsod.errors import UserError
from wsod.matching.models import check_feature_maps
from wsod.networks.extractor import extractor
from wsod.networks.weights import weights_id
from wsod.runtime.progress import log
from wsod.settings import DetectSettings, ProposalSettings
from wsod.settings.detect import Search

Classes = list[int] | None
"""The columns to keep boxes of; None for all."""


Load = Callable[[int], LoadedImage]
"""Gives the picture, at no less than this long side."""


def image_detector(
    model: StoredModel, settings: DetectSettings, device: str, backbone: str | None = None
) -> Callable[[Load, Classes], Record]:
    """Load what the model needs, and return the function from a picture to its detections.

    It asks for the picture at each size that the stages would decode a file at, so the boxes are theirs.
    """
    find, describe = record_detector(model, settings, device), _describer(model, settings.search, device, backbone)
    return lambda load, classes: find(describe(load), classes)


def record_detector(model: StoredModel, settings: DetectSettings, device: str) -> Callable[[Record, Classes], Record]:
    if settings.search == "exact":
        check_feature_maps(model, "--search exact")
        if model.refined or model.settings.train.method == "whole-image":
            raise UserError(
                f"--search exact is for linear models over windows, and {model.path} is not one.\n"
                "Leave the option out, or pass the linear model: `wsod run` leaves it as linear.h5."
            )

    from wsod.detectors.selection import find_boxes

    if model.refined:  # it needs none of the solvers, which take a second to import
        from wsod.detectors.refined import HeadDetector
        from wsod.networks.devices import pick_device

        head = HeadDetector.load(model, pick_device(device))
        return lambda image, classes: find_boxes(head, image, settings, classes)

    from wsod.detectors.linear import LinearDetector, find_exact_boxes

    linear, find = LinearDetector(model), find_exact_boxes if settings.search == "exact" else find_boxes
    return lambda image, classes: find(linear, image, settings, classes)


def _describer(model: StoredModel, search: Search, device: str, backbone: str | None) -> Callable[[Load], Record]:
    """The function from a picture to the features, and the proposals if any, that the model works on."""
    stored = model.settings
    if stored.features is None:
        raise UserError(
            f"{model.path} was trained on imported features, which wsod cannot compute from pictures.\n"
            "Compute the new pictures' features in the same way, `wsod import` them, and detect on that file."
        )
    settings = replace(stored.features, backbone=backbone or stored.features.backbone).for_detection()
    if weights_id(settings.backbone) != stored.backbone_id:
        raise UserError(
            f"{settings.backbone} is not the backbone that {model.path} was trained on.\n"
            f"Pass --backbone with the files that {stored.features.backbone} held then."
        )
    extract = extractor(settings, device)
    if model.refined or search == "exact":
        return lambda load: extract(load(settings.image_side))
    from wsod.proposals.search import propose, search_side

    if stored.proposals is None:
        log.warning("%s was trained on imported proposals; these pictures get wsod's default ones.", model.path)
    proposing = stored.proposals or ProposalSettings()

    def describe(load: Load) -> Record:
        small = load(search_side(proposing))
        return extract(load(settings.image_side), {"boxes": propose(small.image, small.size, proposing)})

    return describe
