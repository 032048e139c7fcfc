import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from wsod.cpu.attention import attend
from wsod.features.attention import MIN_VARIANCE, AttentionTap
from wsod.features.backbone import Backbone
from wsod.features.batching import Batcher
from wsod.refinement.segmenter import Segmenter
from wsod.settings import FeatureSettings, MaskSettings
from wsod.tensors import fast_dtype
from wsod.weights import segmenter_folder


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


bfloat16 = pytest.mark.skipif(fast_dtype(torch.device("cpu")) != torch.bfloat16, reason="needs bfloat16 instructions")


@pytest.mark.parametrize(
    ("shape", "n_keys", "size"), [((2, 3, 50, 16), 70, 1), ((1, 3, 700, 8), 700, 3), ((1, 1, 4, 8), 1, 99)]
)
def test_cached_attention_is_attention(shape, n_keys, size):
    torch.manual_seed(0)
    queries, (keys, values) = (
        (size * torch.randn(shape)).bfloat16(),
        torch.randn(2, *shape[:2], n_keys, shape[3]).bfloat16(),
    )
    expected = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), scale=0.3
    )
    assert (attend(queries, keys, values, 0.3) - expected.transpose(1, 2)).abs().mean() < 0.005


@bfloat16
def test_the_fast_networks_agree_with_plain_ones(voc_mini, monkeypatch):
    image, cpu = Image.open(min(voc_mini.parents[1].glob("JPEGImages/*.jpg"))), torch.device("cpu")

    def outputs():
        (view,) = Backbone(FeatureSettings.backbone, 224, cpu, attention=True)(image, image.size)
        masks = Segmenter(segmenter_folder(MaskSettings.segmenter), 256, cpu)(image, image.size, np.array([[0.5, 0.5]]))
        return view.cells, view.attention, np.unpackbits(masks.masks)

    fast = outputs()
    for module in ("features.backbone", "refinement.segmenter"):
        monkeypatch.setattr(f"wsod.{module}.fast_dtype", lambda _: torch.float32)
    for ours, plain, least in zip(fast, outputs(), (0.995, 0.995, 0.95), strict=True):
        assert np.corrcoef(ours.ravel(), plain.ravel())[0, 1] > least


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
