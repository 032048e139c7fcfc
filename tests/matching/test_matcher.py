"""Images are matched by content, then by path, and never with others of the same name."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import refused, wsod
from samples import FOUND, SCENES, as_table, detections_file, paint, write

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, read_model, write_model
from wsod.artifacts.records import read_records
from wsod.datasets import read_dataset
from wsod.datasets.names import match_names
from wsod.errors import UserError
from wsod.matching.matcher import Listing, match_images
from wsod.matching.models import trained_on, training_group
from wsod.matching.rows import labelled_rows, labels_by_row
from wsod.matching.truth import true_objects
from wsod.stages.evaluate import evaluate


@pytest.mark.parametrize(
    ("wanted", "available", "expected"),
    [
        (["cat/1.jpg", "cat/2", ".\\dog\\1.JPEG"], ["dog/1.jpg", "cat/1.jpg", "cat/2.png"], [1, 2, 0]),
        (["1.jpg", "/home/me/cat/2.jpg", "dog/3.jpg"], ["cat/1.jpg", "cat/2.jpg", "cat/3.jpg"], [0, 1, None]),
        (["a.jpg", "sub/a.jpg"], ["images/sub/a.jpg", "images/a.jpg"], [1, 0]),
        (["1.jpg", "2.jpg"], ["2.png", "1.png"], [1, 0]),
        (["3.jpg"], ["masks/3.png"], [None]),
        (["1.jpg", "3.jpg"], ["1.jpg", "3.png", "thumbnails/3.jpg"], [0, None]),
        (["1", "3"], ["1.jpg", "masks/1.png", "masks/3.png"], [0, None]),
        (["cat/1.jpg", "dog/1.jpg"], ["1.jpg"], [None, None]),
        (["1.jpg", "1", "1.jpg"], ["1.jpg"], [0, None, 0]),
    ],
)
def test_names_are_matched_one_to_one(wanted, available, expected):
    assert match_names(wanted, available, Path()) == expected


def test_a_name_that_fits_several_images_is_refused():
    with pytest.raises(UserError, match=r"could be any of cat/1\.jpg, dog/1\.jpg"):
        match_names(["1.jpg"], ["cat/1.jpg", "dog/1.jpg"], Path())


def test_repeated_stems_take_linear_time():
    paths = [f"{folder}/0.jpg" for folder in range(20_000)]
    start = time.process_time()
    assert match_names([f"/data/{path}" for path in paths], paths, Path()) == list(range(len(paths)))
    assert time.process_time() - start < 5  # comparing every pair takes minutes


def test_content_counts_before_names():
    available = Listing(Path(), ["a.jpg", "b.jpg", "copy.jpg", "d.jpg"], ["A", "B", "B", "D"])
    wanted = Listing(Path(), ["b.jpg", "x.jpg", "copy.jpg", "d", "a.jpg", "e.jpg"], ["A", "B", "B", "", "A", "E"])
    assert match_images(wanted, available) == [0, 1, 2, 3, 0, None]


def test_other_images_of_the_same_names_are_refused(tmp_path):
    detections, other = detections_file(tmp_path / "d.h5", as_table(tmp_path / "train")), as_table(tmp_path / "test")
    paint(tmp_path / "test", SCENES, quality=20)
    assert "a.jpg, b.jpg, c.jpg and 1 more differ" in refused("eval", detections, "--truth", other)
    assert "differ" in refused("export", detections, "--format", "csv", "--labels", other, "-o", tmp_path / "x.csv")
    with pytest.raises(UserError, match="other pictures"):
        true_objects(read_dataset(other), read_records(detections, "detections"), ["cat"])


def test_renamed_images_keep_their_boxes(tmp_path):
    detections = detections_file(tmp_path / "d.h5", table := as_table(tmp_path / "photos"))
    expected, text = evaluate(detections, table), table.read_text()
    for name, new in zip(SCENES, ["d.jpeg", "upload-7.jpg", "x.jpg", "a.jpeg"], strict=True):
        table.with_name(name).rename(table.with_name(new))
        text = text.replace(name, new)
    assert evaluate(str(detections), str(write(table, text))) == expected


def test_an_image_in_two_class_folders_has_both_tags_everywhere(tmp_path):
    photos = paint(tmp_path / "photos", ["cat/a.jpg", "cat/b.jpg", "dog/d.jpg"])
    shutil.copy(photos / "cat/a.jpg", photos / "dog/a.jpg")
    records = read_records(detections_file(tmp_path / "d.h5", photos), "detections")
    tags, both = read_dataset(photos).tags(), [[1, 1], [1, -1], [1, 1], [-1, 1]]
    assert labelled_rows(records, tags, tags.classes).labels.tolist() == both
    assert labelled_rows(records, tags, tags.classes, lambda _: slice(0)).labels.tolist() == both
    assert labels_by_row(records.catalogue, tags, tags.classes, complete=True).tolist() == both
    assert labels_by_row(records.catalogue.subset([0]), tags, tags.classes).tolist() == [[1, 1]]
    assert evaluate(records.path, photos).classes["cat"].classification_map == 1
    with pytest.raises(UserError, match=r"does not list cat/b\.jpg"):
        some = replace(tags, paths=tags.paths[2:], labels=tags.labels[2:])
        labels_by_row(records.catalogue, some, tags.classes, complete=True)


def test_copies_of_training_images_are_left_out_of_the_scores(tmp_path):
    def figures(path, *options):
        return json.loads(wsod("eval", path, "--truth", truth, "--json", "-", *options).stdout)

    truth, training = as_table(tmp_path / "test"), paint(tmp_path / "train", ["cat/other.jpg"])
    assert (training / "cat/other.jpg").read_bytes() == truth.with_name("a.jpg").read_bytes()
    marked = detections_file(tmp_path / "marked.h5", truth, trained_on=["a.jpg"])
    wsod("export", marked, "--format", "csv", "--min-score", 0, "-o", table := tmp_path / "found.csv")
    for scores in (figures(marked), figures(table, "--training", training)):
        assert (scores["n_images"], scores["n_objects"], scores["corloc"]) == (3, 3, 1)
        assert "1 of the 4 pictures are byte copies of training pictures" in scores["notes"][0]
    assert figures(marked, "--keep-training")["corloc"] == 0.75
    whole = figures(detections_file(tmp_path / "all.h5", truth, trained_on=FOUND))
    assert whole["n_images"] == 4 and "not test scores" in whole["notes"][0]


def test_a_model_knows_its_training_images(tmp_path):
    catalogue = read_records(detections_file(tmp_path / "d.h5", as_table(tmp_path)), "detections").catalogue
    write_model(StoredModel(tmp_path / "m.h5", Header("model", {}), 0.5, training_group(catalogue, [3, 1])))
    assert np.flatnonzero(trained_on(read_model(tmp_path / "m.h5"), catalogue.digests)).tolist() == [1, 3]
