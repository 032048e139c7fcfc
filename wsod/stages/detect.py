"""Apply a model to stored features, or straight to pictures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import Catalogue, Record, read_records
from wsod.datasets.images import Picture, load_picture
from wsod.datasets.model import Dataset, Tags
from wsod.datasets.names import match_names
from wsod.errors import UserError, some_of
from wsod.progress import log
from wsod.settings import DEFAULT_DEVICE, DetectSettings, FeatureSettings, ProposalSettings
from wsod.settings.pictures import Search
from wsod.stages.features import extractor
from wsod.stages.joins import check_feature_maps, check_features
from wsod.stages.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.weights import weights_id

Classes = list[int] | None
"""The columns to keep boxes of; None for all."""
Load = Callable[[int], Picture]
"""Gives the picture, at no less than this long side."""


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
    about = {"detect": asdict(settings), "threshold": stored.threshold, "labelled": tags is not None}

    @contextmanager
    def worker(n_images: int) -> Iterator[Compute]:
        from wsod.tensors import one_image_a_core

        with one_image_a_core(n_images):
            if features is not None:
                find = _record_detector(stored, settings, device)
                yield lambda row: find(features[row], tagged[row])
            else:
                find_in = picture_detector(stored, settings, device, backbone)
                yield lambda row: find_in(partial(load_picture, catalogue.root / catalogue.images[row]), tagged[row])

    return run_stage(output, Header("detections", about, inputs, classes=stored.header.classes), catalogue, worker, job)


def picture_detector(
    model: StoredModel, settings: DetectSettings, device: str, backbone: str | None = None
) -> Callable[[Load, Classes], Record]:
    """Load what the model needs, and return the function from a picture to its detections.

    It asks for the picture at each size that the stages would decode a file at, so the boxes are theirs.
    """
    find, describe = _record_detector(model, settings, device), _describer(model, settings.search, device, backbone)
    return lambda load, classes: find(describe(load), classes)


def _record_detector(model: StoredModel, settings: DetectSettings, device: str) -> Callable[[Record, Classes], Record]:
    if settings.search == "exact":
        check_feature_maps(model, "--search exact")
        if model.refined or model.header.settings["train"]["method"] == "whole-image":
            raise UserError(
                f"--search exact is for linear models over windows, and {model.path} is not one.\n"
                "Leave the option out, or pass the linear model: `wsod run` leaves it as linear.h5."
            )

    from wsod.detectors.selection import find_boxes

    if model.refined:  # it needs none of the solvers, which take a second to import
        from wsod.detectors.refined import HeadDetector
        from wsod.tensors import pick_device

        head = HeadDetector.load(model, pick_device(device))
        return lambda image, classes: find_boxes(head, image, settings, classes)

    from wsod.detectors.linear import LinearDetector, find_exact_boxes

    linear, find = LinearDetector(model), find_exact_boxes if settings.search == "exact" else find_boxes
    return lambda image, classes: find(linear, image, settings, classes)


def _describer(model: StoredModel, search: Search, device: str, backbone: str | None) -> Callable[[Load], Record]:
    """The function from a picture to the features, and the proposals if any, that the model works on."""
    stored = model.header.settings
    if "imported" in stored["features"]:
        raise UserError(
            f"{model.path} was trained on imported features, which wsod cannot compute from pictures.\n"
            "Compute the new pictures' features in the same way, `wsod import` them, and detect on that file."
        )
    settings = FeatureSettings(**stored["features"])
    settings = replace(settings, backbone=backbone or settings.backbone).for_detection()
    if weights_id(settings.backbone) != stored["backbone_id"]:
        raise UserError(
            f"{settings.backbone} is not the backbone that {model.path} was trained on.\n"
            f"Pass --backbone with the files that {stored['features']['backbone']} held then."
        )
    extract = extractor(settings, device)
    if model.refined or search == "exact":
        return lambda load: extract(load(settings.picture_side))
    from wsod.proposals.search import propose, search_side

    if "imported" in stored["proposals"]:
        log.warning("%s was trained on imported proposals; these pictures get wsod's default ones.", model.path)
    proposing = ProposalSettings() if "imported" in stored["proposals"] else ProposalSettings(**stored["proposals"])

    def describe(load: Load) -> Record:
        small = load(search_side(proposing))
        return extract(load(settings.picture_side), {"boxes": propose(small.image, small.size, proposing)})

    return describe


def _tagged_classes(catalogue: Catalogue, tags: Tags, classes: list[str]) -> list[Classes]:
    labels = tags.labels_for(classes)
    rows = match_names(catalogue.images, tags.paths, tags.source)
    if missing := [image for image, row in zip(catalogue.images, rows, strict=True) if row is None]:
        raise UserError(
            f"{tags.source} does not list {some_of(missing)}.\nPass the tags of these pictures, or no --labels."
        )
    return [np.flatnonzero(labels[row] > 0).tolist() for row in rows]
