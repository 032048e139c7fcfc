"""What `run --boxes` keeps of a file that went through a labelling tool. No model is needed for that."""

import json

import numpy as np
import pytest
from samples import detections_file, paint, write

from wsod.artifacts.corrections import read_corrections, save_boxes, save_judgement
from wsod.artifacts.run_tags import write_run_tags
from wsod.datasets import read_dataset
from wsod.datasets.corrections import Judgement
from wsod.datasets.model import Instance
from wsod.pipeline.boxes import boxed_images, take_boxes
from wsod.pipeline.folder import keep_boxes
from wsod.pipeline.inputs import read_boxes
from wsod.pipeline.run import _hashed
from wsod.settings import RunSettings
from wsod.settings.export import ExportSettings
from wsod.stages.export import export

NAMES = [f"{name}/{index}.jpg" for name in ("cat", "dog") for index in range(4)]
FIRST, SECOND, WEAK, DRAWN = (3.3, 4.6, 30.5, 25.2), (40.4, 8.5, 70.7, 33.1), (1.5, 1.5, 9.5, 9.5), (12.25, 9, 50, 38)


class Run:
    def __init__(self, root):
        self.root, self.out = root, root / "out"
        self.data = read_dataset(paint(root / "photos", NAMES))
        self.training = _hashed(self.data, RunSettings())
        self.digests = dict(zip(self.data.paths, self.training.digests, strict=True))
        self.detect()
        write_run_tags(self.out, self.training)

    def detect(self, shift=0):
        keep_boxes(self.out)
        scored = [(score, [side + shift for side in box]) for score, box in ((0.9, FIRST), (0.6, SECOND), (0.2, WEAK))]
        found = {name: [(name[:3], score, box) for score, box in scored] for name in NAMES}
        detections_file(self.out / "detections.h5", self.data, found)

    def exported(self, **settings):
        """Each picture's (class, box) pairs, as a COCO export has them."""
        path = export(self.out, self.root / "export.json", "coco", ExportSettings(**settings), self.data)
        entries = read_dataset(path, self.data.root).entries
        return {entry.path: [(found.name, found.box) for found in entry.instances] for entry in entries}

    def take(self, boxes):
        """Returns the corrected pictures' (class, box) pairs."""
        if isinstance(boxes, dict):
            rows = [(key, *placed) for key, found in enumerate(boxes.values()) for placed in found]
            content = {
                "images": [{"id": key, "file_name": name} for key, name in enumerate(boxes)],
                "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
                "annotations": [
                    {"id": 1, "image_id": key, "category_id": 1 + (name == "dog"), "bbox": [x0, y0, x1 - x0, y1 - y0]}
                    for key, name, (x0, y0, x1, y1) in rows
                ],
            }
            boxes = write(self.root / "downloads/back.json", json.dumps(content))
        images = boxed_images(read_boxes(boxes, None, self.data), self.training)
        take_boxes(self.out, boxes, images, self.training, keep_boxes(self.out))
        return {
            found.image: [(instance.name, instance.box) for instance in found.instances]
            for found in read_corrections(self.out).values()
            if found.instances is not None
        }


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.mark.parametrize(
    ("form", "file"), [("coco", ""), ("csv", ""), ("yolo", "data.yaml"), ("voc", "ImageSets/Main/trainval.txt")]
)
def test_an_untouched_export_corrects_nothing_even_after_another_run(run, form, file):
    path = export(run.out, run.root / ("boxes.csv" if form == "csv" else "boxes.json"), form, tags=run.data)
    assert run.take(path / file) == {}
    run.detect(shift=4)
    assert run.take(path / file) == {}


@pytest.mark.parametrize("min_score", [None, 0.0, 0.8])
def test_only_the_edited_pictures_are_corrected_and_each_as_a_whole(run, min_score):
    boxes = run.exported(min_score=min_score)
    edits = {
        "cat/0.jpg": [("cat", DRAWN), *boxes["cat/0.jpg"][1:]],
        "cat/1.jpg": [*boxes["cat/1.jpg"], ("dog", DRAWN)],
        "cat/2.jpg": boxes["cat/2.jpg"][:-1],
        "dog/0.jpg": [("cat", box) for _, box in boxes["dog/0.jpg"]],
        "dog/1.jpg": [],
    }
    assert run.take(boxes | edits) == edits
    assert all(found.complete for found in read_corrections(run.out).values())
    run.detect(shift=4)
    assert run.take(boxes | edits) == edits


def test_deleting_the_weakest_box_of_the_only_picture_is_an_edit(run):
    edit = {"cat/0.jpg": run.exported()["cat/0.jpg"][:1]}
    assert run.take(edit) == edit


def test_deleting_the_weakest_box_of_every_picture_is_an_edit(run):
    edits = {name: boxes[:1] for name, boxes in run.exported().items()}
    assert run.take(edits) == edits


def test_untouched_outlines_correct_nothing_and_an_edited_picture_keeps_its_other_box(run, monkeypatch):
    def triangles(detections, *_):
        return [
            [np.array([[x0 + 4, y0 + 4], [x1 - 4, y0 + 4], [x0 + 4, y1 - 4]])] for x0, y0, x1, y1 in detections.boxes
        ]

    monkeypatch.setattr("wsod.stages.export.outlines_of", triangles)
    folder = export(run.out, run.root / "yolo", "yolo", ExportSettings(masks=True))
    assert run.take(folder / "data.yaml") == {}
    labels = folder / "labels/cat/0.txt"
    labels.write_text(labels.read_text().splitlines()[0])
    assert run.take(folder / "data.yaml") == {"cat/0.jpg": [("cat", pytest.approx(FIRST))]}
    fitted = tuple(np.add(FIRST, [3.5, 3.5, -3.5, -3.5]).tolist())
    assert run.take({"cat/1.jpg": [("cat", fitted)]})["cat/1.jpg"] == [("cat", fitted)]


def test_exports_of_two_runs_may_be_merged(run):
    old = run.exported()
    run.detect(shift=4)
    assert run.take(run.exported() | {name: old[name] for name in NAMES[:3]}) == {}


@pytest.mark.parametrize("box", [DRAWN, SECOND])
def test_a_file_that_boxes_a_few_leaves_the_rest_to_their_tags(run, box):
    edit = {"cat/0.jpg": [("cat", box)]}
    assert run.take({name: [] for name in NAMES} | edit).keys() == edit.keys()
    assert read_corrections(run.out)[run.digests["cat/0.jpg"]].complete == (box == SECOND)


def test_the_same_file_does_not_undo_a_later_review_but_a_changed_one_wins(run):
    run.take(boxes := {"cat/0.jpg": [("cat", DRAWN)]})
    save_boxes(run.out, run.digests["cat/0.jpg"], "cat/0.jpg", ())
    assert run.take(boxes) == {"cat/0.jpg": []}
    assert run.take({"cat/0.jpg": [("cat", (70, 30, 95, 45))]}) == {"cat/0.jpg": [("cat", (70, 30, 80, 40))]}


def test_peoples_answers_in_an_export_come_back_as_they_were(run):
    before = run.exported()
    save_boxes(
        run.out, run.digests["cat/0.jpg"], "cat/0.jpg", (Instance("cat", FIRST), Instance("cat", (1 / 3, 20, 30, 39)))
    )
    save_judgement(run.out, run.digests["cat/1.jpg"], "cat/1.jpg", Judgement("cat", SECOND, False))
    save_judgement(run.out, run.digests["cat/2.jpg"], "cat/2.jpg", Judgement("cat", DRAWN, True))
    answers, after = run.take({"dog/0.jpg": before["dog/0.jpg"]}), run.exported()
    assert answers.keys() == {"cat/0.jpg"} and run.take(before) == answers and run.take(after) == answers
    edit = {"cat/0.jpg": after["cat/0.jpg"][1:]}
    assert run.take(after | edit) == edit
