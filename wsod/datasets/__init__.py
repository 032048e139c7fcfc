"""A reader for each form of DATA, and the one image loader."""

import os
from collections.abc import Sequence
from pathlib import Path

from wsod.datasets.folders import is_picture, read_folder
from wsod.datasets.model import Dataset, Entry
from wsod.datasets.names import stem
from wsod.datasets.table import read_table
from wsod.datasets.voc import read_voc, voc_root
from wsod.errors import UserError

FORMS = "a VOC split file (ImageSets/Main/*.txt), a table of tags (.csv, .tsv) or a folder of pictures"


def read_dataset(path: Path, images: Path | None = None) -> Dataset:
    """Read DATA in any form. `images` says where the pictures are, if not in the format's usual place."""
    if not path.exists():
        raise UserError(f"{path} does not exist.\nPass {FORMS}.")
    if images is not None and not images.is_dir():
        raise UserError(f"{images} is not a folder.\nPass the folder of the pictures to --images.")
    if (path / "Annotations").is_dir() and (path / "JPEGImages").is_dir():
        raise UserError(f"{path} is a VOC folder.\nPass one of the split files in {path / 'ImageSets/Main'}.")
    if path.is_dir():
        dataset = read_folder(path)
    elif is_picture(path):
        dataset = from_pictures([path])
    elif path.suffix.lower() == ".txt" and (base := voc_root(path)):
        dataset = read_voc(path, base, images)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        dataset = read_table(path, images)
    else:
        raise UserError(f"{path} is not a form of data that wsod reads.\nPass {FORMS}.")
    if not dataset.entries:
        raise UserError(f"{path} lists no pictures.\nAdd some, or pass other data.")
    return dataset


def from_pictures(files: Sequence[Path]) -> Dataset:
    """Single pictures, with paths relative to the folder that holds them all."""
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is not a picture file.\nPass picture files, or one DATA path.")
    absolute = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))  # noqa: PTH100
    root = Path(os.path.commonpath([file.parent for file in absolute]))
    return Dataset(root, root, [Entry(file.relative_to(root).as_posix(), stem(file.name)) for file in absolute])
