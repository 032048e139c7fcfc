"""What every writer is given, and the files that it names and copies."""

import math
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsod.datasets.detections import Detections
from wsod.datasets.images import is_plain, load_image
from wsod.datasets.model import Box, class_key
from wsod.datasets.names import bare, stem
from wsod.errors import UserError
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map


@dataclass(frozen=True)
class Content:
    detections: Detections
    """In order of image."""
    root: Path
    sizes: list[tuple[int, int]]
    digests: list[str]

    def pictures(self) -> Iterator[tuple[str, tuple[int, int], list[tuple[int, float, Box]]]]:
        """Each picture's path, size, and boxes as (class index, score, corners)."""
        for path, size, own in zip(self.detections.images, self.sizes, self.detections.by_image(), strict=True):
            yield path, size, list(zip(own.box_classes.tolist(), own.scores.tolist(), own.boxes.tolist(), strict=True))

    def held_out(self, share: float) -> list[bool]:
        """Chosen by content, so that copies of a picture stay on one side."""
        distinct = sorted(set(self.digests))
        chosen = set(distinct[: math.ceil(share * len(distinct))])
        if len(chosen) == len(distinct):
            raise UserError(f"--val {share} leaves no picture to train on.\nHold out fewer.")
        return [digest in chosen for digest in self.digests]


def short_names(paths: Sequence[str]) -> list[str]:
    """Distinct names with no suffix: the stems if they differ, else the paths below their common folder."""
    names = [stem(path) for path in paths]
    if len({*map(class_key, names)}) == len(names):
        return names
    common = posixpath.commonpath([posixpath.dirname(path.lstrip("/")) for path in paths])
    return [bare(path.lstrip("/").removeprefix(common).lstrip("/")) for path in paths]


def file_names(paths: Sequence[str]) -> list[str]:
    """Short names that stay inside a folder, fit on a line of a list, and differ on any file system."""
    names, taken = [], set()
    for name in short_names(paths):
        # YOLO tools take the last folder named `images` for the data set's own.
        name = re.sub(r"(^|(?<=/))(?=\.|images/)", "_", re.sub(r"[\\\x00-\x1f\ud800-\udfff]|^\s|\s$", "_", name))
        while class_key(name) in taken:
            name += "_"
        taken.add(class_key(name))
        names.append(name)
    return names


def copy_images(content: Content, targets: Sequence[Path]) -> None:
    """Write .jpg or .png files that are upright 8-bit for any decoder.

    They are copies and never links, because Ultralytics rewrites JPEG files that it finds fault with.
    """

    def copy(row: int) -> None:
        source, target = content.root / content.detections.images[row], targets[row]
        form = "PNG" if target.suffix == ".png" else "JPEG"
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_plain(source, form):
            shutil.copyfile(source, target)
        else:
            load_image(source, max(content.sizes[row])).image.save(target, form, quality=95, exif=b"")

    for _ in track(thread_map(copy, range(len(targets))), len(targets), "copy pictures"):
        pass


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), "utf-8", "surrogateescape", "\n")
