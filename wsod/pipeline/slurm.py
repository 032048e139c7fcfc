"""Submit a pipeline's steps to SLURM through submitit."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wsod.artifacts.per_image import Job
from wsod.errors import UserError
from wsod.pipeline.steps import Pipeline, Step
from wsod.runtime.progress import log, log_to_stderr
from wsod.settings import SlurmSettings

MAX_REQUEUES = 100
USERS_VARIABLES = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
"""These say where and how to submit. SLURM's other variables describe the job that is submitting."""


@dataclass(frozen=True)
class Task:
    """One step, or one shard of it. The pipeline is in a file, as it lists every picture and jobs are many."""

    pipeline: Path
    step: int
    shard: tuple[int, int] | None

    def __call__(self) -> None:
        log_to_stderr()
        pipeline: Pipeline = pickle.loads(self.pipeline.read_bytes())
        try:
            pipeline.steps()[self.step].make(Job(self.shard, pipeline.skip_unreadable))
        except (UserError, OSError) as error:
            sys.exit(f"Error: {error}")

    def checkpoint(self) -> Any:
        """submitit calls this when the job is pre-empted or out of time. Every step resumes by itself."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check_slurm(folder: Path) -> None:
    if find_spec("submitit") is None:
        raise UserError("--slurm needs submitit.\nInstall wsod with its `slurm` extra, or `pip install submitit`.")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError(
            "--slurm needs sbatch and srun, which are not on the PATH.\nRun it on the cluster's login node."
        )
    if set(str(folder.absolute())) & set("%\\\n'\""):
        raise UserError(f"SLURM cannot write logs below {folder.absolute()}.\nChoose a path without %, \\ and quotes.")


def submit(pipeline: Pipeline, settings: SlurmSettings) -> dict[str, str]:
    """Returns the id of the job that finishes each file. A job that fails cancels those that need it."""
    from submitit.core.utils import FailedJobError

    (logs := pipeline.folder.absolute() / "slurm").mkdir(exist_ok=True)
    descriptor, name = tempfile.mkstemp(".pickle", "pipeline-", logs)
    with os.fdopen(descriptor, "wb") as file:
        pickle.dump(pipeline, file)
    finishers: dict[Path, str] = {}
    submitted: list[str] = []

    def queue(step: Step, tasks: list[Task], after: list[str], computes: bool) -> str:
        executor = _executor(logs / step.output.stem, settings, after, computes and step.uses_device)
        with _outside_any_job():
            jobs = executor.submit_array(tasks)
        submitted.append(jobs[0].job_id.partition("_")[0])
        return submitted[-1]

    try:
        for index, step in enumerate(pipeline.steps()):
            after, sharded = [finishers[path] for path in step.needs], step.per_image and settings.shards > 1
            if sharded:
                shards = [Task(Path(name), index, (shard, settings.shards)) for shard in range(settings.shards)]
                after = [queue(step, shards, after, True)]
            finishers[step.output] = queue(step, [Task(Path(name), index, None)], after, not sharded)
    except FailedJobError as error:
        if submitted:
            subprocess.run(["scancel", *submitted], check=False)
        raise UserError(
            f"SLURM refused a job: {str(error).strip()}\nMend the --slurm options; nothing is left queued."
        ) from error
    log.info("Submitted %d jobs and arrays. Their logs will be in %s.", len(submitted), logs)
    return {path.name: job for path, job in finishers.items()}


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job that inherited another's tasks, memory or CPU binding would fail in `srun`."""
    from submitit.helpers import clean_env

    kept = {name: value for name, value in os.environ.items() if name.startswith(USERS_VARIABLES)}
    with clean_env():
        os.environ.update(kept)
        yield


def _executor(logs: Path, settings: SlurmSettings, after: list[str], with_gpus: bool) -> Any:
    from submitit import SlurmExecutor

    executor = SlurmExecutor(logs, max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(
        job_name=f"wsod-{logs.name}",
        partition=settings.partition,
        account=settings.account,
        time=settings.time,
        cpus_per_task=settings.cpus,
        mem=settings.memory and f"{-(-settings.memory // 2**20)}M",
        gpus_per_node=settings.gpus if with_gpus and settings.gpus else None,
        dependency="afterok:" + ":".join(after) if after else None,
        stderr_to_stdout=True,
        additional_parameters={"kill-on-invalid-dep": "yes", "requeue": True},
        srun_args=[f"--cpus-per-task={settings.cpus}"],  # from SLURM 22.05, srun does not inherit it
    )
    return executor
