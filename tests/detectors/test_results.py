"""The Python API's inputs and results, and the outputs of `detect`, on a tiny model."""

import csv
import dataclasses
import importlib
import itertools
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from conftest import refused
from conftest import wsod as command
from PIL import Image
from tiny_model import CLASSES, THRESHOLDS, blotches, write_tiny_model

import wsod
import wsod.settings
from wsod.arguments import taking_strings
from wsod.datasets.model import Dataset, Tags


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"), tile=200)


@pytest.fixture(scope="module")
def model(stored):
    return wsod.load_model(stored)


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(["cat/a.png", "cat/b.png", "negative/c.png"]):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        blotches(200, 150, seed).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_a_result_is_a_list_with_arrays(model):
    found = model.detect(blotches(200, 150), 0)
    assert (
        isinstance(found, list) and found == list(found) and found.confidence.tolist() == sorted(found.confidence)[::-1]
    )
    assert (CLASSES[found.class_id[-1]], found.confidence[-1], tuple(found.xyxy[-1])) == dataclasses.astuple(found[-1])
    assert found[:2].xyxy.shape == (2, 4) and {box.label for box in found[found.class_id == 0]} == {"cat"}
    assert pickle.loads(pickle.dumps(found)).class_id.tolist() == found.class_id.tolist()
    supervision = pytest.importorskip("supervision")
    for result in (found, found[:0]):
        converted = result.to_supervision()
        assert isinstance(converted, supervision.Detections) and np.array_equal(converted.xyxy, result.xyxy)
        assert converted["class_name"].tolist() == [box.label for box in result]


def test_each_class_has_its_own_threshold(model):
    every, limits = model.detect(image := blotches(200, 150), 0), dict(zip(CLASSES, THRESHOLDS, strict=True))
    assert model.thresholds == limits and model.detect(image) == [
        box for box in every if box.score >= limits[box.label]
    ]
    assert model.detect(image) != model.detect(image, model.threshold)


def test_a_result_draws_on_a_copy(model, photos):
    found = model.detect(photos / "cat/a.png")
    with Image.open(photos / "cat/a.png") as image:
        assert found.draw().size == image.size and found.draw().tobytes() != image.tobytes()
        assert found[:0].draw().tobytes() == image.tobytes()


def test_a_list_gives_a_list_and_an_iterator_is_read_lazily(model, photos):
    paths = sorted(photos.rglob("*.png"))
    results = model.detect([str(path) for path in paths])
    for result, path in zip(results, paths, strict=True):
        assert result.confidence == pytest.approx(model.detect(path).confidence, abs=1e-3)
    assert len(list(itertools.islice(model.detect(itertools.cycle(paths)), 4))) == 4 and model.detect([]) == []
    with pytest.raises(wsod.UserError, match="is no picture"):
        model.detect(None)


def test_the_model_s_tile_is_used_unless_turned_off(stored, model):
    image = blotches(500, 300)
    tiled, whole = model.detect(image, 0), wsod.load_model(stored, tile=0).detect(image, 0)
    assert len(tiled) > 2 * len(whole) and tiled.xyxy.max(axis=0)[2:].tolist() == [500, 300]
    assert wsod.load_model(stored, tile=500).detect(image, 0) == whole


def test_csv_goes_to_a_csv_file_and_never_over_the_user_s(stored, photos, tmp_path):
    command("detect", stored, photos, "-o", table := tmp_path / "boxes.csv")
    assert table.read_text("utf-8") == command("detect", stored, photos).stdout
    command("detect", stored, photos, "-o", table, "--labels", photos)
    rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    assert {(row["image"], row["class"]) for row in rows} == {("cat/a.png", "cat"), ("cat/b.png", "cat")}
    table.write_text(mine := table.read_text("utf-8") + "a note\n", "utf-8")
    assert "would overwrite" in refused("detect", stored, photos, "-o", table) and table.read_text("utf-8") == mine
    assert "boxes.json" in refused("detect", stored, photos, "-o", tmp_path / "boxes.json")
    assert not (tmp_path / "boxes.json").exists()


def test_stages_take_strings_and_python_can_draw(stored, photos, tmp_path):
    detections = wsod.detect(str(stored), str(photos), str(tmp_path / "d.h5"), tags=str(photos))
    assert detections == tmp_path / "d.h5"
    drawn = wsod.draw(str(detections), str(tmp_path / "drawn"), wsod.settings.DrawSettings(True), model=str(stored))
    assert {"a.png.jpg", "a.png.cat.heat.jpeg"} <= {path.name for path in (drawn / "cat").iterdir()}
    assert pickle.loads(pickle.dumps(wsod.detect)) is wsod.detect


def test_masks_tint_each_image_s_own_objects(stored, photos, tmp_path, monkeypatch):
    def outlines_of(detections, *_):
        return [[np.array([(0, 0), (200, 0), (0, 150)])] if row == 1 else [] for row in detections.box_images]

    monkeypatch.setattr("wsod.stages.draw.outlines_of", outlines_of)
    monkeypatch.setattr("wsod.stages.draw.segmenter_folder", Path)
    command("detect", stored, photos, "--top", 1, "--draw", tmp_path / "plain")
    command("detect", stored, photos, "--top", 1, "--draw", tmp_path / "masks", "--masks")
    for name, tinted in [("a", False), ("b", True)]:
        plain, masked = (np.asarray(Image.open(tmp_path / kind / f"cat/{name}.png.jpg")) for kind in ("plain", "masks"))
        assert (plain != masked)[:100, :100].any() == tinted and (plain == masked)[-100:, -100:].all()
    assert "wsod export" in refused("detect", stored, photos, "--masks")


def test_strings_become_what_the_annotations_ask_for(photos):
    def stage(data: Dataset, tags: Tags | None, files: Sequence[Path], name: str, folder: Path | None = None):
        return type(data), type(tags), files, name, folder

    found = taking_strings(stage)(str(photos), wsod.read_dataset(photos), ["a"], "b", folder="c")
    assert found == (Dataset, Tags, [Path("a")], "b", Path("c"))


def test_all_settings_import_from_one_place():
    for module in pkgutil.iter_modules(wsod.settings.__path__, "wsod.settings."):
        names = {name for name in vars(importlib.import_module(module.name)) if name[1:].endswith("Settings")}
        assert names <= set(wsod.settings.__all__)


def test_wsod_adds_no_warning_filter():
    """Libraries add theirs, so this looks at who makes each call."""
    script = """
import sys, warnings
callers = []
def noting(function):
    return lambda *args, **kwargs: (callers.append(sys._getframe(1).f_globals["__name__"]), function(*args, **kwargs))
warnings.filterwarnings, warnings.simplefilter = noting(warnings.filterwarnings), noting(warnings.simplefilter)
import wsod, wsod.networks.devices
wsod.load_model, wsod.run
assert not [name for name in callers if name.startswith("wsod")], callers
"""
    subprocess.run([sys.executable, "-c", script], check=True)
