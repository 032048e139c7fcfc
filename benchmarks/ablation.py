"""Refine on VOC2007 train without one step at a time, and score on val.

python -m benchmarks.ablation VOC_DIR RUN_DIR [STEP...], where RUN_DIR is the output of `make voc2007`.
"""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from wsod.datasets import read_dataset
from wsod.refinement import batches, class_maps, labelling
from wsod.settings import FeatureSettings
from wsod.stages.detect import detect
from wsod.stages.evaluate import evaluate
from wsod.stages.features import make_features
from wsod.stages.refine import refine
from wsod.stages.train import train

assign = batches.assign
WITHOUT = {
    "nothing": nullcontext(),
    "masks": nullcontext(),
    "flip": nullcontext(),
    "box-prompts": patch.object(labelling, "SOLID_STABILITY", 0),
    "doubt": patch.object(batches, "assign", lambda pseudo, *rest: assign(replace(pseudo, regions={}), *rest)),
    "calibration": patch.object(
        class_maps.ClassMapper,
        "calibrate",
        lambda _, images, labels: class_maps.Calibration(
            np.full(labels.shape[1], 0.55), np.full(labels.shape[1], -1e9)
        ),
    ),
}


def main(voc: Path, run: Path, steps: list[str]) -> None:
    data, val = (read_dataset(voc / f"ImageSets/Main/{split}.txt") for split in ("train", "val"))
    out = run / "ablation"
    linear = train(run / "features.h5", data.tags(), out / "linear.h5")
    for step in steps or WITHOUT:
        features = run / "features.h5"
        if step == "flip":
            features = make_features(data, run / "proposals.h5", out / "features.h5", FeatureSettings(flip=False))
        with WITHOUT[step]:
            model = refine(
                linear, features, data.tags(), out / f"{step}.h5", None if step == "masks" else run / "masks.h5"
            )
        scores = evaluate(detect(model, run / "features.h5", out / f"{step}-detections.h5"), val).mean
        print(f"without {step}: val mAP {100 * scores.map:.1f}, CorLoc {100 * scores.corloc:.1f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
