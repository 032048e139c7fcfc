"""Mask AP of the polygons that `export --masks` writes, on the segmentation images of VOC.

python -m benchmarks.mask_ap VOC2007/ImageSets/Segmentation/test.txt --count 42
python -m benchmarks.mask_ap VOC2007/ImageSets/Segmentation/test.txt --detections out/test-detections.h5

Without detections the prompts are the true boxes, which measures the outlines alone. VOC leaves a band around each
object unlabelled, and that band counts neither for nor against a mask.
"""

import argparse
import contextlib
import io
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.records import read_records
from wsod.boxes import as_boxes
from wsod.datasets import read_dataset
from wsod.datasets.detections import Detections
from wsod.datasets.model import Dataset
from wsod.matching.rows import rows_of_data
from wsod.runtime.sampling import sampled
from wsod.settings.export import ExportSettings
from wsod.stages.outlines import outlines_of

UNLABELLED = 255


def true_prompts(data: Dataset) -> Detections:
    """Scores that fall in order of image stand for a ranking that knows nothing of the masks' quality."""
    classes = data.tags().classes
    found = [(row, instance) for row, entry in enumerate(data.entries) for instance in entry.instances]
    rows, columns = np.array([(row, classes.index(instance.name)) for row, instance in found]).T
    return Detections(
        data.paths, classes, rows, columns, as_boxes([one.box for _, one in found]), np.linspace(1, 0.5, len(found))
    )


def stored_prompts(data: Dataset, path: Path, min_score: float) -> Detections:
    records = read_records(path, "detections")
    found = confident_detections(records, min_score).of_images(list(rows_of_data(records, data).values()))
    return replace(found, images=data.paths)


def annotation(row: int, name: str, mask: np.ndarray, **more: float) -> dict:
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"image_id": row, "category_id": name, "segmentation": encoded, "area": mask.sum(), "iscrowd": 0, **more}


def index_of(annotations: list[dict], objects: list[np.ndarray], classes: list[str]) -> COCO:
    index = COCO()
    index.dataset = {
        "images": [{"id": row, "height": len(ids), "width": ids.shape[1]} for row, ids in enumerate(objects)],
        "categories": [{"id": name} for name in classes],
        "annotations": [item | {"id": key} for key, item in enumerate(annotations, 1)],
    }
    index.createIndex()
    return index


def mask_ap(data: Dataset, objects: list[np.ndarray], prompts: Detections, outlines: list) -> str:
    """objects: for each image (height, width), the number from 1 of the annotation's object that each pixel shows."""
    true = [
        annotation(row, instance.name, objects[row] == number)
        for row, entry in enumerate(data.entries)
        for number, instance in enumerate(entry.instances, 1)
        if number in objects[row]
    ]
    found = []
    for row, column, score, polygons in zip(
        prompts.box_images, prompts.box_classes, prompts.scores, outlines, strict=True
    ):
        parts = coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], *objects[row].shape)
        mask = coco_mask.decode(coco_mask.merge(parts)) & (objects[row] != UNLABELLED)
        found.append(annotation(int(row), prompts.classes[column], mask, score=score))
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(*(index_of(items, objects, data.tags().classes) for items in (true, found)), "segm")
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return "mask AP {:.1%}, AP50 {:.1%}, AP75 {:.1%}".format(*scorer.stats[:3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("split", type=Path)
    parser.add_argument("--count", type=int, help="use at most this many images, evenly spread")
    parser.add_argument("--detections", type=Path, help="prompt with these boxes, not the true ones")
    parser.add_argument("--min-score", type=float, default=0.05, help="of the detections")
    parser.add_argument("--size", type=int, default=ExportSettings.mask_size, help="of the segmenter's input")
    arguments = parser.parse_args()

    data = read_dataset(arguments.split)
    data = replace(data, entries=list(sampled(data.entries, arguments.count or len(data.entries))))
    folder = arguments.split.parents[2] / "SegmentationObject"
    objects = [np.asarray(Image.open(folder / f"{entry.source_id}.png")) for entry in data.entries]
    prompts = (
        stored_prompts(data, arguments.detections, arguments.min_score) if arguments.detections else true_prompts(data)
    )
    start = time.process_time()
    outlines = outlines_of(prompts, data.root, ExportSettings(mask_size=arguments.size))
    print(f"{len(outlines)} boxes in {len(objects)} images, outlined in {time.process_time() - start:.0f} CPU seconds")
    print("outlines:", mask_ap(data, objects, prompts, outlines))
    rectangles = [[box[[[0, 1], [2, 1], [2, 3], [0, 3]]]] for box in prompts.boxes]
    print("the boxes as masks:", mask_ap(data, objects, prompts, rectangles))


if __name__ == "__main__":
    main()
