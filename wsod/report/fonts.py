"""Find a font for each class name. Pillow's own has only unaccented Latin letters."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike

from PIL import ImageFont

from wsod.errors import UserError
from wsod.runtime.progress import log

SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "Arial Unicode.ttf",
    "arial.ttf",
    "msyh.ttc",
    "malgun.ttf",
    "Nirmala.ttf",
    "LeelawUI.ttf",
)
"""Wide-ranging fonts of Linux, macOS and Windows, which Pillow finds by file name."""
NO_GLYPH = "\U0010ffff"


@dataclass(frozen=True)
class Label:
    text: str
    file: str | None
    """None for Pillow's own font."""

    def font(self, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        return ImageFont.truetype(self.file, size) if self.file else ImageFont.load_default(size)

    def is_legible(self) -> bool:
        """A font draws every character that it lacks with one and the same glyph."""
        try:
            font = self.font(16)
        except OSError:
            return False
        missing = bytes(font.getmask(NO_GLYPH))
        return all(bytes(font.getmask(letter)) != missing for letter in self.text if letter.isalnum() or letter > "~")


def labels_for(classes: Sequence[str], font: str | PathLike[str] | None = None) -> list[Label]:
    """A label for each class, in `font` where that has its letters. One that no font can show gets its number."""
    if font and not Label("", str(font)).is_legible():
        raise UserError(f"{font} cannot be read as a font.\nPass a .ttf, .otf or .ttc file.")
    labels = [
        next(filter(Label.is_legible, (Label(name, file) for file in _fonts(name, font))), Label(f"#{number}", None))
        for number, name in enumerate(classes, 1)
    ]
    if lacking := [
        f"{name} as {label.text}" for name, label in zip(classes, labels, strict=True) if label.text != name
    ]:
        log.warning("No font here has their letters, so these are drawn: %s. Pass one to --font.", ", ".join(lacking))
    return labels


def _fonts(name: str, given: str | PathLike[str] | None) -> Iterator[str | None]:
    if given:
        yield str(given)
    yield None
    if program := shutil.which("fc-match"):
        pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in name + "0123456789.")
        yield subprocess.run([program, "--format=%{file}", pattern], capture_output=True, text=True).stdout
    yield from SYSTEM_FONTS
