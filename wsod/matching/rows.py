"""Line up artifacts and data sets, and refuse those that do not belong together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsod.artifacts.files import digest
from wsod.artifacts.records import Records
from wsod.datasets.images import content_digest
from wsod.datasets.model import Tags, class_key
from wsod.datasets.names import match_names
from wsod.errors import UserError, some_of
from wsod.runtime.threads import thread_map

Share = Callable[[int], slice]
"""Given the number of pictures, those that this process reads to check them. By default it reads all."""


def rows_in(records: Records, images: Sequence[str], source: Path) -> dict[int, int]:
    """Map each image of `source` to its row in an artifact. Only those that it skipped may be absent."""
    catalogue = records.catalogue
    found = match_names(images, [*catalogue.images, *catalogue.skipped], records.path)
    if missing := [image for image, row in zip(images, found, strict=True) if row is None]:
        raise UserError(
            f"{records.path} lacks {len(missing)} of the {len(images)} pictures in {source}: {some_of(missing)}.\n"
            f"Make the {records.header.kind} for these pictures, or pass the data that the file was made from."
        )
    return {index: row for index, row in enumerate(found) if row is not None and row < len(records)}


def check_pixels(records: Records, rows: Iterable[int], digests: Iterable[str], source: Path) -> None:
    """Refuse an artifact whose rows were made from other pictures than those with these digests."""
    made_from = records.catalogue
    if changed := [
        made_from.images[row] for row, now in zip(rows, digests, strict=True) if made_from.digests[row] != now
    ]:
        raise UserError(
            f"{records.path} was made from other pictures than {source}: {some_of(changed)} differ.\n"
            f"Run `wsod {records.header.kind}` again, which redoes only those, or pass the data it was made from."
        )


def rows_of_images(
    records: Records, source: Path, root: Path, paths: Sequence[str], share: Share = slice
) -> dict[int, int]:
    """Like `rows_in`, for pictures on disk, which must not have changed."""
    rows = rows_in(records, paths, source)
    own = list(rows)[share(len(rows))]
    check_pixels(
        records, map(rows.__getitem__, own), thread_map(content_digest, (root / paths[i] for i in own)), source
    )
    return rows


@dataclass(frozen=True)
class Labelled:
    """The tagged images of an artifact: its rows (n_images,) and their labels (n_images, n_classes)."""

    rows: list[int]
    labels: np.ndarray
    files: list[Path]


def labelled_rows(records: Records, tags: Tags, classes: Sequence[str], share: Share = slice) -> Labelled:
    labels = tags.labels_for(classes)
    tagged = np.flatnonzero(labels.any(axis=1))
    rows = rows_of_images(records, tags.source, tags.root, [tags.paths[index] for index in tagged], share)
    labels = pool_copies([records.catalogue.digests[row] for row in rows.values()], labels[tagged[list(rows)]])
    return Labelled(list(rows.values()), labels, [tags.root / tags.paths[tagged[index]] for index in rows])


def pool_copies(digests: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Copies of one picture pool their tags: filed under `cat` and under `dog`, it holds both.

    labels: (n_images, n_classes). An untagged copy has no say.
    """
    copies, tagged = np.unique(digests, return_inverse=True)[1], labels.any(axis=1)
    pooled = np.full_like(labels, -2)
    np.maximum.at(pooled, copies[tagged], labels[tagged])
    return np.where(pooled < -1, 0, pooled)[copies]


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
