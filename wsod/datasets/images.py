"""The one image loader: the upright RGB picture that a viewer shows."""

import hashlib
import math
import re
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wsod.errors import UnreadableImage, UserError

SUFFIXES = frozenset(".jpg .jpeg .jpe .jfif .mpo .png .bmp .gif .tif .tiff .webp .ppm .pgm".split())  # noqa: SIM905
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
PNG_TAIL_BYTES = 2**17
FAULTS = OSError, ValueError, SyntaxError, Image.DecompressionBombError

UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns at half of the size that it refuses (179 megapixels), and about EXIF data that it passes over.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


@dataclass(frozen=True)
class LoadedImage:
    image: Image.Image
    """RGB and upright, and perhaps smaller than the original."""
    size: tuple[int, int]
    """Width and height of the upright original: the frame that boxes live in."""


def load_image(path: Path, long_side: int) -> LoadedImage:
    """Decode a picture. A large JPEG comes out reduced, but to no less than `long_side`."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            stored = image.size
            image.draft(None, tuple(math.ceil(side * long_side / max(stored)) for side in stored))  # type: ignore[arg-type]
            return as_loaded(image, stored)
    except FAULTS as error:
        raise _unreadable(path, error) from error


def as_loaded(image: Image.Image, stored: tuple[int, int] | None = None) -> LoadedImage:
    """`stored` is the size in the file, if `image` is a reduced draft."""
    drafted = image.size
    image.load()
    # Loading a TIFF turns it upright and drops its orientation tag.
    width, height = stored if stored and image.size == drafted else image.size
    turn, rgb = _orientation(image), _to_rgb(image)
    if turn in UPRIGHT:
        return LoadedImage(rgb.transpose(UPRIGHT[turn]), (height, width) if turn >= 5 else (width, height))
    return LoadedImage(rgb, (width, height))


def image_of_array(array: np.ndarray) -> LoadedImage:
    """Values other than uint8 are scaled as deep pictures are, so floats may run to 1 or to 255."""
    values = np.asarray(array)
    if values.shape[2:] not in ((), (1,), (3,), (4,)) or values.ndim < 2 or not values.size:
        raise UserError(f"An array of shape {values.shape} is no picture.\nPass (height, width) or (height, width, 3).")
    if values.dtype.kind not in "buif" or not 0 <= values.min() <= values.max() < np.inf:
        raise UserError("The array has negative or non-finite values.\nPass pixels that are not normalised.")
    values = values[..., 0] if values.shape[2:] == (1,) else values
    return as_loaded(Image.fromarray(values) if values.dtype == np.uint8 else _to_eight_bits(values))


def image_size(path: Path) -> tuple[int, int] | None:
    """The upright width and height, from the file's header where that is enough. None if it cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            width, height = image.size  # a TIFF gives them upright
            if image.format == "TIFF" or (image.format == "PNG" and not _may_hold_exif(path, image)):
                return width, height
            return (height, width) if 5 <= _orientation(image) <= 8 else (width, height)
    except FAULTS:
        return None


def is_plain(path: Path, form: str) -> bool:
    """Whether the file has this format, and any decoder shows it as `load_image` does."""
    with Image.open(path, formats=FORMATS) as image:
        plain = image.mode in ("RGB", "L") and not image.has_transparency_data
        return plain and image.format == form and _orientation(image) not in UPRIGHT


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> UnreadableImage:
    reason = getattr(error, "strerror", None) or str(error).removesuffix(f" {str(path)!r}")
    return UnreadableImage(
        f"{path} cannot be read as a picture: {reason}\n"
        "Replace or remove it, or pass --skip-unreadable. Finished work is kept."
    )


def _may_hold_exif(path: Path, png: Image.Image) -> bool:
    """EXIF data can follow a PNG's pixels, so Pillow decodes them all to look for it. This reads only the end."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - PNG_TAIL_BYTES, 0))
        text = repr(list(png.info)).encode() + file.read()
    return re.search(rb"eXIf|exif|XML:com.adobe.xmp", text) is not None


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1  # viewers show a picture with broken EXIF as stored


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        image = _to_eight_bits(np.nan_to_num(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(values: np.ndarray) -> Image.Image:
    """Scale by the least usual bit depth that holds the values: cameras store 12 bits in 16."""
    peak = float(values.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return Image.fromarray(np.clip(values * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8))
