"""The methods of `train`, the exact search and `make bmvc`, from the command line."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import refused, wsod

from benchmarks.scaling import synthesise
from experiments import bmvc_tables
from wsod.artifacts.models import read_model
from wsod.artifacts.records import read_records
from wsod.datasets import read_dataset
from wsod.errors import UserError
from wsod.linear.device_objective import DeviceSum
from wsod.settings import TrainSettings
from wsod.settings.training import DEFAULT_L2
from wsod.stages.train import train

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def features(shapes, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("features"), shapes / "train.txt"
    wsod("proposals", data, "-o", folder / "p.h5", "--max-boxes", 200)
    wsod("features", data, "--proposals", folder / "p.h5", "-o", folder / "f.h5", "--size", 224)
    return folder / "f.h5"


@pytest.fixture
def training(features, shapes, tmp_path):
    return "train", features, "--labels", shapes / "train.txt", "-o", tmp_path / "m.h5"


@pytest.mark.parametrize(
    ("options", "said", "floor"),
    [
        ("--method structured --rescaling slack", "The cutting-plane solver converged", 0.8),
        ("--method structured --solver perceptron --no-class-maps", "The perceptron solver", 0.7),
        ("--method latent", "CCCP converged", 0.7),
    ],
)
def test_max_margin_methods_train_and_detect(options, said, floor, training, features, shapes, tmp_path):
    assert said in wsod(*training, *options.split()).stderr
    model = read_model(tmp_path / "m.h5")
    assert ("cells" in model.groups) == ("--no-class-maps" not in options)
    assert "beta" not in model.header.settings["train"]
    wsod("detect", model.path, features, "-o", tmp_path / "d.h5")
    scores = json.loads(wsod("eval", tmp_path / "d.h5", "--truth", shapes / "train.txt", "--json", "-").stdout)
    assert scores["corloc"] >= floor
    assert scores["classification_map"] > 0.95


def test_only_the_structured_method_takes_boxes_and_it_needs_them(training, features, shapes, tmp_path):
    data = read_dataset(shapes / "train.txt")
    with pytest.raises(UserError, match="no other takes them"):
        train(features, data.tags(), tmp_path / "m.h5", boxes=data)
    tagged = replace(data, entries=[replace(entry, instances=None) for entry in data.entries])
    with pytest.raises(UserError, match="trains on true boxes"):
        train(features, data.tags(), tmp_path / "m.h5", TrainSettings("structured"), boxes=tagged)
    assert "--solver is a setting of --method structured" in refused(*training, "--solver", "frank-wolfe")
    assert "--flip is a setting of --method soft-latent" in refused(*training, "--method", "latent", "--flip")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [TrainSettings(), TrainSettings(margin="balanced"), TrainSettings("latent"), TrainSettings("whole-image")],
    ids=["default", "balanced", "latent", "whole-image"],
)
def test_a_class_without_negatives_gives_a_finite_model(settings, n_classes, tmp_path):
    features, table = synthesise(tmp_path, 12, 6, 16, n_classes, 30)
    tags = read_dataset(table).tags()
    tags.labels[:, 0] = [0] + [1] * 11
    with pytest.raises(UserError, match="no negative"):
        train(features, tags, tmp_path / "m.h5", settings)
    model = read_model(train(str(features), tags, str(tmp_path / "m.h5"), settings, need_negatives=False))
    assert 0 < model.threshold < 1
    assert model.header.settings["train"]["l2"] == settings.for_images(12).l2
    assert all(np.isfinite(array).all() for name in ("windows", "cells") for array in model.groups[name].values())
    assert len(model.groups["training"]["digests"]) >= 11


@pytest.mark.parametrize("method", DEFAULT_L2)
def test_the_default_l2_grows_as_the_images_get_fewer(method):
    defaults = [TrainSettings(method).for_images(count).l2 for count in (10, 100, 130, 2500, 5011, 10**6)]
    assert defaults[0] == defaults[1] > defaults[2] > defaults[3] > defaults[4] == defaults[5] == DEFAULT_L2[method]
    assert TrainSettings(method, l2=0.5).for_images(130).l2 == 0.5


def test_solver_messages_have_a_logger_of_their_own(tmp_path, caplog):
    caplog.set_level("INFO", "wsod")
    features, table = synthesise(tmp_path, 12, 6, 16, 3, 30)
    train(features, read_dataset(table).tags(), tmp_path / "m.h5")
    assert {record.name for record in caplog.records if "L-BFGS" in record.getMessage()} == {"wsod.solver"}


@pytest.mark.parametrize("error", [0, 0.2])
def test_a_device_is_used_only_if_its_first_image_agrees_with_the_cpus(error, tmp_path, monkeypatch, caplog):
    counts = []

    def pretend(objective, images, scaling, _, over_cells):
        counts.append(len(images))
        batched = DeviceSum(objective, images, scaling, torch.device("cpu"), over_cells)
        return lambda point: tuple((1 + error) * part for part in batched(point))

    monkeypatch.setattr("wsod.linear.fitting.DeviceSum", pretend)
    features, table = synthesise(tmp_path, 12, 6, 16, 3, 30)
    train(features, read_dataset(table).tags(), tmp_path / "m.h5", device="meta")
    assert counts == ([1, 1] if error else [1, 12, 1, 12])
    assert ("differs by 20%" in caplog.text) == bool(error)


def test_the_exact_search_needs_a_linear_model_and_no_proposals(finished, shapes, tmp_path, monkeypatch):
    monkeypatch.delattr("wsod.proposals.search.propose")
    exact = "--search", "exact", "--top", 3
    wsod("detect", finished / "linear.h5", finished / "test-features.h5", *exact, "-o", tmp_path / "stored.h5")
    wsod("detect", finished / "linear.h5", shapes / "test.txt", *exact, "-o", tmp_path / "direct.h5")
    stored, direct = (read_records(tmp_path / name, "detections")[0] for name in ("stored.h5", "direct.h5"))
    assert stored["scores"] == pytest.approx(direct["scores"], abs=0.01)
    assert stored["class_scores"] == pytest.approx(stored["scores"][::3])
    in_cells = stored["boxes"] * np.tile(read_records(finished / "test-features.h5", "features")[0]["grids"], 2)
    in_cells /= np.tile(stored["sizes"], 2)
    assert in_cells == pytest.approx(in_cells.round(), abs=1e-3)
    assert "is for linear models" in refused("detect", finished / "model.h5", shapes / "test.txt", *exact)


def test_the_papers_tables_keep_class_names_as_text(tmp_path, capsys):
    figures = {"map": 0.5, "classification_map": None}
    for column in bmvc_tables.HEADINGS:
        (tmp_path / f"{column}.json").write_text(json.dumps({**figures, "classes": {"cat": figures, "=a|b": figures}}))
    bmvc_tables.main(tmp_path)
    rows = list(csv.reader((tmp_path / "detection.csv").read_text().splitlines()))
    assert rows[1:3] == [["cat", *["50.0"] * 5, "24.9"], ["'=a|b", *["50.0"] * 5, "-"]]
    assert rows[-1][1:] == ["22.7", "24.0", "24.8", "26.0", "26.4", "26.4"]
    assert "| =a\\|b | - |" in (tmp_path / "classification.md").read_text()
    assert "74.1" in capsys.readouterr().out


@pytest.mark.slow
def test_make_bmvc_runs_in_parallel_and_redoes_only_what_changed(shapes, tmp_path):
    (tmp_path / "my data").symlink_to(shapes.parents[2])
    voc = tmp_path / "my data" / shapes.parents[1].name

    def make(*more):
        command = ["make", "-j2", "bmvc", "INSTALLED=", f"BIN={Path(sys.executable).parent}", f"VOC_DIR={voc}"]
        command += [f"WSOD={sys.executable} -m wsod", f"TRAIN_DATA={voc}/ImageSets/Main/train.txt"]
        command += [f"OUT={tmp_path}/out", "FEATURE_FLAGS=--size 224", "PROPOSAL_FLAGS=--max-boxes 100", *more]
        return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout

    assert make().count(" wsod train ") == 6
    assert (tmp_path / "out/classification.md").exists()
    assert " wsod " not in make()
    assert make("-n", "EXCLUSION=0.5").count(" wsod ") == 3
