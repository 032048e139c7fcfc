import numpy as np
import pytest
import torch

from wsod.boxes import as_boxes, iou
from wsod.refinement.batches import Example, assign, batches
from wsod.refinement.candidates import pack_masks
from wsod.refinement.labelling import PseudoLabels
from wsod.refinement.prompts import prompts_for
from wsod.refinement.pseudo_boxes import MaskSet, boxes_from_map, boxes_from_masks, cover
from wsod.refinement.training import overlaps

LEFT, RIGHT, FAR = (2, 2, 8, 12), (8, 2, 14, 12), (20, 4, 28, 10)


def painted(*boxes):
    cells = np.zeros((16, 32), np.float32)
    for x0, y0, x1, y1 in boxes:
        cells[y0:y1, x0:x1] = 1
    return cells


def mask_set(*boxes):
    return MaskSet(
        as_boxes(boxes), np.array([painted(box).ravel() for box in boxes]).reshape(-1, 512), np.ones(len(boxes))
    )


def test_each_large_blob_of_a_map_gets_a_box():
    boxes = boxes_from_map(painted(LEFT, FAR, (30, 14, 31, 15)) - 0.5)
    assert len(boxes) == 2 and (iou(boxes, as_boxes([LEFT, FAR])) > 0.7).all()


def test_masks_part_neighbours_and_beat_parts_and_background():
    evidence = painted(LEFT, RIGHT) - 0.5
    chosen = cover(evidence, mask_set((2, 2, 8, 5), LEFT, (0, 0, 32, 16), FAR, RIGHT, LEFT))
    assert sorted(boxes_from_masks(evidence, chosen).tolist()) == [list(LEFT), list(RIGHT)]


@pytest.mark.parametrize("masks", [mask_set(), mask_set(FAR)])
def test_without_a_fitting_mask_the_map_gives_the_box(masks):
    evidence = painted(LEFT) - 0.5
    assert np.array_equal(boxes_from_masks(evidence, cover(evidence, masks)), boxes_from_map(evidence))


def test_prompts_fall_on_every_blob():
    scores = painted(LEFT, FAR)
    points, boxes = prompts_for(scores[None])
    columns, rows = (points * [32, 16]).astype(int).T
    assert scores[rows, columns].all() and columns.min() < 8 < 20 <= columns.max()
    assert boxes * [32, 16, 32, 16] == pytest.approx(np.array([LEFT, FAR]), abs=0.3)


def test_packed_masks_keep_their_box_and_area_but_not_specks():
    masks = np.zeros((2, 128, 128), bool)
    masks[1, 32:64, 16:96] = masks[1, 120, 120] = True
    packed = pack_masks(masks, np.ones(2), np.zeros(2, bool), (256, 128))
    assert packed.boxes.tolist() == [[32, 32, 192, 64]]
    assert packed.coverage(7, 5).mean() == pytest.approx(32 * 80 / 128**2)


def test_cells_take_the_smallest_box_and_doubts_are_left_out():
    boxes = as_boxes([(0, 0, 0.5, 1), (0.24, 0.46, 0.25, 0.47)])
    pseudo = PseudoLabels(boxes, np.array([0, 1]), {0: painted(LEFT, FAR) > 0})
    targets, weights, labels = (a.reshape(16, 32, -1) for a in assign(pseudo, np.array([1, 1, 0, -1], np.int8), 16, 32))
    assert (targets[7, 7] == boxes[1]).all() and weights[7, 7] == 1 and labels[7, 7].tolist() == [-1, 1, 0, -1]
    assert (targets[5, 5] == boxes[0]).all() and labels[5, 5].tolist() == [1, -1, 0, -1]
    assert weights[5, 22] == 0 and labels[5, 22].tolist() == [0, -1, 0, -1]


def test_a_mirrored_view_gets_mirrored_targets():
    cells = painted(LEFT)[..., None].astype(np.float16)
    example = Example(
        [cells, cells[:, ::-1].copy()], np.ones(1, np.int8), PseudoLabels(as_boxes(LEFT), np.zeros(1, int), {})
    )
    (batch,) = batches([example] * 8, np.random.default_rng(0))
    assert len(batch.cells.unique(dim=0)) == 2
    assert batch.cells.flatten(1)[batch.weights > 0].eq(1).all()


def test_generalised_iou():
    plain, generalised = overlaps(
        torch.tensor([[0.0, 0, 2, 2], [0, 0, 1, 1]]), torch.tensor([[1.0, 0, 3, 2], [3, 0, 4, 1]])
    )
    assert plain.tolist() == pytest.approx([1 / 3, 0]) and generalised.tolist() == pytest.approx([1 / 3, -0.5])
