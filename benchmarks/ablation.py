"""Refine on VOC2007 train without one step at a time, and score on val.

python -m benchmarks.ablation VOC_DIR RUN_DIR [STEPS...], where RUN_DIR is the output of `make voc2007`.
Join steps with + to leave them out together.
"""

import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from wsod.datasets import read_dataset
from wsod.pseudo_boxes import class_maps
from wsod.pseudo_boxes import select_masks as joining
from wsod.pseudo_boxes.class_cells import ClassCells
from wsod.settings import FeatureSettings
from wsod.stages.detect import detect
from wsod.stages.evaluate import evaluate
from wsod.stages.features import make_features
from wsod.stages.refine import refine
from wsod.stages.train import train

separations = ClassCells.separations
WITHOUT = {
    "nothing": nullcontext(),
    "masks": nullcontext(),
    "flip": nullcontext(),
    "attention": patch.object(ClassCells, "separations", lambda cells, _: separations(cells, None)),
    "joining": patch.object(joining, "MAX_COST", -np.inf),
    "calibration": patch.object(
        class_maps.ClassMapper,
        "calibrate",
        lambda _, images, labels: class_maps.Calibration(
            np.full(labels.shape[1], 0.55), np.full(labels.shape[1], -1e9)
        ),
    ),
}


def main(voc: Path, run: Path, rows: list[str]) -> None:
    data, val = (read_dataset(voc / f"ImageSets/Main/{split}.txt") for split in ("train", "val"))
    out = run / "ablation"
    linear = train(run / "features.h5", data.tags(), out / "linear.h5")
    for row in rows or [*WITHOUT, "masks+attention"]:
        features, steps = run / "features.h5", row.split("+")
        if "flip" in steps:
            features = make_features(data, run / "proposals.h5", out / "features.h5", FeatureSettings(flip=False))
        with ExitStack() as patches:
            for step in steps:
                patches.enter_context(WITHOUT[step])
            model = refine(
                linear, features, data.tags(), out / f"{row}.h5", None if "masks" in steps else run / "masks.h5"
            )
        scores = evaluate(detect(model, run / "features.h5", out / f"{row}-detections.h5"), val).mean
        print(f"without {row}: val mAP {100 * scores.map:.1f}, CorLoc {100 * scores.corloc:.1f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
