"""MATLAB's v7.3 files, which are HDF5. They can be far larger than memory, so cells are read one at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np


class Cells(Sequence[Any]):
    """A cell array, or one field of a struct array, in MATLAB's linear order."""

    def __init__(self, references: h5py.Dataset) -> None:
        self.file, self.references = references.file, references[()].ravel()

    def __len__(self) -> int:
        return len(self.references)

    def __getitem__(self, index: Any) -> Any:
        return _value(self.file[self.references[index]])


@contextmanager
def open_v73(path: Path, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Those of the variables `names` that the file has, in the forms that `imports.matlab` describes."""
    with h5py.File(path, "r", locking=False) as file:
        yield {name: _value(file[name]) for name in names if name in file}


def _value(node: h5py.Dataset | h5py.Group) -> Any:
    if isinstance(node, h5py.Group):
        # The fields of a struct array are bare references; those of a single struct are values, each with a class.
        return {
            name: [_value(field)] if "MATLAB_class" in field.attrs else Cells(field) for name, field in node.items()
        }
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if h5py.check_ref_dtype(node.dtype):
        return Cells(node)
    array = node[()].T
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
    return array
