"""Open and decode picture files, with those that viewers show but Pillow alone refuses or garbles."""

import hashlib
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from wsod.datasets.deep_values import to_eight_bits

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MAX_PROFILE_BYTES = 2**25
JPEG_END = b"\xff\xd9"
JPEG_NOISE = b"".join(bytes(range(181, 0, -5)) + bytes([0xFF, 0xD0 + restart]) for restart in range(8))
"""Data with each restart marker, whose first bits are unlike the zeros that a decoder makes up."""


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """With only the header read, where Pillow knows the file's kind."""
    # Given a path, Pillow maps an uncompressed TIFF with its upright size, which makes stripes of a turned one.
    with path.open("rb") as file:
        start = file.read(8)
        if start.endswith(b"ftyp"):
            from pillow_heif import register_heif_opener

            register_heif_opener()
        elif start.startswith(b"\x89PNG"):
            PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_PROFILE_BYTES)
        try:
            image: Image.Image = Image.open(file, formats=("AVIF", "HEIF") if start.endswith(b"ftyp") else FORMATS)
        except UnidentifiedImageError:
            if not start.startswith((b"II*\0", b"MM\0*")):
                raise OSError("it is in no format that wsod reads, or its start is damaged") from None
            image = _unusual_tiff(path, file)
        yield image


def decoded(path: Path, image: Image.Image, long_side: int) -> Image.Image:
    """The pixels of what `opened` gave. A large JPEG comes out reduced, but to no less than `long_side`."""
    if has_deep_colour(image):
        if image.format == "TIFF" and _in_planes(image.getexif()) and image.info["compression"] != "raw":
            deep = Image.fromarray(to_eight_bits(np.asarray(image) * np.uint16(256)))  # only Pillow reads these
        else:
            deep = _with_opencv(path, image.getexif() if image.format == "TIFF" else None)
        deep.info["icc_profile"] = image.info.get("icc_profile")
        if image.format == "PNG":  # OpenCV turns only a TIFF upright
            deep.info["exif"] = image.getexif().tobytes()
        return deep
    scale = min(1, long_side / max(image.size))
    size = math.ceil(image.width * scale), math.ceil(image.height * scale)
    try:
        image.draft(None, size)
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO") or not _lacks_only_its_end(data := path.read_bytes().rstrip(b"\xff")):
            raise
        image = Image.open(io.BytesIO(data + JPEG_END), formats=["JPEG"])
        image.draft(None, size)
        image.load()
    return image


def has_deep_colour(image: Image.Image) -> bool:
    """Whether an opened file has 16 bits a colour, of which Pillow would keep the upper 8."""
    if image.mode not in ("RGB", "RGBA") or not isinstance(image, ImageFile.ImageFile) or not image.tile:
        return False
    if image.format == "TIFF":
        return 16 in np.atleast_1d(image.getexif().get(ExifTags.Base.BitsPerSample, 8))
    layout = str(image.tile[0][3])
    return (image.format == "PNG" and ";16" in layout) or (image.format == "PPM" and "65535" in layout)


def _lacks_only_its_end(jpeg: bytes) -> bool:
    """The decoder makes up what is missing before an end marker. If nothing is, noise there changes no pixel."""

    def pixels(tail: bytes) -> bytes:
        return hashlib.sha256(Image.open(io.BytesIO(jpeg + tail), formats=["JPEG"]).tobytes()).digest()

    return pixels(JPEG_END) == pixels(JPEG_NOISE + JPEG_END)


def _unusual_tiff(path: Path, file: BinaryIO) -> Image.Image:
    """Such as colours in floats or signed integers, and greys in float64."""
    file.seek(0)
    (tags := Image.Exif()).load_from_fp(file)
    sides = [tags.get(tag) for tag in (ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength)]
    if not all(isinstance(side, int) for side in sides):
        raise OSError("the TIFF is damaged or cut short")
    if Image.MAX_IMAGE_PIXELS and math.prod(sides) > 2 * Image.MAX_IMAGE_PIXELS:  # type: ignore[arg-type]
        raise OSError(f"its size exceeds limit of {2 * Image.MAX_IMAGE_PIXELS} pixels")
    return _with_opencv(path, tags)


def _in_planes(tags: Image.Exif) -> bool:
    return tags.get(ExifTags.Base.PlanarConfiguration) == 2 and tags.get(ExifTags.Base.SamplesPerPixel, 1) > 1


def _with_opencv(path: Path, tiff_tags: Image.Exif | None) -> Image.Image:
    import cv2

    if tiff_tags and _in_planes(tiff_tags):  # OpenCV would mix them up without a word
        raise OSError("its deep colours are stored plane by plane; save it with interleaved channels")
    try:
        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        values = None
    if values is None or values.shape[2:] not in ((), (3,), (4,)):
        raise OSError("it is damaged, or has other channels than grey, RGB or RGBA")
    values = values if values.dtype == np.uint8 else to_eight_bits(values)
    return Image.fromarray(values if values.ndim == 2 else values[..., [2, 1, 0, 3][: values.shape[2]]])
