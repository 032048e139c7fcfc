"""Apply a model to stored features, or straight to pictures."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import Catalogue, Record, read_records
from wsod.datasets.model import Dataset, Tags
from wsod.datasets.names import match_names
from wsod.errors import UserError, some_of
from wsod.settings import DEFAULT_DEVICE, DetectSettings, FeatureSettings, ProposalSettings
from wsod.stages.features import extractor
from wsod.stages.joins import check_features
from wsod.stages.per_image import WHOLE_JOB, Compute, Job, catalogue_of, keyed, run_stage
from wsod.weights import weights_id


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
        from wsod.detector import HeadDetector, LinearDetector, find_boxes
        from wsod.tensors import one_image_a_core, pick_device

        detector = HeadDetector.load(stored, pick_device(device)) if stored.refined else LinearDetector(stored)
        with ExitStack() as stack:
            stack.enter_context(one_image_a_core(n_images))
            if features is not None:
                yield lambda row: find_boxes(detector, features[row], settings, tagged[row])
            else:
                describe = stack.enter_context(_describer(stored, backbone, device, n_images))
                yield lambda row: find_boxes(
                    detector, describe(catalogue.root / catalogue.images[row]), settings, tagged[row]
                )

    return run_stage(output, Header("detections", about, inputs, classes=stored.header.classes), catalogue, worker, job)


@contextmanager
def _describer(
    model: StoredModel, backbone: str | None, device: str, n_images: int
) -> Iterator[Callable[[Path], Record]]:
    """Yield the function from a picture to the features, and the proposals if any, that the model works on."""
    stored = model.header.settings
    settings = FeatureSettings(**stored["features"])
    settings = replace(settings, backbone=backbone or settings.backbone, flip=False)
    if weights_id(settings.backbone) != stored["backbone_id"]:
        raise UserError(
            f"{settings.backbone} is not the backbone that {model.path} was trained on.\n"
            f"Pass --backbone with the files that {stored['features']['backbone']} held then."
        )
    with extractor(settings, device, n_images) as extract:
        if model.refined:
            yield extract
        else:
            from wsod.stages.proposals import proposal_record

            yield lambda path: proposal_record(path, ProposalSettings(**stored["proposals"])) | extract(path)


def _tagged_classes(catalogue: Catalogue, tags: Tags, classes: list[str]) -> list[list[int] | None]:
    labels = tags.labels_for(classes)
    rows = match_names(catalogue.images, tags.paths, tags.source)
    if missing := [image for image, row in zip(catalogue.images, rows, strict=True) if row is None]:
        raise UserError(
            f"{tags.source} does not list {some_of(missing)}.\nPass the tags of these pictures, or no --labels."
        )
    return [np.flatnonzero(labels[row] > 0).tolist() for row in rows]
