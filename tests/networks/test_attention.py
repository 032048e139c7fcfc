import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from wsod.networks.attention import MIN_VARIANCE, AttentionTap
from wsod.networks.backbone import Backbone
from wsod.networks.batching import Batcher
from wsod.networks.segmenter import Segmenter
from wsod.networks.weights import segmenter_folder
from wsod.settings import FeatureSettings, MaskSettings


@torch.no_grad()
def test_the_tap_gives_the_moments_of_the_last_blocks_attention():
    torch.manual_seed(0)
    shape = {"patch_size": 4, "embed_dim": 16, "depth": 3, "num_heads": 2, "reg_tokens": 2, "dynamic_img_size": True}
    model, pixels = timm.models.VisionTransformer(16, **shape).eval(), torch.randn(2, 3, 12, 20)
    model.blocks[-1].attn.qkv.weight *= 30
    before, tap, maps = model.forward_features(pixels), AttentionTap(model), []
    model.blocks[-1].attn.attn_drop.register_forward_hook(lambda _, __, output: maps.append(output))
    tap.start(5, 3, pixels)
    assert torch.allclose(model.forward_features(pixels), before, atol=1e-4)

    weights = maps[0][:, :, 3:, 3:] / maps[0][:, :, 3:, 3:].sum(-1, keepdim=True)
    places = torch.cartesian_prod(torch.arange(3.0), torch.arange(5.0)).flip(1)
    variance = weights @ places**2 - (weights @ places) ** 2 + MIN_VARIANCE
    expected = torch.cat([weights @ places - places, variance.log() / 2], dim=-1).transpose(1, 2)
    assert torch.allclose(tap.finish(), expected, atol=1e-3)


def test_waiting_inputs_share_batches_of_one_size():
    shapes, counts = set(), []

    def network(batch, n_wanted):
        shapes.add(tuple(batch.shape))
        counts.append(n_wanted)
        time.sleep(0.01)
        return batch[:n_wanted, 0].tolist()

    batcher = Batcher(network, 5)
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(lambda n: batcher([torch.full((1, 1 + n % 2), sign * n) for sign in (1, -1)]), range(40)))
    assert found == [[n, -n] for n in range(40)]
    assert shapes == {(5, 1), (5, 2)} and sum(counts) == 80 and max(counts) == 5


def test_a_failed_batch_raises_in_its_callers():
    with pytest.raises(ZeroDivisionError):
        Batcher(lambda *_: 1 / 0, 2)([torch.zeros(1, 1)] * 3)


def test_batched_networks_give_what_single_pictures_do(voc_mini, monkeypatch):
    """The GPU's way of working, on the CPU."""
    for module in ("features.backbone", "refinement.segmenter"):
        monkeypatch.setattr(f"wsod.{module}.fast_dtype", lambda _: torch.float32)
    images = [Image.open(path).resize((120, 90)) for path in sorted(voc_mini.parents[1].glob("JPEGImages/*.jpg"))[:3]]
    backbone = Backbone(FeatureSettings.backbone, 112, torch.device("cpu"), attention=True)
    segmenter = Segmenter(segmenter_folder(MaskSettings.segmenter), 256, torch.device("cpu"))

    def outputs(image):
        plain, mirrored = backbone(image, image.size, flip=True)
        return *plain, *mirrored, segmenter(image, image.size, np.array([[0.5, 0.5]])).stability

    single = list(map(outputs, images))
    backbone.batcher, segmenter.batcher = Batcher(backbone._run, 3), Batcher(segmenter._embed, 2)
    with ThreadPoolExecutor(3) as pool:
        for ours, alone in zip(pool.map(outputs, images), single, strict=True):
            assert all(np.allclose(a, b, atol=0.02) for a, b in zip(ours, alone, strict=True))
