import numpy as np
import pytest
import timm
from PIL import Image

from wsod.networks.backbone import Backbone
from wsod.networks.self_check import CPU, trial_image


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
        ("pit_ti_224", (7, 7)),
        ("pit_ti_distilled_224", (7, 7)),
    ],
)
def test_any_kind_of_model_from_a_folder(tmp_path, name, grid):
    image = trial_image()
    backbone = Backbone(saved(name, tmp_path), 128, CPU, attention=True)
    plain, mirrored = backbone(image, image.size, flip=True)
    assert plain.cells.shape == (*grid, backbone.model.num_features) and plain.cells.dtype == np.float16
    assert np.array_equal(
        mirrored.cells, backbone(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), image.size)[0].cells
    )
    assert (plain.attention is not None) == name.startswith("vit")
