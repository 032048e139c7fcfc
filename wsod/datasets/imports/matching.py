"""Find each picture of a data set among the images of an imported file."""

import re
from collections import Counter
from pathlib import Path

from wsod.datasets.imports.model import Imported
from wsod.datasets.model import Dataset
from wsod.datasets.names import match_names
from wsod.errors import UserError, some_of
from wsod.runtime.progress import log


def match_images(path: Path, imported: Imported, dataset: Dataset) -> list[int]:
    """Each picture's index in the file: by name, by id, or by order if the file has neither."""
    paths, names = dataset.paths, imported.names
    if names is None:
        if len(imported.boxes) != len(paths):
            raise UserError(
                f"{path} has {len(imported.boxes)} images and no names, but {dataset.source} has {len(paths)}.\n"
                "Pass the data that the file was made from, or save the names in it as `images`."
            )
        if len(paths) > 1:
            log.warning("%s names no images, so they are taken in the order of %s.", path, dataset.source)
        return list(range(len(paths)))
    texts = list(map(str, names))
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise UserError(f"{path} has {some_of(repeated)} more than once.\nSave each image once.")
    places = {name: index for index, name in enumerate(names)}
    if all(isinstance(name, int) for name in names):
        found = [places.get(_as_id(entry.source_id)) for entry in dataset.entries]
    else:
        found = match_names(paths, texts, path)
        if all(index is None for index in found):
            found = [places.get(entry.source_id) for entry in dataset.entries]
    if missing := [image for image, index in zip(paths, found, strict=True) if index is None]:
        raise UserError(
            f"{path} lacks {len(missing)} of the {len(paths)} pictures in {dataset.source}: {some_of(missing)}. "
            f"It has {some_of(texts)}.\nPass the data that the file was made from."
        )
    uses = Counter(found)
    if shared := [image for image, index in zip(paths, found, strict=True) if uses[index] > 1]:
        raise UserError(f"{path} does not tell {some_of(shared)} apart.\nName its images by their relative paths.")
    return [index for index in found if index is not None]


def _as_id(name: str) -> int | str:
    """Detectron's ids for the VOC pictures 000012 and 2008_000008 are 12 and 2008000008."""
    return int(name) if re.fullmatch(r"[0-9]{1,30}(_[0-9]{1,30})?", name) else name
