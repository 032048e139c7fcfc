import hashlib
import os
import shutil

import pytest

from wsod.errors import UserError
from wsod.networks import weights
from wsod.networks.weights import PINS, backbone_folder, hub_folder, same_weights, weights_id
from wsod.pseudo_boxes.separation import known_probe
from wsod.settings import FeatureSettings, MaskSettings, PriorSettings

DEFAULT = FeatureSettings.backbone


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_, **__: tmp_path)


def model_folder(folder, content):
    folder.mkdir(exist_ok=True)
    for name in weights.FILES:
        (folder / name).write_text(content)
        os.utime(folder / name, (1e9, 1e9))
    return str(folder)


def test_the_defaults_are_pinned():
    assert {f"timm/{DEFAULT}", MaskSettings.segmenter, PriorSettings.detector} <= set(PINS)
    for repository in (f"timm/{DEFAULT}", MaskSettings.segmenter):
        assert (folder := hub_folder(repository)).name == PINS[repository].revision
        assert weights_id(str(folder)) == weights_id(repository)


def test_every_spelling_and_a_copy_are_the_same_backbone(tmp_path):
    copied = shutil.copytree(backbone_folder(DEFAULT), tmp_path / "copy")
    names = DEFAULT.partition(".")[0], f"timm/{DEFAULT}", f"hf-hub:timm/{DEFAULT}", str(copied)
    assert {*map(weights_id, names)} == {DEFAULT} and known_probe(DEFAULT)
    assert same_weights(DEFAULT, f"timm/{DEFAULT}") and same_weights(PINS[f"timm/{DEFAULT}"].digest, DEFAULT)
    assert not same_weights(DEFAULT, "imported:384")


def test_a_released_files_hub_name_matches_those_weights(tmp_path, monkeypatch):
    ours, other = model_folder(tmp_path / "a", "ours"), model_folder(tmp_path / "b", "other")
    monkeypatch.setattr(weights, "_cached_folder", lambda name, *_: tmp_path / "a" if name == "timm/net" else None)
    assert weights_id("net") == weights_id(ours)
    assert same_weights("net", weights_id(ours)) and not same_weights("net", weights_id(other))


def test_files_are_hashed_again_only_when_they_change(tmp_path, monkeypatch):
    identity = weights_id(folder := model_folder(tmp_path / "a", "one"))
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert weights_id(folder) == identity
    assert weights_id(model_folder(tmp_path / "a", "other")) != identity


def test_the_hubs_reason_is_kept(monkeypatch):
    def refuse(*_, **__):
        raise OSError("Check your connection.") from RuntimeError("403 Forbidden:\nthe model is gated.")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(UserError, match="403 Forbidden: the model is gated"):
        hub_folder("some/model")
