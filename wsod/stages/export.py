"""Write detections in the formats of other tools."""

import json
import re
from pathlib import Path

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.outputs import claim_file, new_folder, text_file
from wsod.artifacts.records import Records, read_records
from wsod.datasets.model import Dataset, Tags, class_key
from wsod.datasets.names import match_names
from wsod.datasets.results import CSV_HEADER, write_csv
from wsod.datasets.writers.coco import DESCRIPTION, CocoIds, coco_dataset, coco_results
from wsod.datasets.writers.content import Content
from wsod.datasets.writers.label_studio import labelling_config, tasks
from wsod.datasets.writers.voc import write_voc, write_voc_results
from wsod.datasets.writers.yolo import write_yolo
from wsod.errors import UserError, some_of
from wsod.matching.images import check_images, image_root, pooled_labels
from wsod.runtime.progress import log
from wsod.settings.checks import require_choice
from wsod.settings.export import ExportFormat, ExportSettings

FILE_STARTS = {
    "csv": ",".join(CSV_HEADER) + "\n",
    "coco": re.escape(f'{{"info": {{"description": "{DESCRIPTION}"'),
    "coco-results": r'\[(\]|\{"image_id": )',
    "label-studio": r'\[\{"data": \{"image": ',
}
"""The formats that are one file, and how ours begin."""


def export(
    detections: Path,
    output: Path,
    form: ExportFormat,
    settings: ExportSettings = ExportSettings(),  # noqa: B008
    tags: Tags | None = None,
    ids: Dataset | None = None,
    images: Path | None = None,
) -> Path:
    """With `tags`, a tagged picture keeps only its own classes, and at least the best box of each.

    `ids` is a COCO data set whose ids the COCO formats take. `images` says where the pictures are now.
    """
    require_choice("format", form, ExportFormat)
    if settings.val and form not in ("yolo", "voc"):
        raise UserError(f"The format {form} has no splits.\nLeave out --val, or export yolo or voc.")
    records = read_records(detections, "detections")
    kept = confident_detections(records, settings.min_score, pooled_labels(records, tags) if tags else None)
    sizes = [(width, height) for width, height in records.arrays["sizes"].tolist()]
    content = Content(kept, image_root(records, images), sizes, records.catalogue.digests)
    if form in FILE_STARTS:
        claim_file(output, FILE_STARTS[form], f"a {form} export")
        _write_file(content, output, form, settings, _coco_ids(records, ids))
    elif form == "voc-results":
        with new_folder(output) as folder:
            write_voc_results(content, folder)
    else:
        check_images(records, content.root)
        with new_folder(output) as folder:
            (write_yolo if form == "yolo" else write_voc)(content, folder, settings.val)

    n_bare = len(records) - len(np.unique(kept.box_images))
    log.info("Wrote %s: %d boxes in %d pictures, of which %d have none.", output, len(kept.boxes), len(records), n_bare)
    if form.endswith("-results") and settings.min_score is None:
        log.info("These are the confident boxes. To measure AP, export all of them with --min-score 0.")
    if form == "yolo" and not settings.val:
        log.info("Its val split is its training pictures. To hold some out, pass --val 0.1.")
    return output


def _write_file(content: Content, output: Path, form: ExportFormat, settings: ExportSettings, ids: CocoIds) -> None:
    if form == "label-studio":
        config = output.with_name(output.stem + ".config.xml")
        claim_file(config, '<View>\n  <Image name="image"', "a labelling config")
        with text_file(config) as stream:
            print(labelling_config(content.detections.classes), file=stream)
        log.info("Wrote %s, the project's labelling config.", config)
    with text_file(output) as stream:
        if form == "csv":
            write_csv(content.detections, stream)
        elif form == "label-studio":
            print(json.dumps(tasks(content, settings.url_prefix)), file=stream)
        else:
            print(json.dumps((coco_dataset if form == "coco" else coco_results)(content, ids)), file=stream)


def _coco_ids(records: Records, data: Dataset | None) -> CocoIds:
    catalogue, classes = records.catalogue, records.header.classes
    if data is None:
        return CocoIds.of(catalogue.ids, classes, catalogue.category_ids)
    if {*map(class_key, data.category_ids)}.isdisjoint(map(class_key, classes)):
        raise UserError(f"{data.source} has no category id for {some_of(classes)}.\nPass the COCO JSON to --ids.")
    rows = match_names(catalogue.images, data.paths, data.source)
    if missing := [image for image, row in zip(catalogue.images, rows, strict=True) if row is None]:
        raise UserError(f"{data.source} does not list {some_of(missing)}.\nPass the COCO JSON of these pictures.")
    return CocoIds.of([data.entries[row].source_id for row in rows if row is not None], classes, data.category_ids)
