"""The input size and the tiles that a run chooses."""

import numpy as np
import pytest
from conftest import wsod
from PIL import Image

from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.boxes import tile_windows
from wsod.datasets.images import LoadedImage
from wsod.networks.backbone import View
from wsod.networks.stitching import Stitcher
from wsod.pipeline.scale import ObjectSizes, choose_scale
from wsod.settings import FeatureSettings


def chosen(side, size, may_enlarge=True, may_tile=True):
    objects = ObjectSizes(np.array([[0, 0, side, side]] * 4), np.zeros(4), np.array([size] * 4), guessed=False)
    scale = choose_scale(objects, FeatureSettings(), may_enlarge, may_tile)
    return scale.size, scale.tile


@pytest.mark.parametrize(
    ("side", "size", "expected"),
    [
        (200, (1000, 750), (448, 0)),
        (40, (1000, 750), (784, 0)),
        (8, (200, 200), (448, 0)),
        (40, (4000, 3000), (448, 512)),
        (5, (1000, 750), (448, 256)),
    ],
)
def test_the_scale_follows_the_objects(side, size, expected):
    assert chosen(side, size) == expected


def test_what_the_user_set_stands():
    assert chosen(40, (1000, 750), may_enlarge=False) == (448, 0)
    assert chosen(40, (4000, 3000), may_tile=False) == (784, 0)


def test_a_rare_class_of_small_objects_counts_as_much_as_a_common_one():
    boxes = np.array([[0, 0, 300, 300]] * 50 + [[0, 0, 40, 40]] * 2)
    objects = ObjectSizes(boxes, np.r_[np.zeros(50), 1, 1], np.array([[1000, 750]] * 52), guessed=False)
    assert choose_scale(objects, FeatureSettings(), True, True).size == 784


def test_tiles_cover_the_frame_and_overlap():
    windows = tile_windows((1000, 90), 300)
    assert windows[0].tolist() == [0, 0, 300, 90] and windows[-1].tolist() == [700, 0, 1000, 90]
    assert (windows[:-1, 2] - windows[1:, 0] >= 60).all()


def test_a_stitched_map_is_the_map_of_the_whole_image():
    def backbone(image, size, flip=False):
        """Each cell is its pixels' colour, and the long side has eight cells."""
        cells = np.asarray(image.resize([8 * side // max(size) for side in size], Image.Resampling.BOX))
        return [View(cells, None), View(cells[:, ::-1], None)][: 1 + flip]

    colours = np.random.default_rng(0).integers(0, 256, (5, 21, 3), np.uint8)
    image = Image.fromarray(colours.repeat(10, axis=0).repeat(10, axis=1))
    plain, mirrored = Stitcher(backbone, 80)(LoadedImage(image, image.size), flip=True)
    assert np.array_equal(plain.cells, colours) and np.array_equal(mirrored.cells, colours[:, ::-1])


def test_a_run_in_tiles_gives_a_model_that_remembers_them(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("wsod.head.training.MIN_STEPS", 5)
    (few := shapes / "tiled.txt").write_text("\n".join((shapes / "train.txt").read_text().split()[:2]))
    wsod(
        "run", few, "-o", tmp_path, "--size", 112, "--tile", 340, "--preset", "fast", "--mode", "single", "--epochs", 1
    )
    features = read_model(tmp_path / "model.h5").settings.features
    assert (features.size, features.tile) == (112, 340)
    assert read_records(tmp_path / "features.h5", "features").arrays["grids"].max() > 8
    assert (np.diff(read_records(tmp_path / "prior.h5", "prior").arrays["offsets"]) > 576).all()
    assert "train000.jpg" in wsod("detect", tmp_path / "model.h5", few, "--min-score", 0).stdout
