"""The pictures of the report, as data for its script."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wsod.datasets.detections import Detections
from wsod.datasets.images import load_image
from wsod.datasets.model import Objects

MAX_IMAGES = 6000
MAX_BOXES = 60
SPARE_BOXES = 12
"""Of each picture, below the threshold, for the slider to bring out."""
PIXEL_BUDGET = 5000 * 256**2
"""Thumbnails shrink as they grow in number, so that the page is about 50 MB at most."""


def chosen_rows(detections: Detections, threshold: float) -> np.ndarray:
    """All pictures, or of too many the least certain for one half and an even spread for the other."""
    n_images = len(detections.images)
    if n_images <= MAX_IMAGES:
        return np.arange(n_images)
    best = np.zeros((n_images, len(detections.classes)))
    np.maximum.at(best, (detections.box_images, detections.box_classes), detections.scores)
    doubtful, rest = np.split(np.argsort(np.abs(best - threshold).min(axis=1), kind="stable"), [MAX_IMAGES // 2])
    spread = np.sort(rest)[np.linspace(0, len(rest) - 1, MAX_IMAGES - len(doubtful)).astype(int)]
    return np.sort(np.r_[doubtful, spread])


def thumbnail_side(n_images: int) -> int:
    return min(max(round((PIXEL_BUDGET / n_images) ** 0.5), 240), 640)


def thumbnail(path: Path, side: int) -> str:
    """Base64 WebP, with none of the original's metadata."""
    # A JPEG decodes several times faster at half size, which is worth a thumbnail that is a little small.
    image, data = load_image(path, side * 9 // 10).image, io.BytesIO()
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    image.save(data, "WEBP", quality=55, method=1)
    return base64.b64encode(data.getvalue()).decode()


def box_rows(own: Detections, threshold: float, tagged: Sequence[int]) -> list[list[float]]:
    """[class, score, x0, y0, x1, y1], best first: the confident boxes, some more, and each tagged class's best."""
    order = np.argsort(-own.scores, kind="stable")
    kept = np.arange(len(order)) < min((own.scores >= threshold).sum() + SPARE_BOXES, MAX_BOXES)
    classes, firsts = np.unique(own.box_classes[order], return_index=True)
    kept[firsts[np.isin(classes, tagged)]] = True
    shown = own.where(order[kept])
    fields = shown.box_classes.tolist(), shown.scores.tolist(), _rounded(shown.boxes)
    return [[column, round(score, 7), *box] for column, score, box in zip(*fields, strict=True)]


def truth_rows(objects: Objects) -> list[list[Any]]:
    """[class, difficult, x0, y0, x1, y1], of the model's classes."""
    fields = objects.classes.tolist(), objects.difficult.tolist(), _rounded(objects.boxes)
    return [[column, int(difficult), *box] for column, difficult, box in zip(*fields, strict=True) if column >= 0]


def _rounded(boxes: np.ndarray) -> list[list[float]]:
    return boxes.astype(np.float64).round(1).tolist()
