import json
import shutil

import h5py
import numpy as np
import pytest
from samples import FOUND, as_table, detections_file, paint, write

from wsod.artifacts.corrections import save_boxes, save_judgement
from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, read_model, write_model
from wsod.artifacts.run_tags import read_run_tags
from wsod.artifacts.summary import Contradiction, read_summary
from wsod.datasets import read_dataset
from wsod.datasets.corrections import Judgement
from wsod.datasets.model import Instance
from wsod.report.verdicts import verdict_text
from wsod.stages.summary import make_summary, refresh_summary

LABELS = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (10, 1))
CHECKS = {
    "scores": np.tile([[0.9, 0.5], [0.8, 0.5], [0.7, 0.5], [0.1, 0.5]], (10, 1)),
    "labels": LABELS,
    "agreement": np.array([0.9, np.nan]),
    "sides": np.array([5.0, 5.0]),
}


def train(folder, name):
    groups = {"checks": CHECKS, "thresholds": {"classes": np.array([0.6, 0.4])}}
    write_model(StoredModel(folder / "model.h5", Header("model", {}, {}, name, ["cat", "dog"]), 0.5, groups))
    return read_model(folder / "model.h5").digest


@pytest.fixture
def out(tmp_path):
    train(out := tmp_path / "out", "first")
    detections_file(out / "detections.h5", data := as_table(tmp_path / "data"))
    make_summary(out, read_dataset(data))
    return out


def judge(out, model, answers, sampled=True):
    for index, answer in enumerate(answers):
        judgement = Judgement("Cat", (0, 0, 9, index + 100 * sampled), answer, sampled, model)
        save_judgement(out, read_run_tags(out).digests[0], "a.jpg", judgement)
    return refresh_summary(out)


def test_the_file_has_a_verdict_and_its_figures_for_each_class(out):
    cat, dog = json.loads((out / "summary.json").read_text())["classes"].values()
    assert (cat["verdict"], cat["threshold"], dog["verdict"], dog["threshold"]) == (
        "unchecked",
        0.6,
        "not learned",
        0.4,
    )
    assert [cat["held_out"][name] for name in ("precision", "recall", "false_alarms")] == [2 / 3, 1, 0.5]
    assert dog["agreement"] is None and "no better than chance" in dog["reason"]
    assert read_summary(out) == refresh_summary(out)
    text = verdict_text(read_summary(out))
    assert text.index("dog — not learned") < text.index("cat — unchecked") and text.count("Next: ") == 2


def test_only_the_latest_random_sample_gives_the_precision(out):
    first = read_summary(out).model
    assert judge(out, first, [True] * 9, sampled=False).classes["cat"].verdict == "unchecked"
    assert "cat — checked: bad" in verdict_text(judge(out, first, [True] + [False] * 9))
    second = train(out, "second")
    assert "cat — checked earlier: bad" in verdict_text(judge(out, second, [True] * 2))
    sample = judge(out, second, [True] * 6).classes["cat"].box_precision
    assert (sample.accepted, sample.judged, sample.current) == (6, 6, True)
    train(out, "third")
    sample = refresh_summary(out).classes["cat"].box_precision
    assert (sample.judged, sample.current) == (6, False)


def test_corrections_that_contradict_a_tag_are_reported(out):
    assert not read_summary(out).advice
    _, with_cat, negative, _ = read_run_tags(out).digests
    for digest in (with_cat, negative):
        save_boxes(out, digest, "", (Instance("dog", (1, 1, 9, 9)),))
    summary = refresh_summary(out)
    assert summary.contradictions == [
        Contradiction("b.jpg", "cat", False),
        Contradiction("b.jpg", "dog", True),
        Contradiction("c.jpg", "dog", True),
    ]
    assert "b.jpg has no 'cat'" in summary.advice[0] and "look alike" in summary.advice[1]


def test_test_tags_are_scored_without_the_copies_of_training_pictures(out, tmp_path):
    paint(tmp_path / "test", FOUND, quality=50)
    shutil.copy(tmp_path / "data/b.jpg", tmp_path / "test")
    test = write(tmp_path / "test/tags.csv", "image,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat\nd.jpg,dog\n")
    with h5py.File(detections_file(out / "test-detections.h5", test), "r+") as file:
        file.attrs["inputs"] = json.dumps({"model": read_summary(out).model})
    make_summary(out, read_dataset(tmp_path / "data/boxes.csv"), read_dataset(test))
    scores = refresh_summary(out).classes["cat"].test
    assert (scores.positives, scores.negatives, scores.recall, scores.false_alarms) == (2, 1, 0.5, 0)
    assert "tags of test pictures" in verdict_text(read_summary(out))


def test_a_folder_with_no_tags_has_no_summary(tmp_path):
    assert refresh_summary(tmp_path) is None and read_summary(tmp_path) is None
