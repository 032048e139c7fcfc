"""The export of a run's folder, with people's corrections; and crops, counts and masks."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import refused, wsod
from PIL import Image
from pycocotools import mask as coco_mask
from samples import FOUND, SCENES, as_table, contents, detections_file, paint, submitted

from wsod.artifacts.corrections import save_boxes, save_judgement, updating
from wsod.artifacts.run_tags import RunTags, write_run_tags
from wsod.datasets import read_dataset
from wsod.datasets.corrections import Correction, Judgement
from wsod.datasets.images import content_digest
from wsod.datasets.model import Instance
from wsod.datasets.polygons import polygons_of
from wsod.stages.export import export

GUESSES = {
    "a.jpg": [("cat", 0.9, (10, 5, 30, 25)), ("dog", 0.2, (40, 10, 80, 40))],
    "b.jpg": [("cat", 0.8, (0, 0, 20, 20)), ("cat", 0.7, (50, 10, 70, 30)), ("cat", 0.1, (30, 0, 40, 9))],
    "d.jpg": [("dog", 0.9, (20, 10, 60, 30))],
}
STRAY = "dog", 0.6, (1, 1, 9, 9)
DRAWN = Instance("dog", (1.123456, 2.5, 33.333333, 20.007)), Instance("owl", (50, 0, 80, 40))
DATA = {"csv": "x.csv", "coco": "x.json", "label-studio": "x.json"}
DATA |= {"voc": "x/ImageSets/Main/trainval.txt", "yolo": "x/data.yaml"}


@pytest.fixture
def run(tmp_path):
    table = as_table(tmp_path / "photos")
    detections_file(tmp_path / "out/detections.h5", table, GUESSES | {"b.jpg": [*GUESSES["b.jpg"], STRAY]})
    write_run_tags(tmp_path / "out", RunTags(read_dataset(table).tags(), [key(tmp_path / "out", n) for n in SCENES]))
    return tmp_path / "out"


def key(run, image):
    return content_digest(run.with_name("photos") / image)


def exported(source, form, *options):
    folder = source.parent if source.is_dir() else source.parent.parent
    wsod("export", source, "--format", form, "-o", folder / DATA[form].partition("/")[0], *options)
    return folder / DATA[form]


def boxes(run, *options):
    return contents(exported(run, "coco", *options), run.with_name("photos"))


def correct(run):
    save_boxes(run, key(run, "a.jpg"), "a.jpg", DRAWN)
    save_boxes(run, key(run, "d.jpg"), "d.jpg", ())
    save_judgement(run, key(run, "b.jpg"), "b.jpg", Judgement("cat", (0, 0, 20, 21), False))


def test_a_run_gives_the_best_boxes_that_agree_with_its_tags(run):
    expected = {image: [(name, box) for name, _, box in GUESSES.get(image, [])[:2]] for image in SCENES}
    assert boxes(run) == expected


def test_an_untagged_image_gets_the_detectors_boxes(run):
    tags = read_dataset(run.with_name("photos") / "boxes.csv").tags()
    tags.labels[1] = 0
    write_run_tags(run, RunTags(tags, [key(run, name) for name in SCENES]))
    assert boxes(run)["b.jpg"] == [("cat", (0, 0, 20, 20)), ("cat", (50, 10, 70, 30)), ("dog", (1, 1, 9, 9))]


@pytest.mark.parametrize("form", DATA)
def test_peoples_boxes_come_back_exactly_and_rejected_ones_never(run, form):
    correct(run)
    path = submitted(exported(run, form)) if form == "label-studio" else exported(run, form)
    read = read_dataset(path, None if form in ("voc", "yolo") else run.with_name("photos"))
    found = {entry.path[-5:]: entry.instances for entry in read.entries}
    assert [instance.name for instance in found["a.jpg"]] == ["dog", "owl"]
    assert np.allclose([one.box for one in found["a.jpg"]], [one.box for one in DRAWN], rtol=0, atol=1e-8)
    assert found["c.jpg"] == found["d.jpg"] == []
    assert np.allclose([instance.box for instance in found["b.jpg"]], [(50, 10, 70, 30)], atol=0.01)


def test_peoples_boxes_are_marked_as_theirs(run):
    correct(run)
    sources = ["person", "person", "wsod"]
    assert [line.rpartition(",")[2] for line in exported(run, "csv").read_text().splitlines()[1:4]] == sources
    assert [box["source"] for box in json.loads(exported(run, "coco").read_text())["annotations"]] == sources
    tasks = json.loads(exported(run, "label-studio").read_text())
    assert [list(task)[1] for task in tasks] == ["annotations", "predictions", "predictions", "annotations"]
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=photos/a.jpg"
    assert exported(run, "yolo").with_name("people.txt").read_text() == "./images/a.jpg\n./images/d.jpg\n"
    annotation = ElementTree.parse(exported(run, "voc").parents[2] / "Annotations/a.xml").getroot()
    assert (annotation.get("verified"), annotation.findtext("object/attributes/attribute/value")) == ("yes", "person")


def test_an_accepted_box_stays_once_whatever_the_model_says_now(run):
    save_judgement(run, key(run, "b.jpg"), "b.jpg", Judgement("cat", (52, 10, 72, 30), True, model="first"))
    save_judgement(run, key(run, "b.jpg"), "b.jpg", Judgement("cat", (54, 10, 74, 30), True, model="second"))
    assert boxes(run)["b.jpg"] == [("cat", (54, 10, 74, 30)), ("cat", (0, 0, 20, 20))]
    assert boxes(run, "--min-score", 1)["b.jpg"] == [("cat", (54, 10, 74, 30))]


def test_a_tag_that_the_users_own_boxes_lack_keeps_its_guess(run):
    with updating(run) as corrections:
        corrections[key(run, "a.jpg")] = Correction("a.jpg", (Instance("cat", (1, 2, 3, 4)),), "boxes")
    assert boxes(run)["a.jpg"] == [("cat", (1, 2, 3, 4)), ("dog", (40, 10, 80, 40))]


def test_a_tag_whose_box_was_rejected_is_reported(run, tmp_path):
    save_judgement(run, key(run, "d.jpg"), "d.jpg", Judgement("dog", (20, 10, 60, 30), False))
    assert "a tag with no box left: d.jpg" in wsod("export", run, "--format", "csv", "-o", "-").stderr


def test_a_runs_detections_keep_its_corrections_except_as_results(run, tmp_path):
    correct(run)
    photos, detections = run.with_name("photos"), run / "detections.h5"
    assert [name for name, _ in contents(exported(detections, "coco"), photos)["a.jpg"]] == ["dog", "owl"]
    assert contents(exported(detections, "coco", "--no-corrections"), photos)["a.jpg"][0] == ("cat", (10, 5, 30, 25))
    results = export(str(detections), str(tmp_path / "results.json"), "coco-results")
    assert [result["score"] for result in json.loads(results.read_text())] == [0.9, 0.8, 0.7, 0.6, 0.9]


def test_only_the_images_most_worth_correcting_are_written(run):
    whole = json.loads(exported(run, "coco").read_text())["images"]
    save_boxes(run, key(run, "a.jpg"), "a.jpg", DRAWN)
    assert json.loads(exported(run, "coco", "--to-correct", 9).read_text())["images"] == [whole[1], whole[3]]
    assert list(contents(exported(run, "yolo", "--to-correct", 1))) == ["b.jpg"]


def test_settings_that_a_format_would_ignore_are_refused(run, tmp_path):
    assert "no use for --masks" in refused("export", run, "--format", "voc", "--masks", "-o", tmp_path / "x")
    assert "has no detections.h5" in refused("export", tmp_path / "photos", "--format", "csv", "-o", "-")


def test_a_run_stands_for_its_model_in_an_onnx_export(run, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("wsod.stages.export_model.export_model", lambda *paths, **given: calls.append((paths, given)))
    wsod("export", run, "--format", "onnx", "--int8", "--min-score", 0.3, "-o", tmp_path / "m.onnx")
    assert calls == [((run / "model.h5", tmp_path / "m.onnx"), {"min_score": 0.3, "int8": True, "backbone": None})]


def test_counts_include_zeros(run):
    table = wsod("export", run, "--format", "counts", "-o", "-").stdout
    assert table == "image,cat,dog\na.jpg,1,1\nb.jpg,2,0\nc.jpg,0,0\nd.jpg,0,1\n"


def test_crops_are_upright_pixels_in_class_folders(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    photos = paint(tmp_path / "photos", ["x/a.png", "y/a.png"], (40, 80), exif=exif)
    found = {"a.png": [("..", 0.9, (10.5, 5, 30, 24.2)), ("cat", 0.9, (80, 40, 80, 40))]}
    folder = export(detections_file(tmp_path / "d.h5", photos, found), tmp_path / "crops", "crops")
    assert read_dataset(folder).paths == ["%2E./x_a_1.png", "%2E./y_a_1.png", "cat/x_a_2.png", "cat/y_a_2.png"]
    with Image.open(folder / "%2E./x_a_1.png") as crop, Image.open(photos / "x/a.png") as stored:
        assert np.array_equal(crop, np.rot90(stored, -1)[5:25, 10:30]) and not crop.getexif()


def two_parts():
    mask = np.zeros((40, 80), bool)
    mask[5:25, 11:18] = mask[10:20, 22:30] = True
    return mask


def filled(polygons):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, 40, 80))).astype(bool)


def test_polygons_cover_their_mask_exactly_or_else_the_box():
    assert np.array_equal(filled([part.ravel() for part in polygons_of(two_parts(), (11, 5, 30, 27))]), two_parts())
    assert polygons_of(two_parts(), (40, 1, 50, 9.5))[0].tolist() == [[40, 1], [50, 1], [50, 9.5], [40, 9.5]]


def test_outlines_become_coco_polygons_and_yolo_segments(run, monkeypatch):
    def outlines(detections, *_):
        return [polygons_of(two_parts(), box) for box in detections.boxes.tolist()]

    monkeypatch.setattr("wsod.stages.export.outlines_of", outlines)
    first = json.loads(exported(run, "coco", "--masks").read_text())["annotations"][0]
    assert np.array_equal(filled(first["segmentation"]), two_parts()) and first["area"] == two_parts().sum()
    row = exported(run, "yolo", "--masks").with_name("labels").joinpath("a.txt").read_text().splitlines()[0].split()
    polygon = np.reshape([float(cell) for cell in row[1:]], (-1, 2)) * (80, 40)
    assert row[0] == "0" and np.array_equal(filled([polygon.ravel()]), two_parts())


@pytest.mark.slow
def test_sam_outlines_a_disc(tmp_path):
    rows, columns = np.mgrid[:40, :80]
    disc = (rows - 15) ** 2 + (columns - 20) ** 2 < 100
    Image.fromarray(np.where(disc[..., None], [220, 30, 30], 240).astype(np.uint8)).save(tmp_path / "a.png")
    detections = detections_file(tmp_path / "d.h5", tmp_path / "a.png", {"a.png": FOUND["a.jpg"][:1]})
    results = wsod("export", detections, "--format", "coco-results", "--masks", "-o", "-").stdout
    mask = filled(json.loads(results)[0]["segmentation"])
    assert (mask & disc).sum() / (mask | disc).sum() > 0.85
