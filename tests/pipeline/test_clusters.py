"""Shards, offline nodes and read-only installs."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import refused, wsod

import wsod as package
from wsod.artifacts.per_image import Job
from wsod.artifacts.records import read_records


def test_each_picture_has_one_shard_and_shards_are_even():
    owners = np.array([[Job((index, 7)).owns(f"a/{n:06}.jpg") for index in range(7)] for n in range(7000)])
    assert (owners.sum(axis=1) == 1).all() and np.abs(owners.sum(axis=0) - 1000).max() < 100


@pytest.mark.parametrize("kind", ["proposals", "features", "masks", "detections"])
def test_seven_shards_in_any_order_give_the_file_of_one(shapes, finished, tmp_path, kind):
    (data := shapes / "few.txt").write_text("\n".join((shapes / "train.txt").read_text().split()[:4]))
    command = {
        "proposals": ("proposals", data, "--mode", "single"),
        "features": ("features", data, "--proposals", finished / "proposals.h5", "--size", 56),
        "masks": ("masks", finished / "linear.h5", finished / "features.h5", "--labels", data, "--size", 256),
        "detections": ("detect", finished / "model.h5", finished / "features.h5"),
    }[kind]
    wsod(*command, "-o", tmp_path / "one.h5", "--shard", "0/1")
    for index in (3, 6, 0, 5, 1, 4, 2):
        wsod(*command, "-o", tmp_path / "seven.h5", "--shard", f"{index}/7")
    for name in ("one.h5", "seven.h5"):
        assert " 0 of them computed now" in wsod(*command, "-o", tmp_path / name).stderr
    one, seven = (read_records(tmp_path / name, kind) for name in ("one.h5", "seven.h5"))
    assert (one.header, one.catalogue) == (seven.header, seven.catalogue)
    for name, values in one.arrays.items():
        assert np.array_equal(values, seven.arrays[name]), name


def test_after_download_nothing_asks_the_network(shapes, finished, tmp_path, monkeypatch):
    folders = dict(line.split("\t") for line in wsod("download").stdout.splitlines())
    assert len(folders) == 3 and all(Path(folder, "model.safetensors").is_file() for folder in folders.values())
    asked = []
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: asked.append(arguments))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: asked.append(arguments))
    (data := shapes / "one.txt").write_text("train000")
    wsod("download")
    wsod("detect", finished / "model.h5", data)
    wsod(
        "masks", finished / "linear.h5", finished / "features.h5", "--labels", data, "--size", 256, "-o", tmp_path / "m"
    )
    assert not asked


def test_a_read_only_install_and_home(shapes, finished, tmp_path):
    """A file where each cache folder would be stops even root from writing there."""
    source = Path(package.__file__).parent
    shutil.copytree(source, tmp_path / "wsod", ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    hub = Path(wsod("download", "--no-masks").stdout.split("\t")[1]).parents[2]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "HF_"))}
    environment |= {"HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(hub), "PYTHONPATH": str(tmp_path)}
    arguments = "detect", finished / "model.h5", shapes.parents[1] / "JPEGImages/test000.jpg"
    done = subprocess.run(
        [sys.executable, "-m", "wsod", *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (wsod(*arguments).stdout, "")


def test_slurm_options_need_slurm(shapes, tmp_path, monkeypatch):
    assert "Add --slurm" in refused("run", shapes / "train.txt", "-o", tmp_path, "--shards", 8)
    monkeypatch.setenv("PATH", "")
    assert "sbatch" in refused("run", shapes / "train.txt", "-o", tmp_path, "--slurm")
