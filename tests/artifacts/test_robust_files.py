"""Healthy files are never called damaged, and damaged ones never pass."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from wsod.artifacts.checkpoints import Checkpoints
from wsod.artifacts.files import Header, read_header
from wsod.artifacts.parts import Workspace
from wsod.artifacts.per_image import Job, run_stage
from wsod.artifacts.records import Catalogue, read_records, write_records
from wsod.datasets import read_dataset
from wsod.errors import UserError
from wsod.settings import FeatureSettings, ProposalSettings
from wsod.stages.features import make_features
from wsod.stages.proposals import make_proposals

HEADER = Header("features", {})


def catalogue(root, count):
    names = list(map(str, range(count)))
    return Catalogue(root, names, names, names, names, [])


def written(path, n_cells=600):
    write_records(path, HEADER, catalogue(path.parent, 30), lambda row: {"cells": np.full((n_cells, 64), row + 1.0)})
    return path


@pytest.mark.parametrize("n_cells", [1, 600])
@pytest.mark.parametrize("kept", [0.05, 0.3, 0.5, 0.7])
def test_a_file_that_ends_in_zeros_is_damaged(tmp_path, n_cells, kept):
    whole = (path := written(tmp_path / "f.h5", n_cells)).read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))].ljust(len(whole), b"\0"))
    with pytest.raises(UserError, match=r"f\.h5 is damaged"):
        read_header(path)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_open_in_h5py_is_healthy(tmp_path, mode):
    with h5py.File(path := written(tmp_path / "f.h5"), mode):
        assert read_records(path, "features")[29]["cells"][0, 0] == 30


def test_a_folder_name_need_not_be_utf8(tmp_path):
    root = Path(os.fsdecode(b"/caf\xe9")).absolute()
    write_records(tmp_path / "f.h5", HEADER, catalogue(root, 1), lambda _: {"boxes": np.ones((1, 4))})
    assert read_records(tmp_path / "f.h5", "features").catalogue.root == root


def test_a_checkpoint_may_hold_classes_as_numbers(tmp_path):
    checkpoints = Checkpoints(tmp_path / "model.h5", HEADER)
    checkpoints.save("boxes", {"classes": np.arange(3), "none": np.empty((0, 4)), "flag": np.array(True)})
    assert checkpoints.load("boxes")["classes"].tolist() == [0, 1, 2]


def test_many_parts_assemble_with_few_file_descriptors(tmp_path, monkeypatch, caplog):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr("wsod.artifacts.files.MAPPED_BYTES", 0)
    monkeypatch.setattr("wsod.artifacts.parts.PART_BYTES", 0)
    fields = "cells", "mirror_cells", "attention", "grids"
    worker = lambda _: nullcontext(lambda row: dict.fromkeys(fields, np.full((2, 3), row)))  # noqa: E731
    run_stage(path := tmp_path / "f.h5", HEADER, catalogue(tmp_path, 100), worker, Job(shard=(0, 1)))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        run_stage(path, HEADER, catalogue(tmp_path, 100), None, Job())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "damaged" not in caplog.text
    assert read_records(path, "features").arrays["attention"][::2, 0].tolist() == list(range(100))


def test_an_output_that_another_job_replaces_is_not_mixed_in(tmp_path):
    workspace = Workspace(path := written(tmp_path / "f.h5"), HEADER)
    written(path, 700)
    with pytest.raises(UserError, match="was replaced"):
        workspace.assemble(HEADER, catalogue(tmp_path, 30), lambda _: {})


def test_fewer_boxes_keep_the_maps_and_tiles_get_whole_images(tmp_path, monkeypatch):
    seen = []

    def extract(loaded, proposals):
        seen.append(loaded.image.size)
        return proposals | {"cells": np.full((2, 3), len(seen))}

    monkeypatch.setattr("wsod.stages.features.extractor", lambda *_: extract)
    (tmp_path / "photos").mkdir()
    noise = np.random.default_rng(0).integers(0, 255, (9, 12, 3), np.uint8)
    Image.fromarray(noise).resize((160, 120), Image.Resampling.NEAREST).save(tmp_path / "photos/a.jpg")
    dataset, found = read_dataset(tmp_path / "photos"), []
    for max_boxes, tile in (5, 0), (3, 0), (3, 64):
        proposals = make_proposals(dataset, tmp_path / "p.h5", ProposalSettings("single", max_boxes=max_boxes))
        path = make_features(dataset, str(proposals), str(tmp_path / "f.h5"), FeatureSettings(size=40, tile=tile))
        found.append(read_records(path, "features"))
    assert seen == [(40, 30), (160, 120)]
    assert [(len(records[0]["boxes"]), records[0]["cells"][0, 0]) for records in found] == [(5, 1), (3, 1), (3, 2)]
    assert found[0].catalogue.keys != found[1].catalogue.keys and found[0].header.digest != found[1].header.digest


def test_every_module_imports_and_files_work_without_the_unix_calls(tmp_path):
    script = """
import fcntl, importlib, os, pkgutil, sys
import numpy as np, psutil, torch, filelock  # they choose their calls by the platform's name
from pathlib import Path

def fsync(descriptor, flags=fcntl.fcntl):
    if flags(descriptor, 3) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(9, "Bad file descriptor")

os.fsync, sys.modules["resource"], sys.modules["fcntl"] = fsync, None, None
for name in "preadv pread sysconf sched_getaffinity fork getuid geteuid".split():
    delattr(os, name)
os.process_cpu_count = os.cpu_count
from wsod.artifacts import files, records, streaming
from wsod.runtime import threads

path, files.MAPPED_BYTES = Path(sys.argv[1]), 0
catalogue = records.Catalogue(path.parent, *[["a", "b"]] * 4, [])
records.write_records(path, files.Header("features", {}), catalogue, lambda row: {"cells": np.full((2, 3), row)})
stored = records.read_records(path, "features")
assert streaming.unheld(stored, [1])[0]["cells"].sum() == streaming.stream(stored, [1])[0]["cells"].sum() == 6
assert threads.core_count() >= 1 and threads.memory_limit() > streaming.resident_bytes() > 0
for package in "wsod.cli", "wsod.stages", "wsod.pipeline":
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
"""
    pytest.importorskip("fcntl")
    subprocess.run([sys.executable, "-c", script, tmp_path / "f.h5"], check=True)
