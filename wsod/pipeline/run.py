"""The whole pipeline. Each stage redoes only what changed since the last call."""

import time
from dataclasses import dataclass
from pathlib import Path

from wsod.artifacts.files import claim_output
from wsod.artifacts.per_image import Job
from wsod.datasets.model import Dataset, class_key
from wsod.datasets.names import match_names
from wsod.errors import UserError, some_of
from wsod.matching.rows import check_trainable
from wsod.matching.training_set import check_boxes
from wsod.matching.truth import fitted_objects, sizes_on_disk
from wsod.pipeline.estimate import announce_plan
from wsod.pipeline.slurm import check_slurm, submit
from wsod.pipeline.steps import Pipeline
from wsod.runtime.progress import log
from wsod.settings import DEFAULT_DEVICE, DEFAULT_PRESET, PRESETS, RunSettings, SlurmSettings
from wsod.stages.download import download
from wsod.stages.evaluate import Evaluation, evaluate


@dataclass(frozen=True)
class Outcome:
    model: Path
    report: Path
    scores: dict[str, Evaluation]
    """By the name of the detections file, for each data set that has true boxes."""
    jobs: dict[str, str]
    """With `slurm`, the job that will finish each file. Nothing is made or scored yet."""


def run(
    data: Dataset,
    folder: Path,
    settings: RunSettings = PRESETS[DEFAULT_PRESET],
    test: Dataset | None = None,
    device: str = DEFAULT_DEVICE,
    skip_unreadable: bool = False,
    *,
    boxes: Dataset | None = None,
    memory: int | None = None,
    slurm: SlurmSettings | None = None,
) -> Outcome:
    """`boxes` has true boxes for some of the pictures. With `slurm`, the stages are submitted, not run."""
    pipeline = Pipeline(data, folder, settings, test, boxes, device, memory, skip_unreadable)
    _check(pipeline)
    if slurm:
        check_slurm(folder)
    download(settings)
    steps = pipeline.steps()
    announce_plan(steps, settings, slurm)
    if slurm:
        return Outcome(pipeline.model, pipeline.report, {}, submit(pipeline, slurm))
    for step in steps:
        start = time.monotonic()
        step.make(Job(skip_unreadable=skip_unreadable))
        log.info("%s took %.0f s.", step.output.name, time.monotonic() - start)
    scored = [step for step in steps if step.stage == "detect" and step.data.has_boxes]
    return Outcome(pipeline.model, pipeline.report, {s.output.name: evaluate(s.output, s.data) for s in scored}, {})


def _check(pipeline: Pipeline) -> None:
    """Raise now what would otherwise stop the run hours in."""
    data, test, boxes, tags = pipeline.data, pipeline.test, pipeline.boxes, pipeline.data.tags()
    check_trainable(tags.source, tags.classes, tags.labels)
    if test and (known := test.tags().classes) and not {*map(class_key, known)} & {*map(class_key, tags.classes)}:
        raise UserError(
            f"{test.source} ({some_of(known)}) and {data.source} ({some_of(tags.classes)}) share no class.\n"
            "Pass test data of the same classes, or a plain folder of pictures."
        )
    if boxes:
        if pipeline.settings.refine is None:
            raise UserError("--boxes are for the stage that --no-refine leaves out.\nPass only one of them.")
        check_boxes(boxes, tags)
        boxed = [entry.path for entry in boxes.entries if entry.instances is not None]
        rows = match_names(boxed, data.paths, data.source)
        if strangers := [path for path, row in zip(boxed, rows, strict=True) if row is None]:
            raise UserError(
                f"{boxes.source} has boxes for pictures that {data.source} does not list: {some_of(strangers)}.\n"
                "Add them to the tagged data."
            )
    for truth in filter(None, (data, test, boxes)):
        fitted_objects(truth, [], sizes_on_disk(truth))
    claim_output(pipeline.model, "model")
