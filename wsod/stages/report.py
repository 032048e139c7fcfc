"""One self-contained HTML page about a detections file."""

import re
from pathlib import Path

from wsod.artifacts.corrections import read_corrections
from wsod.artifacts.files import digest, mark_current
from wsod.artifacts.outputs import claim_file, text_file
from wsod.artifacts.records import Records, read_records
from wsod.artifacts.summary import Summary, read_summary
from wsod.datasets.corrections import Corrections, corrected_labels
from wsod.datasets.model import Dataset, Entry, class_key
from wsod.errors import UserError, some_of
from wsod.evaluation.metrics import Scores
from wsod.matching.images import image_root, pooled_labels
from wsod.matching.truth import true_objects
from wsod.report import gallery, page, sections
from wsod.report.drawing import colour_of
from wsod.report.image_set import ImageSet
from wsod.runtime.progress import log
from wsod.stages.evaluate import evaluate


def make_report(
    detections: Path,
    output: Path,
    truth: Dataset | None = None,
    images: Path | None = None,
    *,
    training: Path | None = None,
    training_truth: Dataset | None = None,
) -> Path:
    """Write the page, unless it is up to date, and return its path.

    detections: the file to report on. The verdicts come from a summary.json beside it that is about the same model.
    output: the HTML file.
    truth: boxes or only tags for those pictures.
    images: where those pictures are now, if they have moved.
    training: the same model's detections on its training pictures, to be shown beside these test ones.
    training_truth: boxes or only tags for the training pictures.
    """
    records = read_records(detections, "detections")
    sources = [("test" if training else "", records, truth, images)]
    if training:
        sources.append(("training", read_records(training, "detections"), training_truth, None))
        if sources[1][1].header.classes != records.header.classes:
            raise UserError(f"{training} and {detections} have other classes.\nPass detections of the same model.")
    summary = _summary_of(records)
    corrections = read_corrections(detections.parent) if summary else {}
    inputs = [(file.header.digest, repr(data and data.entries)) for _, file, data, _ in sources]
    stamp = digest(inputs, detections.name, repr(summary), repr(corrections), page.assets())
    if claim_file(output, re.escape(page.START), "a report").startswith(page.START + stamp):
        return mark_current(output)

    sets = [_image_set(*source, corrections) for source in sources]
    limits = gallery.shares_of_gallery([len(image_set.records) for image_set in sets])
    side = gallery.thumbnail_side(sum(limits))
    described = [image_set.described(limit, side) for image_set, limit in zip(sets, limits, strict=True)]
    for image_set, shown in zip(sets, described, strict=True):
        if lost := [image["name"] for image in shown["images"] if not image["thumbnail"]]:
            stamp = "incomplete"
            fault = "These pictures are missing from %s or have changed: %s. Try --images."
            log.warning(fault, image_set.root, some_of(lost))

    classes, (mean, scores, notes) = records.header.classes, _scores(records, truth)
    body = [
        sections.verdicts(summary, classes, mean.map is not None),
        sections.figures(sets[0], mean, notes + _notes(sets[0], limits[0])),
        sections.class_table(sets[0], scores, mean),
        sections.error_kinds(mean),
        sections.curves(classes, scores),
    ]
    if training:
        seen = "The model trained on these pictures, so their figures say little about new ones."
        body.append(sections.figures(sets[1], Scores(), [seen, *_notes(sets[1], limits[1])]))
    data = {"classes": classes, "colours": [colour_of(column) for column in range(len(classes))], "sets": described}
    title = f"Report on {detections.resolve().parent.name}/" if summary else detections.name
    with text_file(output) as stream:
        stream.write(page.render(stamp, title, "\n".join(body), data))
    log.info("Wrote %s: %d pictures.", output, sum(limits))
    return output


def _summary_of(records: Records) -> Summary | None:
    summary = read_summary(records.path.parent)
    return summary if summary and summary.model == records.header.inputs.get("model") else None


def _image_set(
    name: str, records: Records, truth: Dataset | None, images: Path | None, corrections: Corrections
) -> ImageSet:
    """People's corrections win over the tags, as they do in training, and their boxes are shown as true ones."""
    classes, digests, root = records.header.classes, records.catalogue.digests, image_root(records, images)
    boxed = {key: Entry(key, "", None, list(said.instances)) for key, said in corrections.items() if said.instances}
    given = dict(zip(boxed, Dataset(records.path, root, list(boxed.values())).objects(classes), strict=True))
    objects = {row: found for row, key in enumerate(digests) if (found := given.get(key))}
    if truth is None:
        return ImageSet(name, records, root, None, objects)
    labels = corrected_labels(pooled_labels(records, truth.tags()), classes, digests, corrections)
    return ImageSet(name, records, root, labels, true_objects(truth, records, classes) | objects)


def _scores(records: Records, truth: Dataset | None) -> tuple[Scores, list[Scores], list[str]]:
    """The mean, the scores of each of the model's classes, and notes on them."""
    if truth is None:
        return Scores(), [], []
    evaluation, keys = evaluate(records.path, truth), [class_key(name) for name in records.header.classes]
    by_key = {class_key(name): scores for name, scores in evaluation.classes.items()}
    notes = [f"Scored against {evaluation.n_images:,} pictures of {truth.source.name}.", *evaluation.notes]
    if unknown := sorted(by_key.keys() - set(keys)):
        notes.append(f"The means include classes that the model does not know: {some_of(unknown, 10)}.")
    return evaluation.mean, [by_key.get(key, Scores()) for key in keys], notes


def _notes(image_set: ImageSet, n_shown: int) -> list[str]:
    notes = []
    if skipped := image_set.records.catalogue.skipped:
        notes.append(f"Skipped as unreadable: {some_of(skipped, 10)}.")
    if n_shown < len(image_set.records):
        notes.append(f"The gallery has {n_shown:,} of these pictures: the least certain, and a spread of the others.")
    return notes
