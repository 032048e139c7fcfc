"""Every stage under SIGKILL, a full disk and a twin job: `make test-slow`."""

import multiprocessing
import os
import random
import resource
import shutil
import time

import h5py
import numpy as np
import pytest
from conftest import wsod

from wsod.artifacts import checkpoints, parts
from wsod.cli import main
from wsod.head import training

pytestmark = pytest.mark.slow
N_KILLS = int(os.environ.get("N_KILLS", 20))
STAGES = "proposals", "features", "train", "masks", "refine", "detect"

# Children are forked with the libraries loaded, so that kills land in a stage's work and not in its imports.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["wsod.networks.backbone", "wsod.networks.segmenter", "wsod.head.fitting", "wsod.pipeline.run", "pytest"]
)


def child(arguments, most_bytes):
    parts.PART_SECONDS, checkpoints.CHECKPOINT_SECONDS, training.MIN_STEPS = 0, 0.05, 25
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    main(arguments)


def start(*arguments, most_bytes=None):
    process = processes.Process(target=child, args=([*map(str, arguments)], most_bytes))
    process.start()
    return process


def finish(*arguments, **limits):
    (process := start(*arguments, **limits)).join()
    return process.exitcode


def content(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]} if isinstance(item, h5py.Dataset) else {}))
        return found | {"digest": file.attrs["digest"]}


def same(a, b):
    """A model's checks are NaN where they do not apply."""
    floats = {name: np.asarray(a[name]).dtype.kind == "f" for name in a}
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name], equal_nan=floats[name]) for name in a)


@pytest.fixture(scope="module")
def commands(shapes, tmp_path_factory):
    """Each stage's command without its output, and flags that make another, older artifact."""
    folder, data = tmp_path_factory.mktemp("stages"), shapes / "kills.txt"
    data.write_text("\n".join((shapes / "train.txt").read_text().split()[:8]))
    at = {stage: folder / f"{stage}.h5" for stage in STAGES}
    tagged = at["train"], at["features"], "--labels", data
    commands = {
        "proposals": ((data, "--mode", "single", "--max-boxes", 50), ("--max-boxes", 5)),
        "features": ((data, "--proposals", at["proposals"], "--size", 112), ("--size", 56)),
        "train": ((at["features"], "--labels", data), ("--l2", 1)),
        "masks": ((*tagged, "--size", 256), ("--size", 512)),
        "refine": ((*tagged, "--masks", at["masks"]), ("--seed", 1)),
        "detect": ((at["refine"], at["features"]), ("--top", 1)),
    }
    for stage, (arguments, _) in commands.items():
        wsod(stage, *arguments, "-o", at[stage])
    return commands


@pytest.fixture(scope="module", params=STAGES)
def stage(request, commands, tmp_path_factory):
    """The command, an older artifact, the uninterrupted result, and the seconds that took."""
    arguments, older = commands[request.param]
    command, folder = (request.param, *arguments), tmp_path_factory.mktemp(request.param)
    assert finish(*command, *older, "-o", folder / "old.h5") == 0
    began = time.monotonic()
    assert finish(*command, "-o", folder / "new.h5") == 0
    return command, folder / "old.h5", content(folder / "new.h5"), time.monotonic() - began


def assert_rerun_gives(expected, command, output):
    assert finish(*command, "-o", output) == 0
    assert same(content(output), expected)
    assert [path.name for path in output.parent.iterdir()] == [output.name]


def test_kills_at_random_moments(stage, tmp_path):
    command, old, expected, seconds = stage
    output, moments, n_killed = tmp_path / "out.h5", random.Random(0), 0
    while n_killed < N_KILLS:
        shutil.copy(old, output)
        process = start(*command, "-o", output)
        process.join(moments.uniform(0, seconds))
        process.kill()
        process.join()
        n_killed += process.exitcode == -9
        assert output.read_bytes() == old.read_bytes() or same(content(output), expected)
        assert_rerun_gives(expected, command, output)


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_full_disk(stage, tmp_path, share):
    command, old, expected, _ = stage
    output = tmp_path / "out.h5"
    assert finish(*command, "-o", output) == 0
    most_bytes = int(share * output.stat().st_size)
    shutil.copy(old, output)
    assert finish(*command, "-o", output, most_bytes=most_bytes) == 1
    assert output.read_bytes() == old.read_bytes()
    assert_rerun_gives(expected, command, output)


def test_two_jobs_on_the_same_work(stage, tmp_path):
    command, _, expected, _ = stage
    output = tmp_path / "out.h5"
    for flags in [("--shard", "0/2"), ()] if command[0] not in ("train", "refine") else [()]:
        twins = [start(*command, *flags, "-o", output) for _ in range(2)]
        for twin in twins:
            twin.join()
        # The job that finishes first removes the parts, which may stop the other with a message.
        assert sorted(twin.exitcode for twin in twins) in ([[0, 0]] if flags else [[0, 0], [0, 1]])
    assert same(content(output), expected)
    assert_rerun_gives(expected, command, output)
