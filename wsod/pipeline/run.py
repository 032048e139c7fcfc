"""The whole pipeline. Each stage redoes only what changed since the last call."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.files import claim_output
from wsod.artifacts.per_image import Job
from wsod.artifacts.run_tags import RUN_TAGS, TEST_TAGS, RunTags, read_run_tags
from wsod.artifacts.summary import Summary, read_summary
from wsod.datasets.corrections import Corrections, corrected_labels
from wsod.datasets.model import Dataset, class_key
from wsod.errors import UserError, some_of
from wsod.matching.matcher import Listing
from wsod.matching.rows import check_trainable, pool_labels
from wsod.matching.training_set import check_boxes
from wsod.matching.truth import fitted_objects, sizes_on_disk
from wsod.pipeline.boxes import boxed_images, take_boxes
from wsod.pipeline.estimate import announce_plan
from wsod.pipeline.folder import approach, claimed, keep_boxes, note_jobs, remove_stale
from wsod.pipeline.inputs import Data, read_boxes, read_data, read_test
from wsod.pipeline.narration import announce_classes, announce_corrections, task_of
from wsod.pipeline.slurm import check_slurm, submit
from wsod.pipeline.steps import Pipeline, Step
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, DEFAULT_PRESET, PRESETS, RunSettings, SlurmSettings
from wsod.stages.download import download
from wsod.stages.evaluate import Evaluation, evaluate

detail = log.getChild("detail")
"""What only `--verbose` shows."""


@dataclass(frozen=True)
class Outcome:
    model: Path
    report: Path
    scores: dict[str, Evaluation]
    """By the name of the detections file, for each data set that has true boxes."""
    jobs: dict[str, str]
    """With `slurm`, the job that will finish each file. Nothing is made or scored yet."""
    summary: Summary | None = None
    """The verdict on each class. None with `slurm`."""


def run(
    data: Data,
    folder: Path | str,
    settings: RunSettings = PRESETS[DEFAULT_PRESET],
    test: Data | None = None,
    device: str = DEFAULT_DEVICE,
    skip_unreadable: bool = False,
    *,
    boxes: Data | None = None,
    images: Path | str | None = None,
    test_images: Path | str | None = None,
    memory: int | None = None,
    slurm: SlurmSettings | None = None,
) -> Outcome:
    """Learn a detector from tagged pictures and from the folder's corrections, and give a verdict on each class.

    data: the tagged pictures, as a path in any form that `read_dataset` reads, or as a data set.
    folder: where every artifact goes. What an earlier run left there is used again where it still fits.
    settings: those of every stage, such as a preset's.
    test: further pictures to detect on. They are scored if they have tags or boxes.
    device: cpu, cuda, cuda:1, ..., or auto.
    skip_unreadable: whether to go on past broken pictures.
    boxes: true boxes for some of the training pictures. They join the folder's corrections.
    images, test_images: the folders of the pictures of `data` and `test`, if not in their formats' usual places.
    memory: the cap on this process's resident bytes.
    slurm: if given, the stages are submitted as jobs, and not run.
    """
    folder, images = Path(folder), Path(images) if images else None
    approach(folder)
    data = read_data(data, images)
    test = read_test(test, Path(test_images) if test_images else None, images) if test else None
    boxes = read_boxes(boxes, images, data) if boxes else None
    _check_data(data, test, boxes, settings)
    if slurm:
        check_slurm(folder)
    training = _hashed(data, settings)
    test_digests = _test_digests(test, training) if test else []
    boxed = boxed_images(boxes, training) if boxes else []
    with claimed(folder, [data, test] if test else [data]):
        pipeline = Pipeline(data, folder, settings, test, device, memory, skip_unreadable)
        _check_folder(pipeline)
        announce_classes(training, test_digests)
        machine_boxes = keep_boxes(folder)
        if boxes:
            take_boxes(folder, boxes.source, boxed, training, machine_boxes)
        corrections = read_corrections(folder)
        pipeline = replace(pipeline, corrections=corrections, all_boxed=_all_boxed(training, corrections))
        announce_corrections(pipeline.corrections, training, settings)
        download(settings)
        steps = pipeline.steps()
        announce_plan(steps, settings, slurm, lambda step: test_digests if step.data is test else training.digests)
        remove_stale(folder, [step.output for step in steps])
        if slurm:
            note_jobs(folder, (jobs := submit(pipeline, slurm)).values())
            return Outcome(pipeline.model, pipeline.report, {}, jobs)
        _make(steps, skip_unreadable)
        return Outcome(pipeline.model, pipeline.report, _scores(steps, training, test), {}, read_summary(folder))


def _check_data(data: Dataset, test: Dataset | None, boxes: Dataset | None, settings: RunSettings) -> None:
    """Raise now what would otherwise stop the run hours in."""
    tags = data.tags()
    check_trainable(tags.source, tags.classes, tags.labels, need_negatives=not settings.uses_prior)
    if test and (known := test.tags().classes) and not {*map(class_key, known)} & {*map(class_key, tags.classes)}:
        raise UserError(
            f"{test.source} ({some_of(known)}) and {data.source} ({some_of(tags.classes)}) share no class.\n"
            "Pass test data of the same classes, or a plain folder of pictures."
        )
    if boxes:
        if settings.refine is None:
            raise UserError("--boxes are for the stage that --no-refine leaves out.\nPass only one of them.")
        check_boxes(boxes, tags)
    for truth in filter(None, (data, test)):
        fitted_objects(truth, [], sizes_on_disk(truth))


def _check_folder(pipeline: Pipeline) -> None:
    """Refuse files that the run would write at its end, if they are somebody else's."""
    claim_output(pipeline.model, "model")
    read_summary(pipeline.folder)
    for name in (RUN_TAGS, TEST_TAGS):
        read_run_tags(pipeline.folder, name)


def _hashed(data: Dataset, settings: RunSettings) -> RunTags:
    """The tags by picture digest, which copies of a picture pool. An unreadable picture's digest is empty."""
    tags, digests = data.tags(), list(Listing.on_disk(data).digests)
    labels = pool_labels(digests, range(len(digests)), tags.labels)
    check_trainable(tags.source, tags.classes, labels, need_negatives=not settings.uses_prior)
    return RunTags(replace(tags, labels=labels), digests)


def _all_boxed(training: RunTags, corrections: Corrections) -> bool:
    labels = corrected_labels(training.tags.labels, training.tags.classes, training.digests, corrections)
    holding = compress(training.digests, labels.max(axis=1) > 0)
    return all(key in corrections and corrections[key].instances is not None for key in holding if key)


def _test_digests(test: Dataset, training: RunTags) -> list[str]:
    digests = list(Listing.on_disk(test).digests)
    if all(digests) and set(digests) <= set(training.digests):
        raise UserError(
            f"Every picture of {test.source}, as found in {test.root}, is a training picture.\n"
            "Pass other pictures to --test, or say where they are with --test-images."
        )
    return digests


def _make(steps: Sequence[Step], skip_unreadable: bool) -> None:
    for number, step in enumerate(steps, 1):
        log.info("Step %d of %d: %s.", number, len(steps), task_of(step))
        start = time.monotonic()
        step.make(Job(skip_unreadable=skip_unreadable))
        detail.info("%s took %.0f s.", step.output.name, time.monotonic() - start)


def _scores(steps: Sequence[Step], training: RunTags, test: Dataset | None) -> dict[str, Evaluation]:
    scored = [step for step in steps if step.stage == "detect" and step.data.has_boxes]
    return {
        step.output.name: evaluate(step.output, step.data, training=training.digests if step.data is test else ())
        for step in scored
    }
