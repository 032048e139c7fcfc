"""A run's folder: one run at a time, never taken for a class, and free of results that belong to an earlier run."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from wsod.artifacts.export_notes import EARLIER_BOXES
from wsod.artifacts.files import read_header, remove_parts, replacing
from wsod.artifacts.run_tags import TEST_TAGS
from wsod.datasets.model import Dataset
from wsod.datasets.readers.folders import RUN_MARKER, is_image
from wsod.errors import UserError, some_of
from wsod.runtime.progress import log

LOCK, JOBS = ".wsod-run.lock", ".wsod-jobs"
TRAINING_BOXES = ("pseudo-boxes.h5", "detections.h5", "linear-detections.h5")
TEST_BOXES = ("test-detections.h5", "test-linear-detections.h5")


def approach(folder: Path) -> None:
    """Before the data is read: refuse a folder that is in use, and keep an empty one from passing for a class."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a run writes a folder.\nChoose another output.")
    if folder.exists():
        with _locked(folder):
            if not any(item.is_dir() or is_image(item) for item in folder.iterdir()):
                (folder / RUN_MARKER).touch()


@contextmanager
def claimed(folder: Path, datasets: Sequence[Dataset]) -> Iterator[None]:
    """Hold `folder` for one run. Unless it holds pictures of the `datasets`, readers pass over it from now on."""
    places = {(data.root / path).parent for data in datasets for path in data.paths}
    holds_images = any(place.resolve().is_relative_to(folder.resolve()) for place in places)
    folder.mkdir(parents=True, exist_ok=True)
    if not holds_images:
        (folder / RUN_MARKER).touch()
    with _locked(folder) as locked:
        if not locked:
            log.warning("The file system of %s has no locks. Start no second run in it until this one ends.", folder)
        yield


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Yield whether the file system has locks. The system frees one when its process dies."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        with suppress(NotImplementedError):
            lock.acquire()
    except Timeout as error:
        raise UserError(f"Another run is at work in {folder}.\nWait for it, or choose another output.") from error
    try:
        _check_jobs(folder)
        yield lock.is_locked
    finally:
        lock.release()


def note_jobs(folder: Path, jobs: Iterable[str]) -> None:
    """Submitted `jobs` outlive the lock, and hold the folder for as long as SLURM lists them."""
    (folder / JOBS).write_text(",".join(jobs))


def _check_jobs(folder: Path) -> None:
    if not ((folder / JOBS).exists() and shutil.which("squeue")):
        return
    command = ["squeue", "--noheader", "--format=%F", f"--jobs={(folder / JOBS).read_text()}"]
    if queued := sorted(set(subprocess.run(command, capture_output=True, text=True, check=False).stdout.split())):
        raise UserError(
            f"Another run's jobs are at work in {folder}.\nWait for them, or stop them: scancel {' '.join(queued)}"
        )
    (folder / JOBS).unlink()


def keep_boxes(folder: Path) -> list[Path]:
    """Copy the boxes of the training pictures before a run replaces them, as an export of them may yet come back.

    Returns the copies of every run so far, newest first.
    """
    for path in (folder / name for name in reversed(TRAINING_BOXES)):
        if (digest := _detections_digest(path)) and not (copy := folder / EARLIER_BOXES / f"{digest}.h5").exists():
            with replacing(copy) as temporary:
                shutil.copyfile(path, temporary)
    return sorted((folder / EARLIER_BOXES).glob("*.h5"), key=lambda path: -path.stat().st_mtime_ns)


def remove_stale(folder: Path, outputs: Sequence[Path]) -> None:
    """Remove an earlier run's boxes that are not among this run's `outputs`, as they would pass for the new model's.

    Proposals, features and masks stay: they took long, and a later run uses them only where they still fit.
    """
    unmade = [folder / name for name in (*TRAINING_BOXES, *TEST_BOXES) if folder / name not in outputs]
    if stale := [path for path in unmade if _detections_digest(path)]:
        log.info("Removing %s, which an earlier run made and this one does not.", some_of([p.name for p in stale], 5))
    for path in stale:
        remove_parts(path)
        path.unlink()
    if folder / TEST_BOXES[0] in stale:
        (folder / TEST_TAGS).unlink(missing_ok=True)


def _detections_digest(path: Path) -> str | None:
    """None for any file but wsod's detections."""
    try:
        return read_header(path, "detections").digest
    except UserError:
        return None
