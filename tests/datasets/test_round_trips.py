"""Any data set survives each export, and reads back onto the images that it was made from."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import detections_file, paint, submitted

from wsod.artifacts.records import read_records
from wsod.artifacts.run_tags import RunTags, write_run_tags
from wsod.datasets import read_dataset
from wsod.datasets.copies import original_digest
from wsod.datasets.model import Dataset, Entry, Instance
from wsod.matching.truth import true_objects
from wsod.settings.export import ExportSettings
from wsod.stages.evaluate import evaluate
from wsod.stages.export import export

DATA_SETS = {"csv": "x.csv", "coco": "x.json", "label-studio": "x.json"}
DATA_SETS |= {"voc": "x/ImageSets/Main/trainval.txt", "yolo": "x/data.yaml"}
RESULTS = {"csv": "x.csv", "coco": "x.json", "coco-results": "x.json", "voc-results": "x"}
SIZE = 61, 37
FOLDERS = "", "cat/", "dog/", "images/", "a b/é/"
STEMS = "a", "A", "IMG", "IMG 1", "0012", "a.1", "=1+1", "#2", "猫", "50%25", 'it\'s, "x"'
BROKEN_STEMS = "two\nlines", "old\rmac", " lead"
CLASSES = "cat", "hot dog", "=1+1", "a,b;c", "007", "../up", "<b>&", "猫", "x: y"


def scenes(stems):
    """By path: whether the image is stored turned, and its boxes."""
    paths = st.tuples(*map(st.sampled_from, (FOLDERS, stems, (".jpg", ".JPEG", ".png", ".bmp")))).map("".join)
    boxes = st.tuples(st.floats(0, 40), st.floats(0, 20), st.floats(2, 21), st.floats(2, 17))
    objects = st.tuples(st.sampled_from(CLASSES), boxes.map(lambda box: (*box[:2], box[0] + box[2], box[1] + box[3])))
    some = st.dictionaries(paths, st.tuples(st.booleans(), st.lists(objects, max_size=3)), min_size=1, max_size=5)
    return some.filter(lambda scene: any(placed for _, placed in scene.values()))


def make_run(folder, scene):
    turn = Image.Exif()
    turn[274] = 6
    paint(folder / "photos", scene, SIZE)
    for path, (turned, _) in scene.items():
        if turned and not path.endswith(".bmp"):
            with Image.open(folder / "photos" / path) as image:
                image.transpose(Image.Transpose.ROTATE_90).save(folder / "photos" / path, exif=turn)
    entries = [
        Entry(path, path, [name for name, _ in placed], [Instance(*one) for one in placed])
        for path, (_, placed) in scene.items()
    ]
    data = Dataset(folder / "photos", folder / "photos", entries)
    found = {path: [(name, 0.9, box) for name, box in placed] for path, (_, placed) in scene.items()}
    records = read_records(detections_file(folder / "out/detections.h5", data, found, SIZE), "detections")
    write_run_tags(folder / "out", RunTags(data.tags(), records.catalogue.digests))
    return data, records


ONE = [("cat", (1, 2, 30, 20))]


@pytest.mark.parametrize("form", DATA_SETS)
@settings(max_examples=15)
@given(scenes(STEMS))
@example({"IMG.jpg": (False, ONE), "IMG 1.jpg": (True, ONE), "IMG 1.png": (False, []), "cat/IMG.jpg": (True, [])})
@example({"cat/a.jpg": (True, ONE), "dog/0012.bmp": (False, ONE)})
def test_a_data_set_reads_back_whole(form, scene):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data, records = make_run(folder, scene)
        export(folder / "out", folder / DATA_SETS[form].partition("/")[0], form)
        path = submitted(folder / DATA_SETS[form]) if form == "label-studio" else folder / DATA_SETS[form]
        read = read_dataset(path, None if form in ("voc", "yolo") else data.root)
        objects = true_objects(read, records, records.header.classes)
        assert sorted(objects) == list(range(len(scene)))
        for row, found in objects.items():
            assert found.classes.tolist() == records.field("box_classes", row).tolist()
            assert np.allclose(found.boxes, records.field("boxes", row), rtol=0, atol=0.501 if form == "voc" else 0.011)


@pytest.mark.parametrize("form", RESULTS)
@settings(max_examples=15)
@given(scenes(STEMS + BROKEN_STEMS))
@example({f"{stem}.jpg": (False, ONE) for stem in BROKEN_STEMS})
@example({"a.jpg": (False, ONE), "cat/b.jpg": (False, ONE)})
def test_results_find_their_images_again(form, scene):
    with TemporaryDirectory() as scratch:
        data, records = make_run(Path(scratch), scene)
        results = export(records.path, Path(scratch, RESULTS[form]), form, ExportSettings(min_score=0))
        assert evaluate(results, data).mean.map == evaluate(records.path, data).mean.map


def test_a_copy_that_was_resized_is_no_longer_its_original(tmp_path):
    data, records = make_run(tmp_path, {"a.jpg": (True, ONE)})
    copy = export(tmp_path / "out", tmp_path / "x", "yolo") / "images/a.jpg"
    assert original_digest(copy) == records.catalogue.digests[0]
    assert evaluate(records.path, replace(data, root=copy.parent)).mean.map == 1
    with Image.open(copy) as image:
        image.resize((30, 18)).save(copy)
    assert original_digest(copy) is None


def test_a_voc_export_lists_each_image_once_and_names_its_classes(tmp_path):
    make_run(tmp_path, {f"{name}.jpg": (False, ONE) for name in "abcd"})
    folder = export(tmp_path / "out", tmp_path / "x", "voc", ExportSettings(val=0.25))
    assert sorted(name for path in folder.glob("ImageSets/*/*") for name in path.read_text().split()) == list("abcd")
    assert len(read_dataset(folder / "ImageSets/trainval.txt").entries) == 4
    assert (folder / "labelmap.txt").read_text().splitlines()[1:] == ["background:::", "cat:::"]
