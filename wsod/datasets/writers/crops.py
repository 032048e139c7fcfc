"""The objects as images of their own, in a folder for each class."""

import math
import re
from pathlib import Path

from wsod.datasets.images import load_image
from wsod.datasets.names import as_file_name
from wsod.datasets.writers.content import Content, ExportedImage, copy_suffix, file_names
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map


def write_crops(content: Content, folder: Path) -> None:
    """The second box of `a.jpg` becomes `CLASS/a_2.jpg`, upright and at full resolution."""
    # A name that starts with a dot would be hidden, or be the folder above.
    folders = [folder / re.sub(r"^\.", "%2E", as_file_name(name)) for name in content.detections.classes]
    names = file_names([name.replace("/", "_") + ".jpg" for name in file_names(content.detections.images)])

    def cut(item: tuple[str, ExportedImage]) -> None:
        name, image = item
        pixels = load_image(content.root / image.path, max(image.size)).image
        for number, found in enumerate(image.boxes, 1):
            x0, y0, x1, y1 = found.box
            left, top = min(math.floor(x0), pixels.width - 1), min(math.floor(y0), pixels.height - 1)
            crop = pixels.crop((left, top, max(math.ceil(x1), left + 1), max(math.ceil(y1), top + 1)))
            folders[found.column].mkdir(exist_ok=True)
            target = folders[found.column] / f"{name}_{number}{copy_suffix(image.path)}"
            crop.save(target, quality=95, exif=b"", icc_profile=None, comment=b"")

    boxed = [(name, image) for name, image in zip(names, content.images(), strict=True) if image.boxes]
    for _ in track(thread_map(cut, boxed), len(boxed), "crop"):
        pass
