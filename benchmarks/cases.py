"""The data sets that `benchmarks.interfaces` times, made from the pictures of a boxed data set."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from wsod.datasets.model import Dataset


@dataclass(frozen=True)
class Case:
    n_images: int
    n_classes: int
    side: int | None = None
    """The long side that pictures are scaled to."""


CASES = {
    "100": Case(100, 2),
    "thumbnails": Case(100, 2, 64),
    "24mp": Case(40, 2, 5657),
    "200-classes": Case(200, 200),
    "1000": Case(1000, 20),
}


def write_case(case: Case, source: Dataset, folder: Path) -> Path:
    """A COCO file beside its pictures. With more classes than the source has, its own are dealt out among them."""
    entries, images, annotations = source.entries[: case.n_images], [], []
    common = [name for name, _ in Counter(tag for entry in entries for tag in set(entry.tags)).most_common()]
    dealt: dict[tuple[int, str], int] = {}
    folder.mkdir(parents=True, exist_ok=True)
    for index, entry in enumerate(entries):
        scale = _write_picture(source.root / entry.path, folder / f"{index}.jpg", case.side)
        images.append({"id": index, "file_name": f"{index}.jpg"})
        for instance in entry.instances:
            column = common.index(instance.name) if instance.name in common else case.n_classes
            if case.n_classes > len(common):
                column = dealt.setdefault((index, instance.name), len(dealt) % case.n_classes)
            if column < case.n_classes:
                x0, y0, x1, y1 = (scale * side for side in instance.box)
                box = [x0, y0, x1 - x0, y1 - y0]
                annotations.append({"id": len(annotations), "image_id": index, "category_id": column, "bbox": box})
    categories = [{"id": column, "name": f"class{column}"} for column in range(case.n_classes)]
    (path := folder / "data.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


def _write_picture(source: Path, target: Path, side: int | None) -> float:
    if side is None:
        target.write_bytes(source.read_bytes())
        return 1
    with Image.open(source) as image:
        scale = side / max(image.size)
        pixels = np.asarray(image.convert("RGB").resize([round(scale * length) for length in image.size]))
    # A sensor's noise, without which an enlarged picture would be far quicker to decode than a photo.
    noise = np.random.default_rng(0).integers(0, 8, (*pixels.shape[:2], 1), np.uint8)
    Image.fromarray(np.minimum(pixels, 248) + noise).save(target, quality=90)
    return scale
