from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from samples import painted

from wsod.boxes import as_boxes
from wsod.detectors.thresholds import class_thresholds
from wsod.head.batches import TrainingImage, build, draws, epoch_rows
from wsod.head.held_out import choose_held_out
from wsod.head.loss import overlaps
from wsod.head.network import Head
from wsod.head.targets import Targets, assign
from wsod.head.training import Training, gated
from wsod.settings import RefineSettings

LEFT = 2, 2, 8, 12


def test_cells_take_the_smallest_box_and_difficult_ones_are_left_out():
    boxes = as_boxes([(0, 0, 0.5, 1), (0.24, 0.46, 0.25, 0.47), (0.6, 0.2, 0.9, 0.6)])
    given = Targets(boxes, np.array([0, 1, 0]), np.array([False, False, True]))
    targets, weights, labels = (a.reshape(16, 32, -1) for a in assign(given, np.array([1, 1, 0, -1], np.int8), 16, 32))
    assert (targets[7, 7] == boxes[1]).all() and weights[7, 7] == 1 and labels[7, 7].tolist() == [-1, 1, 0, -1]
    assert (targets[5, 5] == boxes[0]).all() and labels[5, 5].tolist() == [1, -1, 0, -1]
    assert weights[5, 22] == 0 and labels[5, 22].tolist() == [0, -1, 0, -1]


def example(true=False):
    def image(cells):
        flat = {"cells": cells, "mirror_cells": cells[:, ::-1]}
        return {name: values.reshape(-1, 1).astype(np.float16) for name, values in flat.items()} | {
            "grids": np.array(cells.shape[::-1])
        }

    targets = Targets(as_boxes(LEFT) / np.float32([32, 16, 32, 16]), np.zeros(1, int), np.zeros(1, bool))
    return TrainingImage([image(painted(LEFT)), image(painted(LEFT)[::2, ::2])], np.ones(1, np.int8), targets, true)


def test_targets_follow_the_scale_and_the_mirror():
    batches = [build(draw) for draw in islice(draws([example()] * 8, 0), 12)]
    assert {batch.cells.shape[2] for batch in batches} == {16, 32}
    for batch in batches:
        assert len(batch.cells.unique(dim=0)) == 2
        assert batch.cells.flatten(1)[batch.weights > 0].eq(1).all()


def test_scarce_true_boxes_are_repeated():
    counts = np.bincount(epoch_rows([example(True)] + [example()] * 14))
    assert counts[0] == 6 and (counts[1:] == 1).all()
    assert len(epoch_rows([example(True)] * 5)) == 5


@pytest.mark.parametrize(
    ("n_images", "n_classes", "expected"), [(240, 8, 300), (240, 16, 600), (240, 200, 720), (2400, 16, 2400)]
)
def test_a_small_set_gets_more_steps_for_more_classes(monkeypatch, n_images, n_classes, expected):
    monkeypatch.setattr("wsod.head.training.MIN_STEPS", 300)
    images = [replace(example(), labels=np.ones(n_classes, np.int8))] * n_images
    assert Training(images, RefineSettings(width=8), torch.device("cpu")).n_steps == expected


def test_a_restored_training_ends_where_an_unbroken_one_does():
    given = [example()] * 3, RefineSettings(width=8), torch.device("cpu"), np.array([False, True, False])
    whole, first, second = (Training(*given) for _ in range(3))
    whole.n_steps = first.n_steps = second.n_steps = 10
    list(whole.steps())
    list(islice(first.steps(), 8))
    second.restore(first.state())
    assert len(list(second.steps())) == 2 and second.held_out_scores.all()
    assert not np.array_equal(first.state()["stem.weight.value"], whole.state()["stem.weight.value"])
    assert all(np.array_equal(array, second.state()[name]) for name, array in whole.state().items())


def test_generalised_iou():
    plain, generalised = overlaps(
        torch.tensor([[0.0, 0, 2, 2], [0, 0, 1, 1]]), torch.tensor([[1.0, 0, 3, 2], [3, 0, 4, 1]])
    )
    assert plain.tolist() == pytest.approx([1 / 3, 0]) and generalised.tolist() == pytest.approx([1 / 3, -0.5])


def test_a_crop_of_a_large_map_keeps_boxes_on_their_cells():
    cells = np.zeros((60, 80, 1), np.float16)
    cells[40:43, 50:54] = 1
    targets = Targets(as_boxes([50 / 80, 40 / 60, 54 / 80, 43 / 60]), np.zeros(1, int), np.zeros(1, bool))
    image = TrainingImage([{"cells": cells.reshape(-1, 1), "grids": np.array([80, 60])}], np.ones(1, np.int8), targets)
    batch = build(next(draws([image] * 8, 0)), split=2)
    fine = batch.cells.repeat_interleave(2, 1).repeat_interleave(2, 2).flatten(1)
    assert batch.cells[0].numel() < 700 and (batch.weights.sum(dim=1) > 0).sum() >= 4
    assert fine[batch.weights > 0].eq(1).all()


def test_each_anchor_lies_in_its_box_in_row_major_order():
    head = Head.of({name: values.numpy() for name, values in Head(4, 3, 8, split=2).state_dict().items()})
    logits, boxes = head(torch.zeros(1, 5, 7, 4), torch.float32)
    centres = (boxes[0, :, :2] + boxes[0, :, 2:]).detach().view(10, 14, 2) / 2
    assert logits.shape == (1, 140, 3)
    assert centres[3, 9].tolist() == pytest.approx([9.5 / 14, 3.5 / 10], abs=0.03)


def test_held_out_images_are_a_fifth_of_each_class_but_no_copies_or_scarce_ones():
    labels = -np.ones((63, 3), np.int8)
    labels[:40, 0] = labels[40:50, 1] = labels[50:53, 2] = 1
    digests, precious = ["copy"] * 5 + [str(index) for index in range(58)], np.arange(63) == 7
    held = choose_held_out(labels, digests, precious, 0)
    assert (labels[held] > 0).sum(axis=0).tolist() == [8, 2, 0] and held[53:].sum() == 2
    assert not held[:5].any() and not held[7]


def test_a_class_with_low_scores_gets_a_low_threshold():
    labels = np.where(np.arange(40)[:, None] % 2 == [0, 1], 1, -1)
    scores = np.where(labels > 0, [0.9, 0.25], [0.45, 0.05])
    _, (high, low) = class_thresholds(scores, labels)
    assert 0.45 < high < 0.9 and 0.05 < low < 0.25
    assert class_thresholds(scores[:0], labels[:0])[1].tolist() == [0.35, 0.35]


def test_the_gate_silences_unlike_cells_and_leaves_the_class_alone():
    random = np.random.default_rng(0)
    targets = Targets(as_boxes([0, 0, 1, 1]), np.zeros(1, int), np.zeros(1, bool))

    def cells(direction):
        return (np.eye(16)[direction] + random.normal(0, 0.1, (9, 16))).astype(np.float16)

    images = [
        TrainingImage([{"cells": cells(0), "grids": np.array([3, 3])}], np.ones(1, np.int8), targets) for _ in range(10)
    ]
    plain = Head(16, 1, 8)
    maps = torch.from_numpy(np.stack([cells(0), cells(5)])).view(2, 3, 3, 16)
    alike, unlike = gated(plain, images)(maps, torch.float32)[0] - plain(maps, torch.float32)[0]
    assert alike.abs().max() < 1e-5 and unlike.max() < -5
