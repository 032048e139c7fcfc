import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from conftest import refused, wsod
from hypothesis import given
from hypothesis import strategies as st

from wsod.boxes import as_boxes, pairwise_iou
from wsod.datasets import read_dataset
from wsod.datasets.detections import Detections
from wsod.datasets.model import Objects
from wsod.evaluation.matching import Truth
from wsod.evaluation.metrics import score_classes
from wsod.evaluation.misses import KINDS, kinds_of
from wsod.evaluation.precision import average_precision


def objects(boxes, difficult=None):
    return Objects(as_boxes(boxes), np.zeros(len(boxes), int), np.array(difficult or [False] * len(boxes), bool))


def score(found, truth):
    """found: (image, score, box) rows of one class."""
    images, scores, boxes = zip(*found, strict=True) if found else ([], [], [])
    detections = Detections(
        [""] * len(truth), ["a"], np.array(images, int), np.zeros(len(found), int), as_boxes(boxes), np.array(scores)
    )
    labels = [[1 if (~scene.difficult).any() else 0 if len(scene.boxes) else -1] for scene in truth]
    return score_classes(detections, np.array(labels), truth)[0]


def loop_ap(found, truth):
    """The devkit's rules, one detection at a time."""
    total = sum((~scene.difficult).sum() for scene in truth)
    taken, curve, n_counted = set(), [], 0
    for image, _, box in sorted(found, key=lambda row: -row[1]):
        overlaps = pairwise_iou(as_boxes(box), truth[image].boxes)[0]
        if len(overlaps) and overlaps.max() >= 0.5:
            if truth[image].difficult[overlaps.argmax()]:
                continue
            taken.add((image, overlaps.argmax()))
        n_counted += 1
        curve.append((Fraction(len(taken), total), len(taken) / n_counted))
    best_from = lambda level: max([precision for recall, precision in curve if recall >= level], default=0)  # noqa: E731
    return np.mean([best_from(Fraction(k, 10)) for k in range(11)]), np.mean(
        [best_from(Fraction(k + 1, total)) for k in range(total)]
    )


box = st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(3, 5), st.integers(2, 4))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), box), max_size=25),
    st.lists(st.lists(st.tuples(box, st.booleans()), max_size=4), min_size=3, max_size=3),
)
def test_ap_equals_a_plain_loop(found, truth):
    truth = [objects([b for b, _ in scene], [hard for _, hard in scene]) for scene in truth] + [objects([(0, 0, 4, 4)])]
    scores = score(found, truth)
    assert (scores.map, scores.map_all_points) == pytest.approx(loop_ap(found, truth))


def test_recall_levels_are_exact_tenths():
    assert average_precision(np.ones(3, bool), 10) == pytest.approx((4 / 11, 0.3))


def test_corloc_uses_the_argmax_box_and_leaves_out_difficult_images():
    here, there = (0, 0, 10, 10), (20, 20, 30, 30)
    truth = [objects([here]), objects([here]), objects([here]), objects([here], [True])]
    scores = score([(0, 0.9, (0, 0, 10, 8)), (1, 0.9, there), (1, 0.8, here), (3, 0.9, there)], truth)
    assert scores.corloc == pytest.approx(1 / 3)
    assert scores.mean_delta == pytest.approx(1 - 0.8 / 3)


def test_no_detections_score_zero_and_no_objects_score_nothing():
    scores = score([], [objects([(0, 0, 1, 1)])])
    assert (scores.map, scores.corloc, scores.mean_delta, scores.classification_map) == (0, 0, 1, 0)
    assert score([(0, 1, (0, 0, 1, 1))], [objects([])]).map is None


def test_a_box_of_a_class_with_only_a_tag_is_neither_right_nor_wrong():
    here = 0, 0, 10, 10
    assert score([(0, 0.9, here), (1, 0.5, here)], [replace(objects([]), unboxed=(0,)), objects([here])]).map == 1


def test_each_kind_of_miss():
    same_class, others = (
        Truth.of([objects([(0, 0, 10, 10), (15, 0, 25, 10)])]),
        Truth.of([objects([(50, 50, 60, 60)])]),
    )
    boxes = as_boxes([(0, 0, 10, 9), (2, 2, 5, 5), (0, 0, 25, 10), (0, 0, 12, 40), (50, 50, 60, 60), (80, 0, 90, 9)])
    assert [KINDS[kind] for kind in kinds_of(np.zeros(6, int), boxes, same_class, others)] == list(KINDS)


def true_rows(split):
    return [
        (entry.source_id, found.name, found.box) for entry in read_dataset(split).entries for found in entry.instances
    ]


def test_other_tools_files_are_scored(shapes, tmp_path):
    split = shapes / "train.txt"
    (tmp_path / "voc").mkdir()
    for image, name, (x0, y0, x1, y1) in true_rows(split):
        with (tmp_path / "voc" / f"comp4_det_train_{name}.txt").open("a") as file:
            print(image, 0.5, x0 + 1, y0 + 1, x1, y1, file=file)
    lines = [",".join(map(str, [f"{image}.jpg", name.upper(), 0.5, *box])) for image, name, box in true_rows(split)]
    (tmp_path / "boxes.csv").write_text("\n".join(["image,class,score,x0,y0,x1,y1", *lines]))
    for path in ("voc", "boxes.csv"):
        table = wsod("eval", tmp_path / path, "--truth", split, "--json", tmp_path / "scores.json").stdout
        figures = json.loads((tmp_path / "scores.json").read_text())
        assert "flower" in table and "merged" in table
        for row in (figures, figures["classes"]["fish"]):
            assert [row[key] for key in ("map", "map_all_points", "corloc", "classification_map", "mean_delta")] == [
                1,
                1,
                1,
                1,
                0,
            ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("stranger,fish,1,0,0,5,5", "does not list: stranger"),
        ("train000,fish,high,0,0,5,5", "line 2: 'high' is not a number"),
        ("train000,fish,1,9,9,5,5", "ends before it starts"),
        ("train000,7,1,0,0,5,5", "share no class"),
    ],
)
def test_bad_result_files_are_refused(shapes, tmp_path, row, message):
    (tmp_path / "boxes.csv").write_text(f"image,class,score,x0,y0,x1,y1\n{row}\n")
    assert message in refused("eval", tmp_path / "boxes.csv", "--truth", shapes / "train.txt")
