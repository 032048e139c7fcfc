"""A reader for each form of DATA, and the one image loader."""

import os
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.readers.coco import read_coco
from wsod.datasets.readers.folders import is_image, read_folder
from wsod.datasets.readers.table import read_table
from wsod.datasets.readers.voc import read_voc, voc_root
from wsod.datasets.readers.yolo import read_yolo, yaml_and_split
from wsod.errors import UserError
from wsod.runtime.progress import log

FORMS = (
    "a folder of pictures, a table (.csv, .tsv), a COCO .json, a YOLO data.yaml "
    "or a VOC split file (ImageSets/Main/*.txt)"
)


def read_dataset(path: Path | str, images: Path | str | None = None) -> Dataset:
    """Read DATA in any form. `images` says where the pictures are, if not in the format's usual place."""
    dataset = read_quietly(Path(path), None if images is None else Path(images))
    for note in dataset.notes:
        log.info("%s", note)
    for problem in dataset.problems:
        log.warning("%s", problem)
    return dataset


def read_quietly(path: Path, images: Path | None) -> Dataset:
    """Like `read_dataset`, but the caller shows the notes and problems."""
    yolo = yaml_and_split(path)
    if not (yolo[0] if yolo else path).exists():
        raise UserError(f"{path} does not exist.\nPass {FORMS}.")
    if images is not None and not images.is_dir():
        raise UserError(f"{images} is not a folder.\nPass the folder of the pictures to --images.")
    if (path / "Annotations").is_dir() and (path / "JPEGImages").is_dir():
        raise UserError(f"{path} is a VOC folder.\nPass one of the split files in {path / 'ImageSets/Main'}.")
    if (path / "data.yaml").is_file():
        raise UserError(f"{path} is a YOLO folder.\nPass {path / 'data.yaml'}.")
    suffix = path.suffix.lower()
    if path.is_dir():
        dataset = read_folder(path)
    elif yolo:
        dataset = read_yolo(path, *yolo, images)
    elif is_image(path):
        dataset = from_images([path])
    elif suffix == ".json":
        dataset = read_coco(path, images)
    elif suffix == ".txt" and (base := voc_root(path)):
        dataset = read_voc(path, base, images)
    elif suffix in (".csv", ".tsv", ".txt"):
        dataset = read_table(path, images)
    else:
        raise UserError(f"{path} is not a form of data that wsod reads.\nPass {FORMS}.")
    if not dataset.entries:
        raise UserError(f"{path} lists no pictures.\nAdd some, or pass other data.")
    return dataset


def from_images(files: Sequence[Path]) -> Dataset:
    """Single pictures, with paths relative to the folder that holds them all."""
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is not a picture file.\nPass picture files, or one DATA path.")
    absolute = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))  # noqa: PTH100
    root = Path(os.path.commonpath([file.parent for file in absolute]))
    return Dataset(root, root, [Entry(file.relative_to(root).as_posix(), stem(file.name)) for file in absolute])
