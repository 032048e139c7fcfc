"""The commands together, on synthetic pictures with real weights."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from conftest import SMALL_RUN, wsod
from PIL import Image

from wsod.artifacts.detections import stored_detections
from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.datasets import read_dataset
from wsod.head import training


def detections(path):
    return stored_detections(read_records(path, "detections"))


def arrays(model):
    stored = read_model(model)
    return {
        (group, name): a.tobytes() for group, arrays in stored.groups.items() for name, a in arrays.items()
    }, stored.threshold


def test_refinement_finds_the_objects(finished, shapes):
    figures = json.loads(
        wsod("eval", finished / "detections.h5", "--truth", shapes / "train.txt", "--json", "-").stdout
    )
    assert figures["corloc"] > 0.8 and figures["map"] > 0.6


def test_weak_training_reads_no_box(finished, shapes, tmp_path):
    """Every stage runs again, from nothing, on annotations whose coordinates are all scrambled."""
    shutil.copytree(shapes.parents[1], tmp_path / "data")
    numbers, scrambled = random.Random(0), 0
    for file in (tmp_path / "data/Annotations").iterdir():
        text, count = re.subn(r"(?<=min>|max>)\d+", lambda _: str(numbers.randint(1, 300)), file.read_text())
        file.write_text(text)
        scrambled += count
    assert scrambled > 50
    wsod("run", tmp_path / "data/ImageSets/Main/train.txt", "-o", tmp_path / "out", *SMALL_RUN)
    for name in ("linear.h5", "model.h5"):
        assert arrays(tmp_path / "out" / name) == arrays(finished / name)


def test_the_seed_alone_decides_the_head(finished, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MIN_STEPS", 10)
    models = []
    for cores, seed in ((1, 1), (3, 1), (3, 2)):
        monkeypatch.setattr(training, "core_count", lambda cores=cores: cores)
        output = tmp_path / f"{cores}-{seed}.h5"
        wsod(
            "refine",
            finished / "linear.h5",
            finished / "features.h5",
            "--labels",
            shapes / "train.txt",
            "-o",
            output,
            "--seed",
            seed,
            "--epochs",
            1,
        )
        models.append(arrays(output))
    assert models[0] == models[1] != models[2]


def test_a_second_run_computes_nothing(finished, shapes):
    log = wsod("run", shapes / "train.txt", "-o", finished, "--test", shapes / "test.txt", *SMALL_RUN).stderr
    assert "Wrote" not in log and "model.h5 is up to date" in log


def test_no_refine_stops_at_the_linear_model(shapes, tmp_path):
    wsod("run", shapes / "train.txt", "-o", tmp_path, "--no-refine", *SMALL_RUN)
    assert not read_model(tmp_path / "model.h5").refined and not (tmp_path / "masks.h5").exists()


@pytest.mark.parametrize(
    ("model", "stored"), [("linear.h5", "test-linear-detections.h5"), ("model.h5", "test-detections.h5")]
)
def test_pictures_give_the_same_boxes_as_features(finished, shapes, tmp_path, model, stored):
    wsod("detect", finished / model, shapes / "test.txt", "-o", tmp_path / "d.h5")
    direct, staged = detections(tmp_path / "d.h5"), detections(finished / stored)
    assert np.array_equal(direct.boxes, staged.boxes) and np.array_equal(direct.scores, staged.scores)
    assert ((direct.scores > 0) & (direct.scores < 1)).all()


@pytest.mark.parametrize("model", ["linear.h5", "model.h5"])
def test_top_1_keeps_the_argmax_of_every_class(finished, tmp_path, model):
    for top in (1, 5):
        wsod("detect", finished / model, finished / "test-features.h5", "-o", tmp_path / f"{top}.h5", "--top", top)
    one, several = detections(tmp_path / "1.h5"), detections(tmp_path / "5.h5")
    best = np.zeros((4, 3))
    np.maximum.at(best, (several.box_images, several.box_classes), several.scores)
    assert np.array_equal(one.scores, best.ravel())


def test_labels_keep_exactly_the_tagged_classes(finished, shapes, tmp_path):
    split = shapes / "train.txt"
    command = "detect", finished / "model.h5", finished / "features.h5", "--labels", split
    printed = {(row["image"], row["class"]) for row in csv.DictReader(io.StringIO(wsod(*command).stdout))}
    assert printed == {(entry.path, name) for entry in read_dataset(split).entries for name in entry.tags}
    wsod(*command, "-o", tmp_path / "d.h5")
    assert "made with --labels" in wsod("eval", tmp_path / "d.h5", "--truth", split).stdout


def test_odd_pictures_are_printed_and_drawn(finished, tmp_path):
    sizes = {"icon.png": (8, 8), "strip.jpg": (3420, 107), "=dot.png": (1, 1)}
    for name, size in sizes.items():
        Image.new("RGB", size, "grey").save(tmp_path / name)
    for model in ("linear.h5", "model.h5"):
        result = wsod(
            "detect",
            finished / model,
            *(tmp_path / name for name in sizes),
            "--min-score",
            0,
            "--draw",
            tmp_path / "out",
        )
        rows = list(csv.DictReader(io.StringIO(result.stdout)))
        assert {row["image"] for row in rows} == {"icon.png", "strip.jpg", "'=dot.png"}
        assert all(float(row["x1"]) <= sizes[row["image"].lstrip("'")][0] for row in rows)
    assert len(list((tmp_path / "out").glob("*.jpg"))) == 3


def test_a_picture_filed_under_two_classes_holds_both(finished, shapes, tmp_path):
    for entry in (dataset := read_dataset(shapes / "train.txt")).entries:
        for name in set(entry.tags) or ["negative"]:
            (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(dataset.root / entry.path, tmp_path / "data" / name)
    wsod("run", tmp_path / "data", "-o", tmp_path, "--no-refine", *SMALL_RUN)
    with h5py.File(tmp_path / "detections.h5") as file:
        names, scores = file["images"].asstr()[:], file["class_scores"][:]
    tags = {entry.path: entry.tags for entry in dataset.entries}
    assert (scores > 0.5).tolist() == [
        [c in tags[name.split("/")[1]] for c in ("fish", "flower", "house")] for name in names
    ]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("proposals.h5", "max_boxes=200"),
        ("features.h5", "features a cell: 384"),
        ("masks.h5", "sam2.1"),
        ("linear.h5", "detector: linear"),
        ("model.h5", "detector: refined"),
        ("detections.h5", "confident boxes"),
    ],
)
def test_info_reads_every_artifact(finished, name, line):
    assert line in wsod("info", finished / name).stdout


def test_help_and_eval_do_not_import_torch(finished, shapes):
    for arguments in (["--help"], ["eval", finished / "detections.h5", "--truth", shapes / "train.txt"]):
        command = [sys.executable, "-X", "importtime", "-m", "wsod", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "click" in imports and not re.search(r"\| +(torch|numba)$", imports, re.MULTILINE)


def test_the_classic_configuration_on_photos(voc_mini, tmp_path):
    flags = "--engine", "opencv", "--mode", "single", "--backbone", "resnet18.a1_in1k", "--no-refine"
    wsod("run", voc_mini / "val.txt", "-o", tmp_path, *flags)
    figures = json.loads(
        wsod("eval", tmp_path / "detections.h5", "--truth", voc_mini / "val.txt", "--json", "-").stdout
    )
    assert figures["classification_map"] > 0.9 and figures["corloc"] > 0.25
