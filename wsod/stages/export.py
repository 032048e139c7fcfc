"""Write a run's boxes, or its model, in the formats of other tools."""

import json
import os
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from wsod.artifacts.corrections import CORRECTIONS, read_corrections
from wsod.artifacts.export_notes import ExportNote, write_note
from wsod.artifacts.files import is_hdf5, read_header
from wsod.artifacts.outputs import claim_export_folder, claim_file, is_stream, new_folder, text_file
from wsod.artifacts.records import Records
from wsod.artifacts.run_tags import RUN_TAGS
from wsod.datasets import read_dataset
from wsod.datasets.corrections import Corrections, corrected_labels
from wsod.datasets.model import Dataset, Tags, class_key
from wsod.datasets.results import write_csv
from wsod.datasets.writers.coco import CocoIds, coco_dataset, coco_results
from wsod.datasets.writers.content import Content
from wsod.datasets.writers.counts import write_counts
from wsod.datasets.writers.crops import write_crops
from wsod.datasets.writers.label_studio import labelling_config, serving_advice, tasks
from wsod.datasets.writers.voc import write_voc, write_voc_results
from wsod.datasets.writers.yolo import write_yolo
from wsod.errors import UserError, some_of
from wsod.matching.corrected import BoxedImages, boxed_images_of
from wsod.matching.images import check_images, image_root
from wsod.matching.matcher import Listing, match_images
from wsod.review.ranking import rank_images
from wsod.runtime.progress import log
from wsod.settings.export import ExportFormat, ExportSettings
from wsod.stages.outlines import outlines_of

WITH_IMAGES = "yolo", "voc", "crops"
FOLDERS = *WITH_IMAGES, "voc-results"
RESULTS = "coco-results", "voc-results"


def export(
    detections: Path | str,
    output: Path | str,
    form: ExportFormat,
    settings: ExportSettings = ExportSettings(),  # noqa: B008
    tags: Tags | Dataset | Path | str | None = None,
    ids: Dataset | Path | str | None = None,
    images: Path | str | None = None,
) -> Path:
    """Write `output` in the format `form`, and return its path. Only an export that nobody changed is replaced.

    detections: a run's folder or a detections file. For ONNX, a run's folder or a model.
    tags: a tagged image keeps only its own classes, and at least the best box of each. A run has its own.
    ids: a COCO data set whose ids the COCO formats take.
    images: where the images are now, if they have moved.
    """
    source, output, images = Path(detections), Path(output), None if images is None else Path(images)
    settings.check_format(form)
    if form == "onnx":
        from wsod.stages.export_model import export_model

        model = source / "model.h5" if source.is_dir() else source
        return export_model(model, output, min_score=settings.min_score, int8=settings.int8, backbone=settings.backbone)
    if is_hdf5(source) and read_header(source).kind == "model":
        raise UserError(
            f"{source} is a model, which has no boxes.\nPass a run's folder or detections, or --format onnx."
        )
    _claim(output, form)
    tags = read_dataset(tags, images) if isinstance(tags, Path | str) else tags
    ids = read_dataset(ids, images) if isinstance(ids, Path | str) else ids
    corrections = _corrections(source, form) if settings.corrections else {}
    boxed = boxed_images_of(source, corrections, tags.tags() if isinstance(tags, Dataset) else tags, settings.min_score)
    records, boxed_rows = boxed.records, set(boxed.boxed_rows)
    content = Content(
        boxed.detections,
        image_root(records, images),
        [(width, height) for width, height in records.arrays["sizes"].tolist()],
        records.catalogue.digests,
        boxed.instances,
        [row in boxed_rows for row in range(len(records))],
    )
    coco_ids, rows = _coco_ids(records, content.detections.classes, ids), None
    if settings.to_correct:
        rows = _most_worth_correcting(boxed, settings.to_correct)
        content, coco_ids = content.subset(rows), replace(coco_ids, images=[coco_ids.images[row] for row in rows])
    if form in WITH_IMAGES or settings.masks:
        check_images(records, content.root, rows)
    if settings.masks:
        content = replace(content, outlines=outlines_of(content.detections, content.root, settings))
    if form in FOLDERS:
        _write_folder(content, output, form, settings)
    else:
        _write_file(content, output, form, settings, coco_ids)
    _leave_note(source if source.is_dir() else source.parent, content, form, settings.min_score)
    _announce(content, output, form, settings)
    if not settings.to_correct:
        _warn_of_gaps(source, boxed, corrections, settings)
    return output


def _claim(output: Path, form: ExportFormat) -> None:
    if form not in FOLDERS:
        claim_file(output, what=f"a {form} export")
        if form == "label-studio" and not is_stream(output):
            claim_file(_config_path(output), what="a labelling config")
    elif is_stream(output):
        raise UserError(f"A {form} export is a folder, and cannot be written to {output}.\nPass a folder's name.")
    else:
        claim_export_folder(output)


def _corrections(source: Path, form: ExportFormat) -> Corrections:
    """Those of the run that `source` is, or lies in."""
    corrections = read_corrections(source if source.is_dir() else source.parent)
    if corrections and form in RESULTS and not source.is_dir():
        log.info("Results are for scoring the model, so %s is not used.", source.with_name(CORRECTIONS))
        return {}
    return corrections


def _most_worth_correcting(boxed: BoxedImages, count: int) -> list[int]:
    """The rows that `review` would ask about first."""
    picks = rank_images(boxed.records, boxed.labels, boxed.boxed_rows)
    if not (chosen := [pick.row for pick in islice(picks, count)]):
        raise UserError(
            f"{boxed.records.path} has no picture with an object that nobody has boxed.\nLeave out --to-correct."
        )
    return chosen


def _coco_ids(records: Records, classes: list[str], data: Dataset | None) -> CocoIds:
    catalogue = records.catalogue
    if data is None:
        return CocoIds.of(catalogue.ids, classes, catalogue.category_ids)
    if {*map(class_key, data.category_ids)}.isdisjoint(map(class_key, classes)):
        raise UserError(f"{data.source} has no category id for {some_of(classes)}.\nPass the COCO JSON to --ids.")
    ours = Listing(records.path, catalogue.images, catalogue.digests, records.header.kind)
    rows = match_images(ours, Listing.on_disk(data, set(catalogue.digests)))
    if missing := [image for image, row in zip(catalogue.images, rows, strict=True) if row is None]:
        raise UserError(f"{data.source} does not list {some_of(missing)}.\nPass the COCO JSON of these pictures.")
    uses = Counter(rows)
    if copies := [image for image, row in zip(catalogue.images, rows, strict=True) if uses[row] > 1]:
        raise UserError(f"{data.source} has one id for the copies {some_of(copies)}.\nDetect on {data.source} itself.")
    return CocoIds.of([data.entries[row].source_id for row in rows if row is not None], classes, data.category_ids)


def _write_folder(content: Content, output: Path, form: ExportFormat, settings: ExportSettings) -> None:
    with new_folder(output) as folder:
        if form == "voc-results":
            write_voc_results(content, folder)
        elif form == "crops":
            write_crops(content, folder)
        else:
            (write_yolo if form == "yolo" else write_voc)(content, folder, settings.val)


def _write_file(content: Content, output: Path, form: ExportFormat, settings: ExportSettings, ids: CocoIds) -> None:
    with text_file(output) as stream:
        if form in ("csv", "counts"):
            (write_csv if form == "csv" else write_counts)(content.detections, stream)
        elif form == "label-studio":
            print(json.dumps(tasks(content, settings.url_prefix)), file=stream)
        else:
            print(json.dumps((coco_dataset if form == "coco" else coco_results)(content, ids)), file=stream)
    if form == "label-studio":
        config = labelling_config(content.detections.classes)
        if is_stream(output):
            log.info("The project's labelling config is:\n%s", config)
            return
        with text_file(_config_path(output)) as stream:
            print(config, file=stream)
        log.info("Wrote %s, the project's labelling config.", _config_path(output))


def _leave_note(folder: Path, content: Content, form: ExportFormat, min_score: float | None) -> None:
    """Where a run's boxes alone do not show what was exported. YOLO keeps an outline in place of its box."""
    found, outlined = content.detections, defaultdict(list)
    if form == "yolo" and content.outlines:
        for row, box, outline in zip(found.box_images, found.boxes.tolist(), content.outlines, strict=True):
            points = np.vstack(outline)
            outlined[content.digests[row]].append([*points.min(axis=0).tolist(), *points.max(axis=0).tolist(), *box])
    if (min_score is not None or outlined) and (folder / RUN_TAGS).exists() and os.access(folder, os.W_OK):
        write_note(folder, ExportNote(min_score, dict(outlined)))


def _config_path(output: Path) -> Path:
    return output.with_name(output.stem + ".config.xml")


def _announce(content: Content, output: Path, form: ExportFormat, settings: ExportSettings) -> None:
    found = content.detections
    n_bare = len(found.images) - len(np.unique(found.box_images))
    log.info(
        "Wrote %s: %d boxes in %d pictures, of which %d have none.", output, len(found.boxes), len(found.images), n_bare
    )
    if n_by_people := sum(instance is not None for instance in content.instances):
        log.info("People drew or accepted %d of the boxes.", n_by_people)
    if form in RESULTS and settings.min_score is None:
        log.info("These are the confident boxes. To measure AP, export all of them with --min-score 0.")
    if form == "yolo" and not settings.val:
        log.info("Its val split is its training pictures. To hold some out, pass --val 0.1.")
    if form == "label-studio" and settings.url_prefix is None:
        log.info("%s", serving_advice(content.root))


def _warn_of_gaps(source: Path, boxed: BoxedImages, corrections: Corrections, settings: ExportSettings) -> None:
    """Say what the export lacks, as another tool takes an object with no box for background."""
    catalogue, found = boxed.records.catalogue, boxed.detections
    if catalogue.skipped:
        log.warning("These pictures were skipped as unreadable, and are left out: %s.", some_of(catalogue.skipped))
    if boxed.labels is None:
        if source.is_dir():
            log.warning("%s keeps no tags, so the boxes may not agree with them. Pass them to --labels.", source)
    elif settings.min_score is None:
        unboxed = np.zeros((len(found.images), len(found.classes)), bool)
        classes = boxed.records.header.classes
        unboxed[:, : len(classes)] = corrected_labels(boxed.labels, classes, catalogue.digests, corrections) > 0
        unboxed[found.box_images, found.box_classes] = False
        if images := [found.images[row] for row in np.flatnonzero(unboxed.any(axis=1))]:
            log.warning("These pictures have a tag with no box left: %s. Box them in `wsod review`.", some_of(images))
