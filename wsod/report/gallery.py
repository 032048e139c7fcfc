"""The images of the report, as data for its script."""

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
SPARE_BOXES = 12
"""Of each image, below the threshold, for the slider to bring out."""
PIXEL_BUDGET = 5000 * 256**2
"""Thumbnails shrink as they grow in number, so that the page is about 50 MB at most."""


def shares_of_gallery(counts: Sequence[int]) -> list[int]:
    """How many images each set may show. What a small set leaves goes to the others."""
    shares, left = [0] * len(counts), MAX_IMAGES
    for place, index in enumerate(np.argsort(counts)):
        shares[index] = min(counts[index], left // (len(counts) - place))
        left -= shares[index]
    return shares


def chosen_rows(detections: Detections, thresholds: np.ndarray, limit: int) -> np.ndarray:
    """All images, or of more than `limit` the least certain for one half and an even spread for the other."""
    n_images = len(detections.images)
    if n_images <= limit:
        return np.arange(n_images)
    best = np.zeros((n_images, len(detections.classes)))
    np.maximum.at(best, (detections.box_images, detections.box_classes), detections.scores)
    doubtful, rest = np.split(np.argsort(np.abs(best - thresholds).min(axis=1), kind="stable"), [limit // 2])
    spread = np.sort(rest)[np.linspace(0, len(rest) - 1, limit - len(doubtful)).astype(int)]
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


def box_rows(found: Detections, confident: np.ndarray, tagged: Sequence[int]) -> dict[str, list[list[float]]]:
    """One image's boxes, of which `confident` (n_boxes,) show at first. `tagged` lists its classes.

    `boxes` has [class, score, confident, x0, y0, x1, y1], best first: the confident ones, some more, and each tagged
    class's best. `weak` has only [class, percent, percent, ...] of all the others, so that counts are exact.
    """
    order = np.argsort(-found.scores, kind="stable")
    found, confident = found.where(order), confident[order]
    kept = confident | (np.cumsum(~confident) <= SPARE_BOXES)
    classes, firsts = np.unique(found.box_classes, return_index=True)
    kept[firsts[np.isin(classes, tagged)]] = True
    shown, weak = found.where(kept), found.where(~kept)
    fields = shown.box_classes.tolist(), _rounded_down(shown.scores, 10_000) / 10_000, confident[kept].tolist()
    percents = _rounded_down(weak.scores, 100)
    return {
        "boxes": [
            [column, float(score), int(sure), *box]
            for column, score, sure, box in zip(*fields, _rounded(shown.boxes), strict=True)
        ],
        "weak": [[c, *percents[weak.box_classes == c].tolist()] for c in np.unique(weak.box_classes).tolist()],
    }


def _rounded_down(scores: np.ndarray, steps: int) -> np.ndarray:
    """In whole steps, so that a score reaches a mark of the slider exactly when it did before."""
    nearest = np.rint(scores * steps).astype(int)
    return nearest - (nearest / steps > scores)


def truth_rows(objects: Objects) -> list[list[Any]]:
    """[class, difficult, x0, y0, x1, y1], of the model's classes."""
    fields = objects.classes.tolist(), objects.difficult.tolist(), _rounded(objects.boxes)
    return [[column, int(difficult), *box] for column, difficult, box in zip(*fields, strict=True) if column >= 0]


def _rounded(boxes: np.ndarray) -> list[list[float]]:
    return boxes.astype(np.float64).round(1).tolist()
