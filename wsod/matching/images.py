"""Find the images that an artifact was made from, and their tags."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wsod.artifacts.records import Records
from wsod.datasets.images import content_digest
from wsod.datasets.model import Tags
from wsod.errors import UnreadableImage, UserError, some_of
from wsod.matching.rows import labels_by_row
from wsod.runtime.threads import thread_map


def image_root(records: Records, images: Path | None) -> Path:
    if images is not None and not images.is_dir():
        raise UserError(f"{images} is not a folder.\nPass the folder of the pictures to --images.")
    return images or records.catalogue.root


def is_unchanged(records: Records, root: Path, row: int) -> bool:
    try:
        return content_digest(root / records.catalogue.images[row]) == records.catalogue.digests[row]
    except UnreadableImage:
        return False


def check_images(records: Records, root: Path, rows: Sequence[int] | None = None) -> None:
    """Refuse to go on unless the artifact's images, or those of `rows`, are in `root` as they were."""
    rows = range(len(records)) if rows is None else rows
    unchanged = thread_map(lambda row: is_unchanged(records, root, row), rows)
    if lost := [records.catalogue.images[row] for row, same in zip(rows, unchanged, strict=True) if not same]:
        raise UserError(
            f"{len(lost)} pictures of {records.path} are missing from {root} or have changed: {some_of(lost)}.\n"
            f"Say where they are with --images, or make the {records.header.kind} again."
        )


def pooled_labels(records: Records, tags: Tags) -> np.ndarray:
    """`labels_by_row` for an artifact's own classes."""
    return labels_by_row(records.catalogue, tags, records.header.classes)
