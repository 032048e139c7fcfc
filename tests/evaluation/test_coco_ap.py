"""COCO's figures against pycocotools on the same files."""

import time

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from samples import write

from wsod.stages.evaluate import evaluate


def files(folder, image_ids, n_classes, true, found):
    images = [{"id": key, "file_name": f"{key}.jpg", "width": 400, "height": 400} for key in image_ids]
    categories = [{"id": key, "name": f"class{key:04}"} for key in range(n_classes)]
    annotations = [
        {"id": key, "iscrowd": 0, "area": box["bbox"][2] * box["bbox"][3], **box} for key, box in enumerate(true, 1)
    ]
    content = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    return write(folder / "results.json", found), write(folder / "truth.json", content)


def assert_as_pycocotools(results, truth):
    index = COCO(truth)
    scorer = COCOeval(index, index.loadRes(str(results)), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    ours = evaluate(results, truth, coco=True)
    assert [-1 if value is None else value for value in ours.coco.values()] == pytest.approx(scorer.stats, abs=1e-12)
    by_class = [value for value in scorer.eval["precision"][..., 0, -1].mean(axis=(0, 1)) if value >= 0]
    assert [value for value in ours.coco_by_class.values() if value is not None] == pytest.approx(by_class, abs=1e-12)
    return ours


def test_an_overlap_of_exactly_a_half_is_a_hit(tmp_path):
    place = {"image_id": 1, "category_id": 0}
    true, found = [place | {"bbox": [8.03, 6, 24, 24]}], [place | {"bbox": [16.03, 6, 24, 24], "score": 0.9}]
    ours = assert_as_pycocotools(*files(tmp_path, [1], 1, true, found))
    assert (ours.coco["ap50"], ours.mean.map) == (1, 1)


@pytest.mark.parametrize("seed", range(8))
def test_ties_crowds_sizes_and_limits_count_as_in_pycocotools(tmp_path, seed):
    random = np.random.default_rng(seed)
    image_ids, step = [30, 4, 100, 7] if seed % 2 else ["b", "a10", "a9", "c"], [8, 32.0, 24.1, 48][seed % 4]

    def box():
        corner, sides = random.integers(0, 2, 2) * step + 8.03, random.integers(1, 5, 2) * step
        bbox = np.r_[corner, sides].round(2).tolist()
        return {"image_id": image_ids[min(random.integers(6), 3)], "category_id": int(random.integers(2)), "bbox": bbox}

    true = [box() | {"iscrowd": int(random.random() < 0.1)} for _ in range(40)]
    true[0]["area"] = 50
    found = [box() | {"score": int(random.integers(6)) / 5} for _ in range(500 if seed < 2 else 80)]
    assert_as_pycocotools(*files(tmp_path, image_ids, 3, true, found))


def test_many_classes_cost_no_more_than_their_boxes(tmp_path):
    true = [{"image_id": key, "category_id": key % 1000, "bbox": [5, 5, 250, 250]} for key in range(2000)]
    paths = files(tmp_path, range(2000), 1000, true, [box | {"score": 1} for box in true])
    start = time.process_time()
    assert evaluate(*paths, coco=True).coco["ap"] == 1
    assert time.process_time() - start < 10  # visiting every pair of image and class takes over 40 s
