"""The box prior, and the choice among candidates, on synthetic pictures with real weights."""

import shutil

import numpy as np
import pytest
from conftest import SMALL_RUN, refused, wsod

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.artifacts.summary import read_summary
from wsod.boxes import area, as_boxes, pairwise_iou
from wsod.datasets import read_dataset
from wsod.datasets.corrections import Correction, Judgement
from wsod.datasets.model import Instance
from wsod.pseudo_boxes.guessing import Guessing
from wsod.pseudo_boxes.labelling import distinct_boxes
from wsod.stages.evaluate import evaluate


@pytest.fixture
def data(shapes):
    return read_dataset(shapes / "train.txt")


@pytest.fixture
def guess(finished, data, tmp_path):
    def with_corrections(corrections):
        linear, features, masks, prior = (finished / f"{name}.h5" for name in ("linear", "features", "masks", "prior"))
        guessing = Guessing.of(linear, features, data.tags(), masks, prior, None, corrections)
        return confident_detections(guessing.write(tmp_path / "guessed.h5"))

    return with_corrections


def test_the_prior_has_a_box_on_every_object(finished, shapes):
    assert "recall at IoU 0.5: 1.000" in wsod("info", finished / "prior.h5", "--truth", shapes / "train.txt").stdout


def test_the_pseudo_boxes_are_on_the_objects(finished, data):
    assert evaluate(finished / "pseudo-boxes.h5", data).mean.map > 0.8


def test_a_few_boxes_change_the_pseudo_boxes_of_the_other_images(finished, data, guess):
    """The person means a part: the box prior's likeliest one that has about a fifth of the object's area."""
    prior, parts = read_records(finished / "prior.h5", "prior"), {}
    for row, entry in enumerate(data.entries[:8]):
        boxes = prior.field("boxes", row)
        wholes = as_boxes([instance.box for instance in entry.instances])
        overlaps = pairwise_iou(wholes, boxes) * (area(boxes) < area(wholes)[:, None] / 3)
        chosen = boxes[(overlaps > 0.1).argmax(axis=1)].tolist()
        instances = tuple(Instance(true.name, tuple(box)) for true, box in zip(entry.instances, chosen, strict=True))
        parts[prior.catalogue.digests[row]] = Correction(entry.path, instances)

    def median_area(found):
        return np.median(area(found.boxes)[found.box_images >= 8])

    assert median_area(guess(parts)) < 0.6 * median_area(guess({}))


def test_a_rejected_box_goes_and_an_accepted_one_stays(finished, guess):
    before, digests = guess({}), read_records(finished / "features.h5", "features").catalogue.digests
    (no, yes), odd = before.box_images[[0, -1]], (3.0, 4.0, 50.0, 60.0)
    answers = {
        digests[no]: Judgement(before.classes[before.box_classes[0]], tuple(before.boxes[0].tolist()), False),
        digests[yes]: Judgement(before.classes[before.box_classes[-1]], odd, True),
    }
    after = guess({digest: Correction("", judgements=(answer,)) for digest, answer in answers.items()})
    left = after.boxes[(after.box_images == no) & (after.box_classes == before.box_classes[0])]
    assert pairwise_iou(before.boxes[:1], left).max(initial=0) < 0.7
    assert pairwise_iou(as_boxes(odd), after.boxes[after.box_images == yes]).max() > 0.999


def test_one_box_stands_for_each_object_and_a_part_is_not_one():
    boxes = as_boxes([(0, 0, 10, 10), (0, 0, 10, 11), (2, 2, 5, 5), (20, 0, 30, 10), (40, 0, 50, 10)])
    found, scores = distinct_boxes(boxes, np.array([2, 2, -1, 1, -4], np.float32))
    assert found.tolist() == [[0, 0, 10, 10.5], [20, 0, 30, 10]] and scores[0] > scores[1]


def test_a_class_with_no_negatives_is_learned_from_its_name(finished, data, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.head.training.MIN_STEPS", 10)
    shutil.copytree(finished, out := tmp_path / "out")
    entries = [entry for entry in data.entries if "fish" in entry.tags]
    (table := tmp_path / "fish.csv").write_text("image,label\n" + "".join(f"{entry.path},fish\n" for entry in entries))
    command = "run", table, "--images", data.root, "-o", out, *SMALL_RUN
    assert "no negative picture" in refused(*command, "--no-box-prior")
    wsod(*command)
    assert "trained from its name" in read_summary(out).classes["fish"].reason
    assert read_model(out / "model.h5").header.classes == ["fish"]
    best = [
        found.boxes[:1]
        for found in confident_detections(read_records(out / "pseudo-boxes.h5", "detections")).by_image()
    ]
    fish = [as_boxes([true.box for true in entry.instances if true.name == "fish"]) for entry in entries]
    assert np.mean([pairwise_iou(*pair).max() > 0.5 for pair in zip(best, fish, strict=True)]) > 0.6
