"""Class folders, and folders with an annotation file for each image."""

import os

import pytest
from reading import BOXES, CAT, TAGS, boxes, createml_json, labelme_json, put, read, said, tags, voc_xml, yolo_rows
from samples import write

from wsod.datasets.readers.folders import RUN_MARKER
from wsod.errors import UserError


@pytest.mark.parametrize(
    ("folders", "classes", "remark"),
    [
        ("train/cat test/cat predict", "", "are splits"),
        ("seg_train/cat seg_test/cat", "", "are splits"),
        ("train2017 unlabeled2017", "", "are splits"),
        ("train/cat train/dog", "", "are splits"),
        ("train", "", "are splits"),
        ("train/cat new", "", "are splits"),
        ("PetImages/cat PetImages/dog", "", "holds only other folders"),
        ("images masks", "", "not named like classes"),
        ("cat dog test", "cat dog", "have no tags: test"),
        ("cat dog unlabeled", "cat dog", "not known"),
        ("bus car train", "bus car train", ""),
        ("train negative", "train", ""),
        ("invalid valid", "invalid valid", ""),
        ("test_tube toy_train", "test_tube toy_train", ""),
    ],
)
def test_which_folders_are_classes(tmp_path, folders, classes, remark):
    dataset = read(put(tmp_path, [f"{folder}/1.jpg" for folder in folders.split()]))
    assert dataset.tags().classes == classes.split() and remark in said(dataset)
    assert remark or not dataset.problems


def test_the_folder_of_a_stopped_run_is_no_class(tmp_path):
    put(tmp_path, ["cat/1.jpg", "dog/1.jpg", "out/drawn/1.jpg"])
    for folder in ("out", "empty-out"):
        write(tmp_path / folder / RUN_MARKER, "")
    assert read(tmp_path).tags().classes == ["cat", "dog"]


def test_an_unreadable_subfolder_is_refused(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not stop root
        if str(path).endswith("more"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    put(tmp_path, ["cat/1.jpg", "cat/more/2.jpg"])
    with monkeypatch.context() as patch, pytest.raises(UserError, match="more cannot be read: Permission denied"):
        patch.setattr(os, "scandir", scandir)
        read(tmp_path)


def test_a_class_folder_in_latin_1_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"'caf\\udce9' is not UTF-8 text.\nRename it"):
        read(put(tmp_path, [os.fsdecode(b"caf\xe9/1.jpg"), "tea/1.jpg"]))


SIDECARS = {
    "voc": (".xml", lambda _, placed: voc_xml(placed)),
    "labelme": (".json", lambda _, placed: labelme_json(placed)),
    "createml": (".json", lambda image, placed: createml_json({image: placed})),
    "yolo": (".txt", lambda _, placed: yolo_rows(placed)),
}


def annotate(folder, form, scenes=BOXES, prefix=""):
    suffix, content = SIDECARS[form]
    for image, placed in scenes.items():
        write(folder / (prefix + image.replace(".jpg", suffix)), content(image, placed))
    if form == "yolo":
        write(folder / "classes.txt", "cat\r\ndog\r\n")
    return folder


@pytest.mark.parametrize("form", SIDECARS)
@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images", "labels"), ("JPEGImages", "Annotations")])
def test_labels_beside_the_images_or_in_a_parallel_folder(tmp_path, form, images, labels):
    put(tmp_path / images)
    annotate(tmp_path / labels, form)
    dataset = read(tmp_path)
    assert boxes(dataset) == BOXES and not dataset.problems


@pytest.mark.parametrize("form", SIDECARS)
def test_labels_of_uploaded_files_find_the_originals(tmp_path, form):
    labels = annotate(tmp_path / "export/labels", form, prefix="0f1e2d3c-")
    assert boxes(read(labels.parent, put(tmp_path / "photos"))) == BOXES


def test_flat_labels_find_images_in_any_folder(tmp_path):
    images = put(tmp_path / "photos", ["pets/a.jpg", "b.jpg", "c.jpg"])
    assert boxes(read(annotate(tmp_path / "export", "yolo"), images)) == BOXES


def test_yolo_labels_for_a_few_images_say_nothing_of_the_others(tmp_path):
    images, unknown = put(tmp_path / "photos"), {"b.jpg": None, "c.jpg": None}
    assert tags(read(annotate(images, "yolo", {"a.jpg": BOXES["a.jpg"]}))) == TAGS | unknown
    labels = annotate(tmp_path / "export", "yolo", {"a.jpg": BOXES["a.jpg"], "c.jpg": []})
    assert tags(read(labels, images)) == TAGS | {"b.jpg": None}


def test_labels_in_split_folders(tmp_path):
    for split in ("train", "valid"):
        put(tmp_path / split / "images")
    annotate(tmp_path / "train/labels", "yolo")
    annotate(tmp_path / "valid/labels", "yolo", {"b.jpg": [], "c.jpg": BOXES["a.jpg"]})
    assert tags(read(tmp_path)) == {f"train/images/{name}": found for name, found in TAGS.items()}
    assert boxes(read(f"{tmp_path}:val")) == {"a.jpg": [], "b.jpg": [], "c.jpg": [("cat", CAT)]}


def test_a_few_annotations_in_class_folders_add_their_boxes(tmp_path):
    put(tmp_path, ["cat/a.jpg", "cat/b.jpg", "dog/c.jpg", "negative/d.jpg"])
    annotate(tmp_path / "cat", "voc", {"a.jpg": BOXES["a.jpg"]})
    dataset = read(tmp_path)
    assert [*tags(dataset).values()] == [["cat"], ["cat"], ["dog"], []] and boxes(dataset)["a.jpg"] == [("cat", CAT)]


def test_captions_and_metadata_are_no_annotations(tmp_path):
    put(tmp_path, ["cat/a.jpg", "dog/b.jpg"])
    write(tmp_path / "cat/a.txt", "2 cats on a mat")
    write(tmp_path / "dog/b.json", {"title": "b.jpg"})
    dataset = read(tmp_path)
    assert dataset.tags().classes == ["cat", "dog"] and "not read: 1 .json, 1 .txt" in said(dataset)


def test_images_and_files_without_a_partner_are_reported(tmp_path):
    dataset = read(annotate(put(tmp_path, ["a.jpg", "d.jpg"]), "labelme"))
    assert tags(dataset) == {"a.jpg": ["cat"], "d.jpg": None}
    assert "no .json file for d.jpg" in said(dataset) and "not read: b.json, c.json" in said(dataset)


def test_the_shapes_of_labelme(tmp_path):
    shapes = [
        {"label": "ball", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"label": "cat", "shape_type": "polygon", "points": [[8, 6], [12, 9], [9, 11]], "group_id": 1},
        {"label": "cat", "shape_type": "rectangle", "points": [[32, 30], [20, 20]], "group_id": 1},
        {"label": "fly", "shape_type": "point", "points": [[5, 5]]},
    ]
    write(put(tmp_path, ["a.jpg"]) / "a.json", {"shapes": shapes, "flags": {"dog": True, "bird": False}})
    dataset = read(tmp_path)
    assert boxes(dataset) == {"a.jpg": [("ball", (15, 15, 25, 25)), ("cat", CAT)]}
    assert dataset.entries[0].unboxed == ["fly", "dog"]


@pytest.mark.parametrize("encoding", ["gb2312", "shift_jis", "big5", "utf-16", "utf-8"])
def test_xml_in_its_declared_encoding(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_xml([("犬", CAT)])
    (put(tmp_path, ["a.jpg"]) / "a.xml").write_bytes(text.encode(encoding))
    assert boxes(read(tmp_path)) == {"a.jpg": [("犬", CAT)]}


@pytest.mark.parametrize("listed", ["shot\nshot 1\nshot 2", "shot  1\nshot 1 -1\nshot 2  0"])
def test_voc_ids_that_end_like_labels(tmp_path, listed):
    scenes = dict(zip(("shot.jpg", "shot 1.jpg", "shot 2.jpg"), BOXES.values(), strict=True))
    put(tmp_path / "JPEGImages", scenes)
    annotate(tmp_path / "Annotations", "voc", scenes)
    assert boxes(read(write(tmp_path / "ImageSets/Main/all.txt", listed))) == scenes


@pytest.fixture
def yolo(tmp_path):
    put(tmp_path / "train/images")
    annotate(tmp_path / "train/labels", "yolo")
    return lambda text: write(tmp_path / "data.yaml", text + "\nnames: [cat, dog]")


@pytest.mark.parametrize("place", ["/content/pets-1/train/images", r"C:\Users\me\pets\train\images"])
def test_a_data_yaml_from_another_machine(tmp_path, yolo, place):
    path = yolo(f"train: {place}\nvalidation: {place}")
    assert boxes(read(path)) == boxes(read(path, tmp_path / "train/images")) == boxes(read(f"{path}:val")) == BOXES


def test_a_missing_yolo_split_is_not_taken_for_another(tmp_path, yolo):
    put(tmp_path / "images")
    path = yolo("train: train/images\nval: /content/valid/images")
    with pytest.raises(UserError, match="names /content/valid/images"):
        read(f"{path}:val")


def test_yolo_labels_that_may_not_be_read_make_no_negatives(tmp_path, yolo, monkeypatch):
    def stat(path, real=os.stat, **options):  # permissions do not stop root
        if str(path).endswith("a.txt"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path, **options)

    settings = yolo("train: train/images")
    monkeypatch.setattr(os, "stat", stat)
    with pytest.raises(PermissionError, match=r"a\.txt"):
        read(settings)


def test_a_yolo_split_with_no_labels_is_not_negative(tmp_path, yolo):
    put(tmp_path / "more/images", ["d.jpg"])
    dataset = read(yolo("train: [train/images, more/images]"))
    assert tags(dataset)["more/images/d.jpg"] is None and "no label files for the pictures in more" in said(dataset)


@pytest.mark.parametrize("end", ["0.91 1", "0.91 17", "3", "0.91"])
def test_yolo_rows_from_tracking(tmp_path, yolo, end):
    write(tmp_path / "train/labels/a.txt", yolo_rows(BOXES["a.jpg"]).replace("\n", f" {end}\n"))
    assert boxes(read(yolo("train: train/images"))) == BOXES


def test_yaml_alias_trees_are_not_walked(yolo):
    def tree(name):
        levels = (f"{name}{n}: &{name}{n} [{', '.join([f'*{name}{n - 1}'] * 9)}]\n" for n in range(1, 30))
        return f"{name}0: &{name}0 [x]\n" + "".join(levels)

    text = tree("a") + tree("b") + "train: [train/images, *a29]\nval: [train/images, *b29]"
    assert boxes(read(yolo(text))) == BOXES
