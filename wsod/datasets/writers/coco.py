"""A whole COCO data set, or the bare list of results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from wsod.datasets.model import CocoId, class_key
from wsod.datasets.readers.coco import id_from_text
from wsod.datasets.writers.content import Content

DESCRIPTION = "Boxes found by wsod"


@dataclass(frozen=True)
class CocoIds:
    images: list[CocoId]
    classes: list[CocoId]
    original: list[bool]
    """For each class, whether its id and the pictures' come from a COCO file."""

    @classmethod
    def of(cls, source_ids: Sequence[str], classes: Sequence[str], category_ids: Mapping[str, CocoId]) -> "CocoIds":
        """COCO data keeps its ids. Elsewhere pictures named by numbers keep those; all else counts from 1."""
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
        result if ids.original[column] else result | {"file_name": path, "category_name": classes[column]}
        for path, column, result in _results(content, ids)
    ]


def coco_dataset(content: Content, ids: CocoIds) -> dict[str, Any]:
    images = zip(ids.images, content.detections.images, content.sizes, strict=True)
    categories = zip(ids.classes, content.detections.classes, strict=True)
    return {
        "info": {"description": DESCRIPTION},
        "licenses": [],
        "images": [{"id": key, "file_name": path, "width": size[0], "height": size[1]} for key, path, size in images],
        "categories": [{"id": key, "name": name, "supercategory": ""} for key, name in categories],
        "annotations": [
            {
                "id": key,
                **found,
                "area": round(found["bbox"][2] * found["bbox"][3], 2),
                "iscrowd": 0,
                "segmentation": [],
            }
            for key, (_, _, found) in enumerate(_results(content, ids), 1)
        ],
    }


def _results(content: Content, ids: CocoIds) -> Iterator[tuple[str, int, dict[str, Any]]]:
    for key, (path, _, found) in zip(ids.images, content.pictures(), strict=True):
        for column, score, box in found:
            x0, y0, x1, y1 = (round(side, 2) for side in box)
            bbox = [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)]
            yield path, column, {"image_id": key, "category_id": ids.classes[column], "bbox": bbox, "score": score}
