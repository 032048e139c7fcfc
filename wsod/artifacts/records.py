"""Artifacts with one record for each image: proposals, features, masks and detections."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from wsod.artifacts.files import Header, create, damaged, open_artifact, read_array, read_strings, write_strings

Record = dict[str, np.ndarray]
RecordView = Mapping[str, np.ndarray]
"""One that may read a field from its file only when asked for it."""

RAGGED = {
    "boxes": "offsets",
    "scores": "offsets",
    "box_classes": "offsets",
    "masks": "offsets",
    "stability": "offsets",
    "embeddings": "offsets",
    "cues": "offsets",
    "vectors": "offsets",
    "mirror_vectors": "offsets",
    "attention": "cell_offsets",
    "cells": "cell_offsets",
    "mirror_cells": "cell_offsets",
    "details": "cell_offsets",
    "mirror_details": "cell_offsets",
}
"""Fields stored flat, and the offsets that divide them among images. Any other field has a row an image."""

STRINGS = ("images", "ids", "digests", "keys", "skipped")


@dataclass(frozen=True)
class Catalogue:
    """Which images an artifact describes."""

    root: Path
    images: list[str]
    ids: list[str]
    digests: list[str]
    """Of each picture's bytes."""
    keys: list[str]
    """Of everything that each record depends on. A record with the right key need not be computed again.

    What follows a `+` stands for fields that are only copied in from another file.
    """
    skipped: list[str]
    """Unreadable pictures, which have no record."""
    category_ids: dict[str, int | str] = field(default_factory=dict)
    """Of each class name, if the pictures came from a COCO file. Exports give them back."""

    def subset(self, rows: Sequence[int], skipped: Sequence[str] = ()) -> Catalogue:
        columns = (self.images, self.ids, self.digests, self.keys)
        images, ids, digests, keys = ([column[row] for row in rows] for column in columns)
        return Catalogue(self.root, images, ids, digests, keys, [*skipped], self.category_ids)


@dataclass(frozen=True)
class Records:
    path: Path
    header: Header
    catalogue: Catalogue
    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.catalogue.images)

    def __getitem__(self, row: int) -> Record:
        return {name: self.field(name, row) for name in self.arrays if name not in RAGGED.values()}

    def field(self, name: str, row: int) -> np.ndarray:
        if name not in RAGGED:
            return self.arrays[name][row]
        offsets = self.arrays[RAGGED[name]]
        return self.arrays[name][offsets[row] : offsets[row + 1]]


def read_records(path: Path, kind: str) -> Records:
    with open_artifact(path, kind) as (file, header):
        images, ids, digests, keys, skipped = (read_strings(file, name) for name in STRINGS)
        category_ids = json.loads(file.attrs.get("category_ids", "{}"))
        catalogue = Catalogue(Path(file.attrs["image_root"]), images, ids, digests, keys, skipped, category_ids)
        arrays = {name: read_array(path, file[name]) for name in file if name not in (*STRINGS, "classes")}
    if any((np.diff(arrays[name]) < 0).any() for name in {*RAGGED.values()} & {*arrays}):
        raise damaged(path)
    return Records(path, header, catalogue, arrays)


def write_records(path: Path, header: Header, catalogue: Catalogue, record: Callable[[int], Record]) -> None:
    """Write `record(row)` for each image, one at a time, into contiguous arrays that can be memory-mapped."""
    rows = range(len(catalogue.images))
    first = {name: np.array(array) for name, array in record(0).items()}  # Windows cannot replace a mapped file
    ragged = [name for name in first if name in RAGGED]
    lengths = np.array([[len(fields[name]) for name in ragged] for fields in map(record, rows)], np.int64)
    offsets = {RAGGED[name]: np.r_[0, np.cumsum(column)] for name, column in zip(ragged, lengths.T, strict=True)}
    with create(path, header) as file:
        file.attrs.create("image_root", os.fsencode(catalogue.root.absolute()), dtype=h5py.string_dtype())
        file.attrs["category_ids"] = json.dumps(catalogue.category_ids)
        for name in STRINGS:
            write_strings(file, name, getattr(catalogue, name))
        file.update(offsets)
        for name, example in first.items():
            if name not in RAGGED:
                file[name] = np.stack([record(row)[name] for row in rows])
                continue
            starts = offsets[RAGGED[name]]
            flat = file.create_dataset(name, (starts[-1], *example.shape[1:]), example.dtype)
            for row in rows:
                flat[starts[row] : starts[row + 1]] = record(row)[name]
