"""True boxes for some pictures, and a head on features of its own."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import SMALL_RUN, refused, wsod

from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.boxes import iou
from wsod.datasets import read_dataset
from wsod.matching.training_set import TrainingSet
from wsod.pipeline.run import run
from wsod.settings import FeatureSettings, RunSettings


def refine(finished, shapes, output, *flags):
    inputs = finished / "linear.h5", finished / "features.h5", "--labels", shapes / "train.txt"
    return "refine", *inputs, "--width", 32, "-o", output, *flags


def box_table(path, rows):
    path.write_text("filename,class,xmin,ymin,xmax,ymax\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def test_the_head_follows_true_boxes_where_they_differ_from_its_own(shapes, finished, tmp_path):
    """These boxes hold the upper half of each object, which no tag could teach."""
    data = read_dataset(shapes / "train.txt")
    halves = [
        (entry.path, kept.name, *kept.box[:3], (kept.box[1] + kept.box[3]) / 2)
        for entry in data.entries
        for kept in entry.instances
    ]
    table = box_table(tmp_path / "boxes.csv", halves)
    wsod(*refine(finished, shapes, tmp_path / "m.h5", "--boxes", table, "--images", data.root))
    wsod("detect", tmp_path / "m.h5", finished / "features.h5", "--top", 1, "-o", tmp_path / "d.h5")

    def overlap(path):
        found = read_records(path, "detections")
        records = (found[found.catalogue.images.index(row[0])] for row in halves)
        boxes = [
            kept["boxes"][kept["box_classes"] == found.header.classes.index(row[1])][0]
            for kept, row in zip(records, halves, strict=True)
        ]
        return iou(np.array(boxes), np.array([row[2:] for row in halves])).mean()

    assert overlap(tmp_path / "d.h5") > overlap(finished / "detections.h5") + 0.1


def test_a_tag_without_a_box_is_not_taken_for_background(shapes, finished, tmp_path):
    data = read_dataset(shapes / "train.txt")
    tags = data.tags()
    row = int((tags.labels > 0).sum(axis=1).argmax())
    boxed, unboxed = np.flatnonzero(tags.labels[row] > 0)[:2]
    table = read_dataset(box_table(tmp_path / "b.csv", [(tags.paths[row], tags.classes[boxed], 1, 1, 9, 9)]), data.root)
    training_set = TrainingSet.of(read_records(finished / "features.h5", "features"), tags, tags.classes, table)
    assert (training_set.labels[row, boxed], training_set.labels[row, unboxed]) == (1, 0)
    assert training_set.unboxed == [index for index in range(len(tags.paths)) if index != row]


def test_a_listed_picture_without_boxes_learns_from_its_tags(shapes, finished):
    data = read_dataset(shapes / "train.txt")
    tags, kept = data.tags(), next(index for index, entry in enumerate(data.entries) if entry.instances)
    few = [
        entry if index == kept else replace(entry, tags=[], instances=[]) for index, entry in enumerate(data.entries)
    ]
    features = read_records(finished / "features.h5", "features")
    training_set = TrainingSet.of(features, tags, tags.classes, replace(data, entries=few))
    assert np.array_equal(training_set.labels, tags.labels) and len(training_set.unboxed) == len(few) - 1


def test_useless_boxes_are_refused_before_any_work(shapes, tmp_path):
    root = shapes.parents[1] / "JPEGImages"
    run = "run", shapes / "train.txt", "-o", tmp_path / "out", "--images", root, "--boxes"
    (tags := tmp_path / "tags.csv").write_text("image,label\ntrain000.jpg,cat\n")
    assert "has no boxes" in refused(*run, tags)
    assert "no box of the classes" in refused(*run, box_table(tmp_path / "b.csv", [("train000.jpg", "x", 1, 1, 9, 9)]))
    assert "does not list" in refused(*run, shapes / "test.txt")
    assert "--no-refine" in refused(*run, shapes / "train.txt", "--no-refine")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("wsod.head.training.MIN_STEPS", 10)


def test_a_head_on_its_own_features_detects_at_their_first_size(shapes, finished, tmp_path, quick):
    flags = []
    for size in (84, 56):
        output = tmp_path / f"{size}.h5"
        wsod("features", shapes / "train.txt", "--proposals", finished / "proposals.h5", "--size", size, "-o", output)
        flags += ["--head-features", output]
    wsod(*refine(finished, shapes, model := tmp_path / "m.h5", "--epochs", 1, *flags))
    assert read_model(model).header.settings["features"]["size"] == 84
    wsod("detect", model, tmp_path / "84.h5", "-o", tmp_path / "d.h5")
    assert "other features" in refused("detect", model, finished / "features.h5")
    wsod("detect", model, shapes.parents[1] / "JPEGImages/test000.jpg", "--draw", tmp_path / "drawn", "--heat-maps")
    assert len(list((tmp_path / "drawn").glob("*.heat.jpeg"))) > 0


def test_the_best_preset_trains_on_its_own_features(shapes, tmp_path, quick):
    small = "--backbone", FeatureSettings.backbone, "--size", 64, "--mode", "single", "--no-masks", "--epochs", 1
    wsod("run", shapes / "train.txt", "--test", shapes / "test.txt", "-o", tmp_path, "--preset", "best", *small)
    assert {path.stem for path in tmp_path.glob("head-*")} == {"head-features-74"}
    assert read_model(tmp_path / "model.h5").header.settings["features"]["size"] == 74
    assert len(read_records(tmp_path / "test-detections.h5", "detections")) == 4


def test_a_run_with_several_head_sizes_detects_at_the_first(shapes, tmp_path, quick):
    sizes = tuple(FeatureSettings(size=size, attention=False) for size in (84, 56))
    settings = RunSettings(features=FeatureSettings(size=56), masks=None, head_features=sizes, choose_size=False)
    outcome = run(shapes / "train.txt", tmp_path, settings.varied(mode="single", epochs=1, tile=0))
    assert {path.stem for path in tmp_path.glob("head-*")} == {"head-features-84", "head-features-56"}
    assert read_model(outcome.model).settings.features.size == 84


def test_streamed_features_give_the_same_head(shapes, finished, tmp_path, quick, monkeypatch):
    wsod(*refine(finished, shapes, tmp_path / "held.h5", "--epochs", 1))
    monkeypatch.setattr("wsod.artifacts.files.MAPPED_BYTES", 0)
    monkeypatch.setattr("wsod.artifacts.streaming.memory_limit", lambda: 0)
    assert "read anew" in wsod(*refine(finished, shapes, tmp_path / "streamed.h5", "--epochs", 1)).stderr
    assert read_model(tmp_path / "held.h5").digest == read_model(tmp_path / "streamed.h5").digest


def test_a_second_run_redoes_only_what_changed(shapes, finished, tmp_path, quick):
    shutil.copytree(finished, out := tmp_path / "out")
    shutil.copytree(shapes.parents[1], data := tmp_path / "data")
    shutil.copy(data / "JPEGImages/test000.jpg", data / "JPEGImages/train001.jpg")
    retagged = next(path for path in sorted(data.glob("Annotations/train*.xml"))[2:] if "<object>" in path.read_text())
    retagged.write_text("<annotation/>")
    said = wsod("run", data / "ImageSets/Main/train.txt", "-o", out, *SMALL_RUN, "--epochs", 1).stderr
    for name, count in {"proposals": 1, "features": 1, "prior": 1}.items():
        assert f"{name}.h5: 18 images, {count} of them computed now" in said
    assert f"Wrote {out / 'model.h5'}" in said and f"Wrote {out / 'report.html'}" in said
    given = out / "linear.h5", out / "features.h5", "--labels", data / "ImageSets/Main/train.txt"
    wsod("masks", *given, "-o", tmp_path / "fresh.h5")
    kept, fresh = (read_records(path, "masks").arrays for path in (out / "masks.h5", tmp_path / "fresh.h5"))
    assert all(np.array_equal(kept[name], fresh[name]) for name in fresh)


def test_run_prints_its_plan_first_and_its_report_last(shapes, tmp_path):
    result = wsod("run", shapes / "train.txt", "-o", tmp_path, "--no-refine", "--size", 56, "--mode", "single")
    assert result.stderr.index("total") < result.stderr.index("Wrote")
    assert str(tmp_path / "report.html") in result.stdout.splitlines()[-2] and (tmp_path / "report.html").is_file()


def test_a_head_reads_details_only_where_the_features_have_them(finished, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.head.training.MIN_STEPS", 3)
    data, plain, model = shapes / "train.txt", tmp_path / "features.h5", tmp_path / "model.h5"
    wsod("features", data, "--proposals", finished / "proposals.h5", "--size", 224, "--no-details", "-o", plain)
    assert "without --no-details" in refused("detect", finished / "model.h5", plain)
    wsod("refine", finished / "linear.h5", plain, "--labels", data, "--boxes", data, "-o", model)
    widths = [len(read_model(path).groups["head"]["mean"]) for path in (finished / "model.h5", model)]
    assert widths == [4 * 384, 384]
    assert wsod("detect", model, finished / "test-features.h5", "--min-score", 0).stdout.count("\n") > 4
