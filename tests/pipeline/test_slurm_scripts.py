"""What `--slurm` hands to sbatch, with a stand-in for it."""

import os
from types import SimpleNamespace

from wsod.pipeline.slurm import submit
from wsod.settings import SlurmSettings


def test_jobs_can_be_requeued_and_inherit_nothing_of_a_submitting_job(tmp_path, monkeypatch):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\n{{ env; cat "$1"; }} > "{tmp_path}/seen"\necho Submitted batch job 7\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SLURM_CONF", "SBATCH_QOS"):
        monkeypatch.setenv(name, "1")
    step = SimpleNamespace(output=tmp_path / "a.h5", needs=[], per_image=False, uses_device=False)
    assert submit(SimpleNamespace(folder=tmp_path, steps=[step].copy), SlurmSettings()) == {"a.h5": "7"}
    seen = set((tmp_path / "seen").read_text().splitlines())
    assert {"#SBATCH --requeue", "SLURM_CONF=1", "SBATCH_QOS=1"} <= seen
    assert not {"SLURM_JOB_ID=1", "SLURM_MEM_PER_CPU=1"} & seen
    assert os.environ["SLURM_JOB_ID"] == "1"
