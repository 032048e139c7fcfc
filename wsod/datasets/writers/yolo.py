"""A data set for Ultralytics: data.yaml, with parallel images/ and labels/."""

from pathlib import Path

import numpy as np

from wsod.datasets.writers.content import (
    EXACT_DIGITS,
    Content,
    ExportedBox,
    Outline,
    copy_images,
    copy_suffix,
    file_names,
    write_lines,
)

PEOPLE = "people.txt"
"""Lists the images that people boxed, as a label row has no room to say so."""


def write_yolo(content: Content, folder: Path, val: float) -> None:
    import yaml

    names, held_out = file_names(content.detections.images), content.held_out(val)
    files, by_people = [], []
    for name, image in zip(names, content.images(), strict=True):
        write_lines(folder / "labels" / f"{name}.txt", [_row(found, image.size) for found in image.boxes])
        files.append(f"images/{name}{copy_suffix(image.path)}")
        by_people += [f"./{files[-1]}"] if image.by_person else []
    if by_people:
        write_lines(folder / PEOPLE, by_people)
    splits = {"train": "images", "val": "images"}
    if val:
        for split in splits:
            splits[split] = f"{split}.txt"
            listed = [f"./{file}" for file, side in zip(files, held_out, strict=True) if side == (split == "val")]
            write_lines(folder / splits[split], listed)
    # With no `path`, Ultralytics starts from this file's folder, so the data set can be moved.
    settings = {**splits, "nc": len(content.detections.classes), "names": dict(enumerate(content.detections.classes))}
    write_lines(folder / "data.yaml", [yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).rstrip()])
    copy_images(content, [folder / file for file in files])


def _row(found: ExportedBox, size: tuple[int, int]) -> str:
    if found.outline:
        values, digits = (_one_polygon(found.outline) / size).ravel().tolist(), 6
    else:
        x0, y0, x1, y1 = (side / whole for side, whole in zip(found.box, size * 2, strict=True))
        values, digits = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0], EXACT_DIGITS if found.by_person else 6
    return " ".join([str(found.column), *(f"{value:.{digits}f}" for value in values)])


def _one_polygon(outline: Outline) -> np.ndarray:
    """A row holds one polygon, so each further part hangs on the nearest point by a line of no width."""
    whole, *parts = outline
    for part in parts:
        distances = np.linalg.norm(whole[:, None] - part, axis=2)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        whole = np.vstack([whole[: here + 1], part[there:], part[: there + 1], whole[here:]])
    return whole
