"""Merging the boxes of tiles, with a detector that boxes exactly what it sees of each object."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wsod.boxes import area, as_boxes, pairwise_iou, rescale, tile_windows
from wsod.datasets.images import LoadedImage
from wsod.detectors.selection import detection_record
from wsod.detectors.tiles import find_in_tiles, merge_tiles
from wsod.settings import DetectSettings

SIZE, TILE = (1000, 700), 300
WINDOWS = tile_windows(SIZE, TILE)


def seen(objects, window, columns=None):
    boxes = np.clip(as_boxes(objects) - np.tile(window[:2], 2), 0, np.tile(window[2:] - window[:2], 2))
    shown = area(boxes) > 0
    columns = np.zeros(len(boxes), int) if columns is None else np.array(columns)
    scores = 0.7 + 0.2 * area(boxes) / area(as_boxes(objects))
    return detection_record(window[2:] - window[:2], as_boxes(boxes[shown]), scores[shown], columns[shown], np.ones(2))


def merged(objects, columns=None, in_whole=True, **settings):
    whole = seen(objects if in_whole else [], np.r_[0, 0, SIZE], columns if in_whole else None)
    tiles = [seen(objects, window, columns) for window in WINDOWS]
    return merge_tiles(whole, tiles, WINDOWS, DetectSettings(**settings))


@given(st.integers(0, 980), st.integers(0, 680), st.integers(5, 900), st.integers(5, 600), st.booleans())
def test_an_object_anywhere_gets_one_box(x, y, width, height, in_whole):
    box = as_boxes([x, y, min(x + width, SIZE[0]), min(y + height, SIZE[1])])
    (overlaps,) = pairwise_iou(box, merged(box, in_whole=in_whole)["boxes"])
    assert len(overlaps) == 1 and overlaps[0] > 0.95


def test_a_crowd_stays_apart_and_may_hold_more_than_one_tile_s_boxes():
    crowd = as_boxes([(x, y, x + 88, y + 88) for x in range(0, 900, 90) for y in range(0, 600, 90)])
    found = merged(crowd)["boxes"]
    assert len(found) == len(crowd) == 70 and pairwise_iou(crowd, found).max(axis=1).min() > 0.99
    assert len(merged(crowd, top=1)["boxes"]) == 1


def test_classes_are_merged_apart_and_stored_in_order():
    found = merged([(200, 100, 400, 200), (200, 100, 400, 200), (700, 500, 720, 520)], [1, 0, 0])
    assert found["box_classes"].tolist() == [0, 0, 1] and found["scores"][0] >= found["scores"][1]


def test_no_boxes_give_an_empty_record():
    assert merged([])["boxes"].shape == (0, 4)


def test_tiles_of_a_reduced_image_give_boxes_in_the_original_s_pixels():
    def find(view):
        boxes = rescale(as_boxes(view.image.getbbox() or []), view.image.size, view.size)
        return detection_record(view.size, boxes, np.ones(len(boxes)), np.zeros(len(boxes)), np.ones(1))

    reduced = Image.new("RGB", (500, 350))
    reduced.paste("white", (100, 80, 190, 160))
    found = find_in_tiles(find, LoadedImage(reduced, SIZE), WINDOWS, DetectSettings())
    assert found["boxes"].tolist() == [pytest.approx([200, 160, 380, 320], abs=2)] and tuple(found["sizes"]) == SIZE
