"""A data set for Ultralytics: data.yaml, with parallel images/ and labels/."""

from pathlib import Path

from wsod.datasets.model import Box
from wsod.datasets.writers.content import Content, copy_images, file_names, write_lines

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm")


def write_yolo(content: Content, folder: Path, val: float) -> None:
    import yaml

    names, held_out = file_names(content.detections.images), content.held_out(val)
    files = []
    for name, (path, size, found) in zip(names, content.pictures(), strict=True):
        write_lines(folder / "labels" / f"{name}.txt", [yolo_row(column, box, size) for column, _, box in found])
        files.append(f"images/{name}.{'png' if path.lower().endswith(LOSSLESS) else 'jpg'}")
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


def yolo_row(column: int, box: Box, size: tuple[int, int]) -> str:
    x0, y0, x1, y1 = (side / whole for side, whole in zip(box, size * 2, strict=True))
    return f"{column} {(x0 + x1) / 2:.6f} {(y0 + y1) / 2:.6f} {x1 - x0:.6f} {y1 - y0:.6f}"
