"""Time `eval` against a straightforward loop over detections, annotation reading included.

python -m benchmarks.evaluation DETECTIONS.h5 VOC2007/ImageSets/Main/test.txt
"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from wsod.datasets import read_dataset
from wsod.stages.evaluate import evaluate


def read_annotations(split: Path) -> dict[tuple[str, str], np.ndarray]:
    """Rows of x0, y0, x1, y1, difficult for each class and picture."""
    rows = defaultdict(list)
    for name in split.read_text().split():
        for thing in ElementTree.parse(split.parents[2] / "Annotations" / f"{name}.xml").findall("object"):
            x0, y0, x1, y1 = (float(thing.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))
            rows[thing.findtext("name"), name].append((x0 - 1, y0 - 1, x1, y1, int(thing.findtext("difficult"))))
    return {key: np.array(boxes) for key, boxes in rows.items()}


def loop_map(detections: Path, split: Path) -> float:
    """The devkit's 11-point mAP and nothing else, with each annotation read once."""
    truth = read_annotations(split)
    with h5py.File(detections) as file:
        ids = np.repeat(file["ids"].asstr()[()], np.diff(file["offsets"]))
        classes, columns = file["classes"].asstr()[()], file["box_classes"][()]
        boxes, scores = file["boxes"][()], file["scores"][()]
    aps = []
    for column, name in enumerate(classes):
        indices, taken, hits = np.flatnonzero(columns == column), set(), []
        for index in indices[np.argsort(-scores[indices], kind="stable")]:
            box, true, hit = boxes[index], truth.get((name, ids[index])), False
            if true is not None:
                sides = np.maximum(np.minimum(true[:, 2:4], box[2:]) - np.maximum(true[:, :2], box[:2]), 0)
                shared = sides.prod(axis=1)
                overlaps = shared / ((true[:, 2:4] - true[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared)
                if overlaps[best := overlaps.argmax()] >= 0.5:
                    if true[best, 4]:
                        continue
                    hit = (ids[index], best) not in taken
                    taken.add((ids[index], best))
            hits.append(hit)
        found = np.cumsum(hits)
        precision = found / np.arange(1, len(found) + 1)
        n_objects = sum((rows[:, 4] == 0).sum() for (other, _), rows in truth.items() if other == name)
        aps.append(np.mean([precision[found * 10 >= level * n_objects].max(initial=0) for level in range(11)]))
    return float(np.mean(aps))


def main(detections: Path, split: Path) -> None:
    rivals = {
        "loop": lambda: loop_map(detections, split),
        "wsod": lambda: evaluate(detections, read_dataset(split)).mean.map,
    }
    seconds = defaultdict(list)
    for _ in range(3):
        for name, rival in rivals.items():
            start = time.process_time()
            score = rival()
            seconds[name].append(time.process_time() - start)
            print(f"{name}: mAP {score:.5f} in {seconds[name][-1]:.2f} CPU seconds")
    print(f"wsod is {min(seconds['loop']) / min(seconds['wsod']):.1f}× as fast.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
