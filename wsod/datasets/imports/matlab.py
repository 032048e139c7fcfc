"""MATLAB files: the proposals of Fast R-CNN and WSDDN, and features in a struct array like Bilen's `featTrain`.

Whatever the file's version, a cell array is read as a sequence, a struct array as a sequence for each field, and
text as an array with a string for each row.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import loadmat, matfile_version

from wsod.datasets.imports.matlab_v73 import open_v73
from wsod.datasets.imports.model import REMEDY, Imported, decoding, entry, names_of, per_image
from wsod.errors import UserError

STRUCTS = {"featTrain": "boxesTrain", "featTest": "boxesTest"}


@contextmanager
def read_proposals(path: Path) -> Iterator[Imported]:
    with _variables(path, ["boxes", "images", "boxScores"]) as variables:
        if isinstance(matrix := variables.get("boxes"), np.ndarray) and matrix.ndim == 2:
            # One image's boxes, with no cell array around them.
            scores = [variables["boxScores"]] if "boxScores" in variables else None
            yield Imported(_names(path, variables, 1), [matrix], scores)
            return
        boxes = _cells(path, variables, "boxes")
        scores = _cells(path, variables, "boxScores", len(boxes)) if "boxScores" in variables else None
        yield Imported(_names(path, variables, len(boxes)), boxes, scores)


@contextmanager
def read_features(path: Path) -> Iterator[Imported]:
    with _variables(path, [*STRUCTS, *STRUCTS.values(), "images"]) as variables:
        if STRUCTS.keys() <= variables.keys():
            raise UserError(f"{path} has both `featTrain` and `featTest`.\nSave each in a file of its own.")
        struct, name = entry(path, variables, *STRUCTS), next(name for name in STRUCTS if name in variables)
        if not isinstance(struct, dict) or "x" not in struct:
            raise UserError(f"{path}: `{name}` is not a struct array with the field `x`.\n{REMEDY}")
        boxes = _cells(path, variables, STRUCTS[name])
        fields = {"vectors": per_image(path, name, struct["x"], len(boxes))}
        if "mirror_x" in struct:
            fields["mirror_vectors"] = struct["mirror_x"]
        yield Imported(
            _names(path, variables, len(boxes)),
            boxes,
            vectors=lambda index: {field: np.transpose(cells[index]) for field, cells in fields.items()},
        )


@contextmanager
def _variables(path: Path, names: list[str]) -> Iterator[Mapping[str, Any]]:
    with ExitStack() as stack:
        with decoding(path, "a MATLAB file"), path.open("rb") as file:
            if matfile_version(file)[0] == 2:
                variables = stack.enter_context(open_v73(path, names))
            else:
                loaded = loadmat(file, variable_names=names)
                variables = {name: _plain(loaded[name]) for name in names if name in loaded}
        yield variables


def _plain(array: np.ndarray) -> Any:
    if array.dtype.names:
        return {name: list(array[name].ravel("F")) for name in array.dtype.names}
    return list(array.ravel("F")) if array.dtype == object else array


def _cells(path: Path, variables: Mapping[str, Any], name: str, count: int | None = None) -> Any:
    if isinstance(cells := entry(path, variables, name), np.ndarray):
        raise UserError(f"{path}: `{name}` is not a cell array with a cell for each image.\n{REMEDY}")
    return per_image(path, name, cells, count)


def _names(path: Path, variables: Mapping[str, Any], count: int) -> list[str | int] | None:
    if (images := variables.get("images")) is None:
        return None
    with decoding(path, "a MATLAB file"):
        return names_of(path, "images", images.ravel() if isinstance(images, np.ndarray) else images, count)
