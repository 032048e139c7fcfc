"""The fast forms give what float32 gives, and one that does not is dropped. The pictures are generated."""

import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pytest
import torch
from PIL import Image

from wsod.boxes import pairwise_iou
from wsod.datasets.images import as_loaded
from wsod.networks.backbone import Backbone
from wsod.networks.batching import Batcher
from wsod.networks.box_prior import BoxPrior, NameEncoder
from wsod.networks.crops import CropNetwork
from wsod.networks.devices import fast_dtype, one_image_a_core
from wsod.networks.onnx_vit import OnnxVitBlocks
from wsod.networks.segmenter import Segmenter, _with_onnx
from wsod.networks.self_check import CPU, agreed_device, first_that_agrees, relative_error, trial_image
from wsod.networks.weights import detector_folder, segmenter_folder
from wsod.settings import FeatureSettings, MaskSettings, PriorSettings

IMAGE = trial_image().transpose(Image.Transpose.ROTATE_90)
DISC = np.array([[70, 110, 170, 210]])
NO_GPU = torch.device("meta")


@pytest.fixture(scope="module")
def plain_backbone():
    return Backbone(FeatureSettings.backbone, 168, CPU, attention=True, details=True, plain=True)


@pytest.fixture(scope="module")
def plain_segmenter():
    return Segmenter(segmenter_folder(MaskSettings.segmenter), 256, CPU, plain=True)


def assert_agrees(backbone, plain):
    (view, mirrored), (expected,) = backbone(IMAGE, IMAGE.size, flip=True), plain(IMAGE, IMAGE.size)
    assert relative_error(view.cells, expected.cells) < 0.16
    assert relative_error(view.details, expected.details) < 0.16
    assert relative_error(view.attention, expected.attention) < 0.1
    assert mirrored.attention is None


def test_this_cpus_backbone_agrees_with_float32_on_any_number_of_threads(plain_backbone, caplog):
    backbone = Backbone(FeatureSettings.backbone, 168, CPU, attention=True, details=True)
    assert not caplog.text and (backbone.dtype == torch.bfloat16 or isinstance(backbone.model.blocks, OnnxVitBlocks))
    assert_agrees(backbone, plain_backbone)
    with one_image_a_core():
        (alone,) = backbone(IMAGE, IMAGE.size)
    if backbone.dtype == torch.float32:
        assert all(map(np.array_equal, alone, backbone(IMAGE, IMAGE.size)[0], strict=True))


def test_this_cpus_box_prior_finds_the_objects_that_float32_does(caplog):
    prior = BoxPrior(folder := detector_folder(PriorSettings.detector), CPU)
    found, prior.model = prior(as_loaded(IMAGE)), NameEncoder(folder).model
    expected = prior(as_loaded(IMAGE))
    overlaps = pairwise_iou(expected["boxes"][:3], found["boxes"])
    assert not caplog.text and (overlaps.max(axis=1) > 0.85).all()
    assert relative_error(found["cues"][overlaps.argmax(axis=1), :3], expected["cues"][:3, :3]) < 0.15


def test_this_cpus_segmenter_outlines_a_disc_as_float32_does(plain_segmenter, caplog):
    segmenter = Segmenter(segmenter_folder(MaskSettings.segmenter), 256, CPU)
    assert not caplog.text and segmenter.network.own_decoder and segmenter.network.dtype == fast_dtype(CPU)
    disc = np.hypot(*(np.indices((640, 480)) - np.array([320, 240])[:, None, None])) < 100
    for network in (segmenter, plain_segmenter):
        (mask,) = network.outline(IMAGE, (480, 640), 2 * DISC)
        assert (mask & disc).sum() / (mask | disc).sum() > 0.93
    ours, plain = (network(IMAGE, IMAGE.size, np.array([[0.5, 0.5]])) for network in (segmenter, plain_segmenter))
    assert (np.unpackbits(ours.masks) == np.unpackbits(plain.masks)).mean() > 0.97
    assert not list(segmenter.outline(IMAGE, IMAGE.size, np.empty((0, 4))))


def test_the_folded_decoder_is_the_models_own(plain_segmenter, monkeypatch):
    monkeypatch.setattr("wsod.networks.onnx_sam.OnnxEncoder", id)
    plain, random = plain_segmenter.network, torch.Generator().manual_seed(0)
    (levels,), folded = plain.embed(plain.pixels(IMAGE, 256)), _with_onnx(plain.model)
    corners = 128 * torch.rand(4, 2, generator=random)
    for prompts in 2 * corners[:, None], torch.cat([corners, corners + 100], dim=1):
        assert relative_error(folded.logits(levels, prompts), plain.logits(levels, prompts)) < 1e-4


def test_a_failing_gpu_and_wrong_8_bit_layers_give_way_to_onnx_runtime(plain_backbone, monkeypatch, caplog):
    monkeypatch.setattr("wsod.networks.backbone.fast_dtype", lambda _: torch.bfloat16)
    wrong = lambda model, _: setattr(model, "blocks", model.blocks[::-1])  # noqa: E731
    monkeypatch.setattr("wsod.networks.int8.vit.speed_up", wrong)
    backbone = Backbone(FeatureSettings.backbone, 168, NO_GPU, attention=True, details=True)
    assert "does not work on meta" in caplog.text and "for bfloat16 here (its first result" in caplog.text
    assert isinstance(backbone.model.blocks, OnnxVitBlocks) and backbone.device == CPU
    assert_agrees(backbone, plain_backbone)


def test_without_the_private_functions_the_plain_networks_run(plain_backbone, monkeypatch, caplog):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    for module in ("onnx_vit", "onnx_sam"):
        monkeypatch.setitem(sys.modules, f"wsod.networks.{module}", None)
    backbone = Backbone(FeatureSettings.backbone, 168, CPU, attention=True, details=True)
    assert all(map(np.array_equal, backbone(IMAGE, IMAGE.size)[0], plain_backbone(IMAGE, IMAGE.size)[0], strict=True))
    assert not Segmenter(segmenter_folder(MaskSettings.segmenter), 256, CPU).network.own_decoder
    assert caplog.text.count("does not work with ONNX Runtime here (ModuleNotFoundError") == 2


def test_layers_keep_timms_names_on_every_cpu():
    assert CropNetwork(FeatureSettings.backbone, "blocks.1.attn.qkv", 56, CPU).n_features == 3 * 384


@pytest.mark.parametrize("found", [[2.0, 4.0], [1.0, np.nan], [1.0], [[1.0, 2.0]]])
def test_a_result_of_another_size_shape_or_kind_is_not_trusted(found, caplog):
    faster = {"badly": lambda: found, "well": lambda: [1.0, 2.01]}
    assert first_that_agrees("Adding", [1.0, 2.0], faster, lambda way: [way]) == [1.0, 2.01]
    assert caplog.text.count("Adding does not work") == 1


def test_a_device_is_kept_only_if_it_agrees(caplog):
    assert agreed_device("Training", CPU, None) == CPU
    assert agreed_device("Training", NO_GPU, lambda _: [torch.ones(3)]) == NO_GPU and not caplog.text
    assert agreed_device("Training", NO_GPU, lambda where: [1.0 + (where != CPU)]) == CPU
    assert "Training does not work on meta here (its first result differs by 100%" in caplog.text


def test_batched_networks_give_what_single_images_do(plain_backbone, plain_segmenter):
    """The GPU's way of working, on the CPU."""
    backbone, segmenter, images = copy(plain_backbone), copy(plain_segmenter), [IMAGE, IMAGE.rotate(30)]

    def outputs(image):
        view, mirrored = backbone(image, image.size, flip=True)
        return *view, mirrored.cells, segmenter(image, image.size, np.array([[0.5, 0.5]])).stability

    single = list(map(outputs, images))
    backbone.batcher, segmenter.batcher = Batcher(backbone.network, 3), Batcher(segmenter.network.embed, 2)
    with ThreadPoolExecutor(2) as pool:
        for ours, alone in zip(pool.map(outputs, images), single, strict=True):
            assert all(np.allclose(a, b, atol=0.02) for a, b in zip(ours, alone, strict=True))
