"""Exports, read back by other people's readers and by ours."""

import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from conftest import refused, wsod
from globox import AnnotationSet
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from samples import FOUND, SCENES, as_coco, as_voc, coco_content, detections_file, paint, write

from wsod.datasets import read_dataset
from wsod.datasets.images import load_image
from wsod.datasets.writers.content import file_names
from wsod.stages.evaluate import evaluate

OUTPUTS = {form: "out.json" for form in ("coco", "coco-results", "label-studio")} | {
    "csv": "out.csv",
    "voc-results": "out",
}
OUTPUTS |= {"voc": "out", "yolo": "out"}
DATA = {"voc": "out/ImageSets/Main/trainval.txt", "yolo": "out/data.yaml"}


@pytest.fixture
def detections(tmp_path):
    return detections_file(tmp_path / "d.h5", as_voc(tmp_path / "voc"))


def exported(detections, form, *options):
    wsod("export", detections, "--format", form, "-o", output := detections.with_name(OUTPUTS[form]), *options)
    return output


def flat(boxes_by_image):
    return [(image, name, *box) for image, boxes in sorted(boxes_by_image.items()) for name, *_, box in boxes]


def assert_same(read, expected, tolerance):
    assert [row[:2] for row in flat(read)] == [row[:2] for row in flat(expected)]
    assert np.allclose([row[2:] for row in flat(read)], [row[2:] for row in flat(expected)], rtol=0, atol=tolerance)


def test_globox_reads_the_same_boxes(detections):
    def read(annotations, offset=0):
        return {item.image_id: [(b.label, np.subtract(b.ltrb, offset)) for b in item.boxes] for item in annotations}

    assert_same(read(AnnotationSet.from_coco(exported(detections, "coco", "--min-score", 0))), FOUND, 0.01)
    voc = AnnotationSet.from_pascal_voc(exported(detections, "voc", "--min-score", 0) / "Annotations")
    assert_same(read(voc, [1, 1, 0, 0]), FOUND, 0.5)
    folder = exported(detections, "yolo", "--min-score", 0)
    names = {str(key): name for key, name in yaml.safe_load((folder / "data.yaml").read_text())["names"].items()}
    yolo = AnnotationSet.from_yolo_v5(folder / "labels", image_folder=folder / "images").map_labels(names)
    assert_same(read(yolo), FOUND, 0.01)


@pytest.mark.parametrize("image_ids", [(70, 0, 9, 4), ("x", "12", "007", "d")])
def test_pycocotools_scores_our_results_as_we_do(tmp_path, image_ids):
    data = as_coco(tmp_path, coco_content(dict(zip(SCENES, image_ids, strict=True))))
    detections = detections_file(tmp_path / "d.h5", tmp_path / "val2017")
    results = exported(detections, "coco-results", "--min-score", 0, "--ids", data)
    assert json.loads(results.read_text())[0] == {
        "image_id": image_ids[0],
        "category_id": 17,
        "bbox": [11, 5, 19, 22],
        "score": 0.9,
    }
    truth = COCO(data)
    scorer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    shutil.rmtree(tmp_path / "val2017")  # scoring needs no pictures
    for path in (detections, results):
        figures = json.loads(wsod("eval", path, "--truth", data, "--json", "-").stdout)
        assert [-1 if value is None else value for value in figures["coco"].values()] == pytest.approx(scorer.stats)
        assert np.mean([item["coco_ap"] for item in figures["classes"].values()]) == pytest.approx(scorer.stats[0])


def test_detections_on_coco_data_keep_its_ids(tmp_path):
    data = as_coco(tmp_path, coco_content(dict(zip(SCENES, (70, "12", 0, "d"), strict=True))))
    index = COCO(exported(detections_file(tmp_path / "d.h5", data), "coco"))
    assert list(index.imgs) == [70, "12", 0, "d"]
    assert {item["name"]: key for key, item in index.cats.items()} == {"cat": 17, "dog": 0}


def test_results_of_a_class_that_the_coco_file_lacks_are_left_out_of_its_scores(tmp_path):
    data = as_coco(tmp_path)
    detections = detections_file(tmp_path / "d.h5", data, FOUND | {"c.jpg": [("bird", 0.9, (0, 0, 9, 9))]})
    results = exported(detections, "coco-results", "--ids", data)
    assert "no such objects: bird" in wsod("eval", results, "--truth", data).stdout


def test_a_coco_data_set_is_whole(detections):
    index = COCO(exported(detections, "coco"))
    assert index.dataset["info"] and len(index.imgs) == 4 and list(index.anns) == [1, 2, 3, 4]
    assert all(item["segmentation"] == [] and item["iscrowd"] == 0 and item["area"] > 0 for item in index.anns.values())


@pytest.mark.parametrize("form", ["csv", "coco", "coco-results", "voc-results"])
def test_exported_results_score_as_the_original(detections, form):
    truth = read_dataset(detections.with_name("voc") / "ImageSets/Main/all.txt")
    assert evaluate(exported(detections, form, "--min-score", 0), truth) == evaluate(detections, truth)


def test_results_with_ids_need_the_truth_that_explains_them(tmp_path):
    results = write(tmp_path / "r.json", [{"image_id": 70, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 1}])
    assert "has no ids" in refused("eval", results, "--truth", as_voc(tmp_path / "voc"))
    assert "category_id 1 is not listed" in refused("eval", results, "--truth", data := as_coco(tmp_path))
    assert 'no "score"' in refused("eval", data, "--truth", data)
    assert evaluate(write(results, "[]"), read_dataset(data)).mean.map == 0


def test_label_studio_tasks_match_their_config(detections):
    tasks = json.loads(exported(detections, "label-studio", "--url-prefix", "/pictures/").read_text())
    config = ElementTree.parse(detections.with_name("out.config.xml"))
    region = tasks[0]["predictions"][0]["result"][0]
    assert [task["data"] for task in tasks] == [{"image": f"/pictures/{name}"} for name in SCENES]
    assert [region["value"][key] for key in ("x", "y", "width", "height")] == [13.75, 12.5, 23.75, 55]
    assert config.find("RectangleLabels").attrib == {"name": region["from_name"], "toName": region["to_name"]}
    assert config.find("Image").attrib == {"name": region["to_name"], "value": "$image"}
    assert region["value"]["rectanglelabels"] == [config.find("RectangleLabels/Label").get("value")] == ["cat"]


def test_tags_choose_the_classes_and_copies_pool_them(tmp_path):
    photos = paint(tmp_path / "photos", ["cat/a.jpg", "cat/b.jpg", "negative/c.jpg", "dog/d.jpg"])
    shutil.copy(photos / "cat/a.jpg", photos / "dog/a.jpg")
    folder = exported(detections_file(tmp_path / "d.h5", photos), "yolo", "--labels", photos, "--val", 0.5)
    splits = [read_dataset(f"{folder}/data.yaml:{split}").entries for split in ("train", "val")]
    assert {entry.path: entry.tags for entries in splits for entry in entries} == {
        "images/cat/a.jpg": ["cat", "dog"],
        "images/dog/a.jpg": ["cat", "dog"],
        "images/cat/b.jpg": ["cat"],
        "images/negative/c.jpg": [],
        "images/dog/d.jpg": ["dog"],
    }
    assert sorted(sum(entry.source_id == "a" for entry in entries) for entries in splits) == [0, 2]
    rows = [line.split() for path in folder.glob("labels/*/*.txt") for line in path.read_text().splitlines()]
    assert all(len(row) == 5 and all(0 <= float(cell) <= 1 for cell in row[1:]) for row in rows) and len(rows) == 6


def test_exported_images_are_upright_and_eight_bit_for_any_decoder(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    photos = paint(paint(tmp_path / "photos", ["a.jpg"], (40, 80), exif=exif), ["b.jpg"])
    Image.fromarray(np.full((40, 80), 2048, np.uint16)).save(photos / "c.tif")
    folder = exported(detections_file(tmp_path / "d.h5", photos), "yolo") / "images"
    with Image.open(folder / "a.jpg") as turned, Image.open(folder / "c.png") as deep:
        assert (turned.size, dict(turned.getexif()), deep.getpixel((0, 0))) == ((80, 40), {}, (128, 128, 128))
    assert (folder / "b.jpg").read_bytes() == (photos / "b.jpg").read_bytes()
    assert load_image(photos / "a.jpg", 80).size == (80, 40)


@pytest.mark.parametrize("form", OUTPUTS)
def test_odd_names_stay_text_and_inside_the_output(tmp_path, form):
    names = ["../../up", "<script>", "=1+1", 'it\'s "猫" 100%']
    images = ["../=a.jpg", "<b> é.jpg", "x/same.jpg", "y/same.jpg"]
    (tmp_path / "photos/deep").mkdir(parents=True)
    paint(tmp_path / "photos/deep", images)
    with (data := tmp_path / "photos/deep/t.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[image, name, 0, 0, 20, 20] for image, name in zip(images, names, strict=True)]
        csv.writer(file).writerows([["image", "class", "x0", "y0", "x1", "y1"], *rows])
    found = {image: [(name, 0.9, (0, 0, 20, 20))] for image, name in zip(images, names, strict=True)}
    detections = detections_file(tmp_path / "d.h5", data, found)
    before = set(tmp_path.rglob("*"))
    output = exported(detections, form)
    assert all("out" in path.relative_to(tmp_path).parts[0] for path in set(tmp_path.rglob("*")) - before)
    if form in ("voc", "yolo"):
        assert sorted(tag for entry in read_dataset(tmp_path / DATA[form]).entries for tag in entry.tags) == names
    elif form == "label-studio":
        assert [item.get("value") for item in ElementTree.parse(tmp_path / "out.config.xml").iter("Label")] == names
    else:
        assert evaluate(output, read_dataset(data)).mean.map == 1


@given(st.lists(st.text("aA./ \\\n", min_size=1, max_size=6).map(lambda name: name + ".jpg"), min_size=1, unique=True))
def test_file_names_differ_and_stay_inside(paths):
    names = file_names(paths)
    assert len({Path(f"{name.lower()}.txt") for name in names}) == len(paths)
    assert all(not name.startswith("/") and ".." not in name.split("/") and "\n" not in name for name in names)


def test_changed_images_are_not_exported_with_old_boxes(detections, tmp_path):
    (tmp_path / "voc/JPEGImages").rename(tmp_path / "moved")
    command = "export", detections, "--format", "yolo", "-o", tmp_path / "out"
    assert "4 pictures" in refused(*command) and not (tmp_path / "out").exists()
    wsod(*command, "--images", tmp_path / "moved")
    shutil.copy(tmp_path / "moved/a.jpg", tmp_path / "moved/b.jpg")
    assert "have changed: b.jpg" in refused(*command, "--images", tmp_path / "moved")
