"""Pictures with labelled boxes, and heat maps."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from wsod.boxes import rescale
from wsod.datasets.detections import Detections
from wsod.datasets.images import load_image
from wsod.datasets.names import as_file_name
from wsod.datasets.readers.folders import DRAWN_MARKER
from wsod.datasets.writers.content import Outline
from wsod.errors import UserError
from wsod.report.fonts import Label

SIDES = 480, 1280
"""Pictures are drawn with their long side in this range, so that labels are legible."""
HEAT = np.array([(0, 0, 40), (70, 10, 120), (190, 40, 80), (250, 140, 20), (255, 255, 150)])
"""From cold to hot, and lighter at each step."""


def claim_folder(folder: Path) -> None:
    """Only an empty folder, or one drawn into before, is used: the user's own pictures are never overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / DRAWN_MARKER).exists() and any(folder.iterdir()):
        raise UserError(f"{folder} holds files that wsod did not draw.\nPass a new or empty folder to --draw.")
    (folder / DRAWN_MARKER).touch()


def drawn_path(folder: Path, image: str) -> Path:
    """Where an image's drawing goes: always inside the folder, and apart from `a.png`'s if it is `a.jpg`."""
    parts = ["_up" if part == ".." else part for part in PurePosixPath(image.lstrip("/")).parts]
    return folder.joinpath(*parts[:-1], parts[-1] if image.endswith(".jpg") else parts[-1] + ".jpg")


def heat_path(drawing: Path, name: str) -> Path:
    """Beside the drawing, with a suffix that no drawing has."""
    return drawing.with_name(f"{drawing.stem}.{as_file_name(name)}.heat.jpeg")


def colour_of(column: int) -> str:
    """A light colour for each class. Golden-ratio steps keep the hues of any number of classes apart."""
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(column * 0.618 % 1, 0.5, 1)).hex()


@dataclass(frozen=True)
class Canvas:
    image: Image.Image
    size: tuple[int, int]
    """Of the original, which the boxes refer to."""

    @classmethod
    def of(cls, path: Path) -> Canvas:
        loaded = load_image(path, SIDES[1])
        long_side = min(max(max(loaded.size), SIDES[0]), SIDES[1])
        width, height = (max(1, round(side * long_side / max(loaded.size))) for side in loaded.size)
        return cls(loaded.image.resize((width, height), Image.Resampling.BICUBIC), loaded.size)

    def heated(self, heat: np.ndarray) -> Canvas:
        """The picture in grey, under a map (rows, columns) that runs from 0 to 1."""
        levels = Image.fromarray((np.clip(heat, 0, 1) * 255).astype(np.uint8))
        levels = levels.resize(self.image.size, Image.Resampling.BICUBIC)
        palette = [np.interp(np.arange(256), np.linspace(0, 255, len(HEAT)), channel) for channel in HEAT.T]
        levels.putpalette(np.stack(palette, axis=1).astype(np.uint8).tobytes())
        return Canvas(Image.blend(self.image.convert("L").convert("RGB"), levels.convert("RGB"), 0.6), self.size)

    def outlined(self, outlines: Sequence[Outline], columns: Sequence[int]) -> Canvas:
        """The picture with each object tinted in the colour of its class, whose column is in `columns`."""
        image = self.image.copy()
        pen, scale = ImageDraw.Draw(image, "RGBA"), np.divide(image.size, self.size)
        for polygons, column in zip(outlines, columns, strict=True):
            for polygon in polygons:
                pen.polygon((polygon * scale).ravel().tolist(), colour_of(column) + "70", colour_of(column))
        return Canvas(image, self.size)

    def with_boxes(self, detections: Detections, labels: Sequence[Label]) -> Image.Image:
        """All of these boxes, the best on top, and then their labels, so that no line crosses one."""
        image = self.image.copy()
        pen, shown = ImageDraw.Draw(image), detections.where(detections.scores.argsort())
        boxes, columns = rescale(shown.boxes, self.size, image.size).tolist(), shown.box_classes.tolist()
        fonts = {column: labels[column].font(max(13, max(image.size) // 50)) for column in set(columns)}
        for box, column in zip(boxes, columns, strict=True):
            pen.rectangle(box, outline=colour_of(column), width=max(2, max(image.size) // 300))
        for box, column, score in zip(boxes, columns, shown.scores, strict=True):
            text = f"{labels[column].text} {score:.2f}"
            _, _, text_width, text_height = pen.textbbox((0, 0), text, fonts[column])
            x, y = max(0, min(box[0], image.width - text_width - 6)), max(0, box[1] - text_height - 3)
            pen.rectangle((x, y, x + text_width + 6, y + text_height + 3), colour_of(column))
            pen.text((x + 3, y), text, "black", fonts[column])
        return image
