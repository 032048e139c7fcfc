"""Small data sets in every form, and detections files that need no model."""

import csv
import json

import numpy as np
from PIL import Image

from demo.pictures import annotation
from wsod.artifacts.files import Header, digest
from wsod.artifacts.per_image import WHOLE_JOB, catalogue_of
from wsod.artifacts.records import write_records
from wsod.boxes import as_boxes
from wsod.datasets import read_dataset
from wsod.datasets.model import Dataset

SIZE = 80, 40
SCENES = {
    "a.jpg": [("cat", (10, 5, 30, 25)), ("dog", (40, 10, 80, 40))],
    "b.jpg": [("cat", (0, 0, 20, 20)), ("cat", (50, 10, 70, 30))],
    "c.jpg": [],
    "d.jpg": [("dog", (20, 10, 60, 30))],
}
FOUND = {
    "a.jpg": [("cat", 0.9, (11, 5, 30, 27)), ("dog", 0.6, (40.25, 10.5, 60, 22))],
    "b.jpg": [("cat", 0.8, (0, 0, 20, 20)), ("cat", 0.3, (52, 10, 70, 30)), ("dog", 0.55, (1, 1, 9, 9))],
    "c.jpg": [("cat", 0.2, (5, 5, 15, 15)), ("dog", 0.1, (0, 0, 80, 40))],
    "d.jpg": [("cat", 0.1, (5, 5, 15, 15)), ("dog", 0.48, (20, 10, 60, 30))],
}
IMAGE_IDS = {"a.jpg": 70, "b.jpg": 0, "c.jpg": 9, "d.jpg": 4}
CATEGORY_IDS = {"dog": 0, "cat": 17}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def paint(root, names, size=SIZE, **options):
    """Pictures of noise that differ from each other."""
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
        Image.fromarray(pixels).save(root / name, **options)
    return root


def as_voc(root):
    paint(root / "JPEGImages", SCENES)
    for name, placed in SCENES.items():
        write(root / "Annotations" / name.replace(".jpg", ".xml"), annotation(placed))
    return write(root / "ImageSets/Main/all.txt", "a\nb\nc\nd\n")


def coco_content(image_ids=IMAGE_IDS):
    boxes = [(image, *placed) for image, scene in SCENES.items() for placed in scene]
    return {
        "info": {},
        "images": [{"id": key, "file_name": name, "width": 80, "height": 40} for name, key in image_ids.items()],
        "categories": [{"id": key, "name": name} for name, key in CATEGORY_IDS.items()],
        "annotations": [
            {"id": key, "image_id": image_ids[image], "category_id": CATEGORY_IDS[name], "iscrowd": 0}
            | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
            for key, (image, name, (x0, y0, x1, y1)) in enumerate(boxes, 1)
        ],
    }


def as_coco(root, content=None):
    paint(root / "val2017", SCENES)
    return write(root / "annotations/instances_val2017.json", content or coco_content())


def as_yolo(root):
    paint(root / "images/train", SCENES)
    for image, placed in SCENES.items():
        rows = (
            f"{int(name == 'cat')} {(x0 + x1) / 160} {(y0 + y1) / 80} {(x1 - x0) / 80} {(y1 - y0) / 40}\n"
            for name, (x0, y0, x1, y1) in placed
        )
        write(root / "labels/train" / image.replace(".jpg", ".txt"), "".join(rows))
    return write(root / "data.yaml", "train: images/train\nnames:\n  0: dog\n  1: cat\n")


def as_table(root):
    paint(root, SCENES)
    with (root / "boxes.csv").open("w", newline="") as file:
        rows = [[image, name, *box] for image, placed in SCENES.items() for name, box in placed or [("", ())]]
        csv.writer(file).writerows([["filename", "class", "xmin", "ymin", "xmax", "ymax"], *rows])
    return root / "boxes.csv"


def submitted(tasks_file):
    """Accept each prediction of a Label Studio file as it stands, as a person would."""
    tasks = json.loads(tasks_file.read_text())
    return write(tasks_file, [{"annotations": task.get("predictions"), **task} for task in tasks])


def contents(path, images=None):
    """What a reader understood: each picture's (class, box) pairs, by file name."""
    return {
        entry.path.rpartition("/")[2]: [
            (instance.name, tuple(round(side, 3) for side in instance.box)) for instance in entry.instances
        ]
        for entry in read_dataset(path, images).entries
    }


def detections_file(path, data, found=FOUND, size=SIZE, threshold=0.5, labelled=False, trained_on=()):
    """Store `found` (by path or file name: class, score, box) as `wsod detect` would for this data."""
    catalogue = catalogue_of(data if isinstance(data, Dataset) else read_dataset(data), WHOLE_JOB)
    classes = sorted({name for boxes in found.values() for name, _, _ in boxes})

    def record(row):
        image = catalogue.images[row]
        boxes = sorted(found.get(image, found.get(image.rpartition("/")[2], [])), key=lambda box: (box[0], -box[1]))
        return {
            "boxes": as_boxes([box for _, _, box in boxes]),
            "scores": np.array([score for _, score, _ in boxes], float),
            "box_classes": np.array([classes.index(name) for name, _, _ in boxes], np.int32),
            "class_scores": np.array([max([s for n, s, _ in boxes if n == name], default=0.0) for name in classes]),
            "sizes": np.array(size),
            "trained_on": np.array(image in trained_on),
        }

    settings = {"threshold": threshold, "labelled": labelled}
    write_records(path, Header("detections", settings, {}, digest(found, settings), classes), catalogue, record)
    return path


def random_boxes(random, count, columns, rows):
    sides = np.sort(random.random((count, 2, 2)), axis=1) * 0.9 + [[0], [0.1]]
    return np.vstack([(sides * [columns, rows]).reshape(-1, 4), [0, 0, columns, rows]]).astype(np.float32)


def painted(*boxes):
    cells = np.zeros((16, 32), np.float32)
    for x0, y0, x1, y1 in boxes:
        cells[y0:y1, x0:x1] = 1
    return cells
