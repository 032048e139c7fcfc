"""Let the functions of the Python API take a string or path wherever they want a path, a data set or its tags."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from wsod.datasets import read_dataset
from wsod.datasets.model import Dataset, Tags


def taking_strings(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with each argument first turned into what its annotation asks for."""
    signature = inspect.signature(function)

    @wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for name, value in call.arguments.items():
            call.arguments[name] = _converted(value, signature.parameters[name].annotation)
        return function(*call.args, **call.kwargs)

    return converting


def _converted(value: Any, annotation: Any) -> Any:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if isinstance(value, str | PathLike) and str not in kinds:
        if Path in kinds:
            return Path(value)
        if Sequence[Path] in kinds:
            return [Path(value)]
        if Dataset in kinds or Tags in kinds:
            value = read_dataset(Path(value))
    if isinstance(value, Dataset) and Tags in kinds and Dataset not in kinds:
        return value.tags()
    if isinstance(value, list | tuple) and Sequence[Path] in kinds:
        return [Path(item) for item in value]
    return value
