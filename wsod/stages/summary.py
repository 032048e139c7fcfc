"""Sum a run up: a verdict for each class, from the model's own checks, the tags and people's answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.detections import stored_detections
from wsod.artifacts.models import StoredModel, read_model
from wsod.artifacts.records import read_records
from wsod.artifacts.run_tags import RUN_TAGS, TEST_TAGS, RunTags, read_run_tags, write_run_tags
from wsod.artifacts.summary import SUMMARY, Contradiction, Summary, read_summary, write_summary
from wsod.datasets.corrections import Corrections, corrected_labels
from wsod.datasets.model import Dataset, class_key
from wsod.errors import some_of
from wsod.matching.images import pooled_labels
from wsod.verdicts.classes import MIN_JUDGED, ClassVerdict, Evidence
from wsod.verdicts.figures import BoxPrecision, TagScores
from wsod.verdicts.signs import companions

DETECTIONS = {RUN_TAGS: "detections.h5", TEST_TAGS: "test-detections.h5"}


def make_summary(folder: Path, data: Dataset, test: Dataset | None = None) -> Path:
    """Record the tags of a run's `data` and `test` data in its `folder`, and write the verdicts. Returns their file.

    The folder must hold the model and its detections on both.
    """
    for name, dataset in ((RUN_TAGS, data), (TEST_TAGS, test)):
        if dataset is None or not (tags := dataset.tags()).classes:
            (folder / name).unlink(missing_ok=True)
            continue
        records = read_records(folder / DETECTIONS[name], "detections")
        images, labels = records.catalogue, pooled_labels(records, tags)
        tags = replace(tags, paths=images.images, classes=records.header.classes, labels=labels)
        write_run_tags(folder, RunTags(tags, images.digests), name)
    refresh_summary(folder)
    return folder / SUMMARY


def refresh_summary(folder: Path) -> Summary | None:
    """Write the verdicts of the run in `folder` again, with people's latest answers. None if the run is unfinished."""
    if (training := read_run_tags(folder)) is None:
        return None
    model, corrections, previous = read_model(folder / "model.h5"), read_corrections(folder), read_summary(folder)
    if (classes := model.header.classes) != training.tags.classes:
        return None
    earlier = [name for name in (*previous.earlier_models, previous.model) if name != model.digest] if previous else []
    distinct = np.sort(np.unique(training.digests, return_index=True)[1])
    tagged = training.tags.labels[distinct]
    labels = corrected_labels(tagged, classes, [training.digests[row] for row in distinct], corrections)

    checks = model.groups.get("checks", {})
    held_out = _tag_scores(model, checks["scores"], checks["labels"]) if checks else [None] * len(classes)
    test, together = _test_scores(folder, model, training), companions(classes, labels)
    samples = _box_precisions(corrections, classes, [*earlier, model.digest])

    def checked(name: str, column: int) -> float | None:
        return float(checks[name][column]) if name in checks and np.isfinite(checks[name][column]) else None

    verdicts = {}
    for column, (name, threshold) in enumerate(zip(classes, model.thresholds.tolist(), strict=True)):
        evidence = Evidence(
            threshold,
            positives=int((labels[:, column] > 0).sum()),
            negatives=int((labels[:, column] < 0).sum()),
            held_out=held_out[column],
            test=test[column],
            companion=together[column],
            side=checked("sides", column),
            agreement=checked("agreement", column),
            box_precision=samples[column],
        )
        verdicts[name] = ClassVerdict.of(evidence)
    contradictions = [
        Contradiction(training.tags.paths[distinct[row]], classes[column], bool(labels[row, column] > 0))
        for row, column in np.argwhere(tagged * labels < 0)
    ]
    summary = Summary(model.digest, verdicts, _advice(labels, contradictions), contradictions, earlier)
    write_summary(folder, summary)
    return summary


def _tag_scores(model: StoredModel, scores: np.ndarray, labels: np.ndarray) -> Sequence[TagScores | None]:
    """scores and labels: (n_images, n_classes)."""
    return [
        TagScores.of(scores[:, column], labels[:, column], threshold) if len(scores) else None
        for column, threshold in enumerate(model.thresholds)
    ]


def _test_scores(folder: Path, model: StoredModel, training: RunTags) -> Sequence[TagScores | None]:
    """Each test picture counts once, and not at all if it is a copy of a training picture."""
    test, path = read_run_tags(folder, TEST_TAGS), folder / DETECTIONS[TEST_TAGS]
    records = read_records(path, "detections") if test and path.exists() else None
    if test is None or records is None or records.header.inputs.get("model") != model.digest:
        return [None] * len(model.header.classes)
    detections, seen = stored_detections(records), set(training.digests)
    best = np.zeros((len(records), len(detections.classes)))
    np.maximum.at(best, (detections.box_images, detections.box_classes), detections.scores)
    rows = {digest: row for row, digest in enumerate(records.catalogue.digests) if digest not in seen}
    return _tag_scores(model, best[list(rows.values())], test.labels_of(list(rows)))


def _box_precisions(
    corrections: Corrections, classes: Sequence[str], models: Sequence[str]
) -> list[BoxPrecision | None]:
    """From each class's sample of the latest model that has one. `models` ends with the present one.

    The samples of two models are never pooled, as their boxes differ.
    """
    answers: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for correction in corrections.values():
        for judgement in correction.judgements:
            if judgement.sampled:
                answers[class_key(judgement.name)][judgement.model].append(judgement.accepted)
    ages = {model: age for age, model in enumerate(reversed(models))}

    def latest(samples: dict[str, list[bool]]) -> BoxPrecision | None:
        if not (judged := [model for model, sample in samples.items() if len(sample) >= MIN_JUDGED]):
            return None
        model = min(judged, key=lambda model: ages.get(model, len(ages)))
        return BoxPrecision.of(samples[model], model == models[-1])

    return [latest(answers[class_key(name)]) for name in classes]


def _advice(labels: np.ndarray, contradictions: Sequence[Contradiction]) -> list[str]:
    advice = []
    if contradictions:
        cases = [f"{case.image} has {'' if case.present else 'no '}{case.name!r}" for case in contradictions]
        advice.append(f"Your corrections contradict the tags, and win: {some_of(cases)}. {SUMMARY} lists them all.")
    if not (labels < 0).all(axis=1).any():
        advice.append(
            "Every picture holds some class, so the detector may also put boxes on things that only look alike. "
            "Add pictures of such things, in a folder named `negative` or with an empty tag."
        )
    return advice
