import cv2
import numpy as np
import pytest
from conftest import refused, wsod
from PIL import Image

from wsod.artifacts.records import read_records
from wsod.boxes import area, pairwise_iou
from wsod.datasets import read_dataset
from wsod.proposals.grouping import group, outline
from wsod.proposals.search import propose
from wsod.proposals.segmentation import segment, sorted_edges
from wsod.settings import ProposalSettings
from wsod.stages.proposals import make_proposals

EVERY_WAY = [ProposalSettings(mode, engine) for mode in ("single", "fast", "quality") for engine in ("numba", "opencv")]


@pytest.mark.parametrize("settings", EVERY_WAY, ids=str)
def test_objects_are_found_in_the_same_order_every_time(shapes, settings):
    dataset = read_dataset(shapes / "train.txt")
    entry = next(entry for entry in dataset.entries if entry.instances)
    with Image.open(dataset.root / entry.path) as image:
        first, second = (propose(image.reduce(2), image.size, settings) for _ in range(2))
    assert np.array_equal(first, second)
    assert first[0].tolist() == [0, 0, *image.size]
    assert len(np.unique(first, axis=0)) == len(first)
    assert pairwise_iou(np.array([entry.instances[0].box]), first).max() >= 0.5


@pytest.mark.parametrize("engine", ["numba", "opencv"])
@pytest.mark.parametrize("size", [(1, 1), (8, 8), (342, 107), (3000, 2), (1, 40)])
@pytest.mark.parametrize("flat", [True, False])
def test_odd_pictures_give_at_least_the_whole_picture(size, flat, engine):
    noise = np.random.default_rng(0).integers(0, 1 if flat else 256, (*size[::-1], 3), np.uint8)
    boxes = propose(Image.fromarray(noise), size, ProposalSettings(engine=engine))
    assert boxes[0].tolist() == [0, 0, *size]
    assert (area(boxes) > 0).all() and (boxes >= 0).all() and (boxes[:, 2:] <= size).all()


def test_small_objects_are_found():
    random = np.random.default_rng(0)
    pixels = random.integers(110, 130, (480, 640, 3), np.uint8)
    truth = np.array([(x, y, x + 9, y + 9) for x in range(50, 600, 101) for y in range(50, 450, 103)])
    for x0, y0, x1, y1 in truth:
        pixels[y0:y1, x0:x1] = 220, 60, 40

    def recall(settings):
        return (pairwise_iou(truth, propose(Image.fromarray(pixels), (640, 480), settings)).max(1) >= 0.5).mean()

    assert recall(ProposalSettings()) > 0.9 > recall(ProposalSettings(small_objects=False))


def test_keys_change_with_the_finer_search_only_where_it_runs(shapes, tmp_path):
    def keys(mode, small_objects):
        settings = ProposalSettings(mode, small_objects=small_objects)
        path = make_proposals(read_dataset(shapes / "test.txt"), str(tmp_path / "p.h5"), settings)
        records = read_records(path, "proposals")
        assert (
            ProposalSettings.of(records.header.settings["proposals"]).seeks_small_objects
            == settings.seeks_small_objects
        )
        return set(records.catalogue.keys)

    assert keys("single", True) == keys("single", False)
    assert keys("fast", True).isdisjoint(keys("fast", False))


def test_segmentation_follows_edges_and_absorbs_specks():
    pixels = np.zeros((20, 30, 1), np.float32)
    pixels[:, 10:], pixels[5, 5] = 200, 90
    labels = segment(*sorted_edges(pixels), 600, 50.0, 10).reshape(20, 30)
    assert (labels[:, :10] == labels[0, 0]).all() and (labels[:, 10:] == 1 - labels[0, 0]).all()


def test_grouping_merges_the_most_alike_neighbours_first():
    looks = np.array([[1, 0], [0.1, 0.9], [0, 1], [0.7, 0.3]], np.float32)
    boxes = group(looks, *outline(np.array([[0, 1, 2, 3]], np.uint32)), 0.0, 0.0)
    assert boxes[4:].tolist() == [[1, 0, 3, 1], [1, 0, 4, 1], [0, 0, 4, 1]]


def test_a_cut_keeps_recall_on_photos(voc_mini, tmp_path):
    wsod("proposals", voc_mini / "val.txt", "-o", tmp_path / "p.h5", "--max-boxes", 300)
    facts = dict(
        line.split(": ", 1)
        for line in wsod("info", tmp_path / "p.h5", "--truth", voc_mini / "val.txt").stdout.splitlines()
    )
    assert int(facts["boxes"].split()[0]) <= 62 * 300
    assert float(facts["recall at IoU 0.5"]) > 0.8 and float(facts["mean best overlap"]) > 0.7


def test_only_the_opencv_engine_needs_contrib(shapes, tmp_path, monkeypatch):
    monkeypatch.delattr(cv2, "ximgproc")
    assert "--force-reinstall" in refused(
        "proposals", shapes / "test.txt", "-o", tmp_path / "p.h5", "--engine", "opencv"
    )
    wsod("proposals", shapes / "test.txt", "-o", tmp_path / "p.h5")
