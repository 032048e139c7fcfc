"""Describe an artifact, or a data set and what is wrong with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wsod.artifacts.detections import confident_detections
from wsod.artifacts.files import read_header
from wsod.artifacts.models import read_model
from wsod.artifacts.records import Records, read_records
from wsod.datasets.images import has_further_pages, image_size
from wsod.datasets.model import Dataset, Entry
from wsod.errors import UserError, some_of
from wsod.matching.rows import check_trainable
from wsod.matching.truth import resized, sideways
from wsod.report.tables import align
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map
from wsod.stages.evaluate import proposal_overlaps


def describe_dataset(dataset: Dataset) -> str:
    tags = dataset.tags()
    boxed = [found for found in dataset.objects(tags.classes) if found is not None]
    n_boxes = np.bincount(
        np.concatenate([[], *(found.classes for found in boxed)]).astype(int), minlength=len(tags.classes)
    )
    facts = {
        "pictures": len(dataset.entries),
        "folder": dataset.root,
        "untagged": sum(entry.tags is None for entry in dataset.entries),
        "with none of the classes": sum(entry.is_negative for entry in dataset.entries),
        "with true boxes": len(boxed),
    }
    rows = [
        [name, *(str((column == label).sum()) for label in (1, -1, 0)), str(count)]
        for name, column, count in zip(tags.classes, tags.labels.T, n_boxes, strict=True)
    ]
    table = "\n\n" + align([["class", "positive", "negative", "unknown", "boxes"], *rows]) if rows else ""
    remarks = [f"note: {note}" for note in dataset.notes] + [f"problem: {fault}" for fault in problems_of(dataset)]
    return _lines(facts) + table + "\n\n" + "\n".join(remarks or ["No problems were found."])


def describe_artifact(path: Path, truth: Dataset | None = None) -> str:
    """With `truth`, also how well the file's candidate boxes cover the true ones."""
    header = read_header(path)
    if truth is not None and header.kind not in ("proposals", "features", "masks", "prior"):
        raise UserError(
            f"{path} is a {header.kind} file, with no proposals to score.\nScore detections with `wsod eval`."
        )
    facts: dict[str, Any] = {"kind": header.kind, "digest": header.digest}
    if header.classes:
        facts["classes"] = ", ".join(header.classes)
    if header.kind == "model":
        model = read_model(path)
        facts |= {"detector": "refined" if model.refined else "linear", "threshold": f"{model.threshold:.4g}"}
    else:
        facts |= _record_facts(read_records(path, header.kind), truth)
    for name, value in header.settings.items():
        facts[name] = " ".join(f"{key}={part}" for key, part in value.items()) if isinstance(value, dict) else value
    return _lines(facts)


def _record_facts(records: Records, truth: Dataset | None) -> dict[str, Any]:
    n_boxes, skipped = len(records.arrays["boxes"]), records.catalogue.skipped
    facts: dict[str, Any] = {
        "pictures": len(records),
        "folder": records.catalogue.root,
        "boxes": f"{n_boxes} ({n_boxes / len(records):.1f} a picture)",
    }
    if skipped:
        facts["skipped as unreadable"] = some_of(skipped, 20)
    if records.header.kind == "features":
        unit, field = ("box", "vectors") if "vectors" in records.arrays else ("cell", "cells")
        facts[f"features a {unit}"] = records.arrays[field].shape[1]
    if records.header.kind == "detections":
        facts["confident boxes"] = len(confident_detections(records).boxes)
    if truth is not None:
        overlaps = proposal_overlaps(records, truth)
        facts["true objects"] = len(overlaps)
        facts |= {f"recall at IoU {level}": f"{(overlaps >= level).mean():.3f}" for level in (0.5, 0.7)}
        facts["mean best overlap"] = f"{overlaps.mean():.3f}"
    return facts


def _lines(facts: Mapping[str, Any]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


OVERHANG = 2
"""Pixels. Tools that count from 0 and from 1 differ by less."""


def problems_of(dataset: Dataset) -> list[str]:
    entries = dataset.entries
    read = track(thread_map(lambda entry: image_size(dataset.root / entry.path), entries), len(entries), "check")
    sizes = {index: size for index, size in enumerate(read) if size}
    turned = set(sideways(dataset, sizes))
    upright = {index: size for index, size in sizes.items() if index not in turned and entries[index].instances}
    faults = {
        "cannot be opened": [index for index in range(len(entries)) if index not in sizes],
        "have further pages, which are not read": [
            index
            for index, entry in enumerate(entries)
            if entry.path.lower().endswith((".tif", ".tiff")) and has_further_pages(dataset.root / entry.path)
        ],
        "have width and height swapped in their annotations, which may ignore EXIF orientation": sorted(turned),
        "have another size than their annotations state": resized(dataset, sizes),
        "have boxes that reach outside, and are clipped": [
            index for index, size in upright.items() if _overhangs(entries[index], size)
        ],
        "have boxes with no area": [index for index in upright if _has_empty_box(entries[index])],
    }
    problems = dataset.problems + [
        f"{len(found)} pictures {fault}: {some_of([entries[index].path for index in found])}."
        for fault, found in faults.items()
        if found
    ]
    tags = dataset.tags()
    try:
        check_trainable(dataset.source, tags.classes, tags.labels)
    except UserError as error:
        problems.append("It cannot be trained on. " + " ".join(str(error).splitlines()))
    return problems


def _overhangs(entry: Entry, size: tuple[int, int]) -> bool:
    boxes = (instance.box for instance in entry.instances or ())
    return any(max(-x0, -y0, x1 - size[0], y1 - size[1]) > OVERHANG for x0, y0, x1, y1 in boxes)


def _has_empty_box(entry: Entry) -> bool:
    return any(x1 <= x0 or y1 <= y0 for x0, y0, x1, y1 in (instance.box for instance in entry.instances or ()))
