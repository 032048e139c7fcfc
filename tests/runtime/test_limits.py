"""Control groups, the memory cap and checkpoints."""

import math
import os

import numpy as np
import pytest

from wsod.artifacts import streaming
from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.files import Header
from wsod.artifacts.records import Catalogue, read_records, write_records
from wsod.errors import UserError
from wsod.runtime import control_groups as limits
from wsod.runtime import threads as parallel


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, 1.5, math.inf),
        ("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "max"}, math.inf, 5000),
        ("0::/", {"cpu.max": "200000 100000", "memory.max": "900", "memory.high": "800"}, 2, 800),
        (
            "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a",  # a container sees its own group as the root
            {
                "memory/memory.limit_in_bytes": "700",
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            0.5,
            700,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf, math.inf),
    ],
)
def test_control_groups_are_read(membership, files, cores, memory, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "MOUNT", tmp_path)
    assert (limits.cpu_quota(), limits.memory_quota()) == (cores, memory)


def test_ranks_share_what_the_job_may_use(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(parallel, "_cpu_quota", lambda: 7.5)
    monkeypatch.setattr(parallel, "memory_quota", lambda: 1000)
    assert (parallel.core_count(), parallel.memory_limit()) == (8, 1000)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert (parallel.core_count(), parallel.memory_limit()) == (2, 250)


def test_streamed_records_equal_mapped_ones(tmp_path, monkeypatch):
    cells, names = np.random.default_rng(0).random((30, 600, 64), np.float32), list(map(str, range(30)))
    catalogue = Catalogue(tmp_path, names, names, names, names, [])
    write_records(tmp_path / "f.h5", Header("features", {}), catalogue, lambda i: {"cells": cells[i], "n": np.array(i)})
    records = read_records(tmp_path / "f.h5", "features")
    for name in ("WORKING_BYTES", "RECORDS_A_CORE"):
        monkeypatch.setattr(streaming, name, 0)
    monkeypatch.setattr(streaming, "resident_bytes", lambda: 100)
    images = streaming.stream(records, range(4, 30), 100 + 10 * cells[0].nbytes)
    assert [image["cells"].flags.owndata for image in images] == [False] * 10 + [True] * 16
    assert all(np.array_equal(image["cells"], cells[image["n"]]) for image in images)
    assert list(streaming.stream(records, [0], fields=["n"])[0]) == ["n"]
    with pytest.raises(UserError, match="Pass --memory"):
        streaming.stream(records, [0], 99)


def test_foreign_and_damaged_checkpoints_are_ignored(tmp_path):
    ours, theirs = (Checkpoints(tmp_path / "model.h5", Header("model", {}, digest=key)) for key in "ab")
    weights = np.arange(1000.0)
    ours.save("state", {"weights": weights, "step": np.array(3)})
    assert ours.load("state")["step"] == 3
    assert theirs.load("state") is None
    (path,) = ours.folder.iterdir()
    whole = path.read_bytes()
    for damaged in (whole[:-100], whole.replace(weights[5:9].tobytes(), bytes(32))):
        path.write_bytes(damaged)
        assert ours.load("state") is None
    ours.clear()
    assert not list(tmp_path.iterdir())
