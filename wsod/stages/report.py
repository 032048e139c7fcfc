"""One self-contained HTML page about a detections file."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import confident_detections, stored_detections
from wsod.artifacts.files import digest, mark_current
from wsod.artifacts.outputs import claim_file, text_file
from wsod.artifacts.records import Records, read_records
from wsod.datasets.model import Dataset, class_key
from wsod.errors import some_of
from wsod.evaluation.metrics import Scores
from wsod.matching.images import image_root, is_unchanged, pooled_labels
from wsod.matching.truth import true_objects
from wsod.report import gallery, page, sections
from wsod.report.drawing import colour_of
from wsod.runtime.progress import log, track
from wsod.runtime.threads import thread_map
from wsod.stages.evaluate import evaluate


def make_report(detections: Path, output: Path, truth: Dataset | None = None, images: Path | None = None) -> Path:
    """`truth` has boxes or only tags. `images` says where the pictures are now. A current page is left as it is."""
    records = read_records(detections, "detections")
    stamp = digest(records.header.digest, detections.name, repr(truth and truth.entries), page.assets())
    if claim_file(output, re.escape(page.START), "a report").startswith(page.START + stamp):
        return mark_current(output)

    mean, scores, notes = Scores(), [], []
    if truth is not None:
        evaluation = evaluate(detections, truth)
        by_key = {class_key(name): own for name, own in evaluation.classes.items()}
        mean, scores = evaluation.mean, [by_key.get(class_key(name), Scores()) for name in records.header.classes]
        notes += [f"Scored against {evaluation.n_images:,} pictures of {truth.source.name}.", *evaluation.notes]
        if unknown := sorted(by_key.keys() - {*map(class_key, records.header.classes)}):
            notes.append(f"The means include classes that the model does not know: {some_of(unknown, 10)}.")
    if skipped := records.catalogue.skipped:
        notes.append(f"Skipped as unreadable: {some_of(skipped, 10)}.")
    root = image_root(records, images)
    pictures = _images(records, root, truth)
    if len(pictures) < len(records):
        notes.append(f"The gallery has {len(pictures):,} pictures: the least certain, and a spread of the others.")
    if lost := [picture["name"] for picture in pictures if not picture["thumbnail"]]:
        stamp = "incomplete"
        log.warning("These pictures are missing from %s or have changed: %s. Try --images.", root, some_of(lost))

    settings, confident = records.header.settings, confident_detections(records)
    body = [
        sections.summary(confident, settings["threshold"], mean, notes),
        sections.class_table(confident, scores, mean),
        sections.error_kinds(mean),
        sections.curves(confident.classes, scores),
    ]
    data = {
        "classes": confident.classes,
        "colours": [colour_of(column) for column in range(len(confident.classes))],
        "threshold": round(settings["threshold"], 7),
        "labelled": settings["labelled"],
        "pictures": pictures,
    }
    with text_file(output) as stream:
        stream.write(page.render(stamp, detections.name, "\n".join(body), data))
    log.info("Wrote %s: %d pictures.", output, len(pictures))
    return output


def _images(records: Records, root: Path, truth: Dataset | None) -> list[dict[str, Any]]:
    found, threshold = stored_detections(records), records.header.settings["threshold"]
    rows, by_image = gallery.chosen_rows(found, threshold).tolist(), list(found.by_image())
    side = gallery.thumbnail_side(len(rows))
    objects = true_objects(truth, records, found.classes) if truth else {}
    labels = pooled_labels(records, truth.tags()) if truth else None

    def describe(row: int) -> dict[str, Any]:
        picture: dict[str, Any] = {"name": found.images[row], "size": records.field("sizes", row).tolist()}
        tagged = np.unique(by_image[row].box_classes).tolist() if records.header.settings["labelled"] else []
        if labels is not None and labels[row].any():
            tagged = np.flatnonzero(labels[row] > 0).tolist()
            picture |= {"tags": tagged, "unknown": np.flatnonzero(labels[row] == 0).tolist()}
        if row in objects:
            picture["truth"] = gallery.truth_rows(objects[row])
        thumbnail = gallery.thumbnail(root / found.images[row], side) if is_unchanged(records, root, row) else None
        return picture | {"boxes": gallery.box_rows(by_image[row], threshold, tagged), "thumbnail": thumbnail}

    return list(track(thread_map(describe, rows), len(rows), "report"))
