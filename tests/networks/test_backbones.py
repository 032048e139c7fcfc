import numpy as np
import pytest
import timm
import torch
from PIL import Image

from wsod.networks.backbone import Backbone
from wsod.networks.weights import weights_id

CPU = torch.device("cpu")


@pytest.fixture
def picture(shapes):
    with Image.open(shapes.parents[1] / "JPEGImages/train001.jpg") as image:
        return image.copy()


def saved(name, folder):
    timm.models._hub.save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return str(folder)


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("resnet10t", (3, 4)),
        ("convnext_atto", (3, 4)),
        ("vit_tiny_patch16_224", (6, 8)),
        ("swin_tiny_patch4_window7_224", (3, 4)),
        ("resmlp_12_224", (14, 14)),
    ],
)
def test_any_kind_of_model_from_a_folder(picture, tmp_path, name, grid):
    backbone = Backbone(saved(name, tmp_path), 128, CPU, attention=True)
    plain, mirrored = backbone(picture, picture.size, flip=True)
    assert plain.cells.shape == (*grid, backbone.model.num_features) and plain.cells.dtype == np.float16
    assert np.array_equal(
        mirrored.cells, backbone(picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT), picture.size)[0].cells
    )
    assert (plain.attention is not None) == name.startswith("vit")


def test_a_local_model_is_known_by_its_weights(tmp_path):
    first, second = saved("resnet10t", tmp_path / "a"), saved("resnet10t", tmp_path / "b")
    identity = weights_id(first)
    assert identity != weights_id(second)
    assert identity == weights_id(str((tmp_path / "a").rename(tmp_path / "moved")))
