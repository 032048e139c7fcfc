"""The Python interface, and drawing."""

import csv
import io
import shutil

import h5py
import numpy as np
import pytest
from conftest import refused
from conftest import wsod as command
from PIL import Image

import wsod
from wsod.report.fonts import Label, labels_for


@pytest.fixture(scope="module")
def model(finished):
    return wsod.load_model(str(finished / "model.h5"))


@pytest.fixture(scope="module")
def entry(shapes):
    return next(entry for entry in wsod.read_dataset(str(shapes / "train.txt")).entries if len(entry.tags) == 1)


@pytest.fixture(scope="module")
def photo(shapes, entry):
    return shapes.parents[1] / "JPEGImages" / entry.path


def test_a_path_an_image_and_an_array_give_the_command_s_boxes(model, finished, photo):
    printed = list(csv.reader(io.StringIO(command("detect", finished / "model.h5", photo, "--min-score", 0).stdout)))
    best = max(printed[1:], key=lambda row: float(row[2]))
    found = model.detect(str(photo), min_score=0)
    assert (len(found), found[0].label) == (len(printed) - 1, best[1])
    assert [found[0].score, *found[0].box] == pytest.approx([*map(float, best[2:])], abs=0.01)
    with Image.open(photo) as image:
        pixels = np.asarray(image)
        for same in (image, pixels, pixels / 255):
            assert model.detect(same, 0) == found
    assert model.detect(photo) == [box for box in found if box.score >= model.thresholds[box.label]]


@pytest.mark.parametrize("array", [np.zeros((3, 40, 60)), np.zeros((0, 4)), np.full((4, 4, 3), -1.0), np.zeros(5)])
def test_arrays_that_are_no_pictures_are_refused(model, array):
    with pytest.raises(wsod.UserError, match="array"):
        model.detect(array)


def test_a_48_megapixel_photo_gets_boxes_in_its_own_pixels(model, photo, tmp_path):
    with Image.open(photo) as image:
        image.resize((8000, 6000), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    small, large = (model.detect(path, 0)[0] for path in (photo, tmp_path / "large.jpg"))
    assert large.label == small.label and np.divide(large.box, 20) == pytest.approx(small.box, abs=12)


def test_each_stage_is_a_function(finished, shapes, tmp_path):
    assert all(callable(getattr(wsod, name)) and name in dir(wsod) for name in wsod.__all__)
    data = wsod.read_dataset(shapes / "test.txt")
    detections = wsod.detect(finished / "model.h5", finished / "test-features.h5", tmp_path / "d.h5")
    assert wsod.evaluate(detections, data) == wsod.evaluate(finished / "test-detections.h5", data)
    assert len(wsod.read_dataset(wsod.export(detections, tmp_path / "yolo", "yolo") / "data.yaml").entries) == 4


@pytest.mark.parametrize("stored", [False, True])
def test_heat_maps_are_hot_on_the_object(finished, photo, entry, shapes, tmp_path, stored):
    source = finished / "features.h5" if stored else photo
    options = "--labels", shapes / "train.txt", "--draw", tmp_path, "--heat-maps"
    command("detect", finished / "model.h5", source, *options)
    with Image.open(tmp_path / f"{photo.stem}.{entry.tags[0]}.heat.jpeg") as image:
        box = np.multiply(entry.instances[0].box, image.width / 400).tolist()
        assert np.asarray(image.crop(box))[..., 0].mean() > np.asarray(image)[..., 0].mean() + 30


def test_drawing_options_are_checked_before_any_work(finished, photo, tmp_path):
    with h5py.File(shutil.copy(finished / "linear.h5", tmp_path), "r+") as file:
        del file["cells"]
    start = "detect", tmp_path / "linear.h5", photo
    assert "has no class maps" in refused(*start, "--draw", tmp_path / "out", "--heat-maps")
    assert "cannot be read as a font" in refused(*start, "--draw", tmp_path / "out", "--font", photo)
    assert "Add --draw" in refused(*start, "--heat-maps")
    assert not (tmp_path / "out").exists()


def test_labels_get_a_font_that_has_their_letters_or_else_a_number(caplog):
    plain, private = labels_for(["cat (2)", "\U0010fffd"])
    assert (plain, private) == (Label("cat (2)", None), Label("#2", None)) and "as #2" in caplog.text
    assert not Label("кошка", None).is_legible()
    if Label("", "DejaVuSans.ttf").is_legible():
        assert [label.text for label in labels_for(["кошка", "żółw"])] == ["кошка", "żółw"]
