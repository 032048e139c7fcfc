import numpy as np
import pytest
from samples import painted

from wsod.boxes import as_boxes, iou
from wsod.linear.scaling import Scaling
from wsod.networks.masks import pack_masks
from wsod.pseudo_boxes.blobs import boxes_from_map
from wsod.pseudo_boxes.class_cells import ClassCells
from wsod.pseudo_boxes.class_maps import ClassMap
from wsod.pseudo_boxes.prompts import prompts_for
from wsod.pseudo_boxes.select_masks import MaskSet, boxes_from_masks, cover
from wsod.pseudo_boxes.separation import fit_probe
from wsod.pseudo_boxes.split_cells import boxes_from_cells

LEFT, RIGHT, FAR = (2, 2, 8, 12), (8, 2, 14, 12), (20, 4, 28, 10)
BOTH = 2, 2, 14, 12


def mask_set(*boxes):
    coverage = np.array([painted(box).ravel() for box in boxes]).reshape(-1, 512)
    return MaskSet(as_boxes(boxes), coverage, np.full(len(boxes), 0.8))


def scene(*objects, unlike=(), seed=0):
    """Head 0 attends to the centre of the cell's object; head 1 to the cell itself; head 2 anywhere."""
    attention = np.zeros((16, 32, 3, 4), np.float32)
    attention[:, :, [0, 2]] = np.random.default_rng(seed).normal(0, [[0.2], [1]], (16, 32, 2, 4))
    for x0, y0, x1, y1 in objects:
        attention[y0:y1, x0:x1, 0, :2] += np.dstack(
            np.meshgrid((x0 + x1) / 2 - np.r_[x0:x1], (y0 + y1) / 2 - np.r_[y0:y1])
        )
    cells = np.dstack([painted(*objects) - painted(*unlike), painted(*unlike)])
    image = {"cells": cells.reshape(512, 2).astype(np.float16), "attention": attention.reshape(512, 3, 4)}
    return ClassCells(
        image, ClassMap(painted(*objects), 0.5), Scaling(np.zeros(2, np.float32), np.ones((), np.float32))
    )


@pytest.fixture(scope="module")
def probe():
    return fit_probe([scene(LEFT, (9, 2, 15, 12), seed=seed).probe_sample() for seed in range(30)])


def assert_boxes(found, *expected):
    assert len(found) == len(expected)
    assert (iou(found[found[:, 0].argsort()], as_boxes(expected)) > 0.7).all()


def test_each_large_blob_of_a_map_gets_a_box():
    assert_boxes(boxes_from_map(painted(LEFT, FAR, (30, 14, 31, 15)) - 0.5), LEFT, FAR)


def test_the_probe_finds_the_head_that_knows_objects(probe):
    assert probe.weights[0] > 5 * np.abs(probe.weights[1:]).max()


def test_single_blobs_and_unlike_ones_teach_no_probe():
    assert fit_probe([scene(LEFT).probe_sample()] * 50) is None
    assert fit_probe([scene(LEFT, FAR, unlike=[FAR]).probe_sample()] * 50) is None


def test_attention_parts_touching_objects_and_leaves_one_whole(probe):
    for objects in [(LEFT, RIGHT, FAR), (BOTH, FAR)]:
        cells = scene(*objects)
        assert_boxes(boxes_from_cells(cells, cells.separations(probe)), *objects)


def test_without_a_probe_each_blob_is_an_object():
    cells = scene(LEFT, RIGHT, FAR)
    assert_boxes(boxes_from_cells(cells, cells.separations(None)), BOTH, FAR)


def test_a_single_cell_gets_a_box(probe):
    cells = scene((3, 3, 4, 4))
    assert len(boxes_from_cells(cells, cells.separations(probe))) == 1


def test_masks_part_neighbours_and_beat_parts_and_background(probe):
    cells = scene(LEFT, RIGHT)
    chosen = cover(cells.map.evidence, mask_set((2, 2, 8, 5), LEFT, (0, 0, 32, 16), FAR, RIGHT, LEFT))
    assert_boxes(boxes_from_masks(cells, cells.separations(probe), chosen), LEFT, RIGHT)


def test_unlike_pieces_of_one_object_are_joined(probe):
    cells = scene(BOTH, unlike=[RIGHT])
    assert_boxes(boxes_from_masks(cells, cells.separations(probe), mask_set(LEFT, RIGHT)), BOTH)


@pytest.mark.parametrize("masks", [mask_set(), mask_set(FAR)])
def test_a_mask_off_the_class_is_not_chosen(masks):
    assert not len(cover(painted(LEFT) - 0.5, masks).boxes)


def test_prompts_fall_on_every_blob():
    scores = painted(LEFT, FAR)
    columns, rows = (prompts_for(scores[None]) * [32, 16]).astype(int).T
    assert scores[rows, columns].all() and columns.min() < 8 < 20 <= columns.max()


def test_packed_masks_keep_their_box_and_area_but_not_specks():
    masks = np.zeros((2, 128, 128), bool)
    masks[1, 32:64, 16:96] = masks[1, 120, 120] = True
    packed = pack_masks(masks, np.ones(2), (256, 128))
    assert packed.boxes.tolist() == [[32, 32, 192, 64]]
    assert packed.coverage(7, 5).mean() == pytest.approx(32 * 80 / 128**2)
