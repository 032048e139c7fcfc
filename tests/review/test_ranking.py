"""Which pictures are worth a person's time."""

import shutil
from itertools import islice

import numpy as np
from samples import detections_file, paint

from wsod.artifacts.files import Header
from wsod.artifacts.records import read_records, write_records
from wsod.review.ranking import rank_images

BOX = 10, 10, 30, 30


def guesses(folder, found):
    return read_records(detections_file(folder / "guesses.h5", paint(folder / "photos", found), found), "detections")


def ranked(records, count=None, **options):
    return [records.catalogue.images[pick.row] for pick in islice(rank_images(records, **options), count)]


def test_typical_pictures_of_each_look_come_before_an_outlier(tmp_path):
    looks = {"common": (6, [1, 0, 0]), "rarer": (3, [0, 1, 0]), "odd": (1, [0, 0, 1])}
    names = [f"{look}-{index}.png" for look, (count, _) in looks.items() for index in range(count)]
    records = guesses(tmp_path, {name: [("cat", 0.6 if "odd" in name else 0.9, BOX)] for name in names})

    def features(row):
        cells = np.tile(np.float16(looks[records.catalogue.images[row].split("-")[0]][1]), (8, 1))
        return {"cells": cells, "grids": np.array([4, 2]), "sizes": np.array([80, 40])}

    write_records(tmp_path / "features.h5", Header("features", {}), records.catalogue, features)
    assert ranked(records, 2) == ["common-0.png", "rarer-0.png"]
    assert ranked(records, 1, boxed=[records.catalogue.images.index("common-3.png")]) == ["rarer-0.png"]


def test_several_objects_and_doubt_come_first_and_a_crowd_last(tmp_path):
    counts = {"sure.png": (1, 0.99), "unsure.png": (1, 0.6), "several.png": (4, 0.9), "crowd.png": (60, 0.9)}
    found = {name: [("cat", score, BOX)] * count for name, (count, score) in counts.items()}
    assert ranked(guesses(tmp_path, found)) == ["several.png", "unsure.png", "sure.png", "crowd.png"]


def test_classes_take_turns_and_each_picture_comes_once(tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.review.ranking.POOL", 2)
    found = {f"{index}.png": [("cat", 0.9, BOX), ("dog", 0.9 if index < 4 else 0.1, BOX)] for index in range(7)}
    paint(tmp_path / "photos", [*found, "empty.png"])
    shutil.copy(tmp_path / "photos/0.png", tmp_path / "photos/copy.png")
    path = detections_file(tmp_path / "guesses.h5", tmp_path / "photos", found | {"copy.png": found["0.png"]})
    records = read_records(path, "detections")
    assert [pick.column for pick in rank_images(records)][:4] == [0, 1, 0, 1]
    assert sorted(ranked(records)) == list(found)

    labels = np.full((len(records), 2), -1, np.int8)
    labels[records.catalogue.images.index("empty.png"), 1] = 1
    assert ranked(records, labels=labels) == ["empty.png"]
