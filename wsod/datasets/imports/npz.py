"""Region features saved by NumPy: one .npz for all images, or a folder with one for each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wsod.datasets.imports.model import REMEDY, Imported, decoding, entry, names_of, per_image
from wsod.errors import UserError

VECTORS = "vectors", "mirror_vectors"


@contextmanager
def read_features(path: Path) -> Iterator[Imported]:
    yield _read_folder(path) if path.is_dir() else _read_file(path)


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*.npz") if not file.name.startswith("."))


def _read_folder(folder: Path) -> Imported:
    if not (files := files_in(folder)):
        raise UserError(f"{folder} has no .npz files.\n{REMEDY}")
    return Imported(
        [file.relative_to(folder).with_suffix("").as_posix() for file in files],
        [_load(file, ["boxes"])["boxes"] for file in files],
        vectors=lambda index: _load(files[index], VECTORS),
    )


def _read_file(path: Path) -> Imported:
    arrays = _load(path, ["boxes", *VECTORS, "images", "offsets"])
    boxes = per_image(path, "boxes", arrays["boxes"])
    entry(path, arrays, "vectors")
    fields = {name: per_image(path, name, arrays[name]) for name in VECTORS if name in arrays}
    if boxes.ndim != 3:
        offsets = entry(path, arrays, "offsets")
        if (
            offsets.dtype.kind not in "iu"
            or offsets.ndim != 1
            or len(offsets) < 2
            or (offsets[1:] < offsets[:-1]).any()
        ):
            raise UserError(f"{path}: `offsets` is not a rising list of whole numbers.\n{REMEDY}")
        if offsets[0] != 0 or any(len(rows) != offsets[-1] for rows in (boxes, *fields.values())):
            raise UserError(f"{path}: `offsets` does not run from 0 to the number of boxes and vectors.\n{REMEDY}")
        boxes, fields = np.split(boxes, offsets[1:-1]), {name: np.split(fields[name], offsets[1:-1]) for name in fields}
    fields = {name: per_image(path, name, rows, len(boxes)) for name, rows in fields.items()}
    return Imported(
        names_of(path, "images", arrays["images"], len(boxes)) if "images" in arrays else None,
        boxes,
        vectors=lambda index: {name: rows[index] for name, rows in fields.items()},
    )


def _load(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The first of `names` must be there."""
    with decoding(path, "an .npz of plain arrays"), path.open("rb") as raw:
        file = np.lib.npyio.NpzFile(raw, allow_pickle=False)
        arrays = {name: file[name] for name in names if name in file}
    entry(path, arrays, names[0])
    return arrays
