"""Line up data sets and their tags with the rows of artifacts, and refuse those that do not belong together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsod.artifacts.files import digest
from wsod.artifacts.records import Catalogue, Records
from wsod.datasets.images import content_digest
from wsod.datasets.model import Dataset, Tags, class_key
from wsod.errors import UserError, some_of
from wsod.matching.matcher import Listing, find_images, match_images, other_pixels
from wsod.runtime.threads import thread_map

Share = Callable[[int], slice]
"""Given the number of images, those that this process reads to check them. By default it reads all."""


def rows_in(
    records: Records, images: Sequence[str], source: Path, digests: Sequence[str] | None = None
) -> dict[int, int]:
    """Map each of the `images` of `source` to its row in an artifact. Only those that it skipped may be absent.

    Without their `digests` they are matched by path alone, and `check_pixels` must follow.
    """
    found = match_images(Listing(source, images, digests or [""] * len(images)), Listing.of_records(records))
    if missing := [image for image, row in zip(images, found, strict=True) if row is None]:
        raise UserError(
            f"{records.path} lacks {len(missing)} of the {len(images)} pictures in {source}: {some_of(missing)}.\n"
            f"Make the {records.header.kind} for these pictures, or pass the data that the file was made from."
        )
    return {index: row for index, row in enumerate(found) if row is not None and row < len(records)}


def rows_of_data(records: Records, data: Dataset | Tags) -> dict[int, int]:
    """Like `rows_in`, for a data set. Those of its images that are on disk are matched by content."""
    listing = Listing.on_disk(data, set(records.catalogue.digests))
    return rows_in(records, listing.paths, data.source, listing.digests)


def check_pixels(records: Records, rows: Iterable[int], digests: Iterable[str], source: Path) -> None:
    """Refuse an artifact whose rows were made from other images than those of `source` with these digests."""
    made_from = records.catalogue
    if changed := [
        made_from.images[row] for row, now in zip(rows, digests, strict=True) if made_from.digests[row] != now
    ]:
        raise other_pixels(records.path, records.header.kind, source, changed)


def pool_labels(digests: Sequence[str], places: Sequence[int], labels: np.ndarray) -> np.ndarray:
    """The one join of tags to images. Copies pool their tags: filed under `cat` and under `dog`, each holds both.

    digests: (n_images,), where an empty one is nobody's copy.
    places: (n_tagged,), the image that each row of `labels` (n_tagged, n_classes) is about.
    Returns (n_images, n_classes), with 0 where nothing is known. An untagged copy has no say.
    """
    first: dict[str, int] = {}
    copies = np.array([first.setdefault(key, row) if key else row for row, key in enumerate(digests)], np.int64)
    tagged = labels.any(axis=1)
    pooled = np.full((len(digests), labels.shape[1]), -2, np.int8)
    np.maximum.at(pooled, copies[np.array(places, np.int64)[tagged]], labels[tagged])
    return np.where(pooled < -1, 0, pooled)[copies]


def labels_by_row(catalogue: Catalogue, tags: Tags, classes: Sequence[str], complete: bool = False) -> np.ndarray:
    """(n_images, n_classes) for a catalogue's rows: 1 present, −1 absent, 0 unknown.

    `tags` may list further images. It must list some of the catalogue's, and with `complete` all of them.
    """
    found = find_images(tags, Listing.of_catalogue(catalogue, catalogue.root))
    rows = {index: row for index, row in enumerate(found) if row is not None and row < len(catalogue.images)}
    listed = {catalogue.digests[row] for row in rows.values()}
    missing = [image for image, key in zip(catalogue.images, catalogue.digests, strict=True) if key not in listed]
    if missing and (complete or not rows):
        raise UserError(f"{tags.source} does not list {some_of(missing)}.\nPass the tags of these pictures.")
    return pool_labels(catalogue.digests, list(rows.values()), tags.labels_for(classes)[list(rows)])


@dataclass(frozen=True)
class Labelled:
    """The tagged images of an artifact: its rows (n_images,), their labels (n_images, n_classes) and their files."""

    rows: list[int]
    labels: np.ndarray
    files: list[Path]


def labelled_rows(records: Records, tags: Tags, classes: Sequence[str], share: Share = slice) -> Labelled:
    """The tagged images, in the order of `tags`. The artifact must have each of them, unless it skipped it."""
    labels = tags.labels_for(classes)
    tagged = np.flatnonzero(labels.any(axis=1))
    paths = [tags.paths[index] for index in tagged]
    if share is not slice and {*paths} <= {*records.catalogue.images, *records.catalogue.skipped}:
        # Many processes must come to the same rows, and none should have to read every file for that.
        rows = rows_in(records, paths, tags.source)
        checked = list(rows)[share(len(rows))]
        digests = thread_map(content_digest, (tags.root / paths[index] for index in checked))
        check_pixels(records, map(rows.__getitem__, checked), digests, tags.source)
    else:
        rows = rows_of_data(records, replace(tags, paths=paths, labels=tags.labels[tagged]))
    pooled = pool_labels(records.catalogue.digests, list(rows.values()), labels[tagged[list(rows)]])
    files = {row: tags.root / paths[index] for index, row in rows.items()}
    return Labelled(list(files), pooled[list(files)], list(files.values()))


def tags_digest(classes: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Stands for the names of the classes present in one image, whatever other classes there are."""
    return np.array(digest([class_key(classes[column]) for column in np.flatnonzero(labels > 0).tolist()]), "S32")


def check_trainable(source: Path, classes: Sequence[str], labels: np.ndarray, need_negatives: bool = True) -> None:
    """The box prior can train a class from its name, and then needs no negatives."""
    if not classes:
        raise UserError(
            f"{source} has no tags.\nSort the pictures into a folder for each class, or pass a table of tags."
        )
    remedies = {
        1: ("positive", "Tag some pictures with it, or remove the class."),
        -1: ("negative", "Add pictures without it: in a folder named `negative`, or with an empty tag."),
    }
    if not need_negatives:
        del remedies[-1]
    for label, (word, remedy) in remedies.items():
        if lacking := [repr(name) for name, column in zip(classes, labels.T, strict=True) if label not in column]:
            raise UserError(f"{source} has no {word} picture for the class {some_of(lacking)}.\n{remedy}")
