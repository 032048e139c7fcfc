"""Take the boxes of `run --boxes` into the run's corrections."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.corrections import CORRECTIONS, updating
from wsod.artifacts.export_notes import read_notes
from wsod.artifacts.files import digest
from wsod.artifacts.records import read_records
from wsod.artifacts.run_tags import RunTags
from wsod.datasets.corrections import Correction, Source
from wsod.datasets.images import image_size
from wsod.datasets.model import Dataset, Entry, Instance
from wsod.errors import UserError, some_of
from wsod.matching.matcher import Listing, find_images
from wsod.matching.truth import fitted_objects
from wsod.pipeline.untouched import Comparison, Returned, compare_with_exports, with_outlined_boxes
from wsod.runtime.progress import log

EXPORT_SHARE = 0.1
"""A file began as an export if this share of its boxed pictures still have a box of the machine's."""


@dataclass(frozen=True)
class BoxedImage:
    row: int
    """In the training data."""
    instances: tuple[Instance, ...]
    partial: bool
    """Whether the file itself gives it a tag with no box."""


def boxed_images(boxes: Dataset, training: RunTags) -> list[BoxedImage]:
    """Find the pictures of `boxes` among the `training` ones, and clip their boxes. Other pictures are refused."""
    tags = training.tags
    listed = [entry for entry in boxes.entries if entry.instances or (entry.instances == [] and not entry.tags)]
    boxes = replace(boxes, entries=listed)
    found = find_images(boxes, Listing(tags.source, tags.paths, training.digests))
    if strangers := [entry.path for entry, row in zip(listed, found, strict=True) if row is None and entry.instances]:
        raise UserError(
            f"{boxes.source} has boxes for pictures that {tags.source} does not list: {some_of(strangers)}.\n"
            "Add them to the tagged data."
        )
    rows = {index: row for index, row in enumerate(found) if row is not None and training.digests[row]}
    sizes = {
        index: size
        for index, row in rows.items()
        if listed[index].instances and (size := image_size(tags.root / tags.paths[row]))
    }
    fitted_objects(boxes, [], sizes)
    return [
        BoxedImage(row, _clipped(listed[index], sizes.get(index)), bool(listed[index].unboxed))
        for index, row in rows.items()
    ]


def _clipped(entry: Entry, size: tuple[int, int] | None) -> tuple[Instance, ...]:
    """In double precision, so that an export gives back the numbers that the person wrote."""
    instances = entry.instances or []
    corners = np.clip(np.reshape([instance.box for instance in instances], (-1, 4)), 0, size and size * 2).tolist()
    return tuple(
        instance._replace(box=(x0, y0, x1, y1), area=None)
        for instance, (x0, y0, x1, y1) in zip(instances, corners, strict=True)
        if x0 < x1 and y0 < y1
    )


def take_boxes(
    folder: Path, source: Path, images: Sequence[BoxedImage], training: RunTags, machine_boxes: Sequence[Path]
) -> None:
    """Keep what a person drew or changed in the `images` of the file `source` as corrections of the run in `folder`.

    `machine_boxes` are the detections files that it may have been exported from.
    """
    keys, copies = [training.digests[image.row] for image in images], defaultdict(list)
    notes = read_notes(folder)
    images = [
        replace(image, instances=with_outlined_boxes(key, image.instances, notes))
        for key, image in zip(keys, images, strict=True)
    ]
    for key, image in zip(keys, images, strict=True):
        copies[key].append(sorted(image.instances))
    stamps = {key: digest(sorted(found)) for key, found in copies.items()}
    files = [read_records(path, "detections") for path in machine_boxes]
    with updating(folder) as corrections:
        returned, known = [], set()
        for index, (key, image) in enumerate(zip(keys, images, strict=True)):
            given = Returned(key, image.instances, corrections.get(key, Correction(training.tags.paths[image.row])))
            if given.earlier.imported == stamps[key]:  # read it as the first time, so that the others read alike too
                given = replace(given, earlier=replace(given.earlier, instances=None))
            if given.earlier.imported == stamps[key] or given.repeats_earlier:
                known.add(index)
                corrections[key] = replace(corrections[key], imported=stamps[key])
            returned.append(given)
        compared = compare_with_exports(returned, files, training, notes)
        sources = _sources(images, compared, known, training)
        taken: dict[str, Correction] = {}
        for index, kind in sources.items():
            key, instances = keys[index], images[index].instances
            merged = tuple(dict.fromkeys((*(taken[key].instances or ()), *instances))) if key in taken else instances
            taken[key] = replace(returned[index].earlier, instances=merged, source=kind, imported=stamps[key])
        replaced = [corrections[key].image for key in taken if key in corrections and corrections[key].instances]
        corrections |= taken
    left = [bool(image.instances) for index, image in enumerate(images) if index not in sources and index not in known]
    counts = {
        f"now kept in {CORRECTIONS}": len(taken),
        "there already": len(known),
        "with wsod's own boxes untouched, which are no corrections": left.count(True),
        "with no box, left to their tags": left.count(False),
    }
    log.info("The pictures of %s: %s.", source, "; ".join(f"{n} {what}" for what, n in counts.items() if n))
    if replaced:
        log.info("Its boxes replace your earlier ones in %s.", some_of(replaced))


def _sources(
    images: Sequence[BoxedImage], comparisons: Mapping[int, Comparison], known: Container[int], training: RunTags
) -> dict[int, Source]:
    """Which of the images are newly corrected, and how. The boxes of the `known` ones are corrections already."""
    n_boxed = sum(bool(image.instances) for image in images)
    # A model may have learned to repeat a known image's boxes, so those show nothing.
    n_guessed = sum(found.kept > 0 for index, found in comparisons.items() if index not in known)
    exported = n_guessed >= max(EXPORT_SHARE * n_boxed, 1)
    emptied = {index for index, found in comparisons.items() if found.deleted and not images[index].instances}
    # A file may list every picture and box only a few. Nobody deletes the boxes of most pictures one by one.
    deleted = emptied if exported and len(emptied) <= n_boxed else set()
    sources: dict[int, Source] = {}
    for index, image in enumerate(images):
        if index in known:
            continue
        if index in deleted or (image.instances and (index not in comparisons or comparisons[index].edited)):
            sources[index] = "edited export" if exported and not image.partial else "boxes"
        elif not (image.instances or comparisons or training.tags.labels[image.row].any()):
            sources[index] = "boxes"  # it has no tags to be left to, so it is a negative
    return sources
