"""From a decoded picture in any mode and colour profile to 8-bit sRGB."""

import io
import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from wsod.datasets.deep_values import sample_step, scaled, window_of

STRIP_PIXELS = 2**22
SRGB_SLACK = 2
"""A profile that moves no colour by more than so many levels is one of sRGB's many copies."""


def to_srgb(image: Image.Image, factor: int = 1) -> Image.Image:
    """The picture over white, `factor` times smaller. It is `image` itself where there is nothing to change.

    The work goes strip by strip, so that it never holds a second copy at full size.
    """
    window, transparent = None, image.has_transparency_data
    if is_deep(image):
        step = sample_step(*image.size)
        sample = image.resize((math.ceil(image.width / step), math.ceil(image.height / step)), Image.Resampling.NEAREST)
        window = window_of(np.asarray(sample))
    mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    profile = image.info.get("icc_profile")
    transform = _transform(profile, mode) if isinstance(profile, bytes) and image.mode != "LAB" else None
    if image.mode == "RGB" and factor == 1 and not transparent and not transform:
        return image

    result = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)), "white")
    n_rows = factor * max(1, STRIP_PIXELS // (factor * image.width))
    for top in range(0, image.height, n_rows):
        strip = image.crop((0, top, image.width, min(top + n_rows, image.height)))
        if window:
            strip = Image.fromarray(scaled(np.asarray(strip), window))
        strip = strip.convert("RGBA" if transparent else mode).reduce(factor)
        colours = transform.apply(strip.convert(mode)) if transform else strip.convert("RGB")
        result.paste(colours, (0, top // factor), strip.getchannel("A") if transparent else None)
    return result


def is_deep(image: Image.Image) -> bool:
    """Whether it is grey with more than 8 bits."""
    return image.mode in ("I", "F") or image.mode.startswith("I;")


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB. Viewers also pass over a profile that is broken, or is for other channels."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = Image.fromarray((51 * np.indices((6, 6, 6)).reshape(3, 1, -1).T).astype(np.uint8)).convert(mode)
    moves = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(moves).max() > SRGB_SLACK else None
