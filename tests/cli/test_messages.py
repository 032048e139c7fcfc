"""Each mistake gets one message with the fault, and destroys nothing."""

import shutil

import h5py
import huggingface_hub
import numpy as np
import pytest
from conftest import refused, wsod
from PIL import Image


@pytest.fixture
def here(finished, shapes, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    shutil.copytree(shapes.parents[1], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


TRAIN, TEST = "ImageSets/Main/train.txt", "ImageSets/Main/test.txt"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("proposals nowhere -o new.h5", "nowhere does not exist"),
        ("proposals . -o new.h5", "is a VOC folder"),
        (f"proposals {TRAIN} -o features.h5", "It was left as it is"),
        (f"proposals {TRAIN} -o {TEST}", "It was left as it is"),
        (f"proposals {TRAIN} -o new.h5 --max-boxes 0", "must be at least 1"),
        (f"proposals {TRAIN} -o new.h5 --shard 2/2", "There is no shard"),
        (f"features {TRAIN} --proposals test-proposals.h5 -o new.h5", "lacks 18 of the 18 pictures"),
        (
            f"features {TRAIN} --proposals proposals.h5 -o features.h5 --backbone nonsense",
            "neither a pretrained timm model",
        ),
        (f"features {TRAIN} --proposals proposals.h5 -o features.h5 --device abacus", "cannot be used"),
        (f"train proposals.h5 --labels {TRAIN} -o new.h5", "is a proposals file, not a features file"),
        (f"train nothing.h5 --labels {TRAIN} -o new.h5", "nothing.h5 does not exist"),
        ("train features.h5 --labels JPEGImages -o new.h5", "has no tags"),
        (f"train features.h5 --labels {TRAIN} -o new.h5 --beta 0", "must be above 0"),
        (f"refine linear.h5 features.h5 --labels {TRAIN} -o linear.h5", "is the model to refine"),
        (f"refine linear.h5 features.h5 --labels {TRAIN} -o new.h5 --masks proposals.h5", "not a masks file"),
        ("detect features.h5 model.h5", "is a features file, not a model file"),
        ("detect model.h5 features.h5 --draw JPEGImages", "holds files that wsod did not draw"),
        (f"eval detections.h5 --truth {TEST}", "lacks 4 of the 4 pictures"),
        (f"eval detections.h5 --truth {TRAIN} --json model.h5", "would overwrite"),
    ],
)
def test_mistakes(here, command, message):
    before = {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}
    assert message in refused(*command.split())
    assert {path: path.read_bytes() for path in here.rglob("*") if path.is_file()} == before


def test_a_class_without_negatives_is_refused_before_any_work(here):
    (here / "tags.csv").write_text("image,label\ntrain000,fish\ntrain001,fish;house\n")
    assert "no negative picture for the class 'fish'" in refused("run", "tags.csv", "-o", "out", "--no-box-prior")
    assert not (here / "out").exists()


def test_a_changed_image_does_not_go_with_old_artifacts(here):
    shutil.copy("JPEGImages/test000.jpg", "JPEGImages/train003.jpg")
    assert "train003.jpg differ" in refused("features", TRAIN, "--proposals", "proposals.h5", "-o", "new.h5")
    assert "train003.jpg differ" in refused("train", "features.h5", "--labels", TRAIN, "-o", "new.h5")


def test_changed_tags_need_their_masks_again(here):
    (here / "Annotations/train003.xml").write_text(
        "<annotation>"
        + "".join(f"<object><name>{n}</name></object>" for n in ("fish", "flower", "house"))
        + "</annotation>"
    )
    inputs = "linear.h5", "features.h5", "--labels", TRAIN
    assert "other tags of train003.jpg" in refused("refine", *inputs, "--masks", "masks.h5", "-o", "new.h5")
    assert "1 of them computed now" in wsod("masks", *inputs, "-o", "masks.h5").stderr


def test_a_model_refuses_other_features(here):
    wsod("features", TEST, "--proposals", "test-proposals.h5", "-o", "small.h5", "--size", 56)
    assert "trained on other features" in refused("detect", "model.h5", "small.h5")


def test_a_model_that_cannot_be_downloaded(here, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    command = "features", TEST, "--proposals", "test-proposals.h5", "-o", "new.h5", "--size", 56
    assert "could not be downloaded" in refused(*command, "--backbone", "resnet152.a1_in1k")
    wsod(*command)  # cached weights need no network


def test_training_names_the_image_with_a_non_finite_value(here):
    with h5py.File("features.h5", "r+") as file:
        file["cells"][file["cell_offsets"][5] + 2, 7] = np.inf
    assert "train005.jpg has a non-finite" in refused("train", "features.h5", "--labels", TRAIN, "-o", "new.h5")


def test_training_says_whether_it_converged(here):
    command = "train", "features.h5", "--labels", TRAIN, "-o", "new.h5"
    assert "windows converged" in wsod(*command).stderr
    assert "did NOT converge" in wsod(*command, "--max-iterations", 2).stderr


def test_damaged_and_newer_artifacts(here):
    (here / "cut.h5").write_bytes((here / "features.h5").read_bytes()[:50000])
    assert "damaged or cut short" in refused("info", "cut.h5")
    with h5py.File("model.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "Upgrade wsod" in refused("info", "model.h5")


def test_boxes_drawn_on_a_sideways_image_are_refused(here):
    path = next(path for path in sorted(here.glob("Annotations/train*")) if "object" in path.read_text())
    with Image.open(here / "JPEGImages" / f"{path.stem}.jpg") as image:
        size = f"<size><width>{image.height}</width><height>{image.width}</height></size>"
    path.write_text(path.read_text().replace("<annotation>", "<annotation>" + size))
    assert "EXIF" in refused("eval", "detections.h5", "--truth", TRAIN)


def test_other_weights_from_the_same_inputs_do_not_reuse_detections(here):
    with h5py.File("model.h5", "r+") as file:
        file["head/output.bias"][0] += 1
    assert "18 of them computed now" in wsod("detect", "model.h5", "features.h5", "-o", "detections.h5").stderr
