"""The defaults on real photos: make accuracy."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import SHARED

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.records import read_records
from wsod.datasets import read_dataset
from wsod.pipeline.run import run

pytestmark = pytest.mark.accuracy


def test_voc_mini(tmp_path):
    voc_mini = Path(os.environ.get("VOC_MINI", SHARED / "voc-mini"), "ImageSets/Main")
    if not voc_mini.is_dir():
        pytest.fail(
            f"{voc_mini} is not there. Set VOC_MINI to a folder with the seven VOC classes of docs/results.md.", False
        )
    val = read_dataset(voc_mini / "val.txt")
    scores = run(read_dataset(voc_mini / "train.txt"), tmp_path, test=val).scores
    assert scores["test-linear-detections.h5"].mean.map >= 0.51
    assert scores["test-detections.h5"].mean.map >= 0.68
    assert scores["detections.h5"].mean.corloc >= 0.92

    confident, labels = (
        confident_detections(read_records(tmp_path / "test-detections.h5", "detections")),
        val.tags().labels,
    )
    shown = np.zeros(labels.shape, bool)
    shown[confident.box_images, confident.box_classes] = True
    assert shown[labels > 0].mean() >= 0.88 and shown[labels < 0].mean() <= 0.03
