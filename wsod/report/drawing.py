"""Pictures with labelled boxes."""

import colorsys
from pathlib import Path, PurePosixPath

from PIL import Image, ImageDraw, ImageFont

from wsod.boxes import rescale
from wsod.datasets.folders import DRAWN_MARKER
from wsod.datasets.images import load_picture
from wsod.detections import Detections
from wsod.errors import UserError

SIDES = 480, 1280
"""Pictures are drawn with their long side in this range, so that labels are legible."""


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


def colour_of(column: int) -> str:
    """A light colour for each class. Golden-ratio steps keep the hues of any number of classes apart."""
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(column * 0.618 % 1, 0.5, 1)).hex()


def draw_boxes(path: Path, detections: Detections) -> Image.Image:
    """The picture at `path` with all of these boxes, the best on top."""
    picture = load_picture(path, SIDES[1])
    long_side = min(max(max(picture.size), SIDES[0]), SIDES[1])
    width, height = (max(1, round(side * long_side / max(picture.size))) for side in picture.size)
    image = picture.image.resize((width, height), Image.Resampling.BICUBIC)
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(max(13, long_side // 50))
    boxes = rescale(detections.boxes, picture.size, image.size).tolist()
    for index in detections.scores.argsort():
        column = detections.box_classes[index]
        colour = colour_of(column)
        label = f"{detections.classes[column]} {detections.scores[index]:.2f}"
        _, _, text_width, text_height = canvas.textbbox((0, 0), label, font)
        x = max(0, min(boxes[index][0], width - text_width - 6))
        y = max(0, boxes[index][1] - text_height - 3)
        canvas.rectangle(boxes[index], outline=colour, width=max(2, long_side // 300))
        canvas.rectangle((x, y, x + text_width + 6, y + text_height + 3), colour)
        canvas.text((x + 3, y), label, "black", font)
    return image
