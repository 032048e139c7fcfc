"""What a run tells its user on the way: what it understood, and what it is doing."""

from collections.abc import Sequence

import numpy as np

from wsod.artifacts.corrections import CORRECTIONS
from wsod.artifacts.run_tags import RunTags
from wsod.datasets.corrections import Corrections
from wsod.datasets.model import class_key
from wsod.errors import some_of
from wsod.pipeline.steps import Step
from wsod.report.tables import align
from wsod.runtime.progress import log
from wsod.settings import RunSettings

TASKS = {
    "proposals": "finding the regions of {images}",
    "features": "looking at {images}",
    "prior": "finding things that look like objects",
    "train": "learning what each class looks like",
    "masks": "outlining the likely objects",
    "refine": "training the detector",
    "copy": "saving the detector",
    "detect": "putting boxes on {images}",
    "guess": "choosing the boxes that agree with the tags",
    "scale": "finding how large the objects are, to choose how closely to look",
    "zoom": "looking more closely at {images}, if their objects are small",
    "summary": "checking each class",
    "report": "writing the report",
}


def task_of(step: Step) -> str:
    """What `step` does, in the user's terms."""
    images = f"{len(step.data.entries)} {'test ' * step.output.name.startswith('test-')}pictures"
    task = TASKS.get(step.stage, "making {name}").format(images=images, name=step.output.name)
    return task + " with the linear model, to compare" * step.output.name.endswith("linear-detections.h5")


def announce_classes(training: RunTags, test_digests: Sequence[str]) -> None:
    """Show the classes and counts, so that misread tags are seen before any time is spent on them."""
    tags, labels = training.tags, training.tags.labels
    counts = np.stack([(labels > 0).sum(axis=0), (labels < 0).sum(axis=0)], axis=1)
    rows = [[name, *map(str, pair)] for name, pair in zip(tags.classes, counts, strict=True)]
    log.info(
        "%s has %d pictures: %d with a class, %d with none of them, and %d untagged.\n%s\n",
        tags.source,
        len(labels),
        n_positive := (labels > 0).any(axis=1).sum(),
        labels.any(axis=1).sum() - n_positive,
        (~labels.any(axis=1)).sum(),
        align([["class", "with it", "without"], *rows]),
    )
    if everywhere := [repr(name) for name, (_, without) in zip(tags.classes, counts, strict=True) if not without]:
        log.warning("No picture is without %s, so it is trained from its name and the box prior.", some_of(everywhere))
    seen = set(training.digests) - {""}
    if n_copies := sum(digest in seen for digest in test_digests):
        log.warning("%d test pictures are copies of training pictures, and are left out of the scores.", n_copies)


def announce_corrections(corrections: Corrections, training: RunTags, settings: RunSettings) -> None:
    """Say which of the folder's `corrections` this run learns from, and which it cannot."""
    digests, classes = set(training.digests), {class_key(name) for name in training.tags.classes}
    used = [correction for digest, correction in corrections.items() if digest in digests]
    n_boxed, n_answers = sum(item.instances is not None for item in used), sum(len(item.judgements) for item in used)
    if settings.refine is None and (n_boxed or n_answers):
        log.warning("With --no-refine, the detector does not learn from %s. The file is kept.", CORRECTIONS)
    elif n_boxed or n_answers:
        log.info("Learning from %s too: %d boxed pictures and %d yes-or-no answers.", CORRECTIONS, n_boxed, n_answers)
    if gone := [correction.image for digest, correction in corrections.items() if digest not in digests]:
        log.warning("The corrections of %s are kept but not used: the pictures have changed or gone.", some_of(gone))
    names = {instance.name for correction in used for instance in correction.instances or ()}
    if unknown := [repr(name) for name in sorted(names) if class_key(name) not in classes]:
        log.warning("The boxes of %s are kept but not used: no picture has that tag.", some_of(unknown))
