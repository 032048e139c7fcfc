"""A refined model with random weights and a one-block backbone, which loads and exports in moments."""

import json

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from wsod.artifacts.files import Header
from wsod.artifacts.models import StoredModel, write_model
from wsod.head.network import Head
from wsod.networks.weights import weights_id
from wsod.settings import FeatureSettings

CLASSES = ["cat", "=dog, ż"]
THRESHOLDS = [0.5, 0.7]


def write_tiny_model(folder, tile=0):
    torch.manual_seed(0)
    options = {"depth": 1, "embed_dim": 96, "num_heads": 2}
    backbone = timm.create_model("test_vit", **options)
    (folder / "backbone").mkdir()
    save_file(backbone.state_dict(), folder / "backbone/model.safetensors")
    config = {"architecture": "test_vit", "model_args": options, "pretrained_cfg": backbone.pretrained_cfg}
    (folder / "backbone/config.json").write_text(json.dumps(config))

    head = Head(96, len(CLASSES), 16)
    with torch.no_grad():  # so that the scores spread around the thresholds
        head.stem.weight *= 20
        head.output.bias.zero_()
    features = FeatureSettings(str(folder / "backbone"), size=96, tile=tile).stored()
    settings = {"backbone_id": weights_id(features["backbone"]), "features": features, "proposals": {}, "train": {}}
    groups = {
        "head": {name: tensor.numpy() for name, tensor in head.state_dict().items()},
        "thresholds": {"classes": np.array(THRESHOLDS)},
    }
    write_model(StoredModel(folder / "model.h5", Header("model", settings, classes=CLASSES), 0.6, groups))
    return folder / "model.h5"


def blotches(width, height, seed=0):
    colours = np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.BICUBIC)
