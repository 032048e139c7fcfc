"""Write each picture with its boxes drawn on, and on request its class heat maps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import Record, read_records
from wsod.datasets.detections import Detections
from wsod.datasets.images import load_image
from wsod.errors import UserError
from wsod.report.drawing import Canvas, claim_folder, drawn_path, heat_path
from wsod.report.fonts import Label, labels_for
from wsod.runtime.progress import log, track
from wsod.runtime.threads import thread_map
from wsod.settings import DEFAULT_DEVICE, FeatureSettings

HeatMaps = Callable[[Path, str], np.ndarray]
"""From a picture's root and relative path to its maps (n_classes, rows, columns), each with a peak of 1."""


def draw(
    detections: Detections,
    root: Path,
    folder: Path,
    labels: Sequence[Label] | None = None,
    heat_maps: HeatMaps | None = None,
) -> Path:
    """`detections` are in order of image, as stored. `root` is the folder that their paths start from.

    A picture gets the heat map of each class that has a box in it, or else of its likeliest class.
    """
    claim_folder(folder)
    n_images, names = len(detections.images), labels or labels_for(detections.classes)

    def draw_one(item: tuple[int, Detections]) -> None:
        row, own = item
        image = detections.images[row]
        canvas, target = Canvas.of(root / image), drawn_path(folder, image)
        target.parent.mkdir(parents=True, exist_ok=True)
        canvas.with_boxes(own, names).save(target, "JPEG", quality=90)
        if heat_maps:
            maps = heat_maps(root, image)
            likeliest = 0 if own.class_scores is None else own.class_scores[row].argmax()
            for column in np.unique(own.box_classes) if len(own.boxes) else [likeliest]:
                heated = canvas.heated(maps[column]).with_boxes(own.where(own.box_classes == column), names)
                heated.save(heat_path(target, own.classes[column]), "JPEG", quality=90)

    for _ in track(thread_map(draw_one, enumerate(detections.by_image())), n_images, "draw"):
        pass
    log.info("Drew %d pictures in %s.", n_images, folder)
    return folder


def model_with_class_maps(model: Path) -> StoredModel:
    stored = read_model(model)
    if "cells" not in stored.groups and not stored.refined:
        raise UserError(
            f"{model} has no class maps, as it was not trained on tags and feature maps.\n"
            "Leave out --heat-maps, or train on features with --pooling map."
        )
    return stored


def heat_maps_of(
    model: StoredModel, features: Path | None = None, device: str = DEFAULT_DEVICE, backbone: str | None = None
) -> HeatMaps:
    """From stored features, or else from one more pass of the backbone."""
    from wsod.detectors.refined import HeadDetector
    from wsod.networks.devices import pick_device
    from wsod.networks.extractor import extractor
    from wsod.pseudo_boxes.class_maps import ClassMapper, unit_range

    # A head with features of its own comes without class maps, and shows its own scores.
    source = ClassMapper.of(model.groups) if "cells" in model.groups else HeadDetector.load(model, pick_device(device))

    def maps_of(record: Record) -> np.ndarray:
        maps = source.scores(record) if isinstance(source, ClassMapper) else source.score(record).scores.T
        return np.array([unit_range(scores) for scores in maps.reshape(-1, *record["grids"][::-1])])

    if features:
        records = read_records(features, "features")
        rows = {image: row for row, image in enumerate(records.catalogue.images)}
        return lambda root, image: maps_of(records[rows[image]])
    settings = model.settings.features or FeatureSettings()
    extract = extractor(replace(settings, backbone=backbone or settings.backbone).for_detection(), device)
    return lambda root, image: maps_of(extract(load_image(root / image, settings.size)))
