"""A reader for each form of DATA, and the one image loader."""

import os
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers.box_checks import settle_boxes
from wsod.datasets.readers.class_names import settle_classes
from wsod.datasets.readers.forms import read_any_form
from wsod.datasets.readers.splits import Source
from wsod.errors import UserError
from wsod.runtime.progress import log


def read_dataset(path: Path | str, images: Path | str | None = None) -> Dataset:
    """Read DATA in any form, and log what is worth knowing about it.

    path: a file or folder, perhaps followed by `:SPLIT`.
    images: the folder of the pictures, if they are not in the format's usual place.
    """
    dataset = read_quietly(Path(path), None if images is None else Path(images))
    for note in dataset.notes:
        log.info("%s", note)
    for problem in dataset.problems:
        log.warning("%s", problem)
    return dataset


def read_quietly(path: Path, images: Path | None) -> Dataset:
    """Like `read_dataset`, but the caller shows the notes and problems."""
    if images is not None and not images.is_dir():
        raise UserError(f"{images} is not a folder.\nPass the folder of the pictures to --images.")
    dataset = read_any_form(Source.of(path, images))
    if not dataset.entries:
        raise UserError(f"{path} lists no pictures.\nAdd some, or pass other data.")
    return settle_classes(settle_boxes(dataset))


def from_images(files: Sequence[Path]) -> Dataset:
    """Single images, with paths relative to the folder that holds them all."""
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is not a picture file.\nPass picture files, or one DATA path.")
    absolute = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))  # noqa: PTH100
    root = Path(os.path.commonpath([file.parent for file in absolute]))
    return Dataset(root, root, [Entry(file.relative_to(root).as_posix(), stem(file.name)) for file in absolute])
