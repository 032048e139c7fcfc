"""Write each image with its boxes drawn on, and on request its class heat maps."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import Record, Records, read_records
from wsod.datasets.detections import Detections
from wsod.datasets.images import load_image
from wsod.detectors.loading import AnyModel, features_of, stored_only
from wsod.errors import UserError
from wsod.matching.images import check_images, image_root
from wsod.networks.weights import segmenter_folder
from wsod.report.drawing import Canvas, claim_folder, drawn_path, heat_path
from wsod.report.fonts import labels_for
from wsod.runtime.progress import log, track
from wsod.runtime.threads import thread_map
from wsod.settings import DEFAULT_DEVICE, DetectSettings, DrawSettings, ExportSettings
from wsod.stages.outlines import outlines_of

HeatMaps = Callable[[Path, str], np.ndarray]
"""From an image's root and relative path to its maps (n_classes, rows, columns), each with a peak of 1."""


def draw(
    detections: Path,
    folder: Path,
    settings: DrawSettings = DrawSettings(),  # noqa: B008
    *,
    min_score: float | None = None,
    images: Path | None = None,
    model: Path | None = None,
    device: str = DEFAULT_DEVICE,
) -> Path:
    """Draw the confident boxes of a detections file on its images. Returns `folder`.

    detections: the file that `detect` wrote.
    folder: a new or empty folder, or one that was drawn into before.
    settings: what to draw.
    min_score: takes the place of the classes' thresholds.
    images: where the images are, if they have moved.
    model: the model that made the detections. Only heat maps need it.
    device: where the networks run, for heat maps and masks.
    """
    records, stored = read_records(detections, "detections"), read_model(model) if model else None
    if stored and stored.header.classes != records.header.classes:
        raise UserError(f"{model} has other classes than {detections}.\nPass the model that made these detections.")
    root = image_root(records, images)
    check_images(records, root)
    Drawing(folder, records.header.classes, settings, stored).write(records, root, min_score, device=device)
    return folder


class Drawing:
    """Making one checks the options and claims the folder, so that a mistake shows before any work."""

    def __init__(self, folder: Path, classes: list[str], settings: DrawSettings, model: AnyModel | None) -> None:
        self.folder, self.settings = folder, settings
        self.mapped = _with_class_maps(model) if settings.heat_maps else None
        self.labels = labels_for(classes, settings.font)
        if settings.masks:
            segmenter_folder(settings.segmenter)
        claim_folder(folder)

    def write(
        self,
        records: Records,
        root: Path,
        min_score: float | None,
        features: Records | None = None,
        settings: DetectSettings = DetectSettings(),
        device: str = DEFAULT_DEVICE,
        backbone: str | None = None,
    ) -> None:
        """Draw the detections `records` on the images under `root`.

        An image gets the heat map of each class that has a box in it, or else of its likeliest class. The maps come
        from `features`, or else from one more pass of the backbone, with the last three arguments.
        """
        detections = confident_detections(records, min_score)
        heat_maps = _heat_maps(self.mapped, features, settings, device, backbone) if self.mapped else None
        outlining = ExportSettings(segmenter=self.settings.segmenter, device=device)
        outlines = outlines_of(detections, root, outlining) if self.settings.masks else []

        def draw_one(item: tuple[int, Detections]) -> None:
            row, found = item
            image = detections.images[row]
            canvas, target = Canvas.of(root / image), drawn_path(self.folder, image)
            target.parent.mkdir(parents=True, exist_ok=True)
            shown = canvas
            if outlines:
                start, stop = np.searchsorted(detections.box_images, [row, row + 1])
                shown = canvas.outlined(outlines[start:stop], found.box_classes.tolist())
            shown.with_boxes(found, self.labels).save(target, "JPEG", quality=90)
            if heat_maps:
                maps, likeliest = heat_maps(root, image), records.arrays["class_scores"][row].argmax()
                for column in np.unique(found.box_classes) if len(found.boxes) else [likeliest]:
                    heated = canvas.heated(maps[column]).with_boxes(
                        found.where(found.box_classes == column), self.labels
                    )
                    heated.save(heat_path(target, found.classes[column]), "JPEG", quality=90)

        for _ in track(thread_map(draw_one, enumerate(detections.by_image())), len(records), "draw"):
            pass
        log.info("Drew %d pictures in %s.", len(records), self.folder)


def _with_class_maps(model: AnyModel | None) -> StoredModel:
    if model is None:
        raise UserError("Heat maps come from the model.\nPass the model that made these detections.")
    stored = stored_only(model, "give heat maps")
    if "cells" not in stored.groups and not stored.refined:
        raise UserError(
            f"{stored.path} has no class maps, as it was not trained on tags and feature maps.\n"
            "Leave out --heat-maps, or train on features with --pooling map."
        )
    return stored


def _heat_maps(
    model: StoredModel, features: Records | None, settings: DetectSettings, device: str, backbone: str | None
) -> HeatMaps:
    from wsod.detectors.refined import HeadDetector
    from wsod.networks.devices import pick_device
    from wsod.networks.extractor import extractor
    from wsod.pseudo_boxes.class_maps import ClassMapper, unit_range

    # A head with features of its own comes without class maps, and shows its own scores.
    source = ClassMapper.of(model.groups) if "cells" in model.groups else HeadDetector.load(model, pick_device(device))

    def maps_of(record: Record) -> np.ndarray:
        maps = source.scores(record) if isinstance(source, ClassMapper) else source.score(record).scores.T
        fineness = math.isqrt(maps[0].size // record["grids"].prod())  # a head may have several anchors to a cell
        return np.array([unit_range(scores) for scores in maps.reshape(-1, *record["grids"][::-1] * fineness)])

    if features is not None:
        rows = {image: row for row, image in enumerate(features.catalogue.images)}
        return lambda root, image: maps_of(features[rows[image]])
    described = features_of(model, backbone, settings.size)
    described = described if settings.tile is None else replace(described, tile=settings.tile)
    extract = extractor(described, device)
    return lambda root, image: maps_of(extract(load_image(root / image, described.image_side)))
