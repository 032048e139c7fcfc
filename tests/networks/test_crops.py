"""Crop features from pictures to boxes, and the options of `train`."""

import json
import shutil
from collections import namedtuple

import h5py
import numpy as np
import pytest
import torch
import torchvision
from conftest import refused, wsod
from PIL import Image

from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.boxes import as_boxes, mirror
from wsod.errors import UserError
from wsod.networks import crops

CNN = "resnet18.a1_in1k"
CROPS = "--pooling", "crop", "--backbone", CNN, "--crop-size", 64
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def cropped(shapes, tmp_path_factory):
    """A folder with proposals, crop features with mirror images, their log and a model."""
    folder, data = tmp_path_factory.mktemp("crops"), shapes / "train.txt"
    wsod("proposals", data, "-o", folder / "p.h5", "--max-boxes", 12)
    log = wsod("features", data, "--proposals", folder / "p.h5", "-o", folder / "f.h5", "--flip", *CROPS).stderr
    (folder / "log").write_text(log)
    wsod("train", folder / "f.h5", "--labels", data, "-o", folder / "m.h5", "--flip", "--symmetry", 1, "--exclusion", 1)
    return folder


def test_a_crop_is_its_window_alone_and_its_mirror_that_of_the_mirrored_picture():
    network = crops.CropNetwork(CNN, "layer3", 64, CPU)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 12, 3), np.uint8)).resize((240, 180))
    boxes = as_boxes([[20, 10, 84, 74], [100, 30, 230, 170]])
    described, mirrored = network(image, image.size, boxes, True)
    assert described.shape == (2, 256)
    (alone,) = network(image.crop((20, 10, 84, 74)), (128, 128), as_boxes([0, 0, 128, 128]), False)
    (turned,) = network(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), image.size, mirror(boxes, 240), False)
    assert alone[0] == pytest.approx(described[0], abs=0.05)
    assert turned == pytest.approx(mirrored, abs=0.05)
    assert np.abs(described - mirrored).max() > 0.2


def test_alexnets_layers_are_those_of_the_paper(monkeypatch):
    with torch.device("meta"):
        model = torchvision.models.alexnet()
    assert [repr(crops._module(model, "alexnet", name)) for name in ("fc6", "fc7")] == ["ReLU(inplace=True)"] * 2
    assert crops._module(model, "alexnet", "fc6") is model.classifier[2]

    def offline(**_):
        raise OSError

    monkeypatch.setattr(crops, "alexnet", offline)
    with pytest.raises(UserError, match=r"Put .*alexnet.*\.pth in"):
        crops.CropNetwork("alexnet", None, 224, CPU)


def test_crops_state_their_cost_and_give_the_same_boxes_from_pictures(cropped, shapes):
    features = read_records(cropped / "f.h5", "features")
    assert features.arrays["vectors"].shape == features.arrays["mirror_vectors"].shape == (18 * 12, 512)
    assert "216 windows of 512 features: about 0:" in (cropped / "log").read_text()
    assert "446kB of disk" in (cropped / "log").read_text()
    assert set(read_model(cropped / "m.h5").groups) & {"scaling", "windows", "cells"} == {"scaling", "windows"}
    sources = cropped / "f.h5", shapes / "train.txt"
    stored, direct = (wsod("detect", cropped / "m.h5", source, "--top", 1).stdout for source in sources)
    assert stored == direct
    assert stored.count("\n") > 18


def test_crops_that_the_disk_cannot_hold_are_refused(cropped, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    command = "features", shapes / "train.txt", "--proposals", cropped / "p.h5", "-o", tmp_path / "f.h5"
    assert "1.00kB is free" in refused(*command, *CROPS)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--layer fc6", "--layer is a setting of --pooling crop"),
        ("--pooling crop --size 448", "--size is a setting of --pooling map"),
        (f"--pooling crop --backbone {CNN} --layer fc6", "has no layer 'fc6'.\nChoose among conv1"),
    ],
)
def test_settings_of_features_that_do_not_fit_are_refused(options, said, cropped, shapes, tmp_path):
    command = "features", shapes / "train.txt", "--proposals", cropped / "p.h5", "-o", tmp_path / "f.h5"
    assert said in refused(*command, *options.split())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--symmetry 1", "`wsod features --flip`"),
        ("--flip", "--flip needs mirror images"),
        ("--exclusion -1", "0 or more"),
        ("--method whole-image --beta 1", "--beta is a setting of --method soft-latent"),
    ],
)
def test_settings_of_train_that_do_not_fit_are_refused(options, said, cropped, shapes, tmp_path):
    with h5py.File(shutil.copy(cropped / "f.h5", tmp_path), "r+") as file:
        del file["mirror_vectors"]
    command = "train", tmp_path / "f.h5", "--labels", shapes / "train.txt", "-o", tmp_path / "m.h5"
    assert said in refused(*command, *options.split())
    wsod(*command)


def test_the_whole_image_baseline_classifies_with_the_whole_picture(cropped, shapes, tmp_path):
    data = shapes / "train.txt"
    wsod("train", cropped / "f.h5", "--labels", data, "-o", tmp_path / "m.h5", "--method", "whole-image")
    wsod("detect", tmp_path / "m.h5", cropped / "f.h5", "-o", tmp_path / "d.h5")
    found = read_records(tmp_path / "d.h5", "detections")[0]
    assert (found["boxes"] == [0, 0, *found["sizes"]]).all()
    assert (
        json.loads(wsod("eval", tmp_path / "d.h5", "--truth", data, "--json", "-").stdout)["classification_map"] > 0.95
    )


def test_imported_features_are_trained_and_detected_on_but_not_computed(cropped, shapes, tmp_path):
    with h5py.File(features := shutil.copy(cropped / "f.h5", tmp_path), "r+") as file:
        described = {"features": {"pooling": "crop", "imported": "npz", "flip": True}, "backbone_id": "imported:512"}
        file.attrs["settings"] = json.dumps({"proposals": {"imported": "npz"}, **described})
    wsod("train", features, "--labels", shapes / "train.txt", "-o", model := tmp_path / "m.h5")
    assert wsod("detect", model, features).stdout.count("\n") > 18
    assert "`wsod import` them" in refused("detect", model, shapes / "test.txt")
    assert "imported vectors of length 512" in refused("detect", model, cropped / "f.h5")
