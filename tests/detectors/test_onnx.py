"""Exported models give the boxes of the models that they came from."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from conftest import refused
from conftest import wsod as command
from tiny_model import CLASSES, THRESHOLDS, blotches, write_tiny_model

import wsod
from wsod.artifacts.models import read_model, write_model
from wsod.boxes import pairwise_iou
from wsod.detectors.onnx_network import store_in_8_bits
from wsod.runtime.quiet_onnx import onnxruntime
from wsod.settings import DetectSettings


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"), tile=3000)


@pytest.fixture(scope="module")
def exported(stored):
    return wsod.export_model(str(stored), str(stored.with_suffix(".onnx")))


def assert_alike(found, expected, slack=0.01):
    """Rounding may swap a box at the edge of a threshold or of NMS."""
    alike = (pairwise_iou(found.xyxy, expected.xyxy) > 0.97) & (found.class_id[:, None] == expected.class_id)
    alike &= np.abs(found.confidence[:, None] - expected.confidence) < slack
    assert len(expected) and min(alike.any(axis=0).mean(), alike.any(axis=1).mean()) >= 0.9


@pytest.mark.parametrize("size", [(200, 150), (150, 200), (8, 8), (1, 1), (900, 7), (2500, 1900)])
def test_any_shape_gets_the_stored_model_s_boxes(stored, exported, size):
    assert_alike(*(wsod.load_model(path).detect(blotches(*size), 0) for path in (exported, stored)))


@pytest.mark.parametrize("settings", [{"size": 160}, {"top": 2}, {"nms": 0.05}, {"tile": 120}])
def test_settings_reach_the_graph(stored, exported, settings):
    image = blotches(200, 150)
    found, expected = (
        wsod.load_model(path, DetectSettings(**settings)).detect(image, 0) for path in (exported, stored)
    )
    assert_alike(found, expected)
    assert len(found) != len(wsod.load_model(exported).detect(image, 0))


def test_the_file_alone_applies_each_class_s_threshold(stored, exported):
    onnx.checker.check_model(model := onnx.load(exported), full_check=True)
    assert {node.domain for node in model.graph.node} == {""} and len(model.graph.input) == 1
    assert b"site-packages" not in exported.read_bytes() and bytes(stored.parent) not in exported.read_bytes()
    session, image = onnxruntime.InferenceSession(exported), blotches(200, 150)
    metadata = session.get_modelmeta().custom_metadata_map
    named = [json.loads(metadata[name]) for name in ("classes", "thresholds", "size", "tile")]
    assert named == [CLASSES, THRESHOLDS, 96, 3000]
    boxes, scores, labels = session.run(None, {"image": np.asarray(image)})
    every = wsod.load_model(exported).detect(image, 0)
    expected = every[every.confidence >= np.take(THRESHOLDS, every.class_id)]
    assert 0 < len(expected) < len(every) and labels.tolist() == expected.class_id.tolist()
    assert np.allclose(boxes, expected.xyxy) and np.allclose(scores, expected.confidence)


def test_8_bit_weights_shrink_the_file_and_keep_the_boxes(exported, tmp_path):
    store_in_8_bits((model := onnx.load(exported)).graph)
    onnx.save(model, small := tmp_path / "small.onnx")
    assert small.stat().st_size < 0.5 * exported.stat().st_size
    assert_alike(*(wsod.load_model(path).detect(blotches(200, 150), 0) for path in (small, exported)), slack=0.05)


def test_the_command_runs_it_without_torch_or_numba(exported, tmp_path):
    blotches(200, 150).save(photo := tmp_path / "photo.png")
    arguments = ["detect", str(exported), str(photo), "--tile", "120", "--draw", str(tmp_path / "drawn")]
    script = f"""
import sys
from wsod.cli import main
main({arguments!r}, standalone_mode=False)
assert not {{"torch", "numba", "timm", "cv2"}} & set(sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True).stdout
    assert "photo.png,cat," in printed and printed == command(*arguments).stdout


def test_what_cannot_be_exported_is_refused(stored, tmp_path):
    write_model(replace(read_model(stored), path=tmp_path / "linear.h5", groups={}))
    (tmp_path / "theirs.onnx").write_bytes(b"precious")
    for model, output, fault in [
        (tmp_path / "linear.h5", "m.onnx", "is a linear model"),
        (stored, "m.h5", "ends in .onnx"),
        (stored, "theirs.onnx", "would overwrite"),
    ]:
        with pytest.raises(wsod.UserError, match=fault):
            wsod.export_model(model, tmp_path / output)
    assert (tmp_path / "theirs.onnx").read_bytes() == b"precious"


def test_what_an_exported_model_cannot_do_is_refused(exported, tmp_path):
    blotches(20, 15).save(photo := tmp_path / "photo.png")
    assert "cannot give heat maps" in refused("detect", exported, photo, "--draw", tmp_path / "out", "--heat-maps")
    assert "is an exported model" in refused("detect", exported, photo, "--device", "cuda")
    assert "does not exist" in refused("detect", tmp_path / "other.onnx", photo)
    (tmp_path / "other.onnx").write_bytes(exported.read_bytes()[:5000])
    assert "cut short" in refused("detect", tmp_path / "other.onnx", photo)
    (model := onnx.load(exported)).ClearField("metadata_props")
    onnx.save(model, tmp_path / "other.onnx")
    assert "wsod did not export" in refused("detect", tmp_path / "other.onnx", photo)
