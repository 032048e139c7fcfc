"""Files that a released wsod stored open whole, and give the same boxes."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import shared, wsod

from wsod.artifacts.records import read_records
from wsod.boxes import pairwise_iou


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.copytree(shared("released/17a148b"), tmp_path / "released", copy_function=shutil.copyfile)
    for path in (tmp_path / "released", *(tmp_path / "released").rglob("*")):
        path.chmod(0o755)
    monkeypatch.chdir(tmp_path / "released")


@pytest.mark.parametrize("name", ["proposals", "features", "linear", "masks", "model", "detections"])
def test_every_artifact_opens(name):
    described = wsod("info", f"out/{name}.h5").stdout
    assert ("classes: bus, cat" if name in ("linear", "model") else "pictures: 10") in described


def assert_same_boxes(found, least_iou, score_slack):
    """8-bit layers round differently on each kind of processor, so a box may move to a neighbouring cell's."""
    with Path("boxes.csv").open() as file:
        expected = list(csv.reader(file))[1:]
    found = list(csv.reader(io.StringIO(found)))[1:]
    assert len(found) == len(expected)
    for row in expected:
        alike = np.array([other[2:] for other in found if other[:2] == row[:2]], float)
        overlaps = pairwise_iou(np.array([row[3:]], float), alike[:, 1:])[0]
        assert overlaps.max() > least_iou
        assert alike[overlaps.argmax(), 0] == pytest.approx(float(row[2]), abs=score_slack)


def test_the_model_gives_the_same_boxes_from_features():
    assert_same_boxes(wsod("detect", "out/model.h5", "out/features.h5").stdout, 0.98, 0.01)


def test_the_model_gives_the_same_boxes_from_images():
    assert_same_boxes(wsod("detect", "out/model.h5", "photos").stdout, 0.9, 0.05)


def test_the_stored_detections_export():
    wsod("export", "out/detections.h5", "--format", "csv", "-o", "exported.csv")
    assert_same_boxes(Path("exported.csv").read_text(), 0.98, 0.01)


def test_the_linear_model_detects_and_the_masks_refine():
    wsod("detect", "out/linear.h5", "out/features.h5", "--top", 1, "-o", "linear-detections.h5")
    assert len(read_records(Path("linear-detections.h5"), "detections").arrays["boxes"]) == 20
    wsod("refine", "out/linear.h5", "out/features.h5", "--labels", "photos", "--masks", "out/masks.h5", "-o", "m.h5")
    assert "cat/000430.jpg,cat" in wsod("detect", "m.h5", "out/features.h5").stdout
