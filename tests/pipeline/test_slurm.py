"""`run --slurm` on a real SLURM: `make test-slurm`."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import refused, wsod

from wsod.artifacts.records import read_records

pytestmark = pytest.mark.slurm
SMALL = "--size", 112, "--max-boxes", 50
JOBS = "--slurm", "--shards", 2, "--cpus", 1, "--partition", "main"


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, ask("squeue")
        time.sleep(0.5)


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    assert os.geteuid() == 0 and shutil.which("slurmctld"), "this needs root, and Debian's slurm-wlm and munge"
    folder = tmp_path_factory.mktemp("slurm")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        with subprocess.Popen(["bash", Path(__file__).with_name("slurm.sh"), folder]) as daemons:
            try:
                wait_until(lambda: (folder / "slurmd.pid").exists() and ask("sinfo", "-h", "-o", "%t") == "idle", 60)
                yield
            finally:
                daemons.terminate()


def test_a_cluster_gives_the_detections_of_a_local_run(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "run", shapes / "train.txt", "--test", shapes / "test.txt", *SMALL
    printed = wsod(*command, "-o", "on cluster", *JOBS).stdout
    assert "masks.h5" in printed and not Path("on cluster/model.h5").exists()
    assert "_[0-1" in ask("squeue", "-h", "-o", "%i"), "per-image stages are job arrays"
    wait_until(lambda: not ask("squeue", "-h"), 1800)
    assert Path("on cluster/report.html").exists(), [log.read_text() for log in tmp_path.rglob("*.out")]

    subprocess.run([sys.executable, "-m", "wsod", *map(str, command), "-o", "local"], check=True)
    for name in ("detections.h5", "test-detections.h5"):
        ours, theirs = (read_records(Path(folder, name), "detections") for folder in ("local", "on cluster"))
        assert ours.catalogue.images == theirs.catalogue.images
        for field, values in ours.arrays.items():
            assert np.array_equal(values, theirs.arrays[field]), field


def test_a_failed_stage_cancels_the_rest_and_its_log_says_why(tmp_path, shapes):
    for name in ("cat", "negative"):
        (tmp_path / "data" / name).mkdir(parents=True)
    shutil.copy(shapes.parents[1] / "JPEGImages/train000.jpg", tmp_path / "data/cat")
    (tmp_path / "data/negative/empty.jpg").touch()
    wsod("run", tmp_path / "data", "-o", tmp_path / "out", *JOBS)
    wait_until(lambda: not ask("squeue", "-h"), 300)
    assert any("empty.jpg cannot be read" in log.read_text() for log in tmp_path.rglob("*.out"))
    assert not list((tmp_path / "out").glob("*.h5"))


def test_a_preempted_job_is_queued_again_and_finishes(shapes, tmp_path):
    printed = wsod(
        "run", shapes / "train.txt", "-o", tmp_path, "--no-refine", *SMALL, "--slurm", "--cpus", 1, "--shards", 1
    )
    job = next(line.split()[0] for line in printed.stdout.splitlines() if line.endswith("\tfeatures.h5"))
    log = tmp_path / f"slurm/features/{job}_0_log.out"
    wait_until(lambda: log.exists() and "Loading pickle" in log.read_text(), 300)
    time.sleep(1)  # submitit sets its handlers just after that line
    ask("scancel", "--signal", "USR2", job)
    wait_until(lambda: "Requeued" in log.read_text(), 60)
    wait_until(lambda: ask("squeue", "-h", "-j", job, "-o", "%T") == "PENDING", 120)
    ask("scontrol", "update", f"JobId={job}", "StartTime=now")  # SLURM holds a requeued job for two minutes
    wait_until(lambda: not ask("squeue", "-h"), 300)
    assert (tmp_path / "report.html").exists()


def test_a_refused_job_is_a_message(shapes, tmp_path):
    assert "partition" in refused("run", shapes / "train.txt", "-o", tmp_path, "--slurm", "--partition", "nowhere")
    assert not ask("squeue", "-h")
