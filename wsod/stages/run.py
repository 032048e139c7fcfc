"""The whole pipeline. Each stage redoes only what changed since the last call."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from wsod.artifacts.files import claim_output, read_header, replacing
from wsod.datasets.model import Dataset
from wsod.progress import log
from wsod.settings import DEFAULT_DEVICE, DEFAULT_PRESET, PRESETS, FeatureSettings, RunSettings
from wsod.stages.detect import detect
from wsod.stages.evaluate import Evaluation, evaluate
from wsod.stages.features import make_features
from wsod.stages.joins import check_trainable
from wsod.stages.masks import make_masks
from wsod.stages.per_image import Job
from wsod.stages.proposals import make_proposals
from wsod.stages.refine import refine
from wsod.stages.train import train


@dataclass(frozen=True)
class Outcome:
    model: Path
    scores: dict[str, Evaluation]
    """By the name of the detections file, for each data set that has true boxes."""


def run(
    data: Dataset,
    folder: Path,
    settings: RunSettings = PRESETS[DEFAULT_PRESET],
    test: Dataset | None = None,
    device: str = DEFAULT_DEVICE,
    skip_unreadable: bool = False,
) -> Outcome:
    tags, job = data.tags(), Job(skip_unreadable=skip_unreadable)
    check_trainable(tags.source, tags.classes, tags.labels)
    model = folder / "model.h5"
    claim_output(model, "model")

    def describe(dataset: Dataset, prefix: str, features: FeatureSettings) -> Path:
        with _timed(f"{prefix}proposals"):
            proposals = make_proposals(dataset, folder / f"{prefix}proposals.h5", settings.proposals, job)
        with _timed(f"{prefix}features"):
            return make_features(dataset, proposals, folder / f"{prefix}features.h5", features, device, job)

    features = describe(
        data, "", replace(settings.features, flip=settings.features.flip and settings.refine is not None)
    )
    with _timed("train"):
        linear = train(features, tags, folder / "linear.h5", settings.train)
    if settings.refine is None:
        _copy_model(linear, model)
    else:
        masks = None
        if settings.masks is not None:
            with _timed("masks"):
                masks = make_masks(linear, features, tags, folder / "masks.h5", settings.masks, device)
        with _timed("refine"):
            refine(linear, features, tags, model, masks, settings.refine, device)

    scores = {}
    for prefix, dataset in {"": data, "test-": test}.items():
        if dataset is None:
            continue
        source = describe(dataset, prefix, replace(settings.features, flip=False)) if prefix else features
        has_boxes = any(entry.instances for entry in dataset.entries)
        models = {"linear-": linear, "": model} if has_boxes and settings.refine else {"": model}
        for kind, path in models.items():
            name = f"{prefix}{kind}detections"
            with _timed(name):
                detections = detect(path, source, folder / f"{name}.h5", device=device)
            if has_boxes:
                scores[detections.name] = evaluate(detections, dataset)
    return Outcome(model, scores)


def _copy_model(source: Path, target: Path) -> None:
    if claim_output(target, "model") != read_header(source):
        with replacing(target) as temporary:
            shutil.copyfile(source, temporary)


@contextmanager
def _timed(stage: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    log.info("%s took %.0f s.", stage, time.monotonic() - start)
