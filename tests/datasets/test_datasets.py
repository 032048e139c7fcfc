import io

import numpy as np
import pytest
from PIL import Image

from wsod.boxes import as_boxes
from wsod.datasets import read_dataset
from wsod.datasets.detections import Detections
from wsod.datasets.model import Dataset
from wsod.datasets.results import read_results, write_csv
from wsod.errors import UserError
from wsod.report.drawing import drawn_path


def put(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(root / path, "PNG")


def tags_of(path, images=None):
    tags = read_dataset(path, images).tags()
    return {
        name: [c for c, label in zip(tags.classes, row, strict=True) if label > 0]
        for name, row in zip(tags.paths, tags.labels, strict=True)
    }


def test_class_folders(tmp_path, caplog):
    put(tmp_path, "007/a.JPG", "猫 é/a.JPG", "猫 é/deep/b c.png", "Negative/n.jpg", "007/x.cr2")
    put(tmp_path, "007/._a.jpg", ".ipynb_checkpoints/a.jpg", "__MACOSX/007/a.jpg", ".DS_Store")
    (tmp_path / "007/loop").symlink_to(tmp_path)
    assert tags_of(tmp_path) == {
        "007/a.JPG": ["007"],
        "Negative/n.jpg": [],
        "猫 é/a.JPG": ["猫 é"],
        "猫 é/deep/b c.png": ["猫 é"],
    }
    assert "1 .cr2" in caplog.text


def test_a_plain_folder_has_no_tags(tmp_path):
    put(tmp_path, "a.jpg", "b.jpg")
    assert read_dataset(tmp_path).tags().labels.shape == (2, 0)


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n000012.jpg,cat\n000012.jpg,NA\nb.jpg,cat\nc.jpg,\n",
        'filename,tags\n000012.jpg,"cat, NA"\nb.jpg,cat\nc.jpg,background\n',
        "\ufeffImage;Labels\r\n000012;cat|NA\r\n\r\n;\r\nb;Cat \r\nc;\r\n",
        "My pictures\n\nlabel\tfile name\ncat;NA\t./000012.jpg\ncat\tb.jpg\n\tc.jpg\n",
        "id,image,tags\n1,000012.jpg,\"['cat', 'NA']\"\n2,b.jpg,['cat']\n3,c.jpg,[]\n",
        "image,label 1,label 2\n000012.jpg,cat,NA\nb.jpg,cat\nc.jpg\n",
        ",image,cat,NA\n0,000012.jpg,1,1.0\n1,b.jpg,TRUE,0\n2,c.jpg,0,\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    put(tmp_path, "000012.jpg", "b.jpg", "c.jpg")
    (tmp_path / "tags.csv").write_bytes(text.encode())
    assert tags_of(tmp_path / "tags.csv") == {"000012.jpg": ["cat", "NA"], "b.jpg": ["cat"], "c.jpg": []}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.jpg,cat\n", "no header row"),
        (b"image,label\nmissing.jpg,cat\n", "line 2: there is no picture 'missing.jpg'"),
        (b"image,label\na.jpg,cat,dog\n", "line 2: 3 cells"),
        (b'image,label\na.jpg,"cat\na.jpg,dog\n', "not valid CSV"),
        (b"image,animal\na.jpg,cat\n", "name it `label`"),
        (b"image,label\ntwin,cat\n", "could be any of"),
        (b"image,label\n", "lists no pictures"),
        ("image,label\na.jpg,café\n".encode("cp1252"), "not UTF-8"),
        ("image,label\na.jpg,cat\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    put(tmp_path, "a.jpg", "x/twin.jpg", "y/twin.jpg")
    (tmp_path / "tags.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path / "tags.csv")


def test_images_can_be_elsewhere(tmp_path):
    put(tmp_path, "photos/a.jpg", "others/a.jpg")
    (tmp_path / "tags.csv").write_text("image,label\na.jpg,cat\n")
    assert tags_of(tmp_path / "tags.csv", tmp_path / "photos") == {"a.jpg": ["cat"]}


def voc(root, xml):
    put(root, "JPEGImages/a.jpg")
    for path, text in {"Annotations/a.xml": xml, "ImageSets/Main/all.txt": "a\r\n\r\n"}.items():
        (root / path).parent.mkdir(parents=True)
        (root / path).write_text(text)
    return read_dataset(root / "ImageSets/Main/all.txt")


def test_voc_annotations(tmp_path):
    box = "<bndbox><xmin>{}</xmin><ymin>2.5</ymin><xmax>6</xmax><ymax>7</ymax></bndbox>".format
    dataset = voc(
        tmp_path,
        "<annotation><filename>other.jpg</filename><size><width>0</width><height>0</height></size>"
        f"<object><part><name>head</name>{box(4)}</part><name>person</name>{box(0)}</object>"
        f"<object><name>cat</name><difficult>1</difficult>{box(3)}</object></annotation>",
    )
    tags = dataset.tags()
    assert (tags.classes, tags.labels.tolist()) == (["cat", "person"], [[0, 1]])
    assert dataset.objects(tags.classes)[0].boxes.tolist() == [[0, 1.5, 6, 7], [2, 1.5, 6, 7]]


def test_voc_annotations_without_boxes_give_tags(tmp_path):
    entry = voc(tmp_path, "<annotation><object><name>cat</name></object></annotation>").entries[0]
    assert (entry.tags, entry.instances) == (["cat"], None)


@pytest.mark.parametrize(
    "xml", ["<annotation>", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "<html/>"]
)
def test_bad_xml_is_named(tmp_path, xml):
    with pytest.raises(UserError, match=r"a\.xml"):
        voc(tmp_path, xml)


def test_names_stay_text_in_a_csv(tmp_path):
    names = ["=1+1", "'=2", '<script>,"x"', "-3"]
    stream = io.StringIO()
    write_csv(Detections(names, names, np.arange(4), np.arange(4), as_boxes([(0, 0, 1, 1)] * 4), np.ones(4)), stream)
    assert "'=1+1,'=1+1," in stream.getvalue()
    (tmp_path / "boxes.csv").write_text(stream.getvalue())
    read = read_results(tmp_path / "boxes.csv", Dataset(tmp_path, tmp_path, []))
    assert read.images == read.classes == names


def test_drawings_stay_in_their_folder_and_apart(tmp_path):
    paths = {drawn_path(tmp_path, name).resolve() for name in ("../../a.jpg", "/etc/a.jpg", "a.jpg", "a.png")}
    assert len(paths) == 4 and all(path.is_relative_to(tmp_path.resolve()) for path in paths)
