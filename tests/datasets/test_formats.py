"""COCO, YOLO and tables of boxes, as tools and people write them."""

import json
import os
import shutil

import pytest
from conftest import refused, wsod
from PIL import Image
from samples import SCENES, as_coco, as_table, as_voc, as_yolo, coco_content, contents, detections_file, paint, write

from wsod.datasets import read_dataset
from wsod.datasets.readers.coco import id_as_text, id_from_text
from wsod.errors import UserError
from wsod.stages.evaluate import evaluate

FORMS = as_voc, as_coco, as_yolo, as_table


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tags_boxes_and_scores(tmp_path, form):
    voc, data = as_voc(tmp_path / "voc"), form(tmp_path / "data")
    tags = read_dataset(data).tags()
    assert (tags.classes, tags.labels.tolist()) == (["cat", "dog"], [[1, 1], [1, -1], [-1, -1], [-1, 1]])
    assert contents(data) == SCENES
    detections = detections_file(tmp_path / "d.h5", voc)
    scores = evaluate(detections, read_dataset(data))
    assert scores == evaluate(detections, read_dataset(voc)) and 0.5 < scores.mean.map < 0.7


@pytest.mark.parametrize("form", FORMS)
def test_images_of_every_form_can_be_elsewhere(tmp_path, form):
    data = form(tmp_path / "deep/data")
    (tmp_path / "moved").mkdir()
    for image in list((tmp_path / "deep").rglob("*.jpg")):
        image.rename(tmp_path / "moved" / image.name)
    assert contents(data, tmp_path / "moved") == SCENES
    assert all((tmp_path / "moved" / path).is_file() for path in read_dataset(data, tmp_path / "moved").paths)


def test_coco_with_string_ids_repeated_ids_and_no_iscrowd(tmp_path, caplog):
    content = coco_content({"a.jpg": "x-1", "b.jpg": "12", "c.jpg": "007", "d.jpg": "d"})
    for annotation in content["annotations"]:
        annotation.update(id=0, category_id=str(annotation["category_id"]))
        del annotation["iscrowd"], annotation["area"]
    content["categories"].append({"id": 90, "name": "pets"})
    data = as_coco(tmp_path, content)
    assert contents(data) == SCENES
    assert read_dataset(data).tags().classes == ["cat", "dog"] and "left out: pets" in caplog.text


@pytest.mark.parametrize("key", [12, -1, "12", "007", '"12"', '"', "a b", "-", "²"])
def test_coco_ids_keep_their_type(key):
    assert id_from_text(id_as_text(key)) == key


def test_a_crowd_gives_a_tag_and_is_ignored_in_scoring(tmp_path):
    content = coco_content()
    content["annotations"].append({"image_id": 9, "category_id": 17, "bbox": [0, 0, 80, 40], "iscrowd": 1})
    data = as_coco(tmp_path, content)
    found = {image: [(name, 0.5, box) for name, box in placed] for image, placed in SCENES.items()}
    found["c.jpg"] = [("cat", 0.99, (5, 5, 15, 15)), ("cat", 0.98, (0, 0, 80, 40))]
    scores = evaluate(detections_file(tmp_path / "d.h5", data, found), read_dataset(data), coco=True)
    assert read_dataset(data).tags().labels[2].tolist() == [1, -1]
    assert (scores.classes["cat"].map, scores.classes["cat"].n_objects, scores.coco["ap"]) == pytest.approx((1, 3, 1))


def test_coco_with_polygons_or_tags_for_boxes(tmp_path):
    content = coco_content()
    content["annotations"][0] |= {"bbox": [], "segmentation": [[10, 5, 30, 6, 12, 25]]}
    del content["annotations"][-1]["bbox"]
    a, _, _, d = read_dataset(as_coco(tmp_path, content)).entries
    assert a.instances[0].box == (10, 5, 30, 25) and (d.tags, d.instances) == (["dog"], None)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"image_id": 5}, "annotation 1: its image_id 5 is not listed"),
        ("annotations", {"category_id": None}, "its category_id None is not listed"),
        ("annotations", {"bbox": [1, 2, 3]}, "not four numbers"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "nan is not a number"),
        ("images", {"id": 0}, "two of its images have the id 0"),
        ("images", {"file_name": "b.jpg"}, "lists the picture b.jpg twice"),
        ("categories", {"name": None}, 'has no "name"'),
    ],
)
def test_bad_coco_names_the_cause(tmp_path, part, change, message):
    content = coco_content()
    content[part][0] |= change
    assert message in refused("info", as_coco(tmp_path, content))


@pytest.mark.parametrize(
    "row",
    [
        "0 0.75 0.5 0.5008 1.0004",
        "0 0.75 0.5 0.5 1 0.83",
        "0 0.5 0 1 0.2 0.9 1",
        "0 0.5 0 1 0.2 0.9 1 0.83",
        "\ufeff0.0\t0.75  .5 5e-1 1\r\n\r\n",
    ],
)
def test_yolo_rows_are_clipped_or_give_their_box(tmp_path, row):
    data = as_yolo(tmp_path)
    write(tmp_path / "labels/train/d.txt", row)
    assert contents(data)["d.jpg"] == [("dog", pytest.approx((40, 0, 80, 40), abs=0.04))]


@pytest.mark.parametrize(
    ("row", "message"),
    [("0 40 20 10 10", "these look like pixels"), ("2 .5 .5 .1 .1", "class 2 is not among"), ("0,.5,.5", "1 fields")],
)
def test_bad_yolo_rows_are_refused_with_file_and_line(tmp_path, row, message):
    data = as_yolo(tmp_path)
    write(tmp_path / "labels/train/d.txt", f"0 .5 .5 .1 .1\n{row}\n")
    assert f"d.txt, line 2: {message}" in refused("info", data)


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/elsewhere\ntrain: images/train\nval:\nnames: [dog, cat]",
        "train: ../images/train\nnc: 2\nnames: ['dog', 'cat']",
        "train: [images\\train]\nnames: {1: cat, 0: dog}",
        "train: list.txt\nnames: [dog, cat]",
    ],
)
def test_yolo_settings_as_tools_write_them(tmp_path, text):
    write(tmp_path / "list.txt", "".join(f"./images/train/{name}\n" for name in SCENES))
    data = write(as_yolo(tmp_path), text)
    (tmp_path / "labels/train/c.txt").unlink()
    assert contents(data) == SCENES


def test_yolo_splits_keypoints_and_names_that_look_like_values(tmp_path):
    data = write(as_yolo(tmp_path), "train: images/train\nval: images/val\nkpt_shape: [1, 3]\nnames: [no, 007]")
    exif = Image.Exif()
    exif[274] = 6
    paint(tmp_path / "images/val", ["v.jpg"], exif=exif)
    write(tmp_path / "labels/val/v.txt", "1 .5 .5 .5 .5 .1 .1 2")
    assert read_dataset(data).tags().classes == ["007", "no"]
    assert contents(f"{data}:val") == {"v.jpg": [("007", (10, 20, 30, 60))]}
    assert "has no split `test`" in refused("info", f"{data}:test")
    assert "is a YOLO folder" in refused("info", tmp_path)


def test_a_table_of_boxes_from_a_spreadsheet(tmp_path):
    paint(tmp_path, SCENES)
    rows = "File name;Width;Height;Label;X min;Y min;X max;Y max", "a;80;40;cat;1,5;2;30;25", "b;;;Cat;;;;", "c;;;;;;;"
    a, b, c = read_dataset(write(tmp_path / "t.csv", "\ufeffMy boxes\r\n" + "\r\n".join(rows))).entries
    assert (a.instances[0].box, a.stated_size) == ((1.5, 2, 30, 25), (80, 40))
    assert (b.tags, b.instances, c.tags, c.instances) == (["Cat"], None, [], [])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,cat,30,20,10,10", "line 2: the box ends before it starts"),
        ("a.jpg,,1,2,30,40", "line 2: the box has no class"),
        ("a.jpg,cat,1,2,,40", "line 2: '' is not a number"),
    ],
)
def test_bad_tables_of_boxes_name_the_cause(tmp_path, row, message):
    assert message in refused("info", write(as_table(tmp_path), f"filename,class,xmin,ymin,xmax,ymax\n{row}"))


def test_evaluation_uses_the_boxed_images_and_leaves_out_absent_classes(tmp_path):
    data = write(as_table(tmp_path), "image,class,x0,y0,x1,y1\na,cat,10,5,300,25\nb,cat\nc,\nd,dog\n")
    found = {"a.jpg": [("cat", 0.5, (10, 5, 80, 25))], "b.jpg": [("cat", 0.9, (0, 0, 5, 5)), ("dog", 1, (0, 0, 5, 5))]}
    detections = detections_file(tmp_path / "d.h5", data, found)
    figures = json.loads(wsod("eval", detections, "--truth", data, "--json", "-").stdout)
    assert (figures["map"], figures["mean_delta"], figures["classes"]["dog"]["map"]) == (1, 0, None)
    text = wsod("eval", detections, "--truth", data).stdout
    assert "2 of the 4 pictures have true boxes" in text and "no such objects: dog" in text


def test_tags_alone_score_classification(tmp_path):
    data = write(as_table(tmp_path), "image,label\na,cat;dog\nb,cat\nc,\nd,dog\n")
    scores = evaluate(detections_file(tmp_path / "d.h5", data), read_dataset(data))
    assert (scores.mean.map, scores.classes["cat"].classification_map) == (None, 1) and "no boxes" in scores.notes[0]


def test_info_lists_the_problems(tmp_path):
    content = coco_content()
    content["images"][0] |= {"width": 40, "height": 80}
    content["annotations"][2]["bbox"] = [70, 0, 30, 0]
    data = as_coco(tmp_path, content)
    (tmp_path / "val2017/c.jpg").write_bytes(b"")
    problems = [line for line in wsod("info", data).stdout.splitlines() if line.startswith("problem: 1 pictures")]
    expected = [("opened", "c.jpg"), ("swapped", "a.jpg"), ("outside", "b.jpg"), ("no area", "b.jpg")]
    assert all(word in line and name in line for (word, name), line in zip(expected, problems, strict=True))
    assert "No problems" in wsod("info", as_voc(tmp_path / "voc")).stdout


def test_info_lists_images_with_further_pages(tmp_path):
    page = Image.new("L", (8, 8))
    page.save(tmp_path / "one.tif")
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    assert "1 pictures have further pages, which are not read: stack.tif." in wsod("info", tmp_path).stdout


def test_annotations_of_another_size_are_reported_in_scoring(tmp_path):
    content = coco_content()
    results = write(tmp_path / "r.json", "[]")
    content["images"][0] |= {"width": 160, "height": 80}
    assert "may not fit: a.jpg" in wsod("eval", results, "--truth", as_coco(tmp_path, content)).stderr
    content["images"][0] |= {"width": 40, "height": 80}
    assert "EXIF" in refused("eval", results, "--truth", as_coco(tmp_path, content))


def test_classes_that_differ_in_punctuation_are_reported(tmp_path):
    data = write(as_table(tmp_path), "image,label\na,hot dog\nb,Hot_dog\nc,猫\nd,犬")
    assert read_dataset(data).problems == [f"{data} has both 'hot dog' and 'hot_dog'. They are read as two classes."]


def test_one_class_against_negatives(tmp_path):
    paint(tmp_path, ["crack/1.jpg", "crack/2.jpg", "Background/1.jpg"])
    write(tmp_path / "out/model.h5", "no class")
    assert "1 picture is a negative" in wsod("info", tmp_path).stdout
    assert read_dataset(tmp_path).tags().labels.tolist() == [[-1], [1], [1]]
    write(tmp_path / "rust/1.CR2", "a class, but nothing to read")
    assert "no positive picture for the class 'rust'" in wsod("info", tmp_path).stdout
    shutil.rmtree(tmp_path / "rust")
    shutil.rmtree(tmp_path / "Background")
    assert "no negative picture for the class 'crack'" in wsod("info", tmp_path).stdout


def test_split_folders_are_not_classes(tmp_path):
    paint(tmp_path, ["train/cat/1.jpg", "train/dog/1.jpg", "val/cat/1.jpg"])
    assert read_dataset(tmp_path).tags().classes == [] and "are splits" in wsod("info", tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "- " * 5000, "nested too deeply"),
        ("a.yaml", "a: " + "[" * 21 + "]" * 21, "20 levels of brackets"),
        ("a.json", '{"images": [}', "not valid JSON: Expecting value: line 1"),
        ("a.json", "[]", "no COCO data set"),
        ("a.yaml", "train: [", "not valid YAML"),
        ("a.yaml", "train: .\nnc: 999999999", "does not name its classes"),
    ],
    ids=range(7),
)
def test_broken_and_deep_files_are_refused(tmp_path, name, text, message):
    assert message in refused("info", write(tmp_path / name, text))


@pytest.mark.parametrize(
    ("form", "name", "limit"),
    [
        (as_coco, "annotations/instances_val2017.json", 1024),
        (as_table, "boxes.csv", 1024),
        (as_yolo, "data.yaml", 1),
        (as_voc, "Annotations/a.xml", 16),
    ],
)
def test_files_past_their_limit_are_not_read(tmp_path, form, name, limit):
    data = form(tmp_path)
    os.truncate(tmp_path / name, limit * 2**20 + 1)
    with pytest.raises(UserError, match=f"larger than {limit} MiB"):
        read_dataset(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_namespaces_are_read_and_entities_refused(tmp_path, encoding):
    data, path = as_voc(tmp_path), tmp_path / "Annotations/a.xml"
    text = path.read_text().replace("<annotation>", '<annotation xmlns="urn:voc">')
    path.write_text(text, encoding)
    assert contents(data) == SCENES
    path.write_text('<!DOCTYPE annotation [<!ENTITY e "cat">]>' + text, encoding)
    assert "defines XML entities" in refused("info", data)
