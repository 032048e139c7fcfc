"""What every writer is given, and the files that it names and copies."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsod.datasets.copies import copy_upright
from wsod.datasets.detections import Detections
from wsod.datasets.model import Box, Instance, class_key
from wsod.datasets.names import bare, stem
from wsod.errors import UserError
from wsod.runtime.progress import track
from wsod.runtime.threads import thread_map

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm")
EXACT_DIGITS = 11
"""The decimals of a person's box: all that it has, but for the noise of arithmetic."""

Outline = list[np.ndarray]
"""An object's polygons, each (n_points, 2) in pixels, largest first."""


class ExportedBox(NamedTuple):
    column: int
    score: float
    box: Box
    by_person: Instance | None
    """What a person drew or accepted. None for the machine's box."""
    outline: Outline | None


class ExportedImage(NamedTuple):
    path: str
    size: tuple[int, int]
    boxes: list[ExportedBox]
    by_person: bool
    """Whether a person boxed the image, so that none of its boxes is the machine's."""


@dataclass(frozen=True)
class Content:
    detections: Detections
    """In order of image."""
    root: Path
    sizes: list[tuple[int, int]]
    digests: list[str]
    instances: list[Instance | None]
    """For each box, what a person gave."""
    boxed: list[bool]
    """For each image, whether a person boxed it."""
    outlines: list[Outline] | None = None
    """For each box."""

    def images(self) -> Iterator[ExportedImage]:
        found = self.detections
        fields = found.box_classes.tolist(), found.scores.tolist(), found.boxes.tolist(), self.instances
        all_boxes = map(ExportedBox, *fields, self.outlines or repeat(None), strict=False)
        counts = np.bincount(found.box_images, minlength=len(found.images)).tolist()
        for path, size, count, boxed in zip(found.images, self.sizes, counts, self.boxed, strict=True):
            boxes = list(islice(all_boxes, count))
            yield ExportedImage(path, size, boxes, boxed and all(box.by_person for box in boxes))

    def subset(self, rows: Sequence[int]) -> Content:
        """Only these images, in this order, and with no outlines."""
        return Content(
            self.detections.of_images(rows),
            self.root,
            [self.sizes[row] for row in rows],
            [self.digests[row] for row in rows],
            [self.instances[index] for index in self.detections.boxes_of(rows)],
            [self.boxed[row] for row in rows],
        )

    def held_out(self, share: float) -> list[bool]:
        """Chosen by content, so that copies of an image stay on one side."""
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
        name = re.sub(r"[\\\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|^\s|\s$", "_", name)
        # YOLO tools take the last folder named `images` for the data set's own, and lists take # for a comment.
        name = re.sub(r"(^|(?<=/))(?=[.#]|images/|__MACOSX/)", "_", name)
        while class_key(name) in taken:
            name += "_"
        taken.add(class_key(name))
        names.append(name)
    return names


def copy_suffix(path: str) -> str:
    """Of an image's copy, which loses nothing if the original did not."""
    return ".png" if path.lower().endswith(LOSSLESS) else ".jpg"


def copy_images(content: Content, targets: Sequence[Path]) -> None:
    """Copy each image to its target, a .jpg or .png file."""

    def copy(row: int) -> None:
        copy_upright(
            content.root / content.detections.images[row], targets[row], content.digests[row], content.sizes[row]
        )

    for _ in track(thread_map(copy, range(len(targets))), len(targets), "copy pictures"):
        pass


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), "utf-8", "surrogateescape", "\n")
