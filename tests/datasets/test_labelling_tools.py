"""The exports of Label Studio and CVAT."""

import csv
import json

import pytest
from reading import (
    BOXES,
    CAT,
    DOG,
    annotation,
    boxes,
    coco_json,
    label_studio_json,
    put,
    read,
    region,
    said,
    tags,
    voc_xml,
)
from samples import write

from wsod.errors import UserError


@pytest.mark.parametrize(
    "url", ["/data/local-files/?d=my%20pets/{}", "/data/upload/1/0f1e2d3c-{}", "s3://bucket/pets/{}"]
)
def test_label_studio_json_with_and_without_its_images(tmp_path, url):
    tasks = label_studio_json(BOXES, url)
    for task in tasks:
        for result in task["annotations"][0]["result"]:
            result |= {key: result["value"].pop(key) for key in ("original_width", "original_height")}
    path = write(tmp_path / "downloads/export.json", tasks)
    dataset = read(path, put(tmp_path / "my pets"))
    assert (dataset.paths, boxes(dataset), dataset.problems) == ([*BOXES], BOXES, [])
    assert boxes(read(path)) == BOXES


def test_only_the_annotations_of_people_count(tmp_path):
    cat, dog = region("cat", CAT), region("dog", DOG)
    tasks = {
        "a.jpg": {"annotations": [annotation(cat, updated_at="2025-02"), annotation(dog, updated_at="2025-01")]},
        "b.jpg": {"annotations": [annotation(dog, ground_truth=True), annotation(cat, updated_at="2025-01")]},
        "c.jpg": {"annotations": [annotation()], "predictions": [annotation(cat)]},
        "d.jpg": {"annotations": [], "predictions": [annotation(cat)], "drafts": [annotation(dog)]},
        "e.jpg": {"annotations": [annotation(was_cancelled=True)]},
    }
    dataset = read(
        write(put(tmp_path, tasks) / "e.json", [{"data": {"image": n}, **task} for n, task in tasks.items()])
    )
    assert boxes(dataset) == BOXES | {"d.jpg": None, "e.jpg": None}
    assert [*tags(dataset).values()] == [["cat"], ["dog"], [], None, None]
    assert "2 pictures have no annotation" in said(dataset) and "2 pictures have several" in said(dataset)


def test_the_shapes_of_label_studio(tmp_path):
    made = annotation(
        region("turned", (30, 10, 50, 20)) | {"rotation": 90},
        {"points": [[12.5, 12.5], [50, 20], [20, 62.5]], "polygonlabels": ["cat"]},
        {"x": 50, "y": 50, "radiusX": 25, "radiusY": 12.5, "ellipselabels": ["egg"]},
        {"x": 5, "y": 5, "width": 0.4, "keypointlabels": ["fly"]},
        {"choices": ["rain"]},
    )
    made["result"].append({"id": "r1", "value": {"choices": ["asleep"]}})
    dataset = read(write(put(tmp_path) / "e.json", [{"data": {"photo": "a.jpg"}, "annotations": [made]}]))
    assert boxes(dataset)["a.jpg"] == [("turned", (20, 10, 30, 30)), ("cat", CAT), ("egg", (16, 18, 48, 30))]
    assert dataset.entries[0].unboxed == ["fly", "rain"]


@pytest.mark.parametrize("name", ["export.csv", "export.tsv", "min.json"])
def test_the_flat_exports_of_label_studio(tmp_path, name):
    cells = {
        "a.jpg": {"label": [region("cat", CAT)]},
        "b.jpg": {"choice": {"choices": ["cat", "dog"]}},
        "c.jpg": {},
        "d.jpg": {"annotation_id": None},
        "e.jpg": {"choice": "dog"},
    }
    records = [{"image": f"/data/upload/1/0f1e2d3c-{n}", "annotator": 1, "annotation_id": 7} | cells[n] for n in cells]
    path = write(put(tmp_path, cells) / name, records)
    if name != "min.json":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [*records[0], "choice"], delimiter="," if "csv" in name else "\t")
            writer.writeheader()
            for record in records:
                writer.writerow({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in record.items()})
    dataset = read(path)
    assert [*tags(dataset).values()] == [["cat"], ["cat", "dog"], [], None, ["dog"]]
    assert boxes(dataset)["a.jpg"] == [("cat", CAT)]


def test_label_studio_gives_a_turned_image_its_stored_size(tmp_path):
    put(tmp_path / "images", ["a.jpg"], orientation=6)
    upright = {"a.jpg": [("cat", (6, 40, 30, 60)), ("dog", (12, 16, 24, 32))]}
    content = coco_json({"a.jpg": [upright["a.jpg"][0], ("dog", (16, 12, 32, 24))]})
    content["annotations"][1]["segmentation"] = [[16, 12, 32, 12, 32, 24]]  # percent times the stored size
    coco = write(tmp_path / "result.json", content | {"info": {"contributor": "Label Studio"}})
    regions = (region(*found, (48, 64)) | {"original_width": 64, "original_height": 48} for found in upright["a.jpg"])
    tasks = write(tmp_path / "tasks.json", [{"data": {"image": "a.jpg"}, "annotations": [annotation(*regions)]}])
    for dataset in (read(coco), read(tasks)):
        assert (boxes(dataset), dataset.entries[0].stated_size) == (upright, (48, 64))
    (tmp_path / "images/a.jpg").unlink()
    assert read(coco).entries[0].stated_size is None


def test_the_voc_of_label_studio_counts_from_0(tmp_path):
    put(tmp_path / "images", ["a.jpg"])
    write(tmp_path / "Annotations/a.xml", voc_xml(BOXES["a.jpg"], 0, "<owner><name>Label Studio</name></owner>"))
    assert boxes(read(tmp_path)) == {"a.jpg": [("cat", CAT)]}


def test_the_shapes_and_subsets_of_cvat(tmp_path):
    put(tmp_path / "images", ["Train/a.jpg", "Test/a.jpg"])
    text = """<annotations><version>1.1</version>
      <image id="0" name="a.jpg" subset="Train" width="64" height="48">
        <box label="turned" xtl="20" ytl="20" xbr="40" ybr="30" rotation="90"><attribute name="age"/></box>
        <polygon label="cat" points="8,6;32,9.5;12,30"/><ellipse label="egg" cx="32" cy="24" rx="16" ry="6"/>
        <mask label="dog" rle="0, 720" left="36" top="12" width="24" height="30"/><tag label="rain"/>
      </image><image id="1" name="a.jpg" subset="Test" width="64" height="48"/></annotations>"""
    dataset = read(path := write(tmp_path / "annotations.xml", text))
    expected = [("turned", (25, 15, 35, 35)), ("cat", CAT), ("egg", (16, 18, 48, 30)), ("dog", DOG)]
    assert (dataset.paths, boxes(dataset)["a.jpg"], dataset.entries[0].unboxed) == (["Train/a.jpg"], expected, ["rain"])
    assert tags(read(f"{path}:test")) == {"Test/a.jpg": []}
    with pytest.raises(UserError, match="Export it as `CVAT for images`"):
        read(write(path, '<annotations><track label="cat"/></annotations>'))
