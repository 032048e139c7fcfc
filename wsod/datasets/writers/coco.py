"""A whole COCO data set, or the bare list of results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from wsod.datasets.model import CocoId, class_key
from wsod.datasets.readers.coco import id_from_text
from wsod.datasets.results import MACHINE, PERSON
from wsod.datasets.writers.content import EXACT_DIGITS, Content, ExportedBox

DESCRIPTION = "Boxes found by wsod"


@dataclass(frozen=True)
class CocoIds:
    images: list[CocoId]
    classes: list[CocoId]
    original: list[bool]
    """For each class, whether its id and the images' come from a COCO file."""

    @classmethod
    def of(cls, source_ids: Sequence[str], classes: Sequence[str], category_ids: Mapping[str, CocoId]) -> CocoIds:
        """COCO data keeps its ids. Elsewhere images named by numbers keep those; all else counts from 1."""
        known = {class_key(name): key for name, key in category_ids.items()}
        fresh = count(max((key for key in known.values() if isinstance(key, int)), default=0) + 1)
        columns = [known[key] if key in known else next(fresh) for key in map(class_key, classes)]
        original = [class_key(name) in known for name in classes]
        if category_ids:
            return cls([id_from_text(text) for text in source_ids], columns, original)
        numbers: list[CocoId] = [int(text) for text in source_ids if text.isdecimal() and len(text) < 16]
        numbered = len(set(numbers)) == len(source_ids)
        return cls(numbers if numbered else list(range(1, len(source_ids) + 1)), columns, original)


def coco_results(content: Content, ids: CocoIds) -> list[dict[str, Any]]:
    """Ids that no COCO file explains come with their names."""
    classes = content.detections.classes
    return [
        result if ids.original[found.column] else result | {"file_name": path, "category_name": classes[found.column]}
        for path, found, result in _results(content, ids)
    ]


def coco_dataset(content: Content, ids: CocoIds) -> dict[str, Any]:
    """Each annotation's `source` says whose it is."""
    categories = zip(ids.classes, content.detections.classes, strict=True)
    return {
        "info": {"description": DESCRIPTION},
        "licenses": [],
        "images": [
            {"id": key, "file_name": path, "width": size[0], "height": size[1]}
            for key, path, size in zip(ids.images, content.detections.images, content.sizes, strict=True)
        ],
        "categories": [{"id": key, "name": name, "supercategory": ""} for key, name in categories],
        "annotations": [
            {
                "id": key,
                **result,
                "area": round(sum(map(_area, found.outline)) if found.outline else math.prod(result["bbox"][2:]), 2),
                "iscrowd": int(bool(found.by_person and found.by_person.crowd)),
                "segmentation": result.get("segmentation", []),
                "source": PERSON if found.by_person else MACHINE,
            }
            for key, (_, found, result) in enumerate(_results(content, ids), 1)
        ],
    }


def _results(content: Content, ids: CocoIds) -> Iterator[tuple[str, ExportedBox, dict[str, Any]]]:
    for key, image in zip(ids.images, content.images(), strict=True):
        for found in image.boxes:
            digits = EXACT_DIGITS if found.by_person else 2
            x0, y0, x1, y1 = (round(side, digits) for side in found.box)
            bbox = [x0, y0, round(x1 - x0, digits), round(y1 - y0, digits)]
            result: dict[str, Any] = {"image_id": key, "category_id": ids.classes[found.column], "bbox": bbox}
            result["score"] = found.score
            if found.outline:
                result["segmentation"] = [polygon.round(2).ravel().tolist() for polygon in found.outline]
            yield image.path, found, result


def _area(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
