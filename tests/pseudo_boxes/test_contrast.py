import numpy as np
import pytest

from wsod.boxes import as_boxes, pairwise_iou
from wsod.matching.training_set import TaggedImage
from wsod.pseudo_boxes.contrast import OF_A_CLASS, _compared_images, contrast_maps_of

WATER, LAND, SHIP = np.eye(16)[:3]


def scene(random, ground, ship, label, side=12):
    cells = np.tile(ground, (side, side, 1))
    if ship:
        cells[side // 6 : side // 2, side // 2 : 5 * side // 6] = SHIP
    record = {"cells": random.normal(cells, 0.05).reshape(-1, 16).astype(np.float16), "grids": np.full(2, side)}
    return TaggedImage(record, None, None, np.array([label]), None, None)


@pytest.mark.parametrize("side", [12, 60])
def test_the_map_finds_the_ship_though_water_goes_with_the_tag_too(side):
    random = np.random.default_rng(0)
    images = [scene(random, WATER, True, 1, side) for _ in range(6)]
    images += [scene(random, ground, False, -1) for ground in [WATER] * 5 + [LAND] * 15]
    maps = contrast_maps_of(images, 10)
    for boxes in maps(0)[0].boxes:
        assert len(boxes) == 1 and pairwise_iou(boxes, as_boxes([1 / 2, 1 / 6, 5 / 6, 1 / 2])) > 0.5
    assert maps(6) == {}


@pytest.mark.parametrize("labels", [[1, 1, 1], [1, -1, -1]])
def test_with_nothing_to_compare_the_map_is_flat(labels):
    images = [scene(np.random.default_rng(0), WATER, True, label) for label in labels]
    assert not contrast_maps_of(images, 10)(0)[0].values.any()


def test_a_rare_class_is_among_the_compared_images_of_a_large_set():
    labels = -np.ones((5000, 2), int)
    labels[1:8, 0], labels[1::2, 1] = 1, 1
    chosen = labels[_compared_images(labels)] > 0
    assert len(chosen) < 200 and chosen[:, 0].sum() == 7 and chosen[:, 1].sum() >= OF_A_CLASS / 2
