"""The one image loader: the upright sRGB picture that a viewer shows."""

import hashlib
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wsod.datasets.deep_values import to_eight_bits
from wsod.datasets.image_colours import to_srgb
from wsod.datasets.image_files import decoded, has_deep_colour, opened
from wsod.errors import UnreadableImage, UserError
from wsod.runtime.progress import log
from wsod.settings.features import FULL_SIZE

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .gif .tif .tiff .webp .ppm .pgm .avif .heic .heif .hif".split()  # noqa: SIM905
)
LOADER_VERSION = 2
"""Raise it when some picture comes out differently, so that stored work on pictures is done again."""
LARGE_PIXELS = 2**24
PNG_TAIL_BYTES = 2**17
NAMED_TIFFS = 3
FAULTS = OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, Image.DecompressionBombError

UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_paged_tiffs: set[Path] = set()


@dataclass(frozen=True)
class LoadedImage:
    image: Image.Image
    """RGB and upright, and perhaps smaller than the original."""
    size: tuple[int, int]
    """Width and height of the upright original: the frame that boxes live in."""


def load_image(path: Path, long_side: int = FULL_SIZE) -> LoadedImage:
    """Decode the picture at `path`. A large one comes out reduced, but to no less than `long_side` pixels."""
    try:
        with opened(path) as header:
            stored = header.size  # a TIFF gives it upright
            if _has_further_pages(header):
                _mention_pages(path)
            image = decoded(path, header, long_side)
            large = image.width * image.height > LARGE_PIXELS
            return _upright(image, stored, max(1, max(image.size) // (2 * long_side)) if large else 1)
    except FAULTS as error:
        raise _unreadable(path, error) from error


def as_loaded(image: Image.Image) -> LoadedImage:
    """A caller's picture, which stays as it is."""
    name = getattr(image, "filename", "")
    unread = name and getattr(image, "tile", None) and image.tell() == 0
    if unread and (image.format == "TIFF" or has_deep_colour(image)) and Path(os.fsdecode(name)).is_file():
        return load_image(Path(os.fsdecode(name)))  # Pillow alone would not read it as training did
    image.load()
    loaded = _upright(image, image.size, 1)
    return LoadedImage(image.copy(), loaded.size) if loaded.image is image else loaded


def image_of_array(array: np.ndarray) -> LoadedImage:
    """Values other than uint8 are scaled as deep pictures are, so floats may run to 1 or to 255."""
    values = np.asarray(array)
    if values.shape[2:] not in ((), (1,), (3,), (4,)) or values.ndim < 2 or not values.size:
        raise UserError(f"An array of shape {values.shape} is no picture.\nPass (height, width) or (height, width, 3).")
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype.kind not in "buif" or not np.isfinite(values).any():
        raise UserError("The array holds non-finite values, or no numbers.\nPass the picture's pixels.")
    if values.ndim == 3 and values.dtype.kind == "f" and not 0 <= values.min() <= values.max() < np.inf:
        raise UserError("The array has negative or non-finite colours.\nPass pixels that are not normalised.")
    image = Image.fromarray(values if values.dtype == np.uint8 else to_eight_bits(values))
    return LoadedImage(to_srgb(image), image.size)


def image_size(path: Path) -> tuple[int, int] | None:
    """The upright width and height, from the file's header where that is enough. None if it cannot be read."""
    try:
        with opened(path) as image:
            width, height = image.size  # a TIFF gives them upright
            if image.format == "TIFF" or (image.format == "PNG" and not _may_hold_exif(path, image)):
                return width, height
            return (height, width) if 5 <= _orientation(image) <= 8 else (width, height)
    except FAULTS:
        return None


def is_plain(path: Path, form: str) -> bool:
    """Whether the file has this format, and any decoder shows it as `load_image` does."""
    with opened(path) as image:
        plain = image.mode in ("RGB", "L") and not image.has_transparency_data and not has_deep_colour(image)
        return plain and image.format == form and _orientation(image) not in UPRIGHT


def has_further_pages(path: Path) -> bool:
    """Whether the file is a TIFF with pages after the first, which are not read."""
    try:
        with opened(path) as image:
            return _has_further_pages(image)
    except FAULTS:
        return False


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> UnreadableImage:
    reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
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
    except SyntaxError, ValueError, TypeError, struct.error:
        return 1  # viewers show a picture with broken EXIF as stored


def _upright(image: Image.Image, stored: tuple[int, int], factor: int) -> LoadedImage:
    """`stored` is the size in the file. Loading a TIFF has turned it upright and dropped its orientation tag."""
    turn, rgb = _orientation(image), to_srgb(image, factor)
    if turn not in UPRIGHT:
        return LoadedImage(rgb, stored)
    rgb = rgb.transpose(UPRIGHT[turn])
    rgb.info = {}  # or the tag would turn it again
    return LoadedImage(rgb, stored[::-1] if turn >= 5 else stored)


def _has_further_pages(image: Image.Image) -> bool:
    return image.format == "TIFF" and getattr(image, "is_animated", False)


def _mention_pages(path: Path) -> None:
    if path not in _paged_tiffs and len(_paged_tiffs) < NAMED_TIFFS:
        _paged_tiffs.add(path)
        rest = " Other such files are not named." if len(_paged_tiffs) == NAMED_TIFFS else ""
        log.warning("%s has further pages, and only the first is read. Save each as a file to use all.%s", path, rest)
