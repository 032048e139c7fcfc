"""Copies of images for other tools. One that had to be encoded anew names its original, so that it reads back."""

import re
import shutil
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from wsod.datasets.images import is_plain, load_image

COMMENT = "wsod copy of {digest} at {size[0]}x{size[1]}"


def copy_upright(source: Path, target: Path, digest: str, size: tuple[int, int]) -> None:
    """Write a .jpg or .png that is upright and 8-bit for any decoder. `digest` and `size` are those of `source`.

    It is a copy and never a link, because Ultralytics rewrites JPEG files that it finds fault with.
    """
    form = "PNG" if target.suffix == ".png" else "JPEG"
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_plain(source, form):
        shutil.copyfile(source, target)
        return
    comment, chunks = COMMENT.format(digest=digest, size=size), PngInfo()
    chunks.add_text("comment", comment)
    load_image(source, max(size)).image.save(
        target, form, quality=95, exif=b"", icc_profile=None, comment=comment, pnginfo=chunks
    )


def original_digest(path: Path) -> str | None:
    """The digest of the image that `copy_upright` encoded as this file. None for any other, or a resized one."""
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            comment, size = image.info.get("comment", ""), image.size
    except OSError, ValueError, Image.DecompressionBombError:
        return None
    text = comment.decode("latin-1") if isinstance(comment, bytes) else comment
    match = re.fullmatch(COMMENT.format(digest="([0-9a-f]+)", size=size), text)
    return match[1] if match else None
