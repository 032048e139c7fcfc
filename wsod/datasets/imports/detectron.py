"""The pickled proposals of Detectron and Detectron2, read without calling anything that the pickle names."""

import pickle
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wsod.datasets.imports.model import REMEDY, Imported, decoding, entry, names_of, per_image
from wsod.errors import UserError


@contextmanager
def read_proposals(path: Path) -> Iterator[Imported]:
    with decoding(path, "a pickle of arrays and plain containers"), path.open("rb") as file:
        contents = _built(_Unpickler(file, encoding="latin1").load())  # latin1 keeps the bytes of Python 2's arrays
    if not isinstance(contents, dict):
        raise UserError(f"{path} holds a {type(contents).__name__}, not a dict with `boxes`.\n{REMEDY}")
    if np.any(contents.get("bbox_mode", 0)):
        raise UserError(f"{path} has another `bbox_mode` than XYXY_ABS.\nSave the boxes as x0, y0, x1, y1 in pixels.")
    boxes = per_image(path, "boxes", entry(path, contents, "boxes"))
    scores = contents.get("scores", contents.get("objectness_logits"))
    yield Imported(
        names_of(path, "ids", entry(path, contents, "indexes", "ids"), len(boxes)),
        boxes,
        None if scores is None else per_image(path, "scores", scores, len(boxes)),
    )


class _Dtype:
    """NumPy trusts the state that a pickle gives a dtype or an array, so these two classes take it in their place."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.value = data if dtype.dtype == object else _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: str | bytes, dtype: _Dtype, shape: tuple[int, ...] = (), order: Any = "C") -> np.ndarray:
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins: dict[str, Any] = {
            "numpy.dtype": _Dtype,
            "numpy.ndarray": None,
            "numpy.core.multiarray._reconstruct": _Array,
            "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype).item(),
            "numpy.core.numeric._frombuffer": lambda *arguments: _from_buffer(*arguments),
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "__builtin__.bytes": lambda: b"",
            "collections.OrderedDict": lambda *items: OrderedDict(*items),
        }
        if (known := f"{module.replace('numpy._core', 'numpy.core')}.{name}") not in stand_ins:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not run. Save NumPy arrays instead.")
        return stand_ins[known]


def _built(value: Any, depth: int = 2) -> Any:
    """The same, with arrays in place of their stand-ins. Proposals are two containers deep."""
    if isinstance(value, _Array):
        value = value.value
    if depth and isinstance(value, dict):
        return {key: _built(item, depth - 1) for key, item in value.items()}
    return [_built(item, depth - 1) for item in value] if depth and isinstance(value, list | tuple) else value
