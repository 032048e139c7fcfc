"""`wsod import`, on files written as their makers write them."""

import json
import pickle
from fractions import Fraction

import h5py
import numpy as np
import pytest
from conftest import refused, wsod
from PIL import Image
from scipy.io import savemat

from wsod.artifacts.records import read_records

NAMES = ["000005", "000012", "000300"]
SIZES = [(200, 100), (90, 160), (120, 80)]
BOXES = [
    np.array(rows)
    for rows in ([[0, 9, 180, 50], [20, 0, 200, 100]], [[5, 70, 40, 150]], [[0, 0, 60, 70], [1, 2, 3, 4]])
]
MATLAB = [(boxes + np.array([1, 1, 0, 0]))[:, [1, 0, 3, 2]].astype(np.uint16) for boxes in BOXES]
PIXELS = [(boxes - np.array([0, 0, 1, 1])).astype(np.uint8) for boxes in BOXES]
VECTORS = [np.random.default_rng(i).normal(size=(len(boxes), 5)).astype(np.float32) for i, boxes in enumerate(BOXES)]
PROPOSALS = [[[0, 0, *size], *boxes.tolist()] for size, boxes in zip(SIZES, BOXES, strict=True)]


@pytest.fixture
def data(tmp_path):
    for name, size in zip(NAMES, SIZES, strict=True):
        Image.new("RGB", size, (int(name) % 256, 0, 0)).save(tmp_path / f"{name}.png")
    (tmp_path / "tags.csv").write_text("image,label\n000005.png,cat\n000012.png,\n000300.png,cat\n")
    return tmp_path / "tags.csv"


def arguments(data, form, *more):
    return "import", data.parent / "file", "--format", form, "--data", data, "-o", data.parent / "out.h5", *more


def imported(data, form, *more, kind="proposals", field="boxes"):
    wsod(*arguments(data, form, *more))
    records = read_records(data.parent / "out.h5", kind)
    return [records[row][field].tolist() for row in range(len(records))]


def cells(items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def save_v5(path, **variables):
    """Lists become cell arrays, and dicts of lists become struct arrays."""

    def form(value):
        if isinstance(value, dict):
            return np.rec.fromarrays([cells(items) for items in value.values()], names=list(value))
        return cells(value) if isinstance(value, list) else value

    savemat(path, {name: form(value) for name, value in variables.items()}, appendmat=False)


def save_v73(path, **variables):
    def put(group, name, value, kind="cell"):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, items in value.items():
                put(node, field, items, None)
        elif isinstance(value, list):
            references = [[put(store, str(len(store)), item).ref] for item in value]
            node = group.create_dataset(name, data=np.array(references, h5py.ref_dtype))
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], np.uint16)), "char"
        else:
            node, kind = group.create_dataset(name, data=value.T if value.size else value.shape), value.dtype.name
            node.attrs.update({} if value.size else {"MATLAB_empty": 1})
        node.attrs.update({"MATLAB_class": np.bytes_(kind)} if kind else {})
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        store = file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_pickle(path, protocol=2, **contents):
    path.write_bytes(pickle.dumps(contents, protocol))


def save_npz(path, **arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)


def flat(**changes):
    return {
        "images": NAMES,
        "offsets": [0, 2, 3, 5],
        "boxes": np.vstack(BOXES),
        "vectors": np.vstack(VECTORS),
    } | changes


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_matlab_proposals_are_y_first_and_count_from_1(data, save):
    save(data.parent / "file", boxes=[*MATLAB[::-1], MATLAB[0]], images=[*NAMES[::-1], "unused"])
    assert imported(data, "fast-rcnn") == PROPOSALS
    save(data.parent / "file", boxes=[MATLAB[0], np.empty((0, 0)), MATLAB[2]])
    assert imported(data, "fast-rcnn") == [PROPOSALS[0], PROPOSALS[1][:1], PROPOSALS[2]]


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_scores_rank_the_boxes_and_repeats_go(data, save):
    boxes = [np.vstack([item, item]) for item in MATLAB]
    save(data.parent / "file", boxes=boxes, images=NAMES, boxScores=[np.arange(len(item))[:, None] for item in boxes])
    assert imported(data, "wsddn") == [[item[0], *item[:0:-1]] for item in PROPOSALS]
    assert imported(data, "wsddn", "--max-boxes", 2) == [[item[0], item[-1]] for item in PROPOSALS]


@pytest.mark.parametrize("protocol", range(6))
def test_detectron_boxes_are_inclusive_and_its_ids_are_numbers(data, protocol):
    boxes = [np.asfortranarray(PIXELS[0]), PIXELS[1].astype(">f4"), PIXELS[2], np.empty((0, 4))]
    ids = [np.int64(5), 12, 300, 7]
    save_pickle(
        data.parent / "file", protocol, boxes=cells(boxes), indexes=ids, scores=[np.zeros(len(b)) for b in boxes]
    )
    assert imported(data, "detectron") == PROPOSALS


def test_a_python_2_pickle_and_the_top_of_an_unsigned_type(data):
    Image.new("RGB", (256, 256)).save(data.parent / "000005.png")
    data.write_text("image,label\n000005.png,cat\n")
    (data.parent / "file").write_bytes(
        b"\x80\x02}(U\x05boxes]cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01K\x04\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x04\x00\x80\xff\xfftbaU\x07indexes]K\x05au."
    )
    assert imported(data, "detectron") == [[[0, 0, 256, 256], [0, 128, 256, 256]]]


def test_numbers_are_coco_ids_and_text_is_a_file_name(data):
    images = [{"id": i, "file_name": f"{name}.png"} for i, name in zip((12, 5, 1), NAMES, strict=True)]
    coco = data.with_suffix(".json")
    coco.write_text(json.dumps({"images": images, "annotations": [], "categories": [{"id": 1, "name": "cat"}]}))
    save_pickle(data.parent / "file", boxes=BOXES, ids=[12, 5, 1], bbox_mode=0)
    assert imported(coco, "detectron2", "--images", data.parent) == PROPOSALS
    save_pickle(data.parent / "file", boxes=BOXES, ids=NAMES)
    assert imported(coco, "detectron2", "--images", data.parent) == PROPOSALS


def test_a_pickle_with_other_objects_is_refused(data):
    save_pickle(data.parent / "file", boxes=PIXELS, indexes=NAMES, scale=Fraction(1, 2))
    assert "asks for fractions.Fraction, which is not run" in refused(*arguments(data, "detectron"))


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_the_authors_struct_array(data, save):
    struct = {"x": [item.T for item in VECTORS], "mirror_x": [-item.T for item in VECTORS]}
    save(data.parent / "file", featTrain=struct, boxesTrain=MATLAB)
    assert imported(data, "feat-train", kind="features") == [item.tolist() for item in BOXES]
    assert imported(data, "feat-train", kind="features", field="mirror_vectors") == [(-v).tolist() for v in VECTORS]


def test_npz_as_one_file_a_stack_or_a_folder(data):
    file, wanted = data.parent / "file", [item.tolist() for item in VECTORS]
    save_npz(file, **flat())
    assert imported(data, "npz", kind="features", field="vectors") == wanted
    save_npz(file, images=NAMES, boxes=[item[:1] for item in BOXES], vectors=[item[:1] for item in VECTORS])
    assert imported(data, "npz", kind="features", field="vectors") == [item[:1] for item in wanted]
    file.unlink()
    file.mkdir()
    for name, boxes, vectors in zip(NAMES, BOXES, VECTORS, strict=True):
        save_npz(file / f"{name}.npz", boxes=boxes, vectors=vectors)
    assert imported(data, "npz", kind="features", field="vectors") == wanted


def test_imported_features_train_and_detect(data):
    save_npz(data.parent / "file", **flat(mirror_vectors=np.vstack(VECTORS)))
    wsod(*arguments(data, "npz"))
    assert "up to date" in wsod(*arguments(data, "npz")).stderr
    features, model = data.parent / "out.h5", data.parent / "model.h5"
    wsod("train", features, "--labels", data, "-o", model, "--flip")
    assert {row[:6] for row in wsod("detect", model, features).stdout.splitlines()[1:]} == {"000005", "000300"}


def test_imported_proposals_take_features(data):
    save_v5(data.parent / "file", boxes=MATLAB, images=NAMES)
    wsod(*arguments(data, "wsddn"))
    wsod("features", data, "--proposals", data.parent / "out.h5", "-o", data.parent / "features.h5", "--size", 56)
    records = read_records(data.parent / "features.h5", "features")
    assert records[2]["boxes"].tolist() == PROPOSALS[2]
    assert records.header.settings["proposals"] == {"imported": "wsddn"}


def test_boxes_that_do_not_fit_get_the_remedy(data):
    save_v5(data.parent / "file", boxes=[item[:, [1, 0, 3, 2]] for item in MATLAB], images=NAMES)
    message = refused(*arguments(data, "fast-rcnn"))
    assert "do not fit 2 of 3 pictures; 000005.png is 200 × 100 pixels, but has the box 1, 10, 180, 50" in message
    assert "--corners matlab-xy" in message
    assert not list(data.parent.glob("out.h5*"))
    assert imported(data, "fast-rcnn", "--corners", "matlab-xy") == PROPOSALS


def test_an_unreadable_image_can_be_skipped(data):
    save_v5(data.parent / "file", boxes=MATLAB, images=NAMES)
    (data.parent / "000012.png").write_bytes(b"")
    assert "000012.png cannot be read" in refused(*arguments(data, "wsddn"))
    assert imported(data, "wsddn", "--skip-unreadable") == PROPOSALS[::2]


def test_one_matrix_holds_the_proposals_of_one_image(data):
    save_v5(data.parent / "file", boxes=MATLAB[0])
    assert imported(data.with_name("000005.png"), "fast-rcnn") == PROPOSALS[:1]


@pytest.mark.parametrize(
    ("save", "form", "contents", "words"),
    [
        (save_v5, "wsddn", {"boxes": [2 * item for item in MATLAB]}, "at its full size"),
        (save_v5, "wsddn", {"boxes": MATLAB[:2]}, "2 images and no names"),
        (save_v5, "wsddn", {"boxes": MATLAB[0]}, "1 images and no names"),
        (save_v5, "wsddn", {"windows": MATLAB}, "has no `boxes`"),
        (save_v5, "wsddn", {"boxes": [np.ones((2, 5))] * 3}, "not rows of 4 numbers"),
        (save_v5, "wsddn", {"boxes": MATLAB, "images": ["a", "b", "000005"]}, "lacks 2 of the 3 pictures"),
        (save_v5, "wsddn", {"boxes": MATLAB, "images": ["a", "a", "b"]}, "a more than once"),
        (save_v5, "feat-train", {"featTrain": {"x": VECTORS}}, "has no `boxesTrain`"),
        (save_v5, "feat-train", {"featTrain": {"x": VECTORS}, "boxesTrain": MATLAB}, "2 boxes and 5 vectors"),
        (save_v5, "detectron", {"boxes": MATLAB}, "cannot be read as a pickle"),
        (save_v5, "npz", {"boxes": MATLAB}, "cannot be read as an .npz"),
        (save_pickle, "wsddn", {"boxes": PIXELS}, "cannot be read as a MATLAB file"),
        (save_pickle, "detectron", {"boxes": PIXELS, "indexes": [5, 12]}, "boxes for 3 images, but `ids` for 2"),
        (save_pickle, "detectron2", {"boxes": BOXES, "ids": NAMES, "bbox_mode": 1}, "bbox_mode"),
        (save_npz, "npz", flat(boxes=np.vstack(BOXES) / 200), "no coordinate above 1"),
        (save_npz, "npz", flat(boxes=np.vstack(BOXES) * np.nan), "has the box nan"),
        (save_npz, "npz", flat(offsets=[0, 2, 3, 4]), "does not run from 0"),
        (save_npz, "npz", flat(vectors=np.full((5, 2), 1e300)), "not finite"),
        (save_npz, "npz", flat(boxes=cells(BOXES)), "plain arrays"),
    ],
)
def test_a_faulty_file_gets_one_message(data, save, form, contents, words):
    save(data.parent / "file", **contents)
    assert words in refused(*arguments(data, form))
    assert not (data.parent / "out.h5").exists()


@pytest.mark.parametrize(("save", "form"), [(save_v5, "wsddn"), (save_v73, "wsddn"), (save_pickle, "detectron")])
def test_a_file_that_is_cut_short(data, save, form):
    save(file := data.parent / "file", boxes=MATLAB, images=NAMES)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert "cannot be read as" in refused(*arguments(data, form))
