"""COCO's own figures, as pycocotools computes them."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Any

import numpy as np

from wsod.datasets.detections import Detections
from wsod.datasets.model import Entry, class_key

FIGURES = "ap ap50 ap75 ap_small ap_medium ap_large ar1 ar10 ar100 ar_small ar_medium ar_large".split()  # noqa: SIM905
INSTALL = "Install it with `pip install pycocotools`."


def has_pycocotools() -> bool:
    return find_spec("pycocotools") is not None


def coco_scores(detections: Detections, entries: Sequence[Entry]) -> tuple[dict[str, float | None], list[float | None]]:
    """The twelve figures, and each class's AP over IoU 0.5 to 0.95. `entries` follow the detections' images."""
    from pycocotools.cocoeval import COCOeval

    columns = {class_key(name): column for column, name in enumerate(detections.classes)}
    boxed = [row for row, entry in enumerate(entries) if entry.instances is not None]
    truth = []
    for row in boxed:
        for instance in entries[row].instances or ():
            annotation = _annotation(row, columns[class_key(instance.name)], instance.box)
            # pycocotools ignores a box whose area is in no range of sizes, as VOC ignores a difficult one.
            area = -1 if instance.difficult else instance.area or annotation["area"]
            truth.append(annotation | {"area": area, "iscrowd": int(instance.crowd)})
    fields = detections.box_images, detections.box_classes, detections.boxes, detections.scores
    found = [
        _annotation(row, column, box) | {"score": score}
        for row, column, box, score in zip(*(field.tolist() for field in fields), strict=True)
    ]
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(*(_index(own, boxed, len(columns)) for own in (truth, found)), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    by_class = scorer.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    return dict(zip(FIGURES, _measured(scorer.stats), strict=True)), _measured(by_class)


def _annotation(row: int, column: int, box: Sequence[float]) -> dict[str, Any]:
    x0, y0, x1, y1 = box
    return {"image_id": row, "category_id": column, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}


def _index(annotations: list[dict[str, Any]], images: list[int], n_classes: int) -> Any:
    from pycocotools.coco import COCO

    index = COCO()
    index.dataset = {
        "images": [{"id": row} for row in images],
        "categories": [{"id": column} for column in range(n_classes)],
        # From 1: pycocotools takes a match with the id 0 for no match.
        "annotations": [annotation | {"id": key} for key, annotation in enumerate(annotations, 1)],
    }
    index.createIndex()
    return index


def _measured(values: np.ndarray) -> list[float | None]:
    return [None if value < 0 else value for value in values.tolist()]
