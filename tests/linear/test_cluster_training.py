"""`train` across ranks, after a kill and under a memory cap."""

import os
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import h5py
import numpy as np
import pytest
from conftest import invoke, refused, wsod

from benchmarks.processes import measured
from benchmarks.scaling import synthesise
from wsod.artifacts import checkpoints
from wsod.artifacts.models import read_model
from wsod.datasets import read_dataset
from wsod.datasets.model import Instance
from wsod.errors import UserError
from wsod.linear.soft_latent import SoftLatentObjective
from wsod.linear.window_examples import max_constraints
from wsod.settings import TrainSettings
from wsod.stages.train import train
from wsod.structured.oracle import Oracle

EAGER = "from wsod.artifacts import checkpoints; checkpoints.CHECKPOINT_SECONDS = 0; "
KEEPING = "from wsod.artifacts.checkpoints import Checkpoints; Checkpoints.clear = lambda _: None; "
SLOW = (
    "import time; from wsod.linear.soft_latent import SoftLatentObjective as S; original = S.sum_over; "
    "S.sum_over = lambda *arguments: time.sleep(0.02) or original(*arguments); "
)
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    features, tags = synthesise(tmp_path_factory.mktemp("synthetic"), 100, 6, 16, 4, 30)
    return "train", features, "--labels", tags, "--exclusion", 1, "--l2", 1e-3, "--device", "cpu", "-o"


@pytest.fixture(scope="module")
def expected(command, tmp_path_factory):
    wsod(*command, path := tmp_path_factory.mktemp("expected") / "model.h5")
    return read_model(path)


def start(prelude, *arguments, **environment):
    script = prelude + "from wsod.cli import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def start_ranks(count, prelude, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        shared = {**LOOPBACK, "MASTER_PORT": str(server.getsockname()[1]), "WORLD_SIZE": str(count)}
    return [start(prelude, *arguments, RANK=str(rank), **shared) for rank in range(count)]


def wait_for_checkpoints(folder, process, count=1):
    while len(list(folder.glob("*.parts/*.checkpoint"))) < count and process.poll() is None:
        time.sleep(0.005)


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_ranks_give_the_values_and_gradients_of_one_process(count, command, tmp_path, monkeypatch):
    ranks = start_ranks(count, KEEPING, *command, tmp_path / "many.h5")
    monkeypatch.setattr(checkpoints.Checkpoints, "clear", lambda _: None)
    wsod(*command, tmp_path / "one.h5")
    logs = [rank.communicate(timeout=120)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0] * count, logs
    assert ["Wrote" in log for log in logs] == [True] + [False] * (count - 1)
    for name in ("windows", "cells"):
        pages = (next(tmp_path.glob(f"{model}.h5.parts/*.{name}-0.checkpoint")) for model in ("one", "many"))
        with h5py.File(next(pages)) as one, h5py.File(next(pages)) as many:
            for field in ("values", "gradients"):
                assert np.abs(many[field][:5] - one[field][:5]).max() < 1e-6 * np.abs(one[field][:5]).max()
    one, many = read_model(tmp_path / "one.h5"), read_model(tmp_path / "many.h5")
    assert many.threshold == pytest.approx(one.threshold, abs=1e-3)
    assert many.groups["windows"]["weights"] == pytest.approx(one.groups["windows"]["weights"], abs=0.01)


@pytest.mark.slow
def test_torchrun_trains_and_then_finds_the_model_current(command, expected, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "wsod", *command, tmp_path / "m.h5"]
    for said in ("Wrote", "is up to date"):
        result = subprocess.run(list(map(str, launch)), env=os.environ | LOOPBACK, capture_output=True, text=True)
        assert (result.returncode, result.stderr.count(said)) == (0, 1), result.stderr
    assert read_model(tmp_path / "m.h5").header == expected.header


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 2])
def test_when_a_rank_dies_the_others_exit_with_an_error(victim, command, tmp_path):
    ranks = start_ranks(3, EAGER + SLOW, *command, tmp_path / "model.h5")
    wait_for_checkpoints(tmp_path, ranks[0])
    ranks[victim].kill()
    for rank in ranks:
        log = rank.communicate(timeout=60)[1]
        assert rank is ranks[victim] or (rank.returncode == 1 and "lost contact" in log and "Traceback" not in log), log
    assert not (tmp_path / "model.h5").exists()
    assert "Continued from a checkpoint" in wsod(*command, tmp_path / "model.h5").stderr


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_run_continues_to_the_same_model(damaged, command, expected, tmp_path, monkeypatch):
    passes, original = iter(range(8)), SoftLatentObjective.sum_over

    def failing(*arguments):
        if next(passes, None) is None:
            raise KeyboardInterrupt
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "CHECKPOINT_SECONDS", 0)
        patch.setattr(SoftLatentObjective, "sum_over", failing)
        stopped = invoke(*command, tmp_path / "model.h5")
    assert stopped.exit_code == 1 and "Aborted" in stopped.stderr and not (tmp_path / "model.h5").exists()
    if damaged:
        os.truncate(next(tmp_path.glob("*.parts/*.windows-5.checkpoint")), 1000)
    assert f"checkpoint: {5 if damaged else 8} passes" in wsod(*command, tmp_path / "model.h5").stderr
    assert read_model(tmp_path / "model.h5").digest == expected.digest
    assert [path.name for path in tmp_path.iterdir()] == ["model.h5"]


@pytest.mark.parametrize("method", ["latent", "structured"])
def test_a_max_margin_fit_that_is_stopped_at_every_pass_gives_the_same_model(method, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "wsod")
    features, tags = synthesise(tmp_path, 12, 6, 16, 3, 30)
    data = read_dataset(tags)
    boxed = [replace(entry, instances=[Instance(name, (1, 1, 4, 4)) for name in entry.tags]) for entry in data.entries]
    boxes = replace(data, entries=boxed) if method == "structured" else None
    settings = TrainSettings(method, 0.01, max_iterations=16, class_maps=False)
    whole = read_model(train(features, data.tags(), tmp_path / "whole.h5", settings, boxes=boxes))
    count_pass, stopped_at = Oracle.count_pass, []

    def stop_once(oracle):
        if oracle.passes not in stopped_at:
            stopped_at.append(oracle.passes)
            raise KeyboardInterrupt
        count_pass(oracle)

    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Oracle, "count_pass", stop_once)
    while not (tmp_path / "model.h5").exists():
        with suppress(KeyboardInterrupt):
            train(features, data.tags(), tmp_path / "model.h5", settings, boxes=boxes)
    assert len(stopped_at) > 5 and "Continued from a checkpoint: 4 passes" in caplog.text
    assert read_model(tmp_path / "model.h5").digest == whole.digest
    assert not (tmp_path / "model.h5.parts").exists()


def test_the_cap_covers_the_constraints_of_a_max_margin_fit(tmp_path):
    features, tags = synthesise(tmp_path, 100, 6, 1024, 100, 30)

    def needed(method):
        with pytest.raises(UserError, match="Pass --memory") as refusal:
            train(features, read_dataset(tags).tags(), tmp_path / "m.h5", TrainSettings(method), memory=1)
        return int(re.search(r"takes (\d+)M", str(refusal.value))[1]) * 2**20

    assert needed("latent") - needed("soft-latent") > 100 * max_constraints(100) * 1024 * 4


@pytest.mark.slow
def test_twenty_kills_leave_the_uninterrupted_model(command, expected, tmp_path):
    chance, output, kills = random.Random(0), tmp_path / "model.h5", 0
    while kills < 20:
        process = start(EAGER + SLOW, *command, output)
        wait_for_checkpoints(tmp_path, process, len(list(tmp_path.glob("*.parts/*.checkpoint"))) + 1)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        process.communicate()
        kills += process.returncode < 0
        if output.exists():
            assert read_model(output).digest == expected.digest
            output.unlink()
    wsod(*command, output)
    assert read_model(output).digest == expected.digest


def test_too_small_a_cap_is_refused_with_one_that_works(command, expected, tmp_path):
    assert "with its unit" in refused(*command, tmp_path / "model.h5", "--memory", "16")
    enough = refused(*command, tmp_path / "model.h5", "--memory", "50M").split()[-3]
    wsod(*command, tmp_path / "model.h5", "--memory", enough)
    assert read_model(tmp_path / "model.h5").digest == expected.digest


@pytest.mark.slow
def test_features_of_twice_the_cap_are_streamed_to_the_same_model(tmp_path):
    features, tags = synthesise(tmp_path, 2000, side=40, n_classes=4)
    command = "train", features, "--labels", tags, "--max-iterations", 2, "--device", "cpu", "-o"
    peaks = [measured(*command, tmp_path / f"{cap}.h5", "--memory", cap)[3] for cap in ("1.1G", "8G")]
    assert peaks[0] < 1.1 * 2**30 < features.stat().st_size / 2 < peaks[1]
    features.unlink()
    assert read_model(tmp_path / "1.1G.h5").digest == read_model(tmp_path / "8G.h5").digest
