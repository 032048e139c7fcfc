import errno
import shutil
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
from conftest import refused, wsod

from wsod.artifacts import records
from wsod.artifacts.records import read_records


@pytest.fixture
def pictures(shapes, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for index in range(6):
        shutil.copy(shapes.parents[1] / f"JPEGImages/train{index:03}.jpg", folder)
    return folder


def propose(pictures, output, *flags):
    return wsod("proposals", pictures, "-o", output, "--mode", "single", *flags).stderr


def assert_same_as_fresh(pictures, output, *flags):
    propose(pictures, fresh := output.with_name("fresh.h5"), *flags)
    with h5py.File(output) as a, h5py.File(fresh) as b:
        assert a.attrs["digest"] == b.attrs["digest"]
        assert all(np.array_equal(a[name], b[name]) for name in b)
    assert not output.with_name(output.name + ".parts").exists()


def test_the_layout_reads_with_bare_h5py(pictures, tmp_path):
    propose(pictures, tmp_path / "p.h5")
    with h5py.File(tmp_path / "p.h5") as file:
        assert (file.attrs["kind"], file.attrs["format_version"]) == ("proposals", 1)
        assert file["images"].asstr()[1] == "train001.jpg"
        assert (file["offsets"].shape, file["boxes"].shape) == ((7,), (file["offsets"][-1], 4))
        assert file["boxes"][file["offsets"][3]].tolist() == [0, 0, *file["sizes"][3]]


def test_shards_merge_and_a_damaged_part_is_redone(pictures, tmp_path):
    output = tmp_path / "p.h5"
    for shard in ("2/3", "0/3", "1/3"):
        propose(pictures, output, "--shard", shard)
    assert "not finished" in refused("info", output)
    part = next((tmp_path / "p.h5.parts").glob("*.h5"))
    n_lost = len(read_records(part, "proposals"))
    part.write_bytes(part.read_bytes()[:-100])
    assert f"{n_lost} of them computed now" in propose(pictures, output)
    assert_same_as_fresh(pictures, output)


def test_parts_from_other_settings_are_not_mixed_in(pictures, tmp_path):
    propose(pictures, tmp_path / "p.h5", "--shard", "0/2", "--max-boxes", 5)
    assert "6 of them computed now" in propose(pictures, tmp_path / "p.h5")
    assert_same_as_fresh(pictures, tmp_path / "p.h5")


def test_only_new_and_changed_pictures_are_redone(pictures, shapes, tmp_path):
    propose(pictures, output := tmp_path / "p.h5")
    assert "up to date" in propose(pictures, output)
    shutil.copy(shapes.parents[1] / "JPEGImages/test000.jpg", pictures / "train002.jpg")
    shutil.copy(shapes.parents[1] / "JPEGImages/test001.jpg", pictures / "new.jpg")
    assert "7 images, 2 of them computed now" in propose(pictures, output)
    assert_same_as_fresh(pictures, output)


def test_a_broken_picture_is_named_and_costs_no_work(pictures, tmp_path):
    (pictures / "z.jpg").touch()
    assert "z.jpg" in refused("proposals", pictures, "-o", tmp_path / "p.h5", "--mode", "single")
    assert "6 images, 0 of them computed now" in propose(pictures, tmp_path / "p.h5", "--skip-unreadable")
    wsod("features", pictures, "--proposals", tmp_path / "p.h5", "-o", tmp_path / "f.h5", "--size", 56)
    assert read_records(tmp_path / "f.h5", "features").catalogue.skipped == ["z.jpg"]


def test_a_full_disk_keeps_the_old_artifact(pictures, tmp_path, monkeypatch):
    propose(pictures, output := tmp_path / "p.h5")
    before = output.read_bytes()
    (pictures / "train000.jpg").unlink()

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(records, "write_strings", no_space)
    assert "No space left" in refused("proposals", pictures, "-o", output, "--mode", "single")
    assert output.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


def test_a_killed_run_resumes(shapes, tmp_path):
    output, split = tmp_path / "p.h5", shapes / "train.txt"
    # The child waits after its first part, so the kill always finds it at work.
    script = """
import time, wsod.artifacts.parts as parts, wsod.cli
write = parts.write_records
parts.PART_SECONDS, parts.write_records = 0, lambda *arguments: (write(*arguments), time.sleep(60))
wsod.cli.main()
"""
    with subprocess.Popen([sys.executable, "-c", script, "proposals", split, "-o", output]) as process:
        while process.poll() is None and not list(tmp_path.glob("p.h5.parts/*.h5")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -9
    assert "17 of them computed now" in propose(split, output, "--mode", "fast")
    assert_same_as_fresh(split, output, "--mode", "fast")


def test_a_finished_stage_removes_the_parts_that_a_late_job_left(finished, shapes, tmp_path):
    inputs = finished / "features.h5", "--labels", shapes / "train.txt"
    for name, command in ("linear.h5", ["train"]), ("masks.h5", ["masks", finished / "linear.h5"]):
        shutil.copy(finished / name, tmp_path)
        (parts := tmp_path / f"{name}.parts").mkdir()
        assert "up to date" in wsod(*command, *inputs, "-o", tmp_path / name).stderr
        assert not parts.exists()
