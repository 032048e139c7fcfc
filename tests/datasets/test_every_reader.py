"""What all readers have in common: units, placeholders, class names, and no traceback on a damaged file."""

import json
import random
import re

import openpyxl
import pytest
import reading
from reading import BOXES, CAT, boxes, put, read, said, tags
from samples import write

from wsod.errors import UserError
from wsod.stages.info import describe_dataset


def one_file(name, content):
    return lambda root, scenes: write(root / name, content(scenes))


def a_file_each(suffix, content):
    def make(root, scenes):
        for image, placed in scenes.items():
            write(root / image.replace(".jpg", suffix), content(placed))
        return root

    return make


def as_workbook(root, scenes):
    book = openpyxl.Workbook()
    for row in reading.box_csv(scenes).splitlines():
        book.active.append(row.split(","))
    book.save(root / "boxes.xlsx")
    return root / "boxes.xlsx"


def json_lines(scenes):
    return "\n".join(
        json.dumps({"file_name": image, "objects": {"xyxy": [box for _, box in at], "label": [name for name, _ in at]}})
        for image, at in scenes.items()
    )


def yolo_folder(root, scenes):
    write(root / "classes.txt", "cat\ndog\n")
    return a_file_each(".txt", reading.yolo_rows)(root, scenes)


def yolo_settings(root, scenes):
    write(root / "list.txt", "\n".join(scenes))
    return write(yolo_folder(root, scenes) / "data.yaml", "path: .\ntrain: list.txt\nnc: 2\nnames: {0: cat, 1: dog}\n")


def voc_split(root, scenes):
    put(root / "JPEGImages", scenes)
    a_file_each(".xml", reading.voc_xml)(root / "Annotations", scenes)
    return write(root / "ImageSets/Main/all.txt", "\n".join(scenes))


def label_studio_rows(scenes):
    return [
        {"image": image, "annotation_id": 1, "annotator": 1, "label": [reading.region(*found) for found in placed]}
        for image, placed in scenes.items()
    ]


IN_PIXELS = {
    "table": one_file("boxes.csv", reading.box_csv),
    "workbook": as_workbook,
    "json lines": one_file("metadata.jsonl", json_lines),
    "coco": one_file("coco.json", reading.coco_json),
    "createml": one_file("boxes.json", reading.createml_json),
    "cvat": one_file("annotations.xml", reading.cvat_xml),
    "labelme": a_file_each(".json", reading.labelme_json),
}
FORMS = IN_PIXELS | {
    "voc folder": a_file_each(".xml", reading.voc_xml),
    "voc split": voc_split,
    "yolo folder": yolo_folder,
    "yolo": yolo_settings,
    "label studio": one_file("export.json", reading.label_studio_json),
    "label studio rows": one_file("export.json", label_studio_rows),
}
UNITS = IN_PIXELS | {"voc": a_file_each(".xml", lambda placed: reading.voc_xml(placed, 0))}


def scaled(scenes, across, down):
    return {
        image: [(name, (x0 * across, y0 * down, x1 * across, y1 * down)) for name, (x0, y0, x1, y1) in placed]
        for image, placed in scenes.items()
    }


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_boxes(tmp_path, form):
    dataset = read(FORMS[form](put(tmp_path), BOXES))
    assert boxes(dataset) == BOXES and not dataset.problems


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("placeholder", [(0, 0, 0, 0), (-1, -1, -1, -1), (0, 0, 1, 1)])
def test_placeholders_are_tags(tmp_path, form, placeholder):
    scenes = {"a.jpg": [("cat", CAT), ("dog", placeholder)], "b.jpg": [("dog", placeholder)], "c.jpg": []}
    dataset = read(FORMS[form](put(tmp_path), scenes))
    assert [*tags(dataset).values()] == [["cat", "dog"], ["dog"], []]
    assert boxes(dataset) == BOXES | {"b.jpg": None} and "2 boxes are placeholders" in said(dataset)


@pytest.mark.parametrize("form", UNITS)
def test_fractions_are_scaled_and_other_units_refused(tmp_path, form):
    fractions = scaled(BOXES, 1 / 64, 1 / 48)
    assert boxes(read(UNITS[form](put(tmp_path), fractions))) == BOXES
    with pytest.raises(UserError, match=r"boxes of b\.jpg as fractions, and others in pixels"):
        read(UNITS[form](tmp_path, fractions | {"a.jpg": BOXES["a.jpg"]}))
    with pytest.raises(UserError, match="wholly outside"):
        read(UNITS[form](tmp_path, scaled(fractions, 1000, 1000)))


def test_percentages_are_refused(tmp_path):
    scenes = scaled({image: placed * 5 for image, placed in BOXES.items()}, 100 / 64, 100 / 48)
    with pytest.raises(UserError, match="as percentages would"):
        read(FORMS["table"](put(tmp_path, size=(320, 240)), scenes))
    in_fractions = read(FORMS["table"](tmp_path, scaled(scenes, 1 / 320, 1 / 240)))
    assert len(in_fractions.entries[0].instances) == len(scenes["a.jpg"]) and not in_fractions.problems


@pytest.mark.parametrize("form", ["json lines", "coco", "createml", "labelme", "label studio"])
@pytest.mark.parametrize(("name", "message"), [("c\0t", "control character"), ("c\ud800t", "not UTF-8")], ids=range(2))
def test_class_names_that_are_not_text_are_refused(tmp_path, form, name, message):
    with pytest.raises(UserError, match=message):
        read(FORMS[form](put(tmp_path), {"a.jpg": [(name, CAT)]}))


ODD_VALUES = [
    *(b"", b"null", b"true", b"[]", b"{}", b"[[]]", b"[{}]", b'""', b'" "', b'"\\u0000"', b'"\\ud800"', b"\0", b"\xff"),
    *(b"0", b"-1", b"0.5", b"1e999", b"1e17", b"NaN", b"9" * 400, b"9" * 5000, b"x" * 300, b"[" * 3000, b"../", b"/"),
    *(b"\n", b",", b";", b'"', b"<", b"&", b":", b"*a", "²".encode(), b"test", b"none", b"a.jpg", b"image", b"label"),
]
TOKEN = re.compile(rb'"[^"]*"|\[[^][]*\]|\{[^{}]*\}|[\w.]+')


def mutated(content, chance):
    for _ in range(chance.randint(1, 2)):
        spans = [match.span() for match in TOKEN.finditer(content)] or [(0, 0)]
        words = [match.span() for match in re.finditer(rb'"[^"]*"|[\w.]+', content)] or spans
        start, end = chance.choice(chance.choice([spans, words]))
        other = content[slice(*chance.choice(spans))]
        filling = chance.choice([chance.choice(ODD_VALUES)] * 4 + [other, chance.randbytes(2)])
        content = content[:start] if chance.random() < 0.03 else content[:start] + filling + content[end:]
    return content


@pytest.mark.parametrize("form", FORMS)
def test_a_mutated_file_is_read_or_refused(tmp_path, form, rounds=120):
    path, chance = FORMS[form](put(tmp_path), BOXES), random.Random(form)
    files = sorted(file for file in tmp_path.rglob("*.*") if file.suffix != ".jpg")
    refusals = 0
    for _ in range(rounds):
        file = chance.choice(files)
        clean = file.read_bytes()
        file.write_bytes(mutated(clean, chance))
        try:
            describe_dataset(read(path))
        except UserError as error:
            refusals += 1
            assert "\n" in str(error), "a message has a fault and a remedy"
        file.write_bytes(clean)
    assert refusals
